// SPDX-License-Identifier: GPL-2.0

//! The congestion control agent, its gap and its log.

use kernel::{
    prelude::*,
    rdma::addr::{
        Lid,
        Qpn,
        Sl, //
    },
};

use super::random::Random;
use crate::{
    cca::{
        Census,
        Period,
        Setting,
        Throttle, //
    },
    cong_log::{
        Event,
        Log, //
    },
    flow::{
        Flow,
        Service, //
    },
    gap::{
        Gap,
        Link,
        Speed,
        Table,
        Width,
        TABLE_LEN, //
    },
};

const PLAIN: Setting = Setting {
    increase: 1,
    minimum: 0,
    threshold: 0,
    period: Period(10),
};

fn at_100_gbps(max_len: u32) -> Link {
    Link {
        max_len,
        speed: Speed::Fast,
        width: Width::X4,
    }
}

/// A table in which each entry is its own index.
fn table(limit: u16) -> Table<'static> {
    static ENTRIES: [u16; TABLE_LEN] = {
        let (mut entries, mut n) = ([0; TABLE_LEN], 0u16);
        while (n as usize) < TABLE_LEN {
            entries[n as usize] = n;
            n += 1;
        }
        entries
    };
    Table {
        limit,
        entries: &ENTRIES,
    }
}

fn calm() -> Result<KBox<Census>> {
    let census = init!(Census {
        highest: 0,
        sls_at <- pin_init::init_zeroed(),
    });
    KBox::init(census, GFP_KERNEL)
}

impl From<Event> for Option<(u8, u64)> {
    fn from(event: Event) -> Self {
        Some((event.sl.get(), event.timestamp))
    }
}

#[kunit_tests(hfi1_rust_cca)]
mod suite {
    use super::*;

    #[test]
    fn known_gap() -> Result {
        let entries = KBox::init(pin_init::init_array_from_fn(|_| 0x4003), GFP_KERNEL)?;
        let table = Table {
            limit: 0,
            entries: &entries,
        };
        assert_eq!(at_100_gbps(4224).packet_cycles(), 272);
        assert_eq!(table.gap(0, at_100_gbps(4224)), Gap(408));
        Ok(())
    }

    #[test]
    fn gap_saturates() {
        assert_eq!(table(99).gap(98, at_100_gbps(10_368)), Gap(65_366));
        assert_eq!(table(99).gap(99, at_100_gbps(10_368)), Gap(0xffff));
        assert_eq!(table(99).gap(99, at_100_gbps(u32::MAX)), Gap(0xffff));
    }

    #[test]
    fn gap_stays_within_the_table() {
        assert_eq!(table(2).gap(3, at_100_gbps(4224)), Gap(2 * 272));
        assert_eq!(table(u16::MAX).gap(u32::MAX, at_100_gbps(16)), Gap(0xffff));
    }

    #[test]
    fn packet_time_rounds_as_one_division() {
        let widths = [Width::X1, Width::X2, Width::X3, Width::X4];
        for (speed, mbps) in [(Speed::Slow, 12_500), (Speed::Fast, 25_000)] {
            for (width, lanes) in widths.into_iter().zip(1..) {
                assert!((0..=0x1_0100).all(|max_len| {
                    let link = Link {
                        max_len,
                        speed,
                        width,
                    };
                    link.packet_cycles() == u64::from(max_len) * 8 * 805 / (mbps * lanes)
                }));
            }
        }
    }

    #[test]
    fn decay_stops_at_the_minimum() -> Result {
        let (mut census, table) = (calm()?, table(2));
        let step = census.becn(Throttle::zeroed(), &PLAIN, table);
        assert_eq!(step.timer, Some(Period(10)));
        let step = census.becn(step.throttle, &PLAIN, table);
        assert_eq!((step.throttle.index(), step.timer), (2, None));

        let step = census.tick(step.throttle, &PLAIN);
        assert_eq!(step.throttle.index(), 1);
        assert_eq!(step.timer.map(Period::as_nanos), Some(10_240));
        let step = census.tick(step.throttle, &PLAIN);
        assert_eq!(step.throttle.index(), 0);
        assert_eq!((step.set_gap, census.highest, step.timer), (true, 0, None));
        let step = census.tick(step.throttle, &PLAIN);
        assert_eq!((step.set_gap, step.timer), (false, None));

        // However soon after the last tick it comes, a BECN starts the timer.
        let step = census.becn(step.throttle, &PLAIN, table);
        assert_eq!(step.timer, Some(Period(10)));
        Ok(())
    }

    /// Also shows that the BECNs which skip the lock are those that change nothing.
    #[test]
    fn census_knows_the_highest_index() -> Result {
        let mut census = calm()?;
        let mut throttles = [Throttle::zeroed(); Sl::COUNT];
        let mut random = Random::new(9);
        for (limit, increase) in [(3, 1), (0, 1), (40, 3), (9, 0), (1983, 255)] {
            let (table, setting) = (table(limit), Setting { increase, ..PLAIN });
            for _ in 0..3000 {
                let sl = Sl::from_low_bits(random.byte()).index();
                let before = throttles[sl];
                let step = if random.byte() % 4 == 0 {
                    let step = census.becn(before, &setting, table);
                    let idle = (step.throttle, step.set_gap, step.timer) == (before, false, None);
                    assert_eq!(before.is_saturated(table), idle);
                    step
                } else {
                    census.tick(before, &setting)
                };
                throttles[sl] = step.throttle;
                let highest = throttles.iter().map(|throttle| throttle.index()).max();
                assert_eq!(Some(census.highest), highest);
            }
        }
        Ok(())
    }

    #[test]
    fn log_wraps() {
        let flow = Flow {
            remote_lid: Lid::new(7),
            local_qpn: Qpn::ZERO,
            remote_qpn: Qpn::ZERO,
            service: Service::Ud,
        };
        let (mut sl_map, mut count, mut next) = ([0; 4], u16::MAX, 0);
        let mut events = [None; 2];
        for sl in [0, 9, 31] {
            let log = Log {
                sl_map: &mut sl_map,
                count: &mut count,
                next: &mut next,
                events: &mut events,
            };
            log.record(Sl::from_low_bits(sl), flow, 10_240);
        }
        assert_eq!((sl_map, count, next), ([1, 2, 0, 0x80], 2, 1));
        assert_eq!(events, [Some((31, 10)), Some((9, 10))]);
    }
}
