// SPDX-License-Identifier: GPL-2.0

//! Tests that we did not write: rdma-core's own, unmodified, over the model's data path.

use super::Test;
use crate::host;
use crate::mlx5::{pin, MODULES};
use crate::vm::{Boot, Vm};
use anyhow::{ensure, Context, Result};
use connectx::ifc;
use fs_err as fs;

pub const TESTS: &[Test] = &[Test::Guest {
    name: "rdma-core",
    boot: || Boot {
        modules: MODULES,
        kmemleak: false,
        ..Boot::debug()
    },
    cases: &[("pingpong", pingpong), ("suite", suite)],
}];

/// The suite imports every `test_*.py` that lies beside it, so only ours are unpacked.
const RUN_SUITE: &str = r#"cp -r /usr/share/doc/rdma-core/tests /tmp/all
mkdir /tmp/tests
cd /tmp/all
mv test_mr.* test_dmah.* test_pd.* test_relaxed_ordering.* /tmp/tests
rm test_*
mv * /tmp/tests
cd /tmp/tests
gunzip *.gz
python3 run_tests.py -v --dev mlx5_0"#;

/// Each test's name and outcome, with the reason for any but `ok`, from what `unittest -v` prints.
fn outcomes(log: &str) -> Option<Vec<String>> {
    let (log, _count) = log.rsplit_once(&"-".repeat(70))?;
    let rule = "=".repeat(70);
    let mut parts = log.split(&rule);
    let (results, tracebacks) = (parts.next()?, parts.collect::<Vec<_>>());
    let outcome = |text: &str| {
        let (name, rest) = text.split_once(')')?;
        // The provider prints its error completions in the middle of a test's line.
        let mut lines = rest.split_once(" ... ")?.1.lines();
        let outcome = match tracebacks
            .iter()
            .find(|text| text.contains(&format!("{name})")))
        {
            Some(traceback) => traceback.trim_end().lines().last()?,
            None => lines.find(|line| *line == "ok" || line.starts_with("skipped"))?,
        };
        Some(format!("{name} {outcome}"))
    };
    results.split(" (tests.").skip(1).map(outcome).collect()
}

/// Both IMPLs are held to one list, so they agree test by test and a new skip fails.
fn suite(vm: &mut Vm) -> Result<()> {
    let log = vm.try_sh(&format!("set -e; {RUN_SUITE}"))?.stderr;
    let found = outcomes(&log).with_context(|| format!("the suite did not run: {log}"))?;
    let expected: Vec<_> = host::entries(include_str!("rdma_core.txt")).collect();
    // A newer rdma-core may have more tests that pass.
    let new = found
        .iter()
        .filter(|line| !expected.contains(&line.as_str()) && !line.ends_with(" ok"));
    let gone = expected
        .iter()
        .filter(|line| !found.iter().any(|found| found == *line));
    let changes = new.map(|line| format!("\n+ {line}"));
    let changes: String = changes
        .chain(gone.map(|line| format!("\n- {line}")))
        .collect();
    let path = vm.share().join("suite.log");
    fs::write(&path, log)?;
    ensure!(changes.is_empty(), "see {}:{changes}", path.display());
    Ok(())
}

/// Sends messages of 16 pages through keys that were pinned in a pool.
fn pingpong(vm: &mut Vm) -> Result<()> {
    // Pages that happen to be contiguous make fewer and larger blocks.
    for blocks in [1, 2, 4, 8, 16] {
        vm.sh(&pin(&format!("0:{blocks:x}:0:0"), 2))?;
    }
    let before = vm.nic_log()?.len();
    // On one CPU, each side must sleep on its completion events for the other to run.
    let output = vm.sh(
        r#"pingpong="ibv_rc_pingpong --events --chk --size 65536 --iters 100"
        $pingpong & server=$!
        until netstat -ltn 2>/dev/null | grep -q :18515; do kill -0 $server; sleep 0.1; done
        $pingpong 127.0.0.1
        wait $server"#,
    )?;
    let finished = output.matches("13107200 bytes in").count();
    ensure!(
        finished == 2 && !output.contains("invalid data"),
        "{output}"
    );

    // Each PD has a key for physical addresses. Any other would mean that the pool was bypassed.
    for command in vm.nic_log()?[before..]
        .iter()
        .filter(|c| c.op == "CREATE_MKEY")
    {
        let mode = "memory_key_mkey_entry.access_mode_1_0";
        let mode = ifc::get("create_mkey_in", mode, &command.input)?;
        ensure!(mode == 0, "the messages did not go through the pinned keys");
    }
    Ok(())
}
