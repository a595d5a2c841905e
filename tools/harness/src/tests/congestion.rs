// SPDX-License-Identifier: GPL-2.0

//! hfi1's reaction to BECNs, on the port made of RAM.

use super::{qos, Test};
use crate::replay::cca::{self, Flow, Outcome, Setting, Step, SLS};
use crate::replay::{self, Qp};
use crate::vm::{Boot, Vm};
use anyhow::{ensure, Context, Result};

pub const TESTS: &[Test] = &[Test::Guest {
    name: "hfi1-congestion",
    boot: || Boot {
        cpus: 3,
        kmemleak: false,
        ..replay::alone(Boot::debug())
    },
    cases: &[
        ("gap", gap),
        ("decay", decay),
        ("log", log),
        ("shut-down", shut_down),
        ("h5-gap-saturates", gap_saturates),
        ("h9-late-becn", late_becn),
        ("storm", storm),
        ("qos-known-maps", qos::known_maps),
        ("qos-contexts", qos::vls_keep_to_their_contexts),
        ("h10-qos-no-queues", qos::no_queues),
    ],
}];

// As in `link_speed_active` and `link_width_active`.
const SPEED_12_5G: u16 = 1;
const SPEED_25G: u16 = 2;
const WIDTH_3X: u16 = 4;
const WIDTH_4X: u16 = 8;

const PLAIN: Setting = Setting {
    increase: 1,
    timer: 10,
    threshold: 0,
    minimum: 0,
};

fn becn(sl: u8) -> Step {
    let flow = Flow {
        rlid: 0x23_4567,
        lqpn: 0x11_1111,
        rqpn: 0x22_2222,
        qp: Qp::Uc,
    };
    Step::Becn(sl, flow)
}

/// Runs `steps` on a port of 100 Gb/s and `ibmaxlen` 4,224, with one setting for all SLs.
fn run(vm: &mut Vm, table: &[u16], setting: Setting, steps: &[Step]) -> Result<Vec<Outcome>> {
    let start = [
        Step::Link(4224, SPEED_25G, WIDTH_4X),
        Step::Table(table.into()),
        Step::Settings([setting; SLS].into()),
    ];
    Ok(cca::run(vm, &[&start, steps].concat())?.split_off(start.len()))
}

fn gaps(outcomes: &[Outcome]) -> Vec<u64> {
    outcomes.iter().filter_map(|o| o.state.gap).collect()
}

/// The gap is that of the highest index, for the link and the table as they are now.
fn gap(vm: &mut Vm) -> Result<()> {
    let steps = [
        becn(0),
        becn(0),
        // At the limit, or on no SL, nothing is written.
        becn(0),
        becn(32),
        becn(1),
        Step::Link(4224, SPEED_12_5G, WIDTH_4X),
        becn(2),
        Step::Link(4224, SPEED_25G, WIDTH_3X),
        becn(3),
        Step::Link(2112, SPEED_25G, WIDTH_4X),
        becn(4),
        Step::Table(vec![0, 5]),
        becn(5),
    ];
    let outcomes = run(vm, &[0, 1, 0x4003], PLAIN, &steps)?;
    assert_eq!(gaps(&outcomes), [272, 408, 408, 816, 543, 204, 680]);
    Ok(())
}

fn decay(vm: &mut Vm) -> Result<()> {
    let steps = [becn(7), becn(7), Step::Tick(7), Step::Tick(7)];
    let outcomes = run(vm, &[0, 1, 2], PLAIN, &steps)?;
    let found = outcomes.iter().map(|outcome| {
        let timer = outcome.period.as_ref().map(|ns| ns.contains(&10_240));
        (outcome.state.ccti[7], outcome.state.queued >> 7, timer)
    });
    let right = [
        (1, 1, Some(true)),
        (2, 1, None),
        (1, 1, Some(true)),
        (0, 0, None),
    ];
    assert_eq!(found.collect::<Vec<_>>(), right);
    assert_eq!(gaps(&outcomes), [272, 544, 272, 0]);
    Ok(())
}

/// The subnet manager reads the BECNs at and above the threshold, and reading resets the count.
fn log(vm: &mut Vm) -> Result<()> {
    let mut steps = vec![becn(17); 3];
    steps.extend([becn(3), Step::ReadLog, Step::ReadLog]);
    let setting = Setting {
        threshold: 2,
        ..PLAIN
    };
    let outcomes = run(vm, &[0, 1, 2], setting, &steps)?;
    for (outcome, header) in outcomes[4..].iter().zip([(2, 1 << 17), (0, 0)]) {
        let log = outcome.state.log.as_ref().context("no log")?;
        assert_eq!((log.count, log.sl_map), header);
        assert_eq!(log.events, ["111111222222890000234567"; 2]);
        // A time in another unit would be in the future, or before the guest had booted.
        let ages = &outcome.ages;
        ensure!(ages.iter().all(|&age| age < 5_000_000), "ages {ages:?}");
    }
    Ok(())
}

/// Without a table, a BECN is ignored and a timer stops.
fn shut_down(vm: &mut Vm) -> Result<()> {
    let steps = [becn(0), becn(0), Step::ShutDown, becn(1), Step::Tick(0)];
    let outcomes = run(vm, &[0, 1, 2], PLAIN, &steps)?;
    let last = &outcomes[4].state;
    assert_eq!((&last.ccti[..2], last.queued), (&[2, 0][..], 0));
    assert_eq!(gaps(&outcomes), [272, 544]);
    Ok(())
}

/// H5: more congestion never means less throttling.
fn gap_saturates(vm: &mut Vm) -> Result<()> {
    let link = Step::Link(10_368, SPEED_25G, WIDTH_4X);
    let steps = [link, becn(0), becn(0), becn(0)];
    let gaps = gaps(&run(vm, &[0, 98, 99, 0x3fff], PLAIN, &steps)?);
    ensure!(
        gaps == [65_366, 0xffff, 0xffff],
        "multipliers 98, 99 and 16383 give the gaps {gaps:?}"
    );
    Ok(())
}

/// H9: a BECN that comes as the timer's callback returns still decays.
fn late_becn(vm: &mut Vm) -> Result<()> {
    let setting = Setting {
        threshold: 1,
        ..PLAIN
    };
    let outcomes = run(vm, &[0, 1], setting, &[Step::LateBecn(5), Step::ReadLog])?;
    let becns = outcomes[1].state.log.as_ref().context("no log")?.count;
    let (ccti, gap) = (outcomes[0].state.ccti[5], gaps(&outcomes));
    ensure!(
        (becns, ccti, &gap[..]) == (2, 0, &[0][..]),
        "after {becns} BECNs the timer has stopped at index {ccti}, with the gap {gap:?}"
    );
    Ok(())
}

/// BECNs, timers and table swaps on all CPUs at once leave each index at its minimum.
fn storm(vm: &mut Vm) -> Result<()> {
    let settings = std::array::from_fn(|sl| Setting {
        increase: 1 + sl as u8 % 2,
        timer: 200,
        threshold: 3,
        minimum: sl as u8 % 4,
    });
    let table: Vec<_> = (0..16).collect();
    let steps = [
        Step::Settings(settings.into()),
        Step::Storm(300),
        Step::Table(table.clone()),
        becn(4),
    ];
    let outcomes = run(vm, &table, PLAIN, &steps)?;
    assert_eq!(outcomes[1].state.ccti[..5], [0, 1, 2, 3, 0]);
    // The port still knows which index is the highest.
    assert_eq!(outcomes[3].state.gap, Some(3 * 272));
    Ok(())
}
