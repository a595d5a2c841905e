// SPDX-License-Identifier: GPL-2.0

//! The parts that come from other Debian suites than the host's.
//!
//! A private apt state downloads them, with signatures checked, and they are
//! unpacked into the cache. Each has a variable that supplies it instead.

use crate::host::{self, cache, cmd, once, path_var, step, var, Run};
use anyhow::{Context, Result};
use fs_err as fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const BACKPORTS: &[&str] = &["trixie-backports", "trixie"];
const GUEST: &[&str] = &[
    "busybox-static",
    "ibverbs-providers",
    "ibverbs-utils",
    "iproute2",
    "libibverbs-dev",
    "python3-pyverbs",
];

/// The mirror that the host's own apt uses.
fn mirror() -> Result<String> {
    if let Some(mirror) = var("DEBIAN_MIRROR") {
        return Ok(mirror);
    }
    let codename = cmd!("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME").read()?;
    let release = format!("Release: {}", codename.trim());
    let uris = cmd!("apt-get", "indextargets", "--no-release-info")
        .args(["--format", "$(REPO_URI)", &release])
        .read()?;
    let uri = uris.lines().next();
    Ok(uri
        .context("apt names no mirror; set DEBIAN_MIRROR=")?
        .into())
}

/// Unpacks `packages` and all that they need into `root`, preferring the first suite.
fn unpack(root: &Path, suites: &[&str], packages: &[&str]) -> Result<()> {
    // An interrupted download stays here, and apt goes on from it.
    let state = root.with_extension("apt");
    for dir in ["lists/partial", "archives/partial", "none"] {
        fs::create_dir_all(state.join(dir))?;
    }
    let key = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg";
    let mirror = mirror()?;
    let sources = suites.iter();
    let sources = sources.map(|suite| format!("deb [arch=amd64 {key}] {mirror} {suite} main\n"));
    fs::write(state.join("sources.list"), sources.collect::<String>())?;
    fs::write(state.join("status"), "")?;

    let apt = |args: &[&str]| {
        let mut apt = Command::new("apt-get");
        for (option, path) in [
            ("Etc::SourceList", "sources.list"),
            ("Etc::SourceParts", "none"),
            ("Etc::PreferencesParts", "none"),
            ("State::Lists", "lists"),
            ("State::status", "status"),
            ("State::extended_states", "extended_states"),
            ("Cache", ""),
        ] {
            apt.arg(format!("-oDir::{option}={}", state.join(path).display()));
        }
        apt.arg("-qq").args(args).read()
    };
    apt(&["update", "--error-on=any"])?;
    // The suite may have moved on since an interrupted download.
    apt(&["autoclean"])?;
    let install = ["install", "-d", "--no-install-recommends", "-t", suites[0]];
    apt(&[&install, packages].concat())?;

    host::empty(root)?;
    for file in host::files(&state.join("archives"))? {
        if file.extension().is_some_and(|suffix| suffix == "deb") {
            cmd!("dpkg-deb", "-x", file, root).show()?;
        }
    }
    Ok(fs::remove_dir_all(state)?)
}

/// A directory of the cache with `packages` in it.
fn sysroot(name: &str, suites: &[&str], packages: &[&str]) -> Result<PathBuf> {
    let root = cache(format!("{name}-{}", host::digest((suites, packages))));
    once(
        &root,
        || Ok(()),
        || {
            let what = format!(
                "Fetching {} from {} (seconds)",
                packages.join(" "),
                suites[0]
            );
            step(&what, || unpack(&root, suites, packages))
        },
    )?;
    Ok(root)
}

/// The kernel's source, which is only ever read.
pub fn kernel_source() -> Result<PathBuf> {
    if let Some(source) = path_var("KERNEL_SRC")? {
        return Ok(source);
    }
    let source = cache("linux");
    once(
        &source,
        || Ok("7.3"),
        || {
            let package = sysroot("source", BACKPORTS, &["linux-source-7.3"])?;
            step("Unpacking Linux 7.3 (half a minute)", || {
                host::empty(&source)?;
                let tarball = package.join("usr/src/linux-source-7.3.tar.xz");
                cmd!("tar", "xf", tarball, "--strip-components=1", "-C", source).show()?;
                Ok(fs::remove_dir_all(package)?)
            })
        },
    )?;
    Ok(source)
}

/// The root whose `/usr` and `/etc` the guest sees.
pub fn guest_root() -> Result<PathBuf> {
    path_var("GUEST_ROOT")?.map_or_else(|| sysroot("guest", &["sid"], GUEST), Ok)
}

/// The words that run a QEMU which has the vfio-user client.
pub fn qemu() -> Result<Vec<PathBuf>> {
    if let Some(qemu) = var("QEMU") {
        return Ok(vec![qemu.into()]);
    }
    let usr = sysroot("qemu", BACKPORTS, &["qemu-system-x86"])?.join("usr");
    let lib = usr.join("lib/x86_64-linux-gnu");
    Ok(vec![
        "env".into(),
        format!("QEMU_MODULE_DIR={}", lib.join("qemu").display()).into(),
        lib.join("ld-linux-x86-64.so.2"),
        "--library-path".into(),
        lib,
        usr.join("bin/qemu-system-x86_64"),
        "-L".into(),
        usr.join("share/qemu"),
        "-L".into(),
        usr.join("share/seabios"),
    ])
}
