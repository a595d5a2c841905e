// SPDX-License-Identifier: GPL-2.0

//! `make apply`: the series on a user's tree.
//!
//! The patches are tried on a copy of the files that they change. One last git command then changes
//! the tree, and checks every file before it writes any.

use super::history::{Author, History};
use crate::host::{self, path_var, Run};
use crate::patches::{self, feed, Patch};
use crate::tree;
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use rustix::fs::{access, Access};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

pub const BRANCH: &str = "rust-rdma";

/// A file that only this series adds.
const LANDMARK: &str = "rust/kernel/rdma/frmr.rs";

const OPTIONS: &str = "tools/configs/project.config";

/// Git with the user's own settings.
fn git(tree: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(tree);
    git
}

fn ensure_clean(tree: &Path) -> Result<()> {
    let head = git(tree).args(["rev-parse", "--verify", "HEAD"]).read();
    head.context("git has no commit there to build on")?;
    let status = ["--no-optional-locks", "status", "--porcelain", "-uno"];
    let changes = git(tree).args(status).read()?;
    ensure!(
        changes.is_empty(),
        "it has changes that are not committed:\n{}",
        changes.trim_end()
    );
    let branch = git(tree).args(["branch", "--list", BRANCH]).read()?;
    ensure!(branch.is_empty(), "it already has a branch {BRANCH}");
    Ok(())
}

/// Git would find out only when it had changed the other directories.
fn ensure_writable(tree: &Path, patches: &[Patch]) -> Result<()> {
    let paths = patches.iter().flat_map(Patch::paths);
    let paths: Vec<_> = paths.map(|path| tree.join(path)).collect();
    let dirs = paths
        .iter()
        .filter_map(|path| path.ancestors().find(|dir| dir.is_dir()));
    for dir in BTreeSet::from_iter(dirs) {
        let writable = access(dir, Access::WRITE_OK);
        ensure!(writable.is_ok(), "{} is not writable", dir.display());
    }
    Ok(())
}

/// Makes the commits with an index of its own, and only then switches to them.
fn commit(tree: &Path, history: &History) -> Result<()> {
    let plumbing = |args: &[&str]| {
        let mut git = git(tree);
        git.env("GIT_INDEX_FILE", history.dir.join("index"));
        git.args(args);
        git
    };
    let mut head = String::from("HEAD");
    plumbing(&["read-tree", &head]).read()?;
    for commit in &history.commits {
        let mut apply = plumbing(&["apply", "--cached", "--whitespace=nowarn"]);
        feed(&mut apply, &commit.patch.diff())?;
        let files = plumbing(&["write-tree"]).read()?;
        let mut make = plumbing(&["commit-tree", files.trim(), "-p", &head, "-F"]);
        head = feed(&mut make, &history.show(commit, "%B")?)?.trim().into();
    }
    // A hook could fail the command after it has switched.
    let mut git = git(tree);
    git.args(["-c", "core.hooksPath=/dev/null", "switch", "-q"]);
    git.args(["--no-overwrite-ignore", "-c", BRANCH, &head]);
    git.read().map(drop)
}

fn apply(tree: &Path) -> Result<String> {
    tree::release(tree)?;
    ensure!(!tree.join(LANDMARK).exists(), "it already has the series");
    let is_git = tree.join(".git").exists();
    let author = match is_git {
        true => ensure_clean(tree).and_then(|()| Author::user(tree))?,
        false => Author::nobody(),
    };
    let patches = patches::whole(patches::stored()?)?;
    ensure_writable(tree, &patches)?;
    let scratch = tempfile::tempdir()?;
    let history = History::new(scratch.path(), tree, &[], patches, &author)?;

    let (count, version) = (history.commits.len(), &history.version);
    if is_git {
        commit(tree, &history)?;
        Ok(format!(
            "Linux {version} has {count} commits on the new branch {BRANCH}."
        ))
    } else {
        let diff = history.git().args(["diff", "linux"]).read()?;
        feed(patches::git(tree).arg("apply"), &diff)?;
        Ok(format!("Linux {version} has the {count} patches."))
    }
}

pub fn run() -> Result<()> {
    let tree = path_var("TREE")?.context("give TREE=, the directory of your kernel's source")?;
    let done = apply(&tree).with_context(|| format!("{} is left as it was", tree.display()))?;
    println!("{done} Beside the drivers themselves, turn on:");
    for option in host::entries(&fs::read_to_string(OPTIONS)?) {
        if option.contains("RUST") {
            println!("  {option}");
        }
    }
    println!("{OPTIONS} also has the drivers, and what they depend on.");
    println!("Build and boot the whole kernel: the modules need kernel::rdma, in vmlinux.");
    Ok(())
}
