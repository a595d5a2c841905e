// SPDX-License-Identifier: GPL-2.0

//! `patches/`, as it is stored.
//!
//! A patch adds a file of the overlay by naming it, with no content. Where a later patch changes
//! that file, it has an ordinary hunk. The overlay holds each file as the last patch leaves it, so
//! a build needs none of this, and [`whole`] finds the earlier states by undoing those hunks.

use crate::host::{self, cmd, Run};
use crate::tree::{self, Source, SCOPE};
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

/// The directories of `patches/`, in the order that they apply. Each is one series.
pub const GROUPS: [&str; 3] = ["fixes", "mlx5", "hfi1"];

/// Which of the patches a kernel has.
#[derive(Clone, Copy, Hash, PartialEq)]
pub enum Set {
    All,
    /// The drivers' C is as released, but for the patches that `patches/stock` lists.
    Stock,
}

/// A patch's part for one file.
#[derive(Clone)]
pub struct Diff {
    pub path: String,
    pub text: String,
}

impl Diff {
    /// How a patch names a file of the overlay. To git, it adds an empty file.
    pub fn naming(path: &str) -> String {
        format!("diff --git a/{path} b/{path}\nnew file mode 100644\n")
    }

    pub fn is_new(&self) -> bool {
        self.text.starts_with(&Self::naming(&self.path))
    }

    fn only_names(&self) -> bool {
        host::entries(&self.text).eq(Self::naming(&self.path).lines())
    }

    /// The lines that it adds or removes.
    pub fn changes(&self) -> impl Iterator<Item = &str> {
        let hunks = self.text.lines().skip_while(|line| !line.starts_with("@@"));
        hunks.filter(|line| line.starts_with(['+', '-']))
    }
}

/// A patch in the format of `git format-patch`.
#[derive(Clone)]
pub struct Patch {
    /// Its path, from its group on.
    pub name: String,
    /// The mail's headers and the message.
    pub head: String,
    pub diffs: Vec<Diff>,
}

impl Patch {
    pub fn parse(name: &str, text: &str) -> Self {
        let (mut head, mut diffs) = (String::new(), Vec::new());
        for line in text.split_inclusive('\n') {
            let paths = line.strip_prefix("diff --git a/");
            if let Some((path, _)) = paths.and_then(|paths| paths.split_once(' ')) {
                let (path, text) = (path.into(), String::new());
                diffs.push(Diff { path, text });
            }
            *diffs.last_mut().map_or(&mut head, |diff| &mut diff.text) += line;
        }
        let name = name.into();
        Self { name, head, diffs }
    }

    pub fn group(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    pub fn diff(&self) -> String {
        self.diffs.iter().map(|diff| &*diff.text).collect()
    }

    pub fn text(&self) -> String {
        self.head.clone() + &self.diff()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.diffs.iter().map(|diff| &*diff.path)
    }
}

/// Git in `dir`, free of the user's settings, which change how patches read and print, and of any
/// repository around `dir`, in which `git apply` would pass over our files.
pub fn git(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir);
    git.env("GIT_CEILING_DIRECTORIES", dir.parent().unwrap_or(dir));
    git.env("GIT_CONFIG_GLOBAL", "/dev/null");
    git.env("GIT_CONFIG_NOSYSTEM", "1");
    git.args(["-c", "gc.auto=0", "-c", "core.attributesFile=/dev/null"]);
    git.args(["-c", "apply.whitespace=nowarn", "-c", "diff.renames=false"]);
    git
}

/// Runs `command` with a file that holds `text` as its last argument.
pub fn feed(command: &mut Command, text: &str) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, text)?;
    command.arg(file.path()).read()
}

/// The patches, in order.
pub fn stored() -> Result<Vec<Patch>> {
    let mut patches = Vec::new();
    for name in host::entries(&fs::read_to_string("patches/series")?) {
        let patch = Patch::parse(name, &fs::read_to_string(format!("patches/{name}"))?);
        ensure!(
            GROUPS.contains(&patch.group()),
            "patches/series: {name} is in none of {GROUPS:?}"
        );
        patches.push(patch);
    }
    Ok(patches)
}

