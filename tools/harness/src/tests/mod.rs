// SPDX-License-Identifier: GPL-2.0

//! Every test, by topic.

mod cargo;
mod congestion;
mod congestion_diff;
mod ecn;
mod ecn_seeded;
mod frmr;
mod harness;
mod ib_core;
mod ifc;
mod lint;
mod qos;
mod rdma_core;
mod runner;
mod series;

pub use runner::{each, run, tally, Report, Set};

use crate::kunit;
use crate::vm::{Boot, Vm};
use anyhow::{ensure, Result};

/// One check in a running guest.
pub type Case = (&'static str, fn(&mut Vm) -> Result<()>);

/// A test. One whose name starts with `soak-` belongs to `make soak`.
pub enum Test {
    /// Boots what it needs, if anything.
    Host(&'static str, fn() -> Result<()>),
    /// Cases that share a boot, once for each IMPL under test. Each is named `name/case`.
    Guest {
        name: &'static str,
        boot: fn() -> Boot<'static>,
        cases: &'static [Case],
    },
    /// Runs another test framework, and reports each of its results.
    Many(&'static str, fn(&Report) -> Result<()>),
}

/// The error must have all of `words` in it.
fn fails_with<T>(result: Result<T>, words: &[&str]) -> Result<()> {
    let error = result
        .err()
        .map_or("no error".into(), |error| format!("{error:#}"));
    ensure!(
        words.iter().all(|word| error.contains(word)),
        "no {words:?} in: {error}"
    );
    Ok(())
}

const KUNIT: &[Test] = &[Test::Many("kunit/modules", kunit::modules)];

const TOPICS: &[&[Test]] = &[
    // The slowest first.
    frmr::TESTS,
    harness::TESTS,
    ecn_seeded::TESTS,
    ecn::TESTS,
    congestion_diff::TESTS,
    congestion::TESTS,
    KUNIT,
    ib_core::TESTS,
    ifc::TESTS,
    rdma_core::TESTS,
    cargo::TESTS,
    lint::TESTS,
    series::TESTS,
];
