// SPDX-License-Identifier: GPL-2.0

//! `make series` and `make apply`.

use super::{fails_with, Test};
use crate::host::{self, cmd, Run};
use crate::patches::{self, feed, Patch};
use crate::series::history::{Author, History};
use crate::series::{self, check};
use crate::tree::{Source, SCOPE};
use anyhow::{bail, ensure, Context, Result};
use fs_err as fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::{tempdir, TempDir};

pub const TESTS: &[Test] = &[
    Test::Host("series/same-bytes-twice", same_bytes_twice),
    Test::Host("series/mails-give-the-tested-files", mails_give_the_files),
    Test::Host("series/patches-are-small", patches_are_small),
    Test::Host("series/sign-off-when-asked", sign_off_when_asked),
    Test::Host("series/last-parts-can-be-dropped", parts_can_be_dropped),
    Test::Host("series/editing-keeps-everything", editing_keeps_everything),
    Test::Host("series/unsafe-lines-are-counted", unsafe_lines_are_counted),
    Test::Host("series/stock-is-as-released", stock_is_as_released),
    Test::Host("series/apply-to-git", apply_to_git),
    Test::Host("series/apply-to-plain", apply_to_plain),
];

/// A name that a mail's header must quote and encode.
const NAME: &str = "Tést (\"T\"), User";
const EMAIL: &str = "test@example.org";

/// A copy of the repository, in which a user with a git identity runs commands.
struct Checkout(TempDir);

impl Checkout {
    fn new() -> Result<Self> {
        let this = Self(tempdir()?);
        let parts = "Documentation kunit-tests patches rust samples tools/configs";
        cmd!("cp", "-r", "--parents", "-t", this.path(""))
            .args(parts.split(' '))
            .read()?;
        for (key, value) in [("user.name", NAME), ("user.email", EMAIL)] {
            cmd!("git", "config", "-f", this.path("gitconfig"), key, value).read()?;
        }
        Ok(this)
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env_clear();
        command.env("PATH", host::var("PATH").unwrap_or_default());
        command.env("GIT_CONFIG_GLOBAL", self.path("gitconfig"));
        command.env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    fn make(&self, target: &str, vars: &[(&str, &str)]) -> Result<String> {
        let mut harness = self.command("/proc/self/exe");
        harness.env("KERNEL_SRC", &Source::get()?.dir);
        harness.arg(target).envs(vars.iter().copied()).read()
    }

    fn git(&self, dir: &str, args: &[&str]) -> Result<String> {
        self.command("git").args(["-C", dir]).args(args).read()
    }

    /// Each file at or below `path`, with its content.
    fn files(&self, path: &str) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let files = host::files(&self.path(path))?.into_iter();
        files.map(|f| Ok((f.clone(), fs::read(f)?))).collect()
    }

    /// Makes `linux` a plain tree, with those of the kernel's files that the patches change.
    fn kernel(&self) -> Result<()> {
        let patches = patches::stored()?;
        let mut paths: Vec<_> = patches.iter().flat_map(Patch::paths).collect();
        paths.extend(["Makefile", "include/rdma/frmr_pools.h"]);
        patches::copy(&self.path("linux"), &Source::get()?.dir, &paths)?;
        Ok(fs::remove_dir_all(self.path("linux/.git"))?)
    }

    /// `make apply` must refuse with `words`, and change no byte, not even in `.git`.
    fn refuses(&self, words: &str) -> Result<()> {
        let before = self.files("linux")?;
        let error = self.make("apply", &[("TREE", "linux")]).err();
        let error = error.with_context(|| format!("no refusal for '{words}'"))?;
        ensure!(error.to_string().contains(words), "no '{words}' in {error}");
        ensure!(before == self.files("linux")?, "'{words}' changed the tree");
        Ok(())
    }

    /// Runs `test` while a file has other content, or exists only for it.
    fn with(&self, path: &str, text: &str, test: impl FnOnce() -> Result<()>) -> Result<()> {
        let (path, old) = (self.path(path), fs::read(self.path(path)));
        fs::write(&path, text)?;
        test()?;
        Ok(old.map_or_else(|_| fs::remove_file(&path), |old| fs::write(&path, old))?)
    }

