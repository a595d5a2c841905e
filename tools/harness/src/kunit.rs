// SPDX-License-Identifier: GPL-2.0

//! Runs the KUnit suites, and has the kernel's `kunit.py` judge them.

use crate::host::{self, cmd};
use crate::kernel::{Flavor, Impl};
use crate::tests::Report;
use crate::tree::Source;
use crate::vm::Boot;
use anyhow::{anyhow, bail, ensure, Context, Result};
use fs_err as fs;
use serde_json::Value;
use std::path::Path;

const RESULTS: &str = "/sys/kernel/debug/kunit";

/// The suites of `kunit-tests/suites` that a kernel must run.
pub fn expected(flavor: Flavor, imp: Impl, glob: &str) -> Result<Vec<String>> {
    // KUnit's globs are `suite` or `suite.case`.
    let pattern = glob::Pattern::new(glob.split('.').next().unwrap_or(glob))?;
    let (options, mut suites) = (flavor.options(imp)?, Vec::new());
    for line in host::entries(&fs::read_to_string("kunit-tests/suites")?) {
        let [name, option] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("kunit-tests/suites: '{line}' is not a suite and its option");
        };
        if options.contains(&format!("{option}=y")) && pattern.matches(name) {
            suites.push(name.into());
        }
    }
    ensure!(!suites.is_empty(), "no suite matches '{glob}'");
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

/// The name and result of each case that counts.
pub type Verdicts = Vec<(String, Result<()>)>;

/// Judges the output of one suite, which is in the file `ktap`.
pub fn judge(suite: &str, ktap: &Path) -> Result<Verdicts> {
    let json = ktap.with_extension("json");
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
    ensure!(!cases.is_empty(), "{suite} has no cases");
    let result = |status| match status {
        "PASS" => Ok(()),
        _ => Err(anyhow!("{status}; see {}\n{verdict}", ktap.display())),
    };
    let cases = cases.into_iter();
    Ok(cases
        .map(|(name, status)| (format!("{suite}.{name}"), result(status)))
        .collect())
}

/// Boots, and runs the suites that match `glob`.
pub fn run(boot: Boot, glob: &str, label: &str) -> Result<Verdicts> {
    let expected = expected(boot.flavor, boot.imp, glob)?;
    let mut vm = Boot {
        nic: None,
        kmemleak: false,
        kunit: Some(glob),
        ..boot
    }
    .start(label)?;
    let mut verdicts = Vec::new();
    for suite in &expected {
        let ktap = vm.share().join(suite);
        vm.sh(&format!("cat {RESULTS}/{suite}/results >/share/{suite}"))?;
        verdicts.extend(judge(suite, &ktap)?);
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
    vm.finish().context("after the suites")?;
    Ok(verdicts)
}

fn report_each(boot: Boot, glob: &str, label: &str, report: &Report) -> Result<()> {
    for (case, result) in run(boot, glob, label)? {
        report.add(&format!("{label} [{}]/{case}", boot.imp), result);
    }
    Ok(())
}

/// The suites that run as the debug kernel loads the drivers.
pub fn modules(report: &Report) -> Result<()> {
    for imp in Impl::under_test()? {
        // The kernel crate's suites are named `rust_*`, and are the same with every IMPL.
        let glob = if imp == Impl::Rust { "*" } else { "[!r]*" };
        report_each(Boot::debug().with(imp), glob, "kunit", report)?;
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
    report_each(boot, glob, "built-in", report)
}
