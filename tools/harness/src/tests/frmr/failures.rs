// SPDX-License-Identifier: GPL-2.0

//! The pipelined commands, when they fail and complete out of order.
//!
//! The model counts commands from boot, so the steps run in order on one guest, and each sends a
//! number of CREATE_MKEYs that is known in advance.

use super::{rust_with, set_st_index, EINVAL, EIO, ENOMEM};
use crate::mlx5::{
    client, live_mkeys, mkey_index, pin, served, SET_POOLS, SHOW_POOLS, SLOTS_IN_USE,
};
use crate::tests::Report;
use crate::vm::Vm;
use anyhow::{ensure, Context, Result};

/// Half of the model's 31 command slots.
const WINDOW: usize = 15;
const BATCH: usize = WINDOW + 5;
const MAX_MKEYS: usize = 500;

/// A pin of `count` keys, in which the commands at some positions get a status.
struct Failing {
    count: usize,
    statuses: Vec<(usize, u8)>,
    answer: &'static str,
}

impl Failing {
    /// The window is full again before the first failure is looked at, and then no more is sent.
    fn sent(&self) -> usize {
        self.count.min(self.statuses[0].0 + WINDOW - 1)
    }
}

fn failing_pins() -> Vec<Failing> {
    let at = |count, position| Failing {
        count,
        statuses: vec![(position, 1)],
        answer: EIO,
    };
    let several = vec![(2, 3), (3, 1), (9, 8), (16, 1)];
    let mut pins = vec![at(3, 3), at(1, 1)];
    pins.extend((1..=BATCH).map(|position| at(BATCH, position)));
    pins.push(Failing {
        count: BATCH,
        statuses: several,
        answer: EINVAL,
    });
    pins
}

fn options() -> String {
    let mut options = format!("--shuffle 7 --max-mkeys {MAX_MKEYS}");
    let (mut created, mut destroyed) = (0, 0);
    for pin in failing_pins() {
        for (position, status) in &pin.statuses {
            options += &format!(
                " --fail CREATE_MKEY:{}:{status}",
                AT_PROBE + created + position
            );
        }
        created += pin.sent();
        destroyed += pin.sent() - pin.statuses.len();
    }
    options += &format!(" --stall CREATE_MKEY:{}:20000", AT_PROBE + created + 1);
    options + &format!(" --fail DESTROY_MKEY:{}", destroyed + 5)
}

/// The number of keys that the driver makes for itself as it loads.
const AT_PROBE: usize = 3;

/// Checks that `lines` get `answers`, and leave the model with the keys that it had.
fn leave_nothing(vm: &mut Vm, lines: &[String], answers: &[&str]) -> Result<usize> {
    let before = live_mkeys(vm)?;
    let (got, created) = served(vm, "CREATE_MKEY", |vm| client(vm, lines))?;
    ensure!(got == answers, "the answers are {got:?}");
    let after = live_mkeys(vm)?;
    ensure!(
        after == before,
        "the keys were {before:x?}, and are {after:x?}"
    );
    Ok(created.len())
}

fn create_fails(vm: &mut Vm) -> Result<()> {
    let pins = failing_pins();
    let lines: Vec<_> = pins
        .iter()
        .map(|pin| format!("pin 0:4:0:0 {}", pin.count))
        .collect();
    let answers: Vec<_> = pins.iter().map(|pin| pin.answer).collect();
    let sent = leave_nothing(vm, &lines, &answers)?;
    let expected: usize = pins.iter().map(Failing::sent).sum();
    ensure!(
        sent == expected,
        "{sent} commands were sent, not {expected}"
    );
    Ok(())
}

/// Three batches meet firmware that has stalled for a while. The slots are counted once all have begun.
fn half_the_slots(vm: &mut Vm) -> Result<()> {
    let pins = ["0:4:0:0", "0:8:0:0", "0:10:0:0"]
        .map(|key| pin(key, BATCH))
        .join(" & ");
    let samples = vm.sh(&format!(
        "({pins} & wait; touch /tmp/pinned) &
        until [ $({SHOW_POOLS} | grep -c 'pinned {BATCH}') = 3 ]; do sleep 0.2; done
        until [ -e /tmp/pinned ]; do {SLOTS_IN_USE}; sleep 0.2; done"
    ))?;
    let samples = samples
        .lines()
        .map(str::parse)
        .collect::<Result<Vec<usize>, _>>()?;
    ensure!(
        samples.iter().max() == Some(&WINDOW),
        "the slots in use were {samples:?}"
    );
    let pools = vm.sh(SHOW_POOLS)?;
    ensure!(
        pools.matches(&format!("queue {BATCH} ")).count() == 3,
        "the pools are\n{pools}"
    );
    Ok(())
}

/// Returns the index of the key that is lost.
fn destroy_fails(vm: &mut Vm) -> Result<u64> {
    let mut expected = live_mkeys(vm)?;
    let too_many = [format!("pin 0:20:0:0 {MAX_MKEYS}")];
    let (answers, destroyed) = served(vm, "DESTROY_MKEY", |vm| client(vm, &too_many))?;
    ensure!(answers == [ENOMEM], "the pin gives {answers:?}");
    let failed = destroyed.iter().find(|command| command.status != 0);
    let lost = mkey_index(failed.context("no DESTROY_MKEY failed")?)?;
    expected.insert(lost);
    ensure!(
        live_mkeys(vm)? == expected,
        "more than key {lost:#x} is left"
    );
    let logged = vm.sh("dmesg | sed -n 's/.*failed to destroy mkey \\(.*\\): -5$/\\1/p'")?;
    ensure!(
        logged.trim().parse::<u64>()? >> 8 == lost,
        "the log names key {logged}"
    );
    Ok(lost)
}

