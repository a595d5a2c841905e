// SPDX-License-Identifier: GPL-2.0

//! The patches as they leave the repository: as mail, and on a user's tree.

pub mod apply;
pub mod check;
pub mod cover;
pub mod edit;
pub mod history;
pub mod tools;

use crate::host::{self, build, cmd, Run};
use crate::patches::{self, Patch, GROUPS};
use crate::tree::Source;
use anyhow::{Context, Result};
use fs_err as fs;
use history::{Author, Commit, History};
use std::collections::BTreeSet;
use std::path::Path;

const COVER: &str = "0000-cover-letter.patch";

/// The options that address a mail about `commits`: to its maintainers, with a copy to the rest.
fn recipients(history: &History, commits: &[&Commit]) -> Result<Vec<String>> {
    let paths = commits.iter().flat_map(|commit| commit.patch.paths());
    let script = Source::get()?.dir.join("scripts/get_maintainer.pl");
    let mut get = std::process::Command::new(script);
    get.current_dir(&history.dir);
    get.args(["--no-tree", "--no-git-fallback", "--no-fixes", "--no-n"]);
    get.args(["--no-rolestats", "--roles", "--no-keywords", "-f"]);
    let list = get.args(BTreeSet::from_iter(paths)).read()?;
    let option = |line: &str| {
        let (address, role) = line.split_once(" (")?;
        let field = match role.starts_with("maintainer") {
            true => "to",
            false => "cc",
        };
        Some(format!("--{field}={address}"))
    };
    Ok(list.lines().filter_map(option).collect())
}

/// Writes the series to the directories of `out`, and returns the patches as they are there.
pub fn write(out: &Path, author: &Author) -> Result<Vec<Patch>> {
    let scratch = tempfile::tempdir()?;
    let (dir, mail) = (scratch.path().join("git"), scratch.path().join("mail"));
    let patches = author.adopt(patches::whole(patches::stored()?)?)?;
    let history = History::new(&dir, &Source::get()?.dir, &["MAINTAINERS"], patches, author)?;

    let mut written = Vec::new();
    for group in GROUPS {
        let commits = history.group(group);
        let last = commits.last().with_context(|| format!("no {group}"))?;
        let dir = mail.join(group);
        let mut format = history.git();
        // The cover letter would have the time of day.
        format.env("GIT_COMMITTER_DATE", history.show(last, "%aI")?);
        format.args(["format-patch", "--zero-commit", "--no-signature"]);
        format.args(["--cover-letter", &format!("-{}", commits.len()), &last.id]);
        format.args((group != "fixes").then_some("--rfc"));
        format.args(recipients(&history, &commits)?);
        format.arg("-o").arg(&dir).read()?;

        let blank = fs::read_to_string(dir.join(COVER))?;
        fs::write(dir.join(COVER), cover::fill(&blank, &history, group)?)?;
        for file in host::files(&dir)? {
            if !file.ends_with(COVER) {
                let name = file.strip_prefix(&mail)?.to_string_lossy();
                written.push(Patch::parse(&name, &fs::read_to_string(&file)?));
            }
        }
    }
    host::empty(out)?;
    cmd!("cp", "-rT", mail, out).read()?;
    Ok(written)
}

/// `make series`.
pub fn run() -> Result<()> {
    let author = Author::user(".".as_ref())?;
    let patches = write(&build("series"), &author)?;
    let (version, Author { name, email, .. }) = (&Source::get()?.version, &author);
    println!("For Linux {version}, in this order, from {name} <{email}>:");
    for group in GROUPS {
        let count = patches.iter().filter(|p| p.group() == group).count();
        println!("  build/series/{group}/  {count} patches and a cover letter");
    }

    let mut untagged = patches;
    untagged.retain(|patch| patch.group() == "fixes" && !patch.head.contains("\nFixes: "));
    if !untagged.is_empty() {
        println!("Not ready to post, for lack of a Fixes: tag:");
    }
    for patch in untagged {
        println!("  build/series/{}", patch.name);
    }
    if !author.signs_off {
        println!("Nothing is signed off; SIGNOFF=1 adds your sign-off.");
    }
    println!("Nothing was sent. Read Documentation/upstream.rst before you post.");
    Ok(())
}
