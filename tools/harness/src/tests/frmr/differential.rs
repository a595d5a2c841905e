// SPDX-License-Identifier: GPL-2.0

//! Rust against the C: the same answers and the same command bytes for seeded requests.

use super::{boot, set_cap, set_st_index};
use crate::kernel::Impl;
use crate::mlx5::{client, SET_POOLS};
use crate::replay::seeded::pick;
use crate::vm::Boot;
use anyhow::{ensure, Result};
use fastrand::Rng;

/// Every capability that the pool code reads.
const CAPS: [&str; 9] = [
    "ats",
    "atomic",
    "umr_modify_atomic_disabled",
    "umr_extended_translation_offset",
    "relaxed_ordering_write",
    "relaxed_ordering_write_umr",
    "relaxed_ordering_read",
    "relaxed_ordering_read_pci_enabled",
    "relaxed_ordering_read_umr",
];
const CAP_SETS: usize = 48;

/// Any rights, with the local write that remote writes and atomics need.
fn access(rng: &mut Rng) -> u32 {
    let rights = rng.u32(..16);
    rights | u32::from(rights & 0b1010 != 0) | pick(rng, &[0, 1 << 20, 1 << 20, 3 << 20])
}

fn pool_key(rng: &mut Rng) -> String {
    let vendor = pick(rng, &[0, 0, 0, 0, 1, 1, 1, 1, 2, 1u64 << 63]);
    let power = 1u64 << rng.u32(..34);
    let anywhere = rng.u64(..power) >> rng.u32(..16);
    let blocks = pick(rng, &[power - 1, power, power + 1, anywhere]);
    format!(
        "{vendor:x}:{blocks:x}:{:x}:{}",
        access(rng),
        u8::from(rng.u8(..4) == 0)
    )
}

/// No pool ever has more keys than it is pinned to or has lent out, so aging, whose timing differs
/// from boot to boot, has nothing to destroy.
fn script() -> Result<Vec<String>> {
    let rng = &mut Rng::with_seed(0x6d6c_7835);
    let (mut pins, mut regions) = (Vec::new(), Vec::new());
    for set in 0..CAP_SETS {
        for cap in CAPS {
            let line = set_cap(cap, rng.bool())?;
            pins.push(line.clone());
            regions.push(line);
        }
        // With this and `atomic`, umr.c refuses its own mask and warns at every registration.
        regions.push(set_cap("umr_modify_atomic_disabled", false)?);
        pins.extend((0..10).map(|_| format!("pin {} {}", pool_key(rng), 1 + set / 16)));
        for _ in 0..4 {
            let index = rng.u16(..0x110);
            regions.push(set_st_index(pick(rng, &[0, index, index])));
            // One page, since the number of blocks in more depends on where they lie.
            let ph = pick(rng, &["", "0", "1", "2", "3"]);
            regions.push(format!("reg 4096 {} {ph}", access(rng)));
        }
    }
    pins.push("pin 1:3:0:0 300".into());
    Ok([pins, regions].concat())
}

/// The answers, the CREATE_MKEYs in order, and the DESTROY_MKEYs.
fn trace(imp: Impl) -> Result<Vec<String>> {
    let mut vm = Boot {
        imp,
        kmemleak: false,
        // The script changes the driver's capabilities, so the device must have them all.
        nic: Some("--cap relaxed_ordering_write_umr=1 --cap relaxed_ordering_read_umr=1"),
        ..boot()
    }
    .start("frmr-differential")?;
    vm.sh(&format!("{SET_POOLS} aging 3600"))?;
    // After the boot, which loads the layouts.
    let script = script()?;
    let answers = client(&mut vm, &script)?;
    vm.sh("rmmod mlx5_ib")?;
    let log = vm.nic_log()?;
    vm.finish()?;

    let inputs = |op: &str| -> Vec<_> {
        let commands = log.iter().filter(|command| command.op == op);
        commands
            .map(|command| format!("{op} {}", hex::encode(&command.input)))
            .collect()
    };
    let (created, destroyed) = (inputs("CREATE_MKEY"), inputs("DESTROY_MKEY"));
    let refused = answers
        .iter()
        .filter(|answer| answer.starts_with("error"))
        .count();
    ensure!(
        created.len() > 600 && refused > 100,
        "{} keys, {refused} refusals",
        created.len()
    );
    let answers = script
        .iter()
        .zip(answers)
        .map(|(line, answer)| format!("{line}: {answer}"));
    Ok(answers.chain(created).chain(destroyed).collect())
}

pub fn run() -> Result<()> {
    let (rust, c) = (trace(Impl::Rust)?, trace(Impl::C)?);
    for (rust, c) in rust.iter().zip(&c) {
        ensure!(rust == c, "Rust and C differ:\n{rust}\n{c}");
    }
    ensure!(
        rust.len() == c.len(),
        "Rust's trace has {} lines, and C's {}",
        rust.len(),
        c.len()
    );
    Ok(())
}
