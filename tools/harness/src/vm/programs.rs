// SPDX-License-Identifier: GPL-2.0

//! The workspace's other programs: the ConnectX model, and those that run in the guest.

use crate::debian;
use crate::host::{cmd, repo, Run};
use anyhow::{Context, Result};
use fs_err as fs;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// Cargo, with the paths that the workspace's build scripts need.
pub fn cargo() -> Result<Command> {
    let mut cargo = Command::new("cargo");
    cargo.env("KERNEL_TREE", debian::kernel_source()?);
    cargo.env("GUEST_ROOT", debian::guest_root()?);
    Ok(cargo)
}

/// Builds every program but the harness.
fn all() -> Result<&'static [PathBuf]> {
    static PROGRAMS: OnceLock<Vec<PathBuf>> = OnceLock::new();
    if let Some(programs) = PROGRAMS.get() {
        return Ok(programs);
    }
    let messages = cargo()?
        .args(["build", "-q", "--locked", "--workspace"])
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    let mut programs = Vec::new();
    for line in messages.lines() {
        let message: Value = serde_json::from_str(line)?;
        programs.extend(message["executable"].as_str().map(PathBuf::from));
    }
    programs.retain(|program| !program.ends_with("harness"));
    Ok(PROGRAMS.get_or_init(|| programs))
}

fn is_model(program: &Path) -> bool {
    program.ends_with("connectx")
}

pub fn model() -> Result<&'static PathBuf> {
    let model = all()?.iter().find(|program| is_model(program));
    model.context("the workspace has no ConnectX model")
}

/// Writes the guest's first root to `archive`: init, busybox and our programs.
pub fn initramfs(image: &Path, archive: &Path) -> Result<()> {
    let busybox = debian::guest_root()?.join("usr/bin/busybox");
    let mut list = format!(
        "dir /bin 755 0 0\nfile /init {} 755 0 0\n",
        repo("tools/guest/init").display()
    );
    for program in all()?.iter().filter(|p| !is_model(p)).chain([&busybox]) {
        let name = program.file_name().context("a program has a name")?;
        list += &format!(
            "file /bin/{} {} 755 0 0\n",
            name.to_string_lossy(),
            program.display()
        );
    }
    let list_file = archive.with_extension("list");
    fs::write(&list_file, list)?;
    let archive = Stdio::from(fs::File::create(archive)?.into_file());
    cmd!(image.join("gen_init_cpio"), list_file)
        .stdout(archive)
        .read()?;
    Ok(())
}
