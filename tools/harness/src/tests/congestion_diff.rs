// SPDX-License-Identifier: GPL-2.0

//! hfi1's congestion control and QoS map in Rust, against the C, on seeded input.

use super::{qos::seeded_setups, Test};
use crate::kernel::Impl;
use crate::replay::cca::{self, Flow, Outcome, Setting, Step, SLS, TABLE_LEN};
use crate::replay::{self, qos, seeded::pick, Qp};
use crate::vm::Boot;
use anyhow::{ensure, Result};
use fastrand::Rng;

pub const TESTS: &[Test] = &[
    Test::Host("hfi1-congestion-equals-c", || equals_c(0..4)),
    Test::Host("soak-hfi1-congestion-equals-c", || equals_c(4..100)),
];

const STEPS: usize = 4000;

/// Mostly small, and sometimes at an extreme.
fn byte(rng: &mut Rng) -> u8 {
    let any = rng.u8(..);
    pick(rng, &[0, 1, 1, 2, 3, any % 16, any, u8::MAX])
}

fn table(rng: &mut Rng) -> Step {
    let any = rng.usize(1..TABLE_LEN);
    let len = pick(rng, &[1, 2, 5, 16, 64, 65, 128, any, TABLE_LEN]);
    let entry = |_| {
        let any = rng.u16(..);
        // Small multipliers leave the gap short of saturation, where it tells the most.
        pick(
            rng,
            &[any & 0xc00f, any & 0xc03f, any & 0xc0ff, any, 0, u16::MAX],
        )
    };
    Step::Table((0..len).map(entry).collect())
}

fn settings(rng: &mut Rng) -> Step {
    let setting = |_| {
        let any = rng.u16(..);
        Setting {
            increase: byte(rng),
            timer: pick(rng, &[0, 1, any, any, u16::MAX]),
            threshold: byte(rng),
            minimum: byte(rng),
        }
    };
    Step::Settings(std::array::from_fn(setting).into())
}

fn link(rng: &mut Rng) -> Step {
    let any = rng.u32(..=0x1_0100);
    let max_len = pick(rng, &[0, 2176, 4224, 8320, 10_368, any]);
    let speed = pick(rng, &[0, 1, 2, 2, 3]);
    Step::Link(max_len, speed, pick(rng, &[0, 1, 2, 3, 4, 8, 8]))
}

fn flow(rng: &mut Rng) -> Flow {
    Flow {
        rlid: rng.u32(..),
        lqpn: rng.u32(..),
        rqpn: rng.u32(..),
        qp: pick(rng, &[Qp::Rc, Qp::Uc, Qp::Ud, Qp::Gsi]),
    }
}

/// Spells of congestion and of recovery, on a few SLs or on all.
fn sequence(seed: u64) -> Vec<Step> {
    let rng = &mut Rng::with_seed(seed);
    let mut steps = vec![table(rng), settings(rng)];
    let sls = [32, 2, 5, 32][seed as usize % 4];
    while steps.len() < STEPS {
        let becns = pick(rng, &[5, 20, 50, 90]);
        for _ in 0..100 {
            let sl = 31 - rng.u8(..sls);
            steps.push(match rng.u32(..400) {
                0..=1 => table(rng),
                2..=4 => settings(rng),
                5..=14 => link(rng),
                15 => Step::ReadLog,
                16..=17 => Step::Becn(rng.u8(SLS as u8..), flow(rng)),
                _ if rng.u32(..100) < becns => Step::Becn(sl, flow(rng)),
                _ => Step::Tick(sl),
            });
        }
    }
    steps.push(Step::ReadLog);
    steps
}

/// The clock runs on during a step, so a timer's period is known only within bounds.
fn agree(c: &Outcome, rust: &Outcome) -> bool {
    let periods = match (&c.period, &rust.period) {
        (Some(c), Some(rust)) => c.start() <= rust.end() && rust.start() <= c.end(),
        (c, rust) => c == rust,
    };
    periods && c.state == rust.state
}

fn equals_c(seeds: std::ops::Range<u64>) -> Result<()> {
    let boot = |imp| Boot {
        imp,
        kmemleak: false,
        ..replay::alone(Boot::debug())
    };
    let name = format!("hfi1-congestion-from-{}", seeds.start);
    let mut c = boot(Impl::C).start(&name)?;
    let mut rust = boot(Impl::Rust).start(&name)?;

    for seed in seeds {
        let steps = sequence(seed);
        let outcomes = cca::run(&mut c, &steps)?;
        for (n, (c, rust)) in outcomes
            .iter()
            .zip(cca::run(&mut rust, &steps)?)
            .enumerate()
        {
            ensure!(
                agree(c, &rust),
                "seed {seed}, step {n}, {:?}:\nC:    {c:?}\nRust: {rust:?}",
                steps[n]
            );
        }
        let writes = outcomes.iter().filter(|o| o.state.gap.is_some()).count();
        ensure!(writes > STEPS / 20, "seed {seed} writes only {writes} gaps");
    }

    let setups = seeded_setups();
    let chips = qos::run(&mut c, &setups)?;
    for ((setup, c), rust) in setups.iter().zip(chips).zip(qos::run(&mut rust, &setups)?) {
        ensure!(
            c.0 == rust.0,
            "{setup:?}:\nC:    {:x?}\nRust: {:x?}",
            c.0,
            rust.0
        );
    }
    c.finish()?;
    rust.finish()
}
