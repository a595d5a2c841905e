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
    let query = |filter: &[&str]| {
        cmd!("apt-get", "indextargets", "--format", "$(REPO_URI)")
            .args(filter)
            .read()
    };
    let mut uris = query(&["Origin: Debian", "Label: Debian"])?;
    // A container often has no package lists, and then apt knows only its sources.
    for release in ["Release: trixie", "Release: bookworm"] {
        uris += &query(&["--no-release-info", "Component: main", release])?;
    }
    let uri = uris.lines().find(|uri| !uri.starts_with("cdrom:"));
    Ok(uri
        .context("apt knows no mirror of Debian; give DEBIAN_MIRROR=")?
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
        if host::has_suffix(&file, &["deb"]) {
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
            let package = sysroot("source", BACKPORTS, &["linux-source-7.3"])
                .context("cannot fetch Linux 7.3; KERNEL_SRC= takes a source directory")?;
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

/// Debian's own configuration of its x86-64 kernel.
pub fn kernel_config() -> Result<PathBuf> {
    let config = cache("debian-config");
    once(
        &config,
        || Ok("7.3"),
        || {
            let root = sysroot("config", BACKPORTS, &["linux-config-7.3"])?;
            let packed = root.join("usr/src/linux-config-7.3/config.amd64_none_amd64.xz");
            Ok(fs::write(&config, cmd!("xzcat", packed).read()?)?)
        },
    )?;
    Ok(config)
}

/// The words that run `program` from `root` with the libraries there, which the host's may lack.
fn with_libraries(root: &Path, program: &str) -> [PathBuf; 4] {
    let lib = root.join("usr/lib/x86_64-linux-gnu");
    [
        lib.join("ld-linux-x86-64.so.2"),
        "--library-path".into(),
        lib,
        root.join("usr/bin").join(program),
    ]
}

/// The variables that give Kbuild the rustc and bindgen of `suite`.
pub fn rust_tools(suite: &str) -> Result<Vec<String>> {
    let mut suites = vec![suite, "trixie"];
    suites.dedup();
    let root = sysroot("rust", &suites, &["bindgen", "rust-src", "rustc"])?;
    let path = |below: &str| root.join(below).display().to_string();
    let mut variables = vec![
        format!("RUST_LIB_SRC={}", path("usr/lib/rustlib/src/rust/library")),
        format!("LIBCLANG_PATH={}", path("usr/lib/x86_64-linux-gnu")),
    ];
    // Kbuild wants each tool as one word.
    for (variable, tool) in [
        ("RUSTC", "rustc"),
        ("HOSTRUSTC", "rustc"),
        ("RUSTDOC", "rustdoc"),
        ("BINDGEN", "bindgen"),
    ] {
        host::wrapper(&root.join(tool), with_libraries(&root, tool))?;
        variables.push(format!("{variable}={}", path(tool)));
    }
    Ok(variables)
}

fn debian_qemu(package: &str, program: &str) -> Result<Vec<PathBuf>> {
    let root = sysroot("qemu", BACKPORTS, &[package])?;
    let modules = root.join("usr/lib/x86_64-linux-gnu/qemu");
    let mut words = vec![
        "env".into(),
        format!("QEMU_MODULE_DIR={}", modules.display()).into(),
    ];
    words.extend(with_libraries(&root, program));
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        words.extend(["-L".into(), root.join(firmware)]);
    }
    Ok(words)
}

/// The words that run a QEMU which has the vfio-user client.
pub fn qemu() -> Result<Vec<PathBuf>> {
    match var("QEMU") {
        Some(qemu) => Ok(vec![qemu.into()]),
        None => debian_qemu("qemu-system-x86", "qemu-system-x86_64"),
    }
}

/// The words that run a QEMU for arm64.
pub fn qemu_arm64() -> Result<Vec<PathBuf>> {
    debian_qemu("qemu-system-arm", "qemu-system-aarch64")
}
