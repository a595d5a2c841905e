// SPDX-License-Identifier: GPL-2.0

//! The `#[test]`s of the host's crates.

use super::{Report, Test};
use crate::vm;
use anyhow::{anyhow, ensure, Result};

pub const TESTS: &[Test] = &[Test::Many("host/cargo-test", run)];

fn run(report: &Report) -> Result<()> {
    let args = ["test", "--locked", "--workspace", "--no-fail-fast"];
    let output = vm::cargo()?.args(args).output()?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let results = stdout.lines();
    let results = results.filter_map(|line| line.strip_prefix("test ")?.split_once(" ... "));
    let mut count = 0;
    for (name, outcome) in results {
        let passed = (outcome == "ok").then_some(());
        report.add(&format!("host/{name}"), passed.ok_or(anyhow!("{outcome}")));
        count += 1;
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{stdout}{stderr}");
    ensure!(count > 0, "no test ran");
    Ok(())
}