    /// The patched `linux` must have every file as the last patch leaves it.
    fn is_patched(&self) -> Result<()> {
        history(&self.path("all"))?;
        let mut diff = self.command("git");
        diff.args(["--git-dir=all/.git", "--work-tree=linux"]);
        diff.args(["diff", "--exit-code"]).read().map(drop)
    }
}

/// The kernel's files that the patches change, as each of them leaves those.
fn history(dir: &Path) -> Result<History> {
    let patches = patches::whole(patches::stored()?)?;
    History::new(dir, &Source::get()?.dir, &[], patches, &Author::nobody())
}

fn same_bytes_twice() -> Result<()> {
    let checkout = Checkout::new()?;
    checkout.make("series", &[])?;
    let first = checkout.files("build/series")?;
    assert_eq!(first.len(), patches::stored()?.len() + 3);

    for (key, value) in [("diff.context", "1"), ("format.signOff", "true")] {
        checkout.git(".", &["config", "--global", key, value])?;
    }
    fs::write(checkout.path("build/series/mlx5/stale.patch"), "")?;
    checkout.make("series", &[("TZ", "UTC-9")])?;
    ensure!(first == checkout.files("build/series")?, "they differ");
    Ok(())
}

fn mails_give_the_files() -> Result<()> {
    let scratch = tempdir()?;
    let (dir, author) = (scratch.path().join("git"), Author::nobody());
    let mails = series::write(&scratch.path().join("series"), &author)?;
    check::same_files(&History::new(
        &dir,
        &Source::get()?.dir,
        SCOPE,
        mails,
        &author,
    )?)
}

fn patches_are_small() -> Result<()> {
    for patch in patches::whole(patches::stored()?)? {
        let lines = patch.diffs.iter().flat_map(|diff| diff.changes()).count();
        ensure!((1..=600).contains(&lines), "{}: {lines} lines", patch.name);
    }
    Ok(())
}

fn sign_off_when_asked() -> Result<()> {
    let checkout = Checkout::new()?;
    let sign_off = format!("Signed-off-by: {NAME} <{EMAIL}>");
    for (value, expected) in [("", &[][..]), ("1", &[&*sign_off])] {
        let said = checkout.make("series", &[("SIGNOFF", value)])?;
        for (path, mail) in checkout.files("build/series")? {
            let (mail, name) = (String::from_utf8(mail)?, path.to_string_lossy());
            let subject = match name.contains("/fixes/") {
                true => "\nSubject: [PATCH ",
                false => "\nSubject: [RFC PATCH ",
            };
            for part in [subject, EMAIL, "\nTo: ", "linux-rdma@vger.kernel.org"] {
                ensure!(mail.contains(part), "{name} has no {part:?}");
            }
            if !name.ends_with("cover-letter.patch") {
                let tags = mail.lines().filter(|line| line.starts_with("Signed-off"));
                assert_eq!(Vec::from_iter(tags), expected, "{name}");
                let listed = said.contains(&*path.strip_prefix(&checkout.0)?.to_string_lossy());
                let untagged = name.contains("/fixes/") && !mail.contains("\nFixes: ");
                assert_eq!(listed, untagged, "{name}");
            }
        }
    }
    fails_with(
        checkout.make("series", &[("SIGNOFF", "no")]),
        &["not 0 or 1"],
    )?;
    fs::remove_file(checkout.path("gitconfig"))?;
    let error = checkout.make("series", &[]).err().context("no author")?;
    ensure!(error.to_string().contains("user.name"), "{error}");
    Ok(())
}