/// The files of the overlay that `patches` name.
fn named(patches: &[Patch]) -> BTreeSet<String> {
    let diffs = patches.iter().flat_map(|patch| &patch.diffs);
    let named = diffs.filter(|diff| diff.only_names());
    named.map(|diff| diff.path.clone()).collect()
}

/// The name of each patch of `set`, and what it does to files that are not in the overlay.
pub fn series(set: Set) -> Result<Vec<(String, String)>> {
    let (patches, stock) = (stored()?, fs::read_to_string("patches/stock")?);
    for name in host::entries(&stock) {
        let known = patches.iter().any(|patch| patch.name == name);
        ensure!(known, "patches/stock: {name} is not in patches/series");
    }
    let (overlay, mut series) = (named(&patches), Vec::new());
    for mut patch in patches {
        let all = set == Set::All || host::entries(&stock).any(|name| name == patch.name);
        patch.diffs.retain(|Diff { path, .. }| {
            let c = !path.starts_with("rust/") && (path.ends_with(".c") || path.ends_with(".h"));
            !overlay.contains(path) && (all || !c)
        });
        if !patch.diffs.is_empty() {
            series.push((patch.name.clone(), patch.diff()));
        }
    }
    Ok(series)
}

/// Makes `dir` a repository with those of `paths` that the kernel in `source` has, in its index.
pub fn copy(dir: &Path, source: &Path, paths: &[&str]) -> Result<()> {
    host::empty(dir)?;
    cmd!("rsync", "-rlRE", "--chmod=u+w", "--ignore-missing-args")
        .current_dir(source)
        .args(paths)
        .arg(dir)
        .read()?;
    git(dir).args(["init", "-qb", "patches"]).read()?;
    git(dir).args(["add", "-f", "."]).read().map(drop)
}

pub fn misfit(name: &str, version: &str) -> String {
    format!("patches/{name} does not apply to Linux {version}")
}

/// Makes `dir` a repository whose index has [`SCOPE`] of the kernel with `set`, but no overlay.
pub fn apply(dir: &Path, source: &Source, set: Set) -> Result<()> {
    copy(dir, &source.dir, SCOPE)?;
    for (name, diff) in series(set)? {
        feed(git(dir).args(["apply", "--index"]), &diff)
            .with_context(|| misfit(&name, &source.version))?;
    }
    Ok(())
}

/// `patches` with the content of the overlay's files.
pub fn whole(mut patches: Vec<Patch>) -> Result<Vec<Patch>> {
    let scratch = tempfile::tempdir()?;
    let (dir, overlay) = (scratch.path(), named(&patches));
    for (from, to) in tree::overlay()? {
        ensure!(
            overlay.contains(&*to.to_string_lossy()),
            "no patch adds {}; see Documentation/upstream.rst",
            from.display()
        );
    }
    tree::lay(dir)?;
    git(dir).args(["init", "-q"]).read()?;

    for patch in patches.iter_mut().rev() {
        let undo = |diff: &Diff| match diff.only_names() {
            true => Ok(fs::remove_file(dir.join(&diff.path))?),
            // An edit may come as near as one line to a hunk.
            false => feed(git(dir).args(["apply", "-R", "-C1"]), &diff.text).map(drop),
        };
        git(dir).args(["add", "-Af"]).read()?;
        for diff in &mut patch.diffs {
            if overlay.contains(&diff.path) {
                undo(diff).with_context(|| {
                    let (name, path) = (&patch.name, &diff.path);
                    format!("patches/{name} no longer fits the overlay's {path}")
                })?;
                let forward = ["diff", "-R", "--src-prefix=b/", "--dst-prefix=a/", "--"];
                diff.text = git(dir).args(forward).arg(&diff.path).read()?;
            }
        }
    }
    Ok(patches)
}
