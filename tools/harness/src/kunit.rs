// SPDX-License-Identifier: GPL-2.0

//! Runs the KUnit suites, and has the kernel's `kunit.py` judge them.

use crate::host::{self, cmd};
use crate::kernel::{Flavor, Impl};
use crate::tests::Report;
use crate::tree::Source;
use crate::vm::{Boot, Vm};
use anyhow::{anyhow, bail, ensure, Context, Result};
use fs_err as fs;
use serde_json::Value;

const RESULTS: &str = "/sys/kernel/debug/kunit";

/// The suites of `kunit-tests/suites` that this kernel must run.
fn expected(boot: &Boot, glob: &str) -> Result<Vec<String>> {
    // KUnit's globs are `suite` or `suite.case`.
    let glob = glob::Pattern::new(glob.split('.').next().unwrap_or(glob))?;
    let mut suites = Vec::new();
    for line in host::entries(&fs::read_to_string("kunit-tests/suites")?) {
        let (name, wanted) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "any"] => (name, true),
            [name, "rust"] => (name, boot.imp == Impl::Rust),
            _ => bail!("kunit-tests/suites: '{line}' does not end in any or rust"),
        };
        if wanted && glob.matches(name) {
            suites.push(name.into());
        }
    }
    Ok(suites)
}

/// The name and status of every case in a group of `kunit.py`'s JSON.
fn cases(group: &Value) -> Vec<(&str, &str)> {
    let list = |key| group[key].as_array().into_iter().flatten();
    list("test_cases")
        .filter_map(|case| Some((case["name"].as_str()?, case["status"].as_str()?)))
        .chain(list("sub_groups").flat_map(cases))
        .collect()
}

fn judge(vm: &mut Vm, suite: &str, label: &str, report: &Report) -> Result<()> {
    let (ktap, json) = (vm.share().join(suite), vm.share().join("results.json"));
    fs::write(&ktap, vm.sh(&format!("cat {RESULTS}/{suite}/results"))?)?;
    let kunit = Source::get()?.dir.join("tools/testing/kunit/kunit.py");
    let mut json_option = std::ffi::OsString::from("--json=");
    json_option.push(&json);
    let parsed = cmd!("python3", "-B", kunit, "parse", json_option, ktap).output()?;
    let verdict = String::from_utf8_lossy(&parsed.stdout);

    let results = serde_json::from_slice(&fs::read(json)?)?;
    let mut cases = cases(&results);
    let passed = cases.iter().all(|&(_, status)| status == "PASS");
    ensure!(parsed.status.success() || !passed, "{verdict}");
    // The other doc tests are the kernel's own: they must pass, but we do not count them.
    cases.retain(|&(name, status)| {
        !name.starts_with("rust_doctest_") || name.contains("_rdma_") || status != "PASS"
    });
    ensure!(!cases.is_empty(), "the suite has no cases");
    for (name, status) in cases {
        let result = match status {
            "PASS" => Ok(()),
            _ => Err(anyhow!("{status}; see {}\n{verdict}", ktap.display())),
        };
        report.add(&format!("{label}/{suite}.{name}"), result);
    }
    Ok(())
}

fn run(boot: Boot, glob: &str, label: &str, report: &Report) -> Result<()> {
    let expected = expected(&boot, glob)?;
    ensure!(!expected.is_empty(), "no suite matches '{glob}'");
    let mut vm = Boot {
        nic: None,
        kunit: Some(glob),
        ..boot
    }
    .start(label)?;
    let label = format!("{label} [{}]", boot.imp);
    for suite in &expected {
        if let Err(error) = judge(&mut vm, suite, &label, report) {
            report.add(&format!("{label}/{suite}"), Err(error));
        }
    }
    for suite in vm.sh(&format!("ls {RESULTS}"))?.lines() {
        let ours = ["hfi1", "mlx5", "rdma"]
            .iter()
            .any(|word| suite.contains(word));
        let listed = !ours || expected.iter().any(|name| name == suite);
        ensure!(
            listed,
            "{suite} ran, but kunit-tests/suites does not list it"
        );
    }
    vm.finish().context("after the suites")
}

/// The suites that run as the debug kernel loads the drivers.
pub fn modules(report: &Report) -> Result<()> {
    for imp in Impl::under_test()? {
        // The kernel crate's suites are named `rust_*`, and are the same with every IMPL.
        let glob = if imp == Impl::Rust { "*" } else { "[!r]*" };
        let boot = Boot {
            imp,
            kmemleak: false,
            ..Boot::debug()
        };
        run(boot, glob, "kunit", report)?;
    }
    Ok(())
}

/// `make kunit`.
pub fn built_in(glob: &str, report: &Report) -> Result<()> {
    let imp = Impl::chosen()?.unwrap_or(Impl::Rust);
    let boot = Boot {
        flavor: Flavor::Kunit,
        imp,
        modules: &[],
        ..Boot::release()
    };
    run(boot, glob, "built-in", report)
}