fn parts_can_be_dropped() -> Result<()> {
    let scratch = tempdir()?;
    let history = history(scratch.path())?;
    let (git, commits) = (
        |args: &[&str]| history.git().args(args).read(),
        &history.commits,
    );
    let parts = [
        "test-hooks",
        "several-mkey",
        "gather-the",
        "for-the-rest",
        "add-a-port",
        "qos-receive",
    ];
    let starts = parts.map(|words| commits.iter().position(|c| c.patch.name.contains(words)));
    let [Some(hooks), Some(window), Some(reps), Some(extra), Some(port), Some(qos)] = starts else {
        bail!("{parts:?} start at {starts:?}");
    };
    let hfi1 = commits.len() - history.group("hfi1").len();

    // Each of mlx5's last three by itself, with a rebase.
    for (from, to) in [(window, reps), (reps, extra), (extra, hfi1)] {
        let [onto, last, end] = [from, to, commits.len()].map(|n| &*commits[n - 1].id);
        git(&["rebase", "--onto", onto, last, end])?;
    }
    // Each with all that follow it, by leaving the mails out.
    for (mlx5_end, hfi1_end) in [(extra, qos), (reps, qos), (window, qos), (hooks, port)] {
        git(&["checkout", "-q", &commits[mlx5_end - 1].id])?;
        for commit in &commits[hfi1..hfi1_end] {
            feed(history.git().arg("am"), &commit.patch.text())?;
        }
    }
    let left = git(&["diff", "--name-only", "--diff-filter=A", "linux"])?;
    for word in [
        "hooks", "pipelin", "window", "/rep.", "/rep_", "extra", "port.", "qos",
    ] {
        ensure!(!left.contains(word), "'{word}' is left in\n{left}");
    }
    Ok(())
}

fn editing_keeps_everything() -> Result<()> {
    let checkout = Checkout::new()?;
    let (before, root) = (checkout.files("patches")?, "rust/hfi1/hfi1_rust.rs");
    let text = fs::read_to_string(root)?;
    checkout.make("edit-patches", &[])?;
    checkout.make("save-patches", &[])?;
    ensure!(before == checkout.files("patches")?, "patches/ has changed");

    let dir = checkout.path("build/patches/drivers/infiniband/hw/hfi1/rust");
    fs::write(dir.join("hfi1_rust.rs"), text.clone() + "mod new;\n")?;
    checkout.git("build/patches", &["stash"])?;
    fails_with(checkout.make("edit-patches", &[]), &["has edits"])?;
    checkout.git("build/patches", &["stash", "pop"])?;
    fs::write(dir.join("new.rs"), "// Stored once.\n")?;
    checkout.git("build/patches", &["add", "."])?;
    checkout.git("build/patches", &["commit", "-m", "New"])?;
    checkout.make("save-patches", &[])?;
    let read = |path| fs::read_to_string(checkout.path(path));
    assert_eq!(read(root)?, text + "mod new;\n");
    assert_eq!(read("rust/hfi1/new.rs")?, "// Stored once.\n");
    ensure!(!read("patches/hfi1/new.patch")?.contains("Stored once"));

    // An edit to the overlay reaches the patch that adds the file, and is never overwritten.
    fs::write(checkout.path("rust/hfi1/new.rs"), "// Edited.\n")?;
    fails_with(checkout.make("save-patches", &[]), &["saving would undo"])?;
    checkout.make("edit-patches", &[])?;
    let last = checkout.git("build/patches", &["show"])?;
    ensure!(last.contains("\n+// Edited.\n"), "{last}");

    checkout.git("build/patches", &["reset", "--hard", "HEAD^"])?;
    checkout.make("save-patches", &[])?;
    ensure!(before == checkout.files("patches")?, "a patch is left");
    ensure!(read("rust/hfi1/new.rs").is_err(), "its file is left");

    fs::write(checkout.path("rust/hfi1/stray.rs"), "")?;
    let error = checkout.make("series", &[]).err().context("a stray file")?;
    ensure!(error
        .to_string()
        .contains("no patch adds rust/hfi1/stray.rs"));
    Ok(())
}