fn out_of_keys(vm: &mut Vm) -> Result<()> {
    leave_nothing(vm, &[format!("pin 0:20:0:0 {MAX_MKEYS}")], &[ENOMEM]).map(drop)
}

/// Has `lines(n)` fail its `n`th allocation and then try again, until there is no `n`th.
///
/// Each must end with `keys` new keys. Returns the answers to the first attempts.
fn fail_each(vm: &mut Vm, keys: usize, lines: fn(u16) -> [String; 2]) -> Result<Vec<String>> {
    const ATTEMPTS: u16 = 100;
    let before = live_mkeys(vm)?.len();
    let attempt = |n| {
        let [prepare, line] = lines(n);
        [
            prepare,
            format!("fail-nth {n} {line}"),
            "release".into(),
            line,
            "release".into(),
        ]
    };
    let answers = client(vm, &(1..=ATTEMPTS).flat_map(attempt).collect::<Vec<_>>())?;
    let first: Vec<_> = answers
        .chunks(5)
        .map(|answers| answers[1].clone())
        .collect();
    let recovered = answers
        .chunks(5)
        .all(|answers| !answers[3].starts_with("error"));
    let covered = [ENOMEM, "unreached"]
        .iter()
        .all(|a| first.iter().any(|other| other == a));
    ensure!(recovered && covered, "the answers are {answers:?}");
    let made = live_mkeys(vm)?.len() - before;
    ensure!(
        made == keys * usize::from(ATTEMPTS),
        "{made} keys were made for {first:?}"
    );
    Ok(first)
}

/// A pin, and a registration that misses its pool. Each attempt is for a new pool.
fn allocations_fail(vm: &mut Vm) -> Result<()> {
    vm.sh(&format!(
        "{SET_POOLS} aging 3600; cd /sys/kernel/debug
        for kind in failslab fail_page_alloc; do echo N >$kind/ignore-gfp-wait; echo 0 >$kind/verbose; done"
    ))?;
    let pins = fail_each(vm, 3, |n| [set_st_index(0), format!("pin 1:{n:x}:0:1 3")])?;
    // A submit allocates at least twice. One that fails is made up for by a synchronous command.
    let survived = pins.iter().filter(|answer| *answer == "ok").count();
    ensure!(survived >= 2 * 3, "the answers to the pins are {pins:?}");
    fail_each(vm, 1, |n| [set_st_index(n), "reg 4096 1 1".into()]).map(drop)
}

/// Fails each allocation in turn of a deregistration. A key that cannot go back is destroyed.
fn release_without_memory(vm: &mut Vm) -> Result<()> {
    let before = live_mkeys(vm)?.len();
    let round = |n| ["reg 4096 1".into(), format!("fail-nth {n} release")];
    let lines: Vec<_> = (1..=20).flat_map(round).collect();
    let (answers, destroyed) = served(vm, "DESTROY_MKEY", |vm| client(vm, &lines))?;
    let covered = answers.last().is_some_and(|last| last == "unreached") && !destroyed.is_empty();
    let recovered = !answers.iter().any(|answer| answer.starts_with("error"));
    ensure!(covered && recovered, "the answers are {answers:?}");
    let (made, pools) = (live_mkeys(vm)?.len() - before, vm.sh(SHOW_POOLS)?);
    ensure!(
        pools.contains(&format!("key 0:1:0:0 queue {made} in_use 0 ")),
        "{made} keys are live, and the pools are\n{pools}"
    );
    Ok(())
}

/// Fails each allocation in turn of a pin that the firmware refuses, and so of its rollback.
fn rollback_without_memory(vm: &mut Vm) -> Result<()> {
    let room = MAX_MKEYS - live_mkeys(vm)?.len();
    vm.sh(&pin("1:1000:0:0", room - 3))?;
    let before = live_mkeys(vm)?;
    let lines: Vec<_> = (1..=150)
        .map(|n| format!("fail-nth {n} pin 1:2000:0:0 4"))
        .collect();
    let (answers, destroyed) = served(vm, "DESTROY_MKEY", |vm| client(vm, &lines))?;
    let covered = answers.last().is_some_and(|last| last == "unreached") && destroyed.len() > 300;
    ensure!(
        covered,
        "{} keys were rolled back for {answers:?}",
        destroyed.len()
    );
    ensure!(live_mkeys(vm)? == before, "a rollback left keys");
    Ok(())
}

pub fn run(report: &Report) -> Result<()> {
    let step = |name: &str, result| report.add(&format!("frmr-failures/{name}"), result);
    let mut vm = rust_with(&options()).start("frmr-failures")?;
    step("create-fails", create_fails(&mut vm));
    step("half-the-slots", half_the_slots(&mut vm));
    let lost = destroy_fails(&mut vm)?;
    step("out-of-keys", out_of_keys(&mut vm));
    step("allocations-fail", allocations_fail(&mut vm));
    step("release-without-memory", release_without_memory(&mut vm));
    step("rollback-without-memory", rollback_without_memory(&mut vm));
    let complaints = vm.power_off()?;
    ensure!(
        complaints == format!("left: 1 mkey ({lost:#x})\n"),
        "the model reports {complaints}"
    );
    step("destroy-fails", Ok(()));
    Ok(())
}
