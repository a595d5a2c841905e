// SPDX-License-Identifier: GPL-2.0

//! The long tests: firmware that dies in mid-batch, contention, and scale.

use super::rust_with;
use crate::mlx5::{live_mkeys, pin, MODULES, SET_POOLS, SHOW_POOLS, SLOTS_IN_USE};
use crate::vm::{Boot, Vm};
use anyhow::{ensure, Result};
use std::ops::RangeInclusive;
use std::time::Instant;

const DRIVER: &str = "/sys/bus/pci/drivers/mlx5_core";

/// The commands that a stall holds. The sender refills its window only when half of it is done.
const STALLED: RangeInclusive<u32> = 8..=15;

/// Pins a batch that the model will break, and checks the error.
fn broken_pin(vm: &mut Vm, errors: &[&str]) -> Result<()> {
    let pin = vm.try_sh(&pin("0:4:0:0", 200))?;
    ensure!(
        errors.iter().any(|error| pin.stderr.contains(error)),
        "the pin gives {pin:?}"
    );
    Ok(())
}

fn works(vm: &mut Vm) -> Result<()> {
    let pools = vm.sh(&format!(
        "{}; reg_mr 2 4096; {SHOW_POOLS}",
        pin("1:8:0:0", 50)
    ))?;
    ensure!(pools.contains("queue 50 "), "the pools are\n{pools}");
    Ok(())
}

/// The firmware answers a window of commands after they have timed out.
///
/// `mlx5_core` drops such an answer, so the keys that those commands made are lost, but no others.
pub fn late_firmware() -> Result<()> {
    let options = "--timeout-ms 6000 --stall CREATE_MKEY:50:9000";
    let mut vm = rust_with(options).start("frmr-late")?;
    broken_pin(&mut vm, &["timed out"])?;
    works(&mut vm)?;
    let complaints = vm.power_off()?;
    let lost = |count| complaints.starts_with(&format!("left: {count} mkey"));
    let only_those = STALLED.into_iter().any(lost) && complaints.lines().count() == 1;
    ensure!(only_those, "the model reports {complaints}");
    Ok(())
}

/// The firmware never answers again. Nothing can be freed then, so the guest is just ended.
pub fn dead_firmware() -> Result<()> {
    let mut vm = rust_with("--timeout-ms 1000 --stall CREATE_MKEY:150").start("frmr-dead")?;
    broken_pin(&mut vm, &["timed out"])?;
    // Each of the 31 slots can time out once, and so can each command that is waiting for one.
    let timeouts = vm.sh("dmesg | grep -c -e 'Will cause a leak' -e 'waiting for a slot'")?;
    let bounded = (*STALLED.start()..=31 + 15).contains(&timeouts.trim().parse::<u32>()?);
    ensure!(bounded, "{timeouts} commands timed out");
    Ok(())
}

/// The device goes into its error state, and the driver recovers it.
pub fn fatal_error() -> Result<()> {
    let mut vm = rust_with("--timeout-ms 5000 --fatal CREATE_MKEY:50").start("frmr-fatal")?;
    broken_pin(&mut vm, &["Input/output error", "Link has been severed"])?;
    vm.sh("until dmesg | grep -q 'health recovery succeeded'; do sleep 1; done")?;
    works(&mut vm)?;
    vm.finish()
}

/// A kill ends a pin and undoes it. Unbinding waits for one.
pub fn killed_and_unbound() -> Result<()> {
    // Each pin meets a stall. The killed one ends with its first page, of 1,020 handles.
    let options = "--stall CREATE_MKEY:50:5000 --stall CREATE_MKEY:1100:5000";
    let mut vm = rust_with(options).start("frmr-unbound")?;
    let busy = format!(
        "until [ $({SLOTS_IN_USE}) -ge {} ]; do sleep 0.1; done",
        STALLED.start()
    );
    let before = live_mkeys(&vm)?;
    let killed = format!(
        "{} & {busy}; kill -9 $!; wait $! || echo $?",
        pin("0:4:0:0", 5000)
    );
    ensure!(
        vm.sh(&killed)? == "137\n",
        "the pin ended before it was killed"
    );
    ensure!(live_mkeys(&vm)? == before, "the killed pin left keys");

    vm.sh(&format!(
        "cd {DRIVER}; ls -d 0000:* >/tmp/slot; {} & {busy}; cat /tmp/slot >unbind; wait $!",
        pin("0:8:0:0", 200)
    ))?;
    ensure!(live_mkeys(&vm)?.is_empty(), "unbinding left keys");
    vm.sh(&format!("cat /tmp/slot >{DRIVER}/bind"))?;
    works(&mut vm)?;
    vm.finish()
}

/// Registration, pinning and aging at once.
pub fn four_cpus() -> Result<()> {
    let mut vm = Boot {
        cpus: 4,
        ..rust_with("--shuffle 1")
    }
    .start("frmr-four-cpus")?;
    let pins = |key| {
        [300, 1, 100, 0]
            .map(|count| pin(key, count) + "; sleep 1")
            .join("; ")
    };
    let jobs = [
        pins("0:1:0:0"),
        pins("1:8:0:0"),
        "reg_mr 100 4096".into(),
        "reg_mr 30 65536".into(),
    ];
    let jobs = jobs.map(|job| format!("(for i in 1 2 3 4 5; do {job}; done) & jobs=\"$jobs $!\""));
    let wait = "for job in $jobs; do wait $job; done";
    vm.sh(&format!("{SET_POOLS} aging 1; {}; {wait}", jobs.join("; ")))?;
    let aged = vm
        .nic_log()?
        .iter()
        .filter(|command| command.op == "DESTROY_MKEY")
        .count();
    ensure!(aged > 300, "only {aged} keys were aged out");
    vm.finish()
}

pub fn reloads() -> Result<()> {
    let mut vm = rust_with("").start("frmr-reloads")?;
    for _ in 0..50 {
        works(&mut vm)?;
        vm.sh("rmmod mlx5_ib; modprobe mlx5_ib")?;
    }
    vm.finish()
}

/// A million keys take no memory but their handles. The times are shown, and not judged.
pub fn million_keys() -> Result<()> {
    let mut vm = Boot {
        modules: MODULES,
        ..Boot::release()
    }
    .start("frmr-million")?;
    let mut cost = |key, count| -> Result<[f64; 2]> {
        let slab = "awk '/^SUnreclaim/ { print $2 }' /proc/meminfo";
        let (before, start): (f64, _) = (vm.sh(slab)?.trim().parse()?, Instant::now());
        vm.sh(&pin(key, count))?;
        Ok([
            start.elapsed().as_secs_f64(),
            vm.sh(slab)?.trim().parse::<f64>()? - before,
        ])
    };
    cost("0:2:0:0", 1000)?;
    let (small, large) = (cost("0:4:0:0", 100_000)?, cost("0:8:0:0", 1_000_000)?);
    eprintln!("        seconds and KiB: {small:.1?} for 100,000 keys, {large:.1?} for a million");
    ensure!(
        large[1] < 1_000_000.0 * 5.0 / 1024.0,
        "a key takes more than its handle's 4 bytes"
    );
    ensure!(
        (5.0..15.0).contains(&(large[1] / small[1])),
        "memory does not grow with the count"
    );
    vm.finish()
}
