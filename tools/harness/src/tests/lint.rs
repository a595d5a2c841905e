// SPDX-License-Identifier: GPL-2.0

//! `make lint`: the usual linters on what we add, and the project's own rules.

use super::Test;
use crate::host::{self, build, cmd, has_suffix, once, repo, step, Run};
use crate::kernel::{self, Flavor, Impl, Kbuild};
use crate::tree::{self, Source};
use crate::{patches, series, vm};
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use std::path::PathBuf;

pub const TESTS: &[Test] = &[
    Test::Host("lint/kernel-clippy-and-w1", compilers),
    Test::Host("lint/rustdoc", rustdoc),
    Test::Host("lint/host-clippy", host_clippy),
    Test::Host("lint/rustfmt", rustfmt),
    Test::Host("lint/checkpatch", checkpatch),
    Test::Host("lint/kernel-doc", kernel_doc),
    Test::Host("lint/shellcheck", shellcheck),
    Test::Host("lint/spdx", spdx),
    Test::Host("lint/safe-logic", safe_logic),
];

/// The overlay's files of some kinds, by their paths in the kernel.
fn ours(suffixes: &[&str]) -> Result<Vec<PathBuf>> {
    let paths = tree::overlay()?.into_iter().map(|(_, path)| path);
    Ok(paths.filter(|path| has_suffix(path, suffixes)).collect())
}

fn inputs() -> Result<String> {
    kernel::inputs(Flavor::Lint, Impl::Rust)
}

/// Compiles each file that we add or patch.
fn compilers() -> Result<()> {
    let done = build("lint/compilers");
    once(&done, inputs, || {
        let kbuild = Kbuild::configure(Flavor::Lint, Impl::Rust)?;
        step("Compiling with Clippy and W=1 (2 to 4 minutes)", || {
            kbuild.compile_cleanly(kernel::our_objects()?)
        })?;
        host::empty(&done)
    })
}

fn rustdoc() -> Result<()> {
    let done = build("lint/rustdoc");
    // Only the kernel crate has public items.
    let inputs = || {
        let files = host::files(&repo("rust/kernel"))?;
        let texts = files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
        let tools = (&Source::get()?.digest, cmd!("rustdoc", "-V").read()?);
        Ok((tools, patches::series(patches::Set::Stock)?, texts))
    };
    once(&done, inputs, || {
        let kbuild = Kbuild::configure(Flavor::Lint, Impl::Rust)?;
        step("Building the kernel crate's rustdoc (a minute)", || {
            kbuild.document_cleanly()
        })?;
        host::empty(&done)
    })
}

fn host_clippy() -> Result<()> {
    let args = [
        "clippy",
        "-q",
        "--locked",
        "--workspace",
        "--all-targets",
        "--",
        "-Dwarnings",
    ];
    vm::cargo()?.args(args).read().map(drop)
}

/// Runs a tool in the patched tree, where modules and headers are in their places.
fn in_tree(tool: &str, args: &[&str], files: Vec<PathBuf>) -> Result<()> {
    let _lock = kernel::lock()?;
    let tree = tree::update(patches::Set::All)?;
    let tool = if tool.contains('/') {
        tree.join(tool)
    } else {
        tool.into()
    };
    cmd!(tool, args[0])
        .args(&args[1..])
        .args(files)
        .current_dir(tree)
        .read()
        .map(drop)
}

fn rustfmt() -> Result<()> {
    cmd!("cargo", "fmt", "--check").read()?;
    in_tree("rustfmt", &["--check"], ours(&["rs"])?)
}

fn checkpatch() -> Result<()> {
    let tool = "scripts/checkpatch.pl";
    in_tree(
        tool,
        &["--strict", "--quiet", "--show-types", "--file"],
        ours(&["c", "h", "rs"])?,
    )?;
    for patch in patches::whole(patches::stored()?)? {
        series::tools::checkpatch(&Source::get()?.dir, &patch).context(patch.name)?;
    }
    Ok(())
}

fn kernel_doc() -> Result<()> {
    in_tree(
        "tools/docs/kernel-doc",
        &["-none", "-Werror"],
        ours(&["c", "h"])?,
    )
}

const SOURCES: &str = ".ci .gitignore Cargo.toml Documentation Kbuild Makefile README.md \
                       kunit-tests patches rust samples tools";

/// The repository's files, with their text.
fn sources() -> Result<Vec<(PathBuf, String)>> {
    let mut sources = Vec::new();
    for name in SOURCES.split_whitespace() {
        for file in host::files(name.as_ref())? {
            let text = String::from_utf8_lossy(&fs::read(&file)?).into_owned();
            sources.push((file, text));
        }
    }
    Ok(sources)
}

fn shellcheck() -> Result<()> {
    let scripts = sources()?
        .into_iter()
        .filter(|(_, text)| text.starts_with("#!/"));
    let mut shellcheck = std::process::Command::new("shellcheck");
    shellcheck
        .args(scripts.map(|(path, _)| path))
        .read()
        .map(drop)
}

fn spdx() -> Result<()> {
    let mut bare = Vec::new();
    for (path, text) in sources()? {
        let tagged = text
            .lines()
            .take(2)
            .any(|line| line.contains("SPDX-License-Identifier: GPL-2.0"));
        // A patch starts as git wrote it.
        if !tagged && !has_suffix(&path, &["patch"]) {
            bare.push(path);
        }
    }
    ensure!(bare.is_empty(), "no SPDX line in {bare:?}");
    Ok(())
}

/// A driver's logic has no `unsafe` and sees no C: only its boundary does, and the layouts.
fn safe_logic() -> Result<()> {
    for (path, text) in sources()? {
        let Some(name) = ["rust/mlx5/", "rust/hfi1/"]
            .iter()
            .find_map(|driver| path.to_str()?.strip_prefix(driver))
            .filter(|name| name.ends_with(".rs") && !name.starts_with("boundary"))
        else {
            continue;
        };
        for (n, line) in text.lines().enumerate() {
            let code = line.split("//").next().unwrap_or(line);
            for word in code.split(|c: char| !c.is_alphanumeric() && c != '_') {
                let banned = word == "unsafe" || word == "bindings" && !name.starts_with("ifc");
                ensure!(
                    !banned,
                    "{}:{}: '{word}' outside the boundary",
                    path.display(),
                    n + 1
                );
            }
        }
    }
    Ok(())
}
