// SPDX-License-Identifier: GPL-2.0

//! mlx5's rows: wall time on the ConnectX model, through `rdma`, `rmmod` and libibverbs.
//!
//! A guest of each IMPL is up at once, and they take turns.

use super::Row;
use crate::kernel::Impl;
use crate::mlx5::{client, pin, MODULES, SLOTS_IN_USE};
use crate::vm::{Boot, Vm};
use anyhow::{Context, Result};
use fs_err as fs;
use std::{iter::zip, thread};

const LATENCY_US: usize = 500;
const KEYS: usize = 4000;
const MANY_KEYS: usize = 100_000;

/// The median, and the range over the median.
fn summary(mut samples: Vec<f64>) -> (f64, f64) {
    samples.sort_by(f64::total_cmp);
    let median = samples[samples.len() / 2];
    (median, (samples[samples.len() - 1] - samples[0]) / median)
}

/// The C's guest and the Rust's.
struct Pair([Vm; 2]);

impl Pair {
    fn boot(nic: &str) -> Result<Self> {
        let boot = |imp| -> Result<Vm> {
            let boot = Boot {
                imp,
                nic: Some(nic),
                modules: MODULES,
                ..Boot::release()
            };
            let mut vm = boot.start("bench-mlx5")?;
            // QEMU translates code the first time that it runs.
            pin_and_unload(&mut vm, 1, 100)?;
            Ok(vm)
        };
        Ok(Self([boot(Impl::C)?, boot(Impl::Rust)?]))
    }

