// SPDX-License-Identifier: GPL-2.0

//! `make edit-patches` and `make save-patches`: the patches and the overlay as commits, and back.

use super::history::{Author, History};
use crate::host::{self, build, repo, Run};
use crate::patches::{self, git, Diff, Patch, GROUPS};
use crate::tree::{self, Source, SCOPE};
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use std::collections::BTreeMap;
use std::path::Path;

/// The digest of what `build/patches` was made from or last saved as.
const ORIGIN: &str = "patches/.git/origin";

fn origin() -> Result<String> {
    let patches = patches::stored()?;
    let patches = patches.iter().map(|patch| (&patch.name, patch.text()));
    let overlay = tree::overlay()?.into_iter();
    let overlay = overlay.map(|(from, to)| Ok((to, fs::read(from)?)));
    let overlay = overlay.collect::<Result<Vec<_>>>()?;
    Ok(host::digest((Vec::from_iter(patches), overlay)))
}

/// Marks `build/patches` and the repository as holding the same.
fn mark_saved(dir: &Path) -> Result<()> {
    git(dir).args(["tag", "-f", "saved"]).read()?;
    Ok(fs::write(build(ORIGIN), origin()?)?)
}

pub fn edit() -> Result<()> {
    let dir = build("patches");
    if build(ORIGIN).exists() {
        // A stash or a side branch is an edit too.
        let commits = git(&dir).args(["rev-list", "saved...HEAD"]).read()?
            + &git(&dir).args(["rev-list", "--all", "^saved"]).read()?;
        let files = git(&dir).args(["status", "--porcelain"]).read()?;
        ensure!(
            commits.is_empty() && files.is_empty(),
            "build/patches has edits; run `make save-patches`, or remove it"
        );
    }
    let (kernel, patches) = (&Source::get()?.dir, patches::whole(patches::stored()?)?);
    History::new(&dir, kernel, SCOPE, patches, &Author::nobody())?;
    mark_saved(&dir)?;
    host::say("Edit build/patches with `git rebase -i linux`, then run `make save-patches`.");
    Ok(())
}

/// The commits in `dir`, whole.
fn read(dir: &Path) -> Result<Vec<Patch>> {
    let log = ["log", "--reverse", "--format=%H %f %s", "linux.."];
    let (mut group, mut patches) = (None, Vec::<Patch>::new());
    for line in git(dir).args(log).read()?.lines() {
        let (commit, rest) = line.split_once(' ').context("git log")?;
        let (slug, subject) = rest.split_once(' ').context("git log")?;
        if GROUPS.iter().any(|group| subject == format!("{group}/")) {
            group = Some(subject);
            continue;
        }
        ensure!(
            !subject.starts_with("fixup!"),
            "'{subject}' is not squashed yet"
        );
        let group = group.with_context(|| format!("'{subject}' comes before every group"))?;
        let name = format!("{group}{}.patch", slug.to_lowercase());
        ensure!(
            patches.iter().all(|other| other.name != name),
            "two patches are '{subject}'"
        );
        let text = git(dir)
            .args(["format-patch", "--stdout", "--zero-commit", "--no-stat"])
            .args(["--no-signature", "-1", commit])
            .read()?;
        patches.push(Patch::parse(&name, &text));
    }
    Ok(patches)
}

pub fn save() -> Result<()> {
    let dir = build("patches");
    let before = fs::read_to_string(build(ORIGIN)).context("run `make edit-patches` first")?;
    ensure!(
        before == origin()?,
        "patches/ or the overlay has changed since `make edit-patches`, and saving would undo that"
    );
    let status = git(&dir).args(["status", "--porcelain", "-b"]).read()?;
    ensure!(
        status == "## patches\n",
        "build/patches has uncommitted edits or an unfinished rebase:\n{status}"
    );

    let (mut patches, mut overlay) = (read(&dir)?, BTreeMap::new());
    for diff in patches.iter_mut().flat_map(|patch| &mut patch.diffs) {
        let file = dir.join(&diff.path);
        if let Some(home) = tree::home(&diff.path).filter(|_| diff.is_new() && file.exists()) {
            overlay.insert(home, file);
            diff.text = Diff::naming(&diff.path);
        }
        // Without blob names, an edit to one patch leaves its neighbours' text alone.
        let lines = diff.text.split_inclusive('\n');
        diff.text = lines.filter(|line| !line.starts_with("index ")).collect();
    }

    // The old files go last, so that an interruption loses none.
    let path = |patch: &Patch| Path::new("patches").join(&patch.name);
    let mut stale: Vec<_> = patches::stored()?.iter().map(path).collect();
    stale.extend(tree::overlay()?.into_iter().map(|(from, _)| from));
    stale.retain(|old| !overlay.contains_key(old) && patches.iter().all(|new| path(new) != *old));

    for (home, file) in overlay {
        host::copy(&file, &repo(home))?;
    }
    let mut list = String::from("# SPDX-License-Identifier: GPL-2.0\n");
    for patch in &patches {
        fs::write(path(patch), patch.text())?;
        list += &format!("{}\n", patch.name);
    }
    fs::write("patches/series", list)?;
    stale.into_iter().try_for_each(fs::remove_file)?;
    mark_saved(&dir)
}
