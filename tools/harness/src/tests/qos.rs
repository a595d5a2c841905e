// SPDX-License-Identifier: GPL-2.0

//! hfi1's QoS map, on the port made of RAM. The cases share the boots of [`super::congestion`].

use crate::replay::qos::{self, Chip, Setup};
use crate::vm::Vm;
use anyhow::{ensure, Context, Result};
use fastrand::Rng;

fn set_up(vm: &mut Vm, setup: Setup) -> Result<Chip> {
    Ok(qos::run(vm, &[setup])?.remove(0).0)
}

pub fn known_maps(vm: &mut Vm) -> Result<()> {
    let chip = set_up(vm, Setup::new(2, &[2, 2]))?;
    assert_eq!(chip.map()[..5], [1, 3, 2, 4, 0xff]);
    assert_eq!((chip.sized, chip.used, chip.qos_shift), (4, 4, 2));
    assert_eq!(chip.qp_map(), [0; 256]);

    let three = Setup::new(3, &[2, 2, 2]);
    let chip = set_up(vm, three.clone())?;
    assert_eq!(chip.map()[..8], [1, 3, 5, 0xff, 2, 4, 6, 0xff]);
    assert_eq!(chip.rule(), Some([0, 2, 3]));
    let a_step = Setup {
        a_step: true,
        ..three
    };
    assert_eq!(set_up(vm, a_step)?.map()[..8], [1, 3, 5, 0, 2, 4, 6, 0]);

    let largest = Setup::new(8, &[16, 1, 1, 1, 1, 1, 1, 1]);
    for (used, after) in [(0, 128), (127, 255), (128, 128)] {
        let chip = set_up(
            vm,
            Setup {
                used,
                ..largest.clone()
            },
        )?;
        assert_eq!((chip.sized, chip.used), (128, after));
    }

    let chip = set_up(vm, Setup::new(2, &[256, 1]))?;
    assert_eq!((chip.sized, chip.rule(), chip.qos_shift), (0, None, 1));
    Ok(())
}

/// H10: with no queue on any VL there is no QoS, and the QPN table spreads the packets.
pub fn no_queues(vm: &mut Vm) -> Result<()> {
    for krcvqs in [&[0, 0][..], &[0, 0, 2]] {
        let chip = set_up(vm, Setup::new(2, krcvqs))?;
        let found = (chip.sized, chip.rule(), &chip.qp_map()[..4]);
        ensure!(
            found == (0, None, &[1, 2, 1, 2][..]),
            "krcvqs={krcvqs:?} gives (entries, rule, QPN table) = {found:?}"
        );
    }
    Ok(())
}

/// A hundred set-ups for each number of VLs.
pub fn seeded_setups() -> Vec<Setup> {
    let mut rng = Rng::with_seed(0x905);
    let setup = |n: u32| {
        let vls = 1 + n % 8;
        let given = if rng.bool() { vls } else { rng.u32(0..=8) };
        let most = [0, 1, 2, 3, 4, 8, 16, 17, 32, 33, 40, u32::MAX][rng.usize(..12)];
        let krcvqs: Vec<_> = (0..given).map(|_| rng.u32(0..=most)).collect();
        Setup {
            // The last makes some maps end just at the end of the table.
            used: [0, rng.u32(..=256), 256 - (1 << rng.u32(..8)) - rng.u32(..2)][rng.usize(..3)],
            a_step: rng.bool(),
            ..Setup::new(vls, &krcvqs)
        }
    };
    (0..800).map(setup).collect()
}

/// Each QPN that rdmavt allocates, on each VL that has queues, selects a context of that VL.
pub fn vls_keep_to_their_contexts(vm: &mut Vm) -> Result<()> {
    let setups = &seeded_setups()[..200];
    let mut maps = 0;
    for (setup, (chip, _)) in setups.iter().zip(qos::run(vm, setups)?) {
        let Some([offset, sc_width, qpn_width]) = chip.rule() else {
            continue;
        };
        maps += 1;
        let mut first = 1;
        for (vl, &queues) in (0..setup.vls.into()).zip(&setup.krcvqs) {
            let qpns = (0..1024).filter(|qpn| (qpn % (1 << chip.qos_shift)) >> 1 == 0);
            for qpn in qpns.filter(|_| queues > 0) {
                let index = ((qpn >> 1) % (1 << qpn_width)) ^ (vl % (1 << sc_width));
                let context = chip.map().get((offset + index) as usize);
                let context = u32::from(*context.context("the map overruns the table")?);
                ensure!(
                    (first..first + queues).contains(&context),
                    "{setup:?}: QPN {qpn} on VL {vl} goes to context {context}"
                );
            }
            first += queues;
        }
    }
    ensure!(maps >= 40, "only {maps} set-ups have QoS");
    Ok(())
}