    /// One row for each of the figures that `measure` returns.
    fn rows<const N: usize>(
        &mut self,
        names: [String; N],
        (unit, floor): (&'static str, Option<f64>),
        runs: usize,
        measure: impl Fn(&mut Vm) -> Result<[f64; N]>,
    ) -> Result<Vec<Row>> {
        let mut samples = [Vec::new(), Vec::new()];
        for run in 0..runs {
            for imp in [run % 2, 1 - run % 2] {
                samples[imp].push(measure(&mut self.0[imp])?);
            }
        }
        let row = |(n, name)| {
            let figures = |runs: &Vec<[f64; N]>| runs.iter().map(|run| run[n]).collect();
            let [c, rust] = samples.each_ref().map(figures).map(summary);
            Row {
                name,
                unit,
                c: c.0,
                rust: rust.0,
                floor,
                spread: Some([c.1, rust.1]),
            }
        };
        Ok(names.into_iter().enumerate().map(row).collect())
    }

    fn finish(self, rows: Vec<Row>) -> Result<Vec<Row>> {
        self.0.into_iter().try_for_each(Vm::finish)?;
        Ok(rows)
    }
}

/// How long a command takes, in milliseconds of the guest's clock.
fn time(vm: &mut Vm, command: &str) -> Result<f64> {
    let times = vm.sh(&format!(
        "start=$EPOCHREALTIME; {command}; echo $start $EPOCHREALTIME"
    ))?;
    let (start, end) = times
        .trim()
        .split_once(' ')
        .context("the shell has no clock")?;
    Ok((end.parse::<f64>()? - start.parse::<f64>()?) * 1e3)
}

/// The milliseconds that it takes to fill `pools` pools, and to destroy their keys.
///
/// Each is net of the same command when it has no keys to make or destroy.
fn pin_and_unload(vm: &mut Vm, pools: usize, keys: usize) -> Result<[f64; 2]> {
    let mut cycle = |keys| -> Result<[f64; 2]> {
        let line = |blocks| pin(&format!("0:{blocks:x}:0:0"), keys).replace("rdma ", "") + "\n";
        fs::write(
            vm.share().join("pins"),
            (1..=pools).map(line).collect::<String>(),
        )?;
        let times = [time(vm, "rdma -b /share/pins")?, time(vm, "rmmod mlx5_ib")?];
        vm.sh("modprobe mlx5_ib")?;
        Ok(times)
    };
    let (idle, busy) = (cycle(0)?, cycle(keys)?);
    Ok([busy[0] - idle[0], busy[1] - idle[1]])
}

fn names(suffix: &str) -> [String; 2] {
    ["frmr.pin", "frmr.destroy"].map(|name| format!("{name}{suffix}"))
}

/// Pools, with no added latency.
pub fn pools() -> Result<Vec<Row>> {
    let mut pair = Pair::boot("")?;
    let mut rows = pair.rows(names(""), ("ms", None), 7, |vm| pin_and_unload(vm, 1, KEYS))?;
    // One pool of 16 would be lost in the noise of starting a program.
    let pools = KEYS / 16;
    rows.extend(pair.rows(names("-16"), ("ms", None), 5, |vm| {
        Ok(pin_and_unload(vm, pools, 16)?.map(|ms| ms / pools as f64))
    })?);
    pair.finish(rows)
}

pub fn large_pools() -> Result<Vec<Row>> {
    let mut pair = Pair::boot("")?;
    let rows = pair.rows(names("-100000"), ("ms", None), 3, |vm| {
        pin_and_unload(vm, 1, MANY_KEYS)
    })?;
    pair.finish(rows)
}

/// The microseconds that `ibv_alloc_pd` takes during a pin.
fn neighbour(vm: &mut Vm) -> Result<[f64; 1]> {
    // `kill -0` fails the run if the pin has ended too early.
    let pin = pin("0:4:0:0", KEYS);
    let begun = format!("until [ $({SLOTS_IN_USE}) != 0 ]; do sleep 0.01; done");
    let during = format!("sleep 0.3; {pin} & {begun}; echo time-pd 15; sleep 0.15; kill -0 $!");
    let ns = vm.sh(&format!("set -o pipefail; ({during}; wait $!) | mr_client"))?;
    vm.sh("rmmod mlx5_ib; modprobe mlx5_ib")?;
    Ok([ns.trim().parse::<f64>()? / 1e3])
}

fn on_lanes(lanes: usize) -> Result<Pair> {
    Pair::boot(&format!("--latency-us {LATENCY_US} --lanes {lanes}"))
}

/// The milliseconds that the firmware needs for `keys`.
fn floor(lanes: usize, keys: usize) -> Option<f64> {
    Some((keys * LATENCY_US / lanes) as f64 / 1e3)
}

pub fn lanes() -> Result<Vec<Row>> {
    let pool = |vm: &mut Vm| pin_and_unload(vm, 1, KEYS);
    let mut pair = on_lanes(1)?;
    let rows = pair.rows(names("-1-lane"), ("ms", floor(1, KEYS)), 3, pool)?;
    let mut rows = pair.finish(rows)?;
    let mut pair = on_lanes(4)?;
    rows.extend(pair.rows(names("-4-lanes"), ("ms", floor(4, KEYS)), 3, pool)?);
    let floor = Some(LATENCY_US as f64);
    rows.extend(pair.rows(["frmr.neighbour".into()], ("us", floor), 3, neighbour)?);
    pair.finish(rows)
}

/// One run takes minutes, so there is only one. The guests spend most of it asleep, waiting for
/// the firmware, so they run side by side.
pub fn large_on_lanes(lanes: usize, suffix: &str) -> Result<Vec<Row>> {
    let mut pair = on_lanes(lanes)?;
    let [c, rust] = thread::scope(|scope| {
        let guests = pair.0.each_mut();
        let runs = guests.map(|vm| scope.spawn(|| pin_and_unload(vm, 1, MANY_KEYS)));
        runs.map(|run| run.join().expect("a run panicked"))
    });
    let row = |(name, (c, rust))| Row {
        name,
        unit: "ms",
        c,
        rust,
        floor: floor(lanes, MANY_KEYS),
        spread: None,
    };
    let rows = zip(names(suffix), zip(c?, rust?)).map(row).collect();
    pair.finish(rows)
}

/// `ibv_reg_mr` and `ibv_dereg_mr`, with and without a key in the pool.
pub fn regions() -> Result<Vec<Row>> {
    let mut pair = Pair::boot("")?;
    let mut rows = Vec::new();
    let sizes = [
        ("4k", 4 << 10, 200),
        ("1m", 1 << 20, 100),
        ("64m", 64 << 20, 20),
    ];
    for (size, bytes, count) in sizes {
        let names = ["mr.miss", "mr.hit"].map(|name| format!("{name}-{size}"));
        rows.extend(pair.rows(names, ("us", None), 7, |vm| {
            // The pools are new, so regions that are held all at once each miss.
            vm.sh("rmmod mlx5_ib; modprobe mlx5_ib")?;
            let lines = [count, 1].map(|at_once| format!("time-mr {bytes} {count} {at_once}"));
            let ns = client(vm, &lines)?;
            Ok([ns[0].parse::<f64>()? / 1e3, ns[1].parse::<f64>()? / 1e3])
        })?);
    }
    pair.finish(rows)
}
