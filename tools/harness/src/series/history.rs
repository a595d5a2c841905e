// SPDX-License-Identifier: GPL-2.0

//! The patches as commits, in a repository that has only a part of the kernel.

use crate::host::{cmd, var, Run};
use crate::patches::{self, feed, Patch};
use anyhow::{bail, Context, Error, Result};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Who makes the commits.
#[derive(Clone)]
pub struct Author {
    pub name: String,
    pub email: String,
    pub signs_off: bool,
}

impl Author {
    /// The identity that git has in `dir`, and `SIGNOFF=`.
    pub fn user(dir: &Path) -> Result<Self> {
        let signs_off = match var("SIGNOFF").as_deref() {
            None | Some("0") => false,
            Some("1") => true,
            Some(other) => bail!("SIGNOFF={other} is not 0 or 1"),
        };
        // Left to itself, git would make an address up from the host's name.
        let ident = cmd!("git", "-C", dir, "-c", "user.useConfigOnly=true")
            .args(["var", "GIT_AUTHOR_IDENT"])
            .read()
            .context("you are the patches' author, so git needs user.name and user.email")?;
        let (name, rest) = ident.split_once(" <").context("git var")?;
        let (email, _) = rest.split_once('>').context("git var")?;
        Ok(Self {
            name: name.into(),
            email: email.into(),
            signs_off,
        })
    }

    /// For commits that stay in `build/`.
    pub fn nobody() -> Self {
        Self {
            name: "Rust RDMA".into(),
            email: "nobody@example.org".into(),
            signs_off: false,
        }
    }

    /// Puts this author's name on `patches`.
    pub fn adopt(&self, mut patches: Vec<Patch>) -> Result<Vec<Patch>> {
        let name = self.name.replace('\\', r"\\").replace('"', "\\\"");
        for patch in &mut patches {
            let date = patch.head.split_once("\nDate: ");
            let (_, rest) = date.with_context(|| format!("patches/{} has no date", patch.name))?;
            patch.head = format!("From: \"{name}\" <{}>\nDate: {rest}", self.email);
        }
        Ok(patches)
    }
}

/// `git am` says how to go on, in a repository that the user never sees.
fn without_advice(error: Error) -> Error {
    let text = error.to_string();
    let lines = text.lines().filter_map(|line| line.strip_prefix("error: "));
    let reasons: Vec<_> = lines.collect();
    match reasons.is_empty() {
        true => error,
        false => Error::msg(reasons.join("; ")),
    }
}

pub struct Commit {
    pub id: String,
    pub patch: Patch,
}

/// The tag `linux` is the kernel's release. An empty commit, such as `fixes/`, opens each group.
pub struct History {
    pub dir: PathBuf,
    pub version: String,
    pub commits: Vec<Commit>,
    author: Author,
}

impl History {
    /// Gives `patches` to `git am` in `dir`, on a copy of `scope` and of the files that they change.
    pub fn new(
        dir: &Path,
        kernel: &Path,
        scope: &[&str],
        patches: Vec<Patch>,
        author: &Author,
    ) -> Result<Self> {
        let mut this = Self {
            dir: dir.into(),
            version: crate::tree::release(kernel)?,
            commits: Vec::new(),
            author: author.clone(),
        };
        let paths = patches.iter().flat_map(Patch::paths);
        let paths: Vec<_> = paths.chain(scope.iter().copied()).collect();
        patches::copy(dir, kernel, &paths)?;
        this.mark(&this.version)?;
        this.git().args(["tag", "linux"]).read()?;

        for patch in patches {
            if this.group(patch.group()).is_empty() {
                this.mark(&format!("{}/", patch.group()))?;
            }
            let mut am = this.git();
            am.args(["am", "-q"]);
            am.args(author.signs_off.then_some("--signoff"));
            feed(&mut am, &patch.text())
                .map_err(without_advice)
                .with_context(|| patches::misfit(&patch.name, &this.version))?;
            let id = this.git().args(["rev-parse", "HEAD"]).read()?.trim().into();
            this.commits.push(Commit { id, patch });
        }
        Ok(this)
    }

    fn mark(&self, subject: &str) -> Result<()> {
        let commit = ["commit", "--allow-empty", "-qm", subject];
        self.git().args(commit).read().map(drop)
    }

    pub fn git(&self) -> Command {
        let mut git = patches::git(&self.dir);
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), &self.author.name);
            git.env(format!("GIT_{role}_EMAIL"), &self.author.email);
        }
        git
    }

    /// The commits of one series.
    pub fn group(&self, group: &str) -> Vec<&Commit> {
        let commits = self.commits.iter();
        commits.filter(|c| c.patch.group() == group).collect()
    }

    /// A part of `commit`, as `git log --format` names it.
    pub fn show(&self, commit: &Commit, format: &str) -> Result<String> {
        let format = format!("--pretty=format:{format}");
        self.git().args(["log", "-1", &format, &commit.id]).read()
    }
}
