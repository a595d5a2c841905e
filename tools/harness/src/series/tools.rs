// SPDX-License-Identifier: GPL-2.0

//! The kernel's own checkers, for `make check-series`. Each returns what it has checked.

use crate::host::{self, build, cmd, step, var, Run};
use crate::kernel::{self, without_warnings, Flavor, Impl};
use crate::patches::{feed, Patch};
use crate::tree::Source;
use crate::{debian, kunit};
use anyhow::{ensure, Result};
use std::path::Path;
use std::process::Command;

pub fn checkpatch(tree: &Path, patch: &Patch) -> Result<String> {
    let mut checkpatch = Command::new(tree.join("scripts/checkpatch.pl"));
    checkpatch.current_dir(tree);
    checkpatch.args(["--strict", "--quiet", "--show-types"]);
    // Only a person can sign off, and a Fixes: tag needs the kernel's history.
    checkpatch.args([
        "--no-signoff",
        "--no-fixes-tag",
        "--ignore=UNKNOWN_COMMIT_ID",
    ]);
    // It asks of any new file whether MAINTAINERS has it. `maintained` answers that.
    checkpatch.arg("--ignore=FILE_PATH_CHANGES");
    feed(&mut checkpatch, &patch.text())
}

fn maintained(tree: &Path, path: &str) -> Result<()> {
    let lists = cmd!(tree.join("scripts/get_maintainer.pl"), "--no-git-fallback")
        .args(["-f", path])
        .current_dir(tree)
        .read()?;
    ensure!(
        lists.contains("linux-rdma@"),
        "MAINTAINERS does not give {path} to the RDMA list"
    );
    Ok(())
}

/// What kernel-doc says of a file, if `tree` has it, without the line numbers.
fn kernel_doc(tree: &Path, path: &str) -> Result<Vec<String>> {
    if !tree.join(path).exists() {
        return Ok(Vec::new());
    }
    let output = cmd!("python3", "-B", "tools/docs/kernel-doc", "-none", path)
        .current_dir(tree)
        .output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{log}");
    let lines = log.lines().map(|line| line.replace(char::is_numeric, ""));
    Ok(lines.collect())
}

/// The checks that build nothing. `tree` has `patch` on top.
pub fn style(tree: &Path, patch: &Patch) -> Result<String> {
    checkpatch(tree, patch)?;
    let mut done = vec!["checkpatch"];
    for diff in patch.diffs.iter().filter(|d| tree.join(&d.path).exists()) {
        let path = &*diff.path;
        if diff.is_new() {
            maintained(tree, path)?;
        }
        if path.ends_with(".rs") {
            cmd!("rustfmt", "--check", path).current_dir(tree).read()?;
            done.push("rustfmt");
        } else if path.ends_with(".c") || path.ends_with(".h") {
            let mut warnings = kernel_doc(tree, path)?;
            if !warnings.is_empty() {
                let old = kernel_doc(&Source::get()?.dir, path)?;
                warnings.retain(|warning| !old.contains(warning));
            }
            ensure!(warnings.is_empty(), "{}", warnings.join("\n"));
            done.push("kernel-doc");
        }
    }
    done.sort();
    done.dedup();
    Ok(done.join(", "))
}

pub fn sphinx(tree: &Path) -> Result<String> {
    // Sphinx warns only of a page that it reads anew.
    let out = build("check/docs");
    host::empty(&out)?;
    let mut make = Command::new("make");
    make.arg("-sC").arg(tree);
    make.arg(format!("O={}", out.display()));
    make.args(["SPHINXDIRS=infiniband", "htmldocs"]);
    let ours = ["infiniband/rust-".into(), "infiniband/index.rst".into()];
    without_warnings(&mut make, &ours)?;
    let page = out.join("Documentation/output/infiniband/index.html");
    ensure!(page.exists(), "Sphinx wrote no {}", page.display());
    Ok("Sphinx".into())
}

/// Runs the suites as a reviewer would, with nothing of ours but the `.kunitconfig`.
pub fn kunit(tree: &Path) -> Result<String> {
    // kunit.py takes QEMU from PATH, and tries KVM first, which may hang when it is nested.
    let bin = build("check/bin");
    host::empty(&bin)?;
    let mut qemu = debian::qemu()?;
    qemu.extend(["-accel".into(), "tcg".into()]);
    host::wrapper(&bin.join("qemu-system-x86_64"), qemu)?;
    let path = format!("{}:{}", bin.display(), var("PATH").unwrap_or_default());

    let mut run = Command::new("python3");
    run.current_dir(tree).env("PATH", path).env_remove("DEBUG");
    run.args(["-B", "tools/testing/kunit/kunit.py", "run", "--arch=x86_64"]);
    run.args(["--kunitconfig=drivers/infiniband", "--build_dir"]);
    run.arg(build("obj/series-kunit"));
    run.arg(format!(
        "--make_options=BINDGEN={}",
        kernel::bindgen()?.display()
    ));
    let log = step("Running kunit.py (10 minutes, the first time)", || {
        run.read()
    })?;

    let suites = kunit::expected(Flavor::Kunit, Impl::Rust, "*")?;
    for suite in &suites {
        let passed = log.contains(&format!("[PASSED] {suite} "));
        ensure!(passed, "{suite} has not passed:\n{log}");
    }
    let total = log.lines().find_map(|line| line.split_once("Ran "));
    let total = total.unwrap_or_default().1;
    Ok(format!("{} suites, {total}", suites.len()))
}