fn unsafe_lines_are_counted() -> Result<()> {
    let text = "// Not unsafe { code.\n\nunsafe fn f() {\n    g();\n    h(unsafe {\n\
                *p = S { a };\n    });\n    unsafe { i() };\n    j();\n}\n";
    assert_eq!(series::cover::count(text.lines()), (8, 5));
    Ok(())
}

/// No other test needs `IMPL=stock`, so none would notice that its patches had stopped applying.
fn stock_is_as_released() -> Result<()> {
    let (source, stage) = (Source::get()?, tempdir()?);
    patches::apply(stage.path(), source, patches::Set::Stock)?;
    for (file, same) in [
        ("core/frmr_pools.c", true),
        ("hw/mlx5/mr.c", true),
        ("hw/hfi1/driver.c", true),
        ("hw/hfi1/trace_tx.h", false),
        ("hw/hfi1/Makefile", false),
    ] {
        let read = |tree: &Path| fs::read(tree.join("drivers/infiniband").join(file));
        assert_eq!(read(stage.path())? == read(&source.dir)?, same, "{file}");
    }
    Ok(())
}

/// A file of the last patch, so that all the others have applied when it does not.
const LATE: &str = "linux/drivers/infiniband/hw/hfi1/chip.c";

fn misfit(checkout: &Checkout) -> Result<String> {
    Ok(fs::read_to_string(checkout.path(LATE))? + "/* Another kernel. */\n")
}

fn apply_to_git() -> Result<()> {
    let checkout = Checkout::new()?;
    let git = |args: &[&str]| checkout.git("linux", args);
    checkout.kernel()?;
    git(&["init", "-b", "mine"])?;
    git(&["add", "."])?;
    checkout.refuses("no commit")?;
    git(&["commit", "-m", "Linux"])?;

    checkout.with(LATE, &misfit(&checkout)?, || {
        checkout.refuses("not committed")?;
        git(&["commit", "-am", "Mine"])?;
        checkout.refuses("qos-map.patch does not apply to Linux 7.3")?;
        git(&["reset", "HEAD^"]).map(drop)
    })?;
    let in_the_way = "linux/samples/rust/rust_rdma.rs";
    checkout.with(in_the_way, "Mine.\n", || checkout.refuses("already exists"))?;
    checkout.with("linux/.git/info/exclude", "*.rs\n", || {
        checkout.with(in_the_way, "Mine.\n", || checkout.refuses("already exists"))
    })?;
    checkout.with("gitconfig", "", || checkout.refuses("user.name"))?;

    fs::write(
        checkout.path("linux/notes.txt"),
        "An untracked file stays.\n",
    )?;
    let said = checkout.make("apply", &[("TREE", "linux")])?;
    ensure!(said.contains("CONFIG_INFINIBAND_HFI1_RUST=y"), "{said}");
    checkout.is_patched()?;
    assert_eq!(git(&["status", "-sb"])?, "## rust-rdma\n?? notes.txt\n");
    let authors = git(&["log", "--format=%an <%ae>", "mine.."])?;
    let count = patches::stored()?.len();
    assert_eq!(authors, format!("{NAME} <{EMAIL}>\n").repeat(count));
    ensure!(!git(&["log"])?.contains("Signed-off-by"));

    checkout.refuses("already has the series")?;
    git(&["switch", "mine"])?;
    checkout.refuses("already has a branch")
}

fn apply_to_plain() -> Result<()> {
    let checkout = Checkout::new()?;
    checkout.kernel()?;
    // A repository around the tree must make no difference.
    checkout.git(".", &["init"])?;

    checkout.with("linux/Makefile", "", || {
        checkout.refuses("no kernel source")
    })?;
    checkout.with(LATE, &misfit(&checkout)?, || {
        checkout.refuses("qos-map.patch does not apply to Linux 7.3")
    })?;
    checkout.make("apply", &[("TREE", "linux")])?;
    checkout.is_patched()?;
    checkout.refuses("already has the series")?;

    checkout.kernel()?;
    fs::remove_file(checkout.path("linux/include/rdma/frmr_pools.h"))?;
    checkout.refuses("7.3 is needed")
}
