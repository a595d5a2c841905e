// SPDX-License-Identifier: GPL-2.0

//! The QoS receive-side map.

use kernel::prelude::*;

use super::random::Random;
use crate::qos::{
    Map,
    Queues, //
};

fn shape(vls: u32, per_vl: &[u32]) -> Option<Map<'_>> {
    Map::new(Queues {
        per_vl,
        vls,
        contexts: 2,
    })
}

/// Writes a map into a table of `N` entries of 0xff.
fn write<const N: usize>(map: Option<Map<'_>>, first: u8, fill: Option<u8>) -> Option<[u8; N]> {
    let mut table = [0xff; N];
    map?.write(&mut table, first, fill)?;
    Some(table)
}

#[kunit_tests(hfi1_rust_qos)]
mod suite {
    use super::*;

    #[test]
    fn two_vls() {
        let map = shape(2, &[2, 2]);
        assert_eq!(write(map, 0, None), Some([1, 3, 2, 4, 0xff]));
        assert_eq!(map.map(Map::qos_shift), Some(2));
    }

    #[test]
    fn three_vls_leave_gaps() {
        let map = shape(3, &[2, 2, 2]);
        assert_eq!(write(map, 0, None), Some([1, 3, 5, 0xff, 2, 4, 6, 0xff]));
        assert_eq!(map.map(|m| (m.sc_width(), m.qpn_width())), Some((2, 3)));
    }

    #[test]
    fn hfi2_fills_gaps_with_the_control_context() {
        let table = write(shape(3, &[2, 2, 2]), 16, Some(16));
        assert_eq!(table, Some([17, 19, 21, 16, 18, 20, 22, 16, 0xff]));
    }

    #[test]
    fn largest() {
        let map = shape(8, &[16, 1, 1, 1, 1, 1, 1, 1]);
        assert_eq!(map.map(Map::entries), Some(128));
    }

    #[test]
    fn no_qos() {
        assert!(shape(2, &[256, 1]).is_none());
        assert!(shape(2, &[33, 1]).is_none());
        assert!(shape(8, &[17, 1]).is_none());
        assert!(shape(2, &[0, 0]).is_none());
        assert!(shape(2, &[0, 0, 2]).is_none());
        assert!(shape(1, &[2, 2]).is_none());
        assert!(shape(2, &[2]).is_none());
        assert!(shape(u32::MAX, &[u32::MAX; 2]).is_none());
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        let map = shape(2, &[2, 2]);
        assert_eq!(write::<3>(map, 0, None), None);
        assert_eq!(write(map, 251, None), Some([252, 254, 253, 255]));
        assert_eq!(write::<4>(map, 252, None), None);
    }

    /// The QPNs that rdmavt allocates reach all the contexts of their VL, and no other.
    #[test]
    fn each_vl_keeps_to_its_contexts() -> Result {
        let mut random = Random::new(4);
        for vls in (2..=8u8).cycle().take(200) {
            let most = 1 + random.byte() % if vls <= 4 { 32 } else { 16 };
            let mut per_vl = [0; 8].map(|_| u32::from(random.byte() % (most + 1)));
            per_vl[usize::from(random.byte() % vls)] = most.into();
            let control = random.byte() % 128;
            let map = shape(vls.into(), &per_vl).ok_or(EINVAL)?;
            let table = write::<128>(Some(map), control, Some(control)).ok_or(ENOSPC)?;

            let mut first = u32::from(control) + 1;
            for (vl, queues) in (0..vls.into()).zip(per_vl).filter(|&(_, n)| n != 0) {
                let mut reached = 0u64;
                for qpn in (0..128usize).map(|n| ((n / 2) << map.qos_shift()) | (n % 2)) {
                    let index =
                        ((qpn >> 1) % (1 << map.qpn_width())) ^ (vl % (1 << map.sc_width()));
                    reached |= 1 << u32::from(table[index]).wrapping_sub(first).min(63);
                }
                assert_eq!(reached, (1 << queues) - 1);
                first += queues;
            }
        }
        Ok(())
    }
}
