// SPDX-License-Identifier: GPL-2.0

//! hfi1's ECN path in Rust against the C, on seeded packets.

use super::Test;
use crate::kernel::Impl;
use crate::replay::seeded::{self, LIDS, QPS};
use crate::replay::{self, port, Outcome, Packet, Via};
use crate::vm::Boot;
use anyhow::{ensure, Result};
use std::collections::HashSet;

pub const TESTS: &[Test] = &[
    Test::Host("ecn-seeded", || {
        let packets = seeded::packets(2, 100_000);
        covers_everything(&packets, &same_in_both("ecn-seeded", &packets)?)
    }),
    Test::Host("soak-ecn", || {
        let packets = [seeded::packets(3, 700_000), seeded::noise(4, 300_000)].concat();
        same_in_both("soak-ecn", &packets).map(drop)
    }),
];

/// Compares all that can be seen: the return value, the CNP with its PBC and send context, the
/// index, what the BECN handler was given, and the count of drops.
fn same_in_both(name: &str, packets: &[Packet]) -> Result<Vec<Outcome>> {
    let outcomes = |imp| -> Result<_> {
        // The path allocates nothing, and the `ecn` test looks for leaks.
        let mut vm = replay::alone(Boot {
            imp,
            kmemleak: false,
            ..Boot::debug()
        })
        .start(name)?;
        let outcomes = port::feed(&mut vm, packets)?;
        vm.finish()?;
        Ok(outcomes)
    };
    let (c, rust) = (outcomes(Impl::C)?, outcomes(Impl::Rust)?);
    for (packet, (c, rust)) in packets.iter().zip(c.iter().zip(&rust)) {
        ensure!(c == rust, "{packet}\nC:    {c:x?}\nRust: {rust:x?}");
    }
    Ok(rust)
}

fn covers_everything(packets: &[Packet], outcomes: &[Outcome]) -> Result<()> {
    let (mut kinds, mut lids, mut cnps) = (HashSet::new(), HashSet::new(), HashSet::new());
    let (mut throttled, mut contexts, mut management) = (HashSet::new(), HashSet::new(), 0);
    for (packet, outcome) in packets.iter().zip(outcomes) {
        let (headers, qp, bypass) = (packet.headers()?, packet.qp, packet.bypass);
        throttled.extend(outcome.throttled().map(|sl| (packet.via, sl)));
        if packet.via != Via::Slowpath || !QPS.contains(&qp) || !headers.fecn {
            continue;
        }
        if headers.management {
            management += usize::from(outcome.log.is_some());
            continue;
        }
        kinds.insert((qp, bypass, headers.gids.is_some(), headers.opcode));
        let roles = [headers.dlid, headers.slid, packet.lid, packet.remote_lid];
        lids.extend(
            roles
                .into_iter()
                .enumerate()
                .map(|(role, lid)| (qp, bypass, role, lid)),
        );
        if let Some(cnp) = &outcome.cnp {
            cnps.insert((qp, cnp.hdr.len(), packet.prescan));
            contexts.insert(cnp.context);
        }
    }

    ensure!(
        kinds.len() == QPS.len() * 4 * 256,
        "{} QP types, formats and opcodes",
        kinds.len()
    );
    for (qp, bypass) in QPS.into_iter().flat_map(|qp| [(qp, false), (qp, true)]) {
        let on_wire = seeded::widest(bypass);
        for (role, max) in [on_wire, on_wire, u32::MAX, u32::MAX]
            .into_iter()
            .enumerate()
        {
            for lid in LIDS.into_iter().filter(|&lid| lid <= max) {
                let case = (qp, bypass, role, lid);
                ensure!(lids.contains(&case), "no marked packet is {case:x?}");
            }
        }
    }
    ensure!(
        cnps.len() == QPS.len() * 4 * 2,
        "{} kinds of CNP",
        cnps.len()
    );
    ensure!(contexts.len() == 17, "{} send contexts", contexts.len());
    ensure!(management > 0, "no management packet's BECN counts");
    for via in [Via::Slowpath, Via::Receive] {
        ensure!(
            (0..32).all(|sl| throttled.contains(&(via, sl))),
            "{via:?} misses an SL"
        );
    }
    for via in [Via::Error, Via::Ipoib] {
        ensure!(
            (0..32).any(|sl| throttled.contains(&(via, sl))),
            "{via:?} throttles nothing"
        );
    }
    Ok(())
}
