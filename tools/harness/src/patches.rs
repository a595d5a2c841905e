// SPDX-License-Identifier: GPL-2.0

//! `patches/` as a git history, and back.
//!
//! The history holds only [`SCOPE`] of the kernel, so it takes seconds to make.
//! An empty commit whose subject is a directory of `patches/` opens that group.

use crate::host::{self, build, repo, Run};
use crate::tree::{Source, SCOPE};
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use std::path::Path;
use std::process::Command;

/// The directories of `patches/`, in the order that they apply.
pub const GROUPS: &[&str] = &["fixes/", "base/", "mlx5/", "hfi1/"];

/// Git in `dir`, free of the user's settings, which change how patches read and print.
fn git(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir).env("GIT_CONFIG_GLOBAL", "/dev/null");
    git.args([
        "-c",
        "user.name=rust-rdma",
        "-c",
        "user.email=",
        "-c",
        "gc.auto=0",
    ]);
    git
}

/// The name and text of each patch of `groups`, in order.
pub fn series(groups: &[&str]) -> Result<Vec<(String, String)>> {
    let list = fs::read_to_string("patches/series")?;
    let mut series = Vec::new();
    for name in host::entries(&list) {
        let within = |groups: &[&str]| groups.iter().any(|group| name.starts_with(group));
        ensure!(
            within(GROUPS),
            "patches/series: {name} is in none of {GROUPS:?}"
        );
        if within(groups) {
            series.push((name.into(), fs::read_to_string(format!("patches/{name}"))?));
        }
    }
    Ok(series)
}

/// Makes `dir` a repository of the kernel's files with the patches of `groups` on top.
pub fn apply(dir: &Path, source: &Source, groups: &[&str]) -> Result<()> {
    host::empty(dir)?;
    let mut copy = Command::new("rsync");
    copy.current_dir(&source.dir).args(["-rlRE", "--chmod=u+w"]);
    copy.args(SCOPE).arg(dir).show()?;
    git(dir).args(["init", "-qb", "patches"]).read()?;
    git(dir).args(["add", "-f", "."]).read()?;
    git(dir).args(["commit", "-qm", &source.version]).read()?;
    git(dir).args(["tag", "linux"]).read()?;
    for group in groups {
        git(dir)
            .args(["commit", "--allow-empty", "-qm", group])
            .read()?;
        for (name, _) in series(&[group])? {
            let mut am = git(dir);
            am.args(["am", "-q"]).arg(repo("patches").join(&name));
            am.args(["--whitespace=nowarn"]).read().with_context(|| {
                format!("patches/{name} does not apply to Linux {}", source.version)
            })?;
        }
    }
    Ok(())
}

/// The digest of `patches/` that `build/patches` was made from or last saved as.
const ORIGIN: &str = "patches/.git/origin";

/// Marks `build/patches` and `patches/` as holding the same.
fn mark_saved(dir: &Path) -> Result<()> {
    git(dir).args(["tag", "-f", "saved"]).read()?;
    Ok(fs::write(build(ORIGIN), host::digest(series(GROUPS)?))?)
}

/// `make edit-patches`.
pub fn edit() -> Result<()> {
    let dir = build("patches");
    if build(ORIGIN).exists() {
        let commits = git(&dir).args(["rev-list", "saved...HEAD"]).read()?;
        let files = git(&dir).args(["status", "--porcelain"]).read()?;
        ensure!(
            commits.is_empty() && files.is_empty(),
            "build/patches has edits; run `make save-patches`, or remove it"
        );
    }
    apply(&dir, Source::get()?, GROUPS)?;
    mark_saved(&dir)?;
    host::say("Edit build/patches with `git rebase -i linux`, then run `make save-patches`.");
    Ok(())
}

/// `make save-patches`.
pub fn save() -> Result<()> {
    let dir = build("patches");
    let origin = fs::read_to_string(build(ORIGIN)).context("run `make edit-patches` first")?;
    ensure!(
        origin == host::digest(series(GROUPS)?),
        "patches/ has changed since `make edit-patches`, and saving would undo that"
    );
    let status = git(&dir).args(["status", "--porcelain", "-b"]).read()?;
    ensure!(
        status == "## patches\n",
        "build/patches has uncommitted edits or an unfinished rebase:\n{status}"
    );

    let log = ["log", "--reverse", "--format=%H %f %s", "linux.."];
    let (mut group, mut saved) = (None, Vec::new());
    for line in git(&dir).args(log).read()?.lines() {
        let (commit, rest) = line.split_once(' ').context("git log")?;
        let (slug, subject) = rest.split_once(' ').context("git log")?;
        if let Some(&opened) = GROUPS.iter().find(|&&group| group == subject) {
            group = Some(opened);
            continue;
        }
        ensure!(
            !subject.starts_with("fixup!"),
            "'{subject}' is not squashed yet"
        );
        let group = group.with_context(|| format!("'{subject}' comes before every group"))?;
        let name = format!("{group}{}.patch", slug.to_lowercase());
        ensure!(
            saved.iter().all(|(other, _)| *other != name),
            "two patches are '{subject}'"
        );
        let format = [
            "format-patch",
            "--stdout",
            "--zero-commit",
            "--no-signature",
            "-1",
            commit,
        ];
        let text = git(&dir).args(format).read()?;
        // Without blob names, an edit to one patch leaves its neighbours' text alone.
        let lines = text.split_inclusive('\n');
        let text: String = lines.filter(|line| !is_index(line)).collect();
        saved.push((name, text));
    }

    let mut list = String::from("# SPDX-License-Identifier: GPL-2.0\n");
    for (name, _) in series(GROUPS)? {
        fs::remove_file(repo("patches").join(name))?;
    }
    for (name, text) in saved {
        fs::write(repo("patches").join(&name), text)?;
        list += &format!("{name}\n");
    }
    fs::write("patches/series", list)?;
    mark_saved(&dir)
}

fn is_index(line: &str) -> bool {
    let blobs = line
        .strip_prefix("index ")
        .and_then(|rest| rest.split_once(".."));
    blobs.is_some_and(|(old, _)| old.chars().all(|digit| digit.is_ascii_hexdigit()))
}
