// SPDX-License-Identifier: GPL-2.0

//! Builds in which a warning about our code is an error.

use super::Kbuild;
use crate::host::{has_suffix, repo, Run};
use crate::{patches, tree};
use anyhow::{ensure, Result};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

/// What follows `start` in each line of the patches that has it.
fn in_patches(start: &str) -> Result<Vec<String>> {
    let series = patches::series(patches::Set::All)?;
    let lines = series.iter().flat_map(|(_, text)| text.lines());
    let rests = lines.filter_map(|line| line.strip_prefix(start));
    Ok(rests.map(String::from).collect())
}

/// The source files that we add, and the C that we patch.
fn our_files() -> Result<Vec<PathBuf>> {
    let added = tree::overlay()?.into_iter().map(|(_, path)| path);
    let patched = in_patches("+++ b/")?.into_iter().map(PathBuf::from);
    Ok(added
        .filter(|path| has_suffix(path, &["c", "h", "rs"]))
        .chain(patched.filter(|path| has_suffix(path, &["c", "h"])))
        .collect())
}

/// The objects that those are compiled into, but for the kernel crate.
pub fn our_objects() -> Result<BTreeSet<PathBuf>> {
    // A test that needs a file's static functions is included into that file.
    let included = in_patches("+#include ")?;
    let is_root = |file: &PathBuf| {
        let name = file.to_string_lossy();
        let part = included
            .iter()
            .any(|part| file.ends_with(part.trim_matches('"')));
        name.ends_with(".c") && !part || name.ends_with("_rust.rs") || name.starts_with("samples/")
    };
    let roots = our_files()?.into_iter().filter(is_root);
    let objects = roots.map(|file| file.with_extension("o"));
    Ok(objects
        .chain(["rust/doctests_kernel_generated.o".into()])
        .collect())
}

/// Runs the kernel's `make`. A warning fails if it names one of `files`.
pub fn without_warnings(make: &mut Command, files: &[PathBuf]) -> Result<()> {
    let output = make.output()?;
    let log = String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
    let named = files
        .iter()
        .any(|file| log.contains(&*file.to_string_lossy()));
    ensure!(output.status.success() && !named, "\n{log}");
    Ok(())
}

impl Kbuild {
    /// Makes `targets`, and fails on a warning about a file that we add or patch.
    pub fn compile_cleanly(&self, targets: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
        // A compiler warns only when it runs.
        let mut rm = Command::new("rm");
        rm.current_dir(&self.obj).args(["-f", "rust/kernel.o"]);
        rm.args(our_objects()?).show()?;

        let mut files = our_files()?;
        // objtool names an object, and modpost itself.
        files.extend(our_objects()?);
        let others = [
            "rust_doctest_kernel_rdma",
            "6kernel4rdma",
            "mlx5_ib.o",
            "hfi1.o",
            "modpost:",
        ];
        files.extend(others.map(PathBuf::from));
        without_warnings(self.make()?.args(targets), &files)
    }

    /// Makes the kernel crate's rustdoc, and fails on a warning about `kernel::rdma`.
    pub fn document_cleanly(&self) -> Result<()> {
        let rustdoc = format!("RUSTDOC={}", repo("tools/rustdoc-kernel.sh").display());
        let ours = ["rust/kernel/rdma", "include/rdma"].map(PathBuf::from);
        without_warnings(self.make()?.args(["CLIPPY=1", &rustdoc, "rustdoc"]), &ours)
    }
}
