// SPDX-License-Identifier: GPL-2.0

//! The host: variables, directories, commands, and steps that are done once.

use anyhow::{ensure, Context, Result};
use fs_err as fs;
use rustix::fs::{flock, FlockOperation};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::fs::Permissions;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

/// Builds a [`Command`] from a program and its arguments. No shell sees them.
macro_rules! cmd {
    ($program:expr $(, $arg:expr)* $(,)?) => {
        std::process::Command::new(&$program)$(.arg(&$arg))*
    };
}
pub(crate) use cmd;

/// Two ways to run a command. Both fail unless it succeeds.
pub trait Run {
    /// Shows its output on standard error, which is for progress.
    fn show(&mut self) -> Result<()>;
    /// Returns its standard output. All that it printed is in the error.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn show(&mut self) -> Result<()> {
        let name = self.get_program().to_string_lossy().into_owned();
        let status = self.stdout(std::io::stderr()).status();
        let status = status.with_context(|| format!("cannot run {name}"))?;
        ensure!(status.success(), "{name} failed ({status})");
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let name = self.get_program().to_string_lossy().into_owned();
        let output = self.output();
        let output = output.with_context(|| format!("cannot run {name}"))?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
        let all = format!("{stdout}{stderr}");
        ensure!(
            output.status.success(),
            "{name} failed:\n{}",
            all.trim_end()
        );
        Ok(stdout.into_owned())
    }
}

/// One of the user's variables. An empty one is not set.
pub fn var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A variable that names a file or directory, which must exist.
pub fn path_var(name: &str) -> Result<Option<PathBuf>> {
    var(name)
        .map(|path| std::fs::canonicalize(&path).with_context(|| format!("{name}={path}")))
        .transpose()
}

/// A path in the repository, where the harness is started.
pub fn repo(path: impl AsRef<Path>) -> PathBuf {
    std::path::absolute(path).expect("the current directory exists")
}

/// A path in `build/`.
pub fn build(path: impl AsRef<Path>) -> PathBuf {
    repo("build").join(path)
}

/// A path in the user's cache, which checkouts share.
pub fn cache(path: impl AsRef<Path>) -> PathBuf {
    let home = var("XDG_CACHE_HOME").expect("tools/bootstrap.sh has set it");
    repo(home).join("rust-rdma").join(path)
}

/// Reports progress.
pub fn say(text: impl std::fmt::Display) {
    eprintln!("* {text}");
}

/// Says what a long step is, and then how long it took.
pub fn step<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    say(what);
    let start = Instant::now();
    let result = work()?;
    eprintln!("  done in {} s", start.elapsed().as_secs());
    Ok(result)
}

fn lock_file(path: &Path) -> Result<std::fs::File> {
    fs::create_dir_all(path.parent().context("a lock needs a directory")?)?;
    Ok(fs::File::create(path.with_extension("lock"))?.into())
}

/// Keeps other threads and processes away from `path` until the file is dropped.
pub fn lock(path: &Path) -> Result<std::fs::File> {
    let file = lock_file(path)?;
    flock(&file, FlockOperation::LockExclusive)?;
    Ok(file)
}

/// Like [`lock`], but does not wait: where `path` is in use, takes `path+`.
pub fn claim(mut path: PathBuf) -> Result<(PathBuf, std::fs::File)> {
    loop {
        let file = lock_file(&path)?;
        match flock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => return Ok((path, file)),
            Err(Errno::WOULDBLOCK) => path.as_mut_os_string().push("+"),
            Err(error) => return Err(error.into()),
        }
    }
}

/// A short name for a value.
pub fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Runs `work` to make `dir`, unless `dir` was already made from the same `inputs`.
///
/// The stamp is removed first and written last, so the work is done again if it is interrupted,
/// or if someone edits an input meanwhile.
pub fn once<H: Hash>(
    dir: &Path,
    inputs: impl Fn() -> Result<H>,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let _lock = lock(dir)?;
    let (stamp, before) = (dir.with_extension("stamp"), digest(inputs()?));
    if dir.exists() && fs::read_to_string(&stamp).is_ok_and(|old| old == before) {
        return Ok(());
    }
    fs::write(&stamp, "")?;
    work()?;
    if digest(inputs()?) == before {
        fs::write(stamp, before)?;
    }
    Ok(())
}

/// Makes `dir` an empty directory.
pub fn empty(dir: &Path) -> Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    Ok(fs::create_dir_all(dir)?)
}

/// Copies a file, and makes the directory for it.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().context("a file needs a directory")?)?;
    Ok(fs::copy(from, to).map(drop)?)
}

/// Writes a script that runs `words`, and then its own arguments.
pub fn wrapper(path: &Path, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
    let mut script = String::from("#!/bin/sh\nexec");
    for word in words {
        let word = word.as_ref().to_string_lossy();
        script += &format!(" '{}'", word.replace('\'', r"'\''"));
    }
    fs::write(path, script + " \"$@\"\n")?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
}

pub fn has_suffix(path: &Path, suffixes: &[&str]) -> bool {
    suffixes
        .iter()
        .any(|suffix| path.extension() == Some(suffix.as_ref()))
}

/// The files at or below `path`, in order. A path that does not exist has none.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let below = format!("{}/**/*", glob::Pattern::escape(&path.to_string_lossy()));
    let mut found = glob::glob(&below)?.collect::<Result<Vec<_>, _>>()?;
    found.push(path.into());
    found.retain(|path| path.is_file());
    Ok(found)
}

/// The lines of a list, without blank lines and `#` comments.
pub fn entries(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}
