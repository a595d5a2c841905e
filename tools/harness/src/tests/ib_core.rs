// SPDX-License-Identifier: GPL-2.0

//! `ib_core`'s FRMR pools, through `rdma`: the choice of a pool, and faults M1, M2, M7 and M9.
//!
//! A pool stays until the driver goes, so each case has keys of its own. None registers memory:
//! the pool of a large region depends on which of its pages happen to be contiguous.

use super::Test;
use crate::mlx5::{live_mkeys, mkc, pin, served, MODULES, SHOW_POOLS};
use crate::vm::{Boot, Vm};
use anyhow::{bail, ensure, Context, Result};

pub const TESTS: &[Test] = &[Test::Guest {
    name: "ib-core",
    // Room for a little more than one page of handles.
    boot: || Boot {
        nic: Some("--max-mkeys 1150"),
        modules: MODULES,
        kmemleak: false,
        ..Boot::debug()
    },
    cases: &[
        (
            "a-pool-serves-over-half-its-size",
            pool_serves_over_half_its_size,
        ),
        ("M1-keys-have-their-pools-size", keys_have_their_pools_size),
        ("M2-failed-pin-keeps-the-count", failed_pin_keeps_the_count),
        ("M2-pin-during-aging-holds", pin_during_aging_holds),
        ("M7-smallest-pool-wins", smallest_pool_wins),
        ("M9-too-many-is-refused", too_many_is_refused),
        (
            "M9-the-limit-is-tried-and-undone",
            limit_is_tried_and_undone,
        ),
        ("M9-no-allocation-above-a-page", no_allocation_above_a_page),
    ],
}];

/// Checks the pools whose keys start and end as given. Each is `KEY QUEUE/PINNED`.
fn expect_pools(vm: &mut Vm, [start, end]: [&str; 2], expected: &[&str]) -> Result<()> {
    let mut pools = Vec::new();
    for line in vm.sh(SHOW_POOLS)?.lines() {
        let value = |name| {
            line.split_whitespace()
                .skip_while(|word| *word != name)
                .nth(1)
        };
        let (key, queue) = value("key").zip(value("queue")).context(line.to_owned())?;
        if key.starts_with(start) && key.ends_with(end) {
            pools.push(format!("{key} {queue}/{}", value("pinned").unwrap_or("0")));
        }
    }
    pools.sort();
    ensure!(
        pools == expected,
        "the pools (key queue/pinned) are {pools:?}, not {expected:?}"
    );
    Ok(())
}

fn pool_serves_over_half_its_size(vm: &mut Vm) -> Result<()> {
    let ksm = ["1:", ":0:0"];
    vm.sh(&format!("{}; {}", pin("1:8:0:0", 1), pin("1:5:0:0", 2)))?;
    expect_pools(vm, ksm, &["1:8:0:0 2/2"])?;
    vm.sh(&format!("{}; {}", pin("1:4:0:0", 1), pin("1:9:0:0", 1)))?;
    expect_pools(vm, ksm, &["1:4:0:0 1/1", "1:8:0:0 2/2", "1:9:0:0 1/1"])
}

fn keys_have_their_pools_size(vm: &mut Vm) -> Result<()> {
    let script = format!("{}; {}", pin("0:100:0:0", 1), pin("0:81:0:0", 3));
    let (_, creates) = served(vm, "CREATE_MKEY", |vm| vm.sh(&script))?;
    let sizes = creates
        .iter()
        .map(|create| mkc(create, "translations_octword_size"));
    let sizes = sizes.collect::<Result<Vec<_>>>()?;
    ensure!(
        sizes == [0x80; 3],
        "the keys have {sizes:x?} octwords (hex)"
    );
    Ok(())
}

fn failed_pin_keeps_the_count(vm: &mut Vm) -> Result<()> {
    vm.sh(&pin("0:2:0:0", 2))?;
    ensure!(
        vm.try_sh(&pin("0:2:0:0", 2000))?.status != 0,
        "2,000 keys were pinned"
    );
    expect_pools(vm, ["0:2:", ":0:0"], &["0:2:0:0 2/2"])
}

