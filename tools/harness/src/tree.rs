// SPDX-License-Identifier: GPL-2.0

//! `build/linux`: a copy of the kernel's source, with the patches and the overlay.

use crate::host::{self, build, cmd, once, step, Run};
use crate::{debian, patches};
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Where the repository's files go in the kernel.
const OVERLAY: &[(&str, &str)] = &[
    ("rust/kernel/rdma", "rust/kernel/rdma"),
    ("rust/mlx5", "drivers/infiniband/hw/mlx5/rust"),
    ("rust/hfi1", "drivers/infiniband/hw/hfi1/rust"),
    (
        "kunit-tests/.kunitconfig",
        "drivers/infiniband/.kunitconfig",
    ),
    ("kunit-tests/mlx5", "drivers/infiniband/hw/mlx5/rust/tests"),
    ("kunit-tests/mlx5-reps", "drivers/infiniband/hw/mlx5/tests"),
    ("kunit-tests/hfi1", "drivers/infiniband/hw/hfi1/rust/tests"),
    ("kunit-tests/hfi1-port", "drivers/infiniband/hw/hfi1/tests"),
    ("samples/kernel", "samples/rust"),
    ("Documentation/infiniband", "Documentation/infiniband"),
];

/// The parts of the kernel that a patch or the overlay may change.
pub const SCOPE: &[&str] = &[
    "Documentation/infiniband",
    "MAINTAINERS",
    "drivers/infiniband",
    "include/linux/mlx5",
    "include/rdma",
    "rust",
    "samples/rust",
];

/// The unpatched kernel.
pub struct Source {
    pub dir: PathBuf,
    pub version: String,
    /// Changes whenever a file does.
    pub digest: String,
}

impl Source {
    pub fn get() -> Result<&'static Self> {
        static SOURCE: OnceLock<Source> = OnceLock::new();
        if let Some(source) = SOURCE.get() {
            return Ok(source);
        }
        let mut dir = debian::kernel_source()?;
        let version = release(&dir)?;
        let list = [
            "-name",
            ".git",
            "-prune",
            "-o",
            "-type",
            "f",
            "-printf",
            "%p %s %T@\n",
        ];
        let digest = host::digest(cmd!("find", dir).args(list).read()?);
        if dir.join(".config").exists() {
            // It was built in place. Kbuild would refuse it, or take its stale generated files.
            let clean = build("source");
            once(
                &clean,
                || Ok(&digest),
                || {
                    step("Cleaning a copy of the source (a minute)", || {
                        copy_all(&dir, &clean)?;
                        cmd!("make", "-sC", clean, "mrproper").show()
                    })
                },
            )?;
            dir = clean;
        }
        Ok(SOURCE.get_or_init(|| Source {
            dir,
            version,
            digest,
        }))
    }
}

/// The version of the kernel in `dir`, if it is one that we can patch.
pub fn release(dir: &Path) -> Result<String> {
    let version = version(dir).with_context(|| format!("{dir:?} is no kernel source"))?;
    ensure!(
        dir.join("include/rdma/frmr_pools.h").exists(),
        "{dir:?} is Linux {version}, which has no FRMR pools; 7.3 is needed"
    );
    Ok(version)
}

fn version(source: &Path) -> Result<String> {
    let makefile = fs::read_to_string(source.join("Makefile"))?;
    let parts = ["VERSION = ", "PATCHLEVEL = ", "SUBLEVEL = "]
        .map(|name| makefile.lines().find_map(|line| line.strip_prefix(name)));
    let parts: Option<Vec<_>> = parts.into_iter().collect();
    Ok(parts.context("its Makefile has no version")?.join("."))
}

/// Each file of the overlay: its path in the repository, and in the kernel.
pub fn overlay() -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut overlay = Vec::new();
    for (from, to) in OVERLAY {
        for file in host::files(Path::new(from))? {
            let below = file.strip_prefix(from)?.components();
            let to = Path::new(to).components().chain(below).collect();
            overlay.push((file, to));
        }
    }
    Ok(overlay)
}

/// Where the repository would keep a new file of the kernel's, if that is in the overlay.
pub fn home(path: &str) -> Option<PathBuf> {
    let homes = OVERLAY.iter().filter_map(|(from, to)| {
        let below = Path::new(path).strip_prefix(to).ok()?.components();
        Some((
            to.len(),
            Path::new(from).components().chain(below).collect(),
        ))
    });
    homes.max().map(|(_, home)| home)
}

/// Copies the overlay into `dir`.
pub fn lay(dir: &Path) -> Result<()> {
    let copy = |(from, to): (PathBuf, PathBuf)| host::copy(&from, &dir.join(to));
    overlay()?.into_iter().try_for_each(copy)
}

/// Brings `build/linux` up to date, with the patches of `set`. The caller holds the build lock.
///
/// The patches are applied elsewhere, so one that fails leaves the tree as it was.
pub fn update(set: patches::Set) -> Result<PathBuf> {
    let (source, tree) = (Source::get()?, build("linux"));
    let stage = build("stage").join(host::digest(set));
    let inputs = || Ok((&source.digest, patches::series(set)?));
    once(&stage, inputs, || patches::apply(&stage, source, set))?;
    patches::git(&stage).args(["clean", "-qfdx"]).show()?;
    lay(&stage)?;
    mirror(&stage, &tree)?;
    Ok(tree)
}

/// Files are compared by content, so Kbuild rebuilds just what differs, whichever way its time has
/// moved.
const SYNC: [&str; 4] = ["-rlcE", "--delete", "--chmod=u+w", "--exclude=.git"];

fn copy_all(from: &Path, to: &Path) -> Result<()> {
    cmd!("rsync", from.join(""), to).args(SYNC).show()
}

/// Makes `tree` the kernel's source, with [`SCOPE`] as `stage` has it.
pub fn mirror(stage: &Path, tree: &Path) -> Result<()> {
    let source = Source::get()?;
    once(
        tree,
        || Ok(&source.digest),
        || {
            let what = format!("Copying Linux {} (half a minute)", source.version);
            step(&what, || copy_all(&source.dir, tree))
        },
    )?;
    let mut rsync = std::process::Command::new("rsync");
    rsync.current_dir(stage).args(SYNC).arg("-R");
    rsync.args(SCOPE).arg(tree).show()
}