fn pin_during_aging_holds(vm: &mut Vm) -> Result<()> {
    let before = live_mkeys(vm)?.len();
    // The first 0 makes the keys idle, and the second starts to destroy them.
    vm.sh(&[1050, 0, 0, 20]
        .map(|count| pin("0:60:0:0", count))
        .join(";"))?;
    for _ in 0..100 {
        if live_mkeys(vm)?.len() <= before + 20 {
            return expect_pools(vm, ["0:60:", ":0:0"], &["0:60:0:0 20/20"]);
        }
        vm.sh("sleep 1")?;
    }
    bail!("the idle keys were not destroyed")
}

fn smallest_pool_wins(vm: &mut Vm) -> Result<()> {
    let with_ats = ["0:", ":0:1"];
    // No balanced tree has each of these above the next, so the first match is not always right.
    let sizes = [0x8, 0xc, 0xe, 0x14];
    vm.sh(&sizes
        .map(|blocks| pin(&format!("0:{blocks:x}:0:1"), 1))
        .join(";"))?;
    vm.sh(&[("0:8:0:1", 3), ("0:b:0:1", 4), ("0:e:0:1", 5)]
        .map(|(key, n)| pin(key, n))
        .join(";"))?;
    expect_pools(
        vm,
        with_ats,
        &["0:14:0:1 1/1", "0:8:0:1 3/3", "0:c:0:1 4/4", "0:e:0:1 5/5"],
    )
}

fn too_many_is_refused(vm: &mut Vm) -> Result<()> {
    for count in [0xffff_ffff, (1 << 24) + 1] {
        let error = vm.try_sh(&pin("0:1000:0:0", count))?.stderr;
        ensure!(
            error.contains("Invalid argument"),
            "pinning {count} gives '{error}'"
        );
    }
    expect_pools(vm, ["0:1000:", ":0:0"], &[])
}

fn limit_is_tried_and_undone(vm: &mut Vm) -> Result<()> {
    let before = live_mkeys(vm)?;
    let (pinned, creates) = served(vm, "CREATE_MKEY", |vm| {
        vm.try_sh(&pin("0:400:0:0", 1 << 24))
    })?;
    ensure!(pinned.status != 0, "2^24 keys were pinned");
    ensure!(
        creates.len() > 1020,
        "only {} keys were asked for",
        creates.len()
    );
    ensure!(live_mkeys(vm)? == before, "keys were left behind");
    expect_pools(vm, ["0:400:", ":0:0"], &["0:400:0:0 0/0"])
}

/// The size of `ib_core`'s largest `kmalloc()` during `script`, which must fill a page.
fn largest_allocation(vm: &mut Vm, script: &str) -> Result<u64> {
    let trace = vm.sh(&format!(
        "cd /sys/kernel; [ -e tracing/trace ] || mount -t tracefs tracefs tracing
        cd tracing; echo >trace
        echo 'bytes_req >= 4000' >events/kmem/kmalloc/filter
        echo 1 >events/kmem/kmalloc/enable
        {script}
        echo 0 >events/kmem/kmalloc/enable; grep -F '[ib_core]' trace"
    ))?;
    let sizes = trace
        .split_whitespace()
        .filter_map(|word| word.strip_prefix("bytes_req="));
    sizes
        .filter_map(|size| size.parse().ok())
        .max()
        .context("nothing was traced")
}

fn no_allocation_above_a_page(vm: &mut Vm) -> Result<()> {
    let key = "0:20:0:0";
    let pinning = largest_allocation(vm, &pin(key, 1050))?;
    // Each request runs the aging once, and an idle key goes in the second run.
    let lower = pin(key, 1);
    let lower = format!("until {SHOW_POOLS} | grep -q '{key} .*queue 1 '; do {lower}; done");
    let aging = largest_allocation(vm, &lower)?;
    ensure!(
        pinning.max(aging) <= 4096,
        "for 1,050 keys, pinning allocates {pinning} bytes at once and aging {aging}"
    );
    Ok(())
}
