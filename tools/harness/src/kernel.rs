// SPDX-License-Identifier: GPL-2.0

//! Configures and builds the kernels.
//!
//! Each flavour has one object directory. Its IMPLs differ in a few modules, so
//! they take turns in it, and each keeps what it boots in `build/images`.

mod flavor;
mod warnings;

pub use flavor::{Base, Compiler, Edit, Flavor, Impl, Variant, SWITCHES};
pub use warnings::{our_objects, without_warnings};

use crate::host::{self, build, cache, cmd, once, repo, step, var, Run};
use crate::{debian, patches, tree};
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn bindgen() -> Result<PathBuf> {
    if let Some(bindgen) = var("BINDGEN") {
        return Ok(bindgen.into());
    }
    let (root, release) = (cache("bindgen"), "bindgen-cli@0.72.1");
    once(
        &root,
        || Ok(release),
        || {
            step("Building bindgen (a minute)", || {
                cmd!("cargo", "install", "-q", "--locked", "--root", root, release).show()
            })
        },
    )?;
    Ok(root.join("bin/bindgen"))
}

/// Keeps everyone else from changing or building the tree.
pub fn lock() -> Result<std::fs::File> {
    host::lock(&build("obj"))
}

/// A configured object directory. Nobody else builds while this exists.
pub struct Kbuild {
    pub tree: PathBuf,
    pub obj: PathBuf,
    flavor: Flavor,
    _lock: std::fs::File,
}

impl Kbuild {
    /// Updates the tree and the flavour's `.config`. Builds nothing.
    pub fn configure(flavor: Flavor, imp: Impl) -> Result<Self> {
        let this = Self::on(&build("linux"), flavor)?;
        tree::update(imp.patches())?;
        if let Flavor::Mutant(edit) = flavor {
            // The next update of the tree takes it out again.
            fs::write(this.tree.join(edit.file), edit.applied(&this.tree)?)?;
        }
        this.set_options(&flavor.options(imp)?, &flavor.off(imp))?;
        Ok(this)
    }

    /// The flavour's directory as it is, for `tree` as it is.
    pub fn on(tree: &Path, flavor: Flavor) -> Result<Self> {
        Ok(Self {
            _lock: lock()?,
            tree: tree.into(),
            obj: build("obj").join(flavor.dir()?),
            flavor,
        })
    }

    /// Writes a `.config` that has the lines of `options`, and none of `off`.
    pub fn set_options(&self, options: &[String], off: &[&str]) -> Result<()> {
        fs::create_dir_all(&self.obj)?;
        let mut wanted = options.join("\n") + "\n";
        for option in off {
            wanted += &format!("# {option} is not set\n");
        }
        let fragment = self.obj.join("wanted.config");
        fs::write(&fragment, wanted)?;
        let base = self.flavor.base()?;
        if base.is_empty() {
            self.make()?
                .env("KCONFIG_ALLCONFIG", fragment)
                .arg("allnoconfig")
                .read()?;
        } else {
            let merge = self.tree.join("scripts/kconfig/merge_config.sh");
            cmd!(merge, "-m")
                .args(base)
                .arg(fragment)
                .current_dir(&self.obj)
                .read()?;
            self.make()?.arg("olddefconfig").read()?;
        }

        let config = fs::read_to_string(self.obj.join(".config"))?;
        let mut lost = options.to_vec();
        lost.retain(|option| config.lines().all(|line| line != option));
        if lost.iter().any(|option| option == "CONFIG_RUST=y") {
            self.make()?.arg("rustavailable").show()?;
        }
        ensure!(lost.is_empty(), "Kconfig dropped {}", lost.join(", "));
        for option in off {
            let kept = config.contains(&format!("\n{option}="));
            ensure!(!kept, "Kconfig kept {option} on");
        }
        Ok(())
    }

    /// The kernel's `make`, for this directory.
    pub fn make(&self) -> Result<Command> {
        let tools = var("LLVM").zip(var("CLANG"));
        let (llvm, clang) = tools.context("the harness must be started through make")?;
        let mut make = Command::new("make");
        make.arg("-sC").arg(&self.tree);
        make.arg(format!("-j{}", std::thread::available_parallelism()?));
        make.arg(format!("O={}", self.obj.display()));
        let variant = self.flavor.variant();
        match variant.and_then(|variant| variant.rust) {
            Some(suite) => make.args(debian::rust_tools(suite)?),
            None => make.arg(format!("BINDGEN={}", bindgen()?.display())),
        };
        let clang = [format!("LLVM={llvm}"), format!("CC=ccache {clang}")];
        match variant.map_or(Compiler::Clang, |variant| variant.compiler) {
            Compiler::Clang => make.args(clang),
            Compiler::Gcc => make.arg("CC=ccache gcc").env_remove("LLVM"),
            Compiler::ClangForArm64 => make.args(clang).arg("ARCH=arm64"),
        };
        match self.flavor {
            Flavor::Lint => make.args(["CLIPPY=1", "W=1"]),
            // No option changes what kernel-doc says, and it would add half to the time.
            Flavor::Variant(_) => make.args(["W=1", "cmd_checkdoc="]),
            _ => &mut make,
        };
        make.env("CCACHE_DIR", cache("ccache"))
            .env("CCACHE_BASEDIR", repo("build"));
        // Kbuild writes dependency files anyway, which spares ccache a run of the preprocessor.
        make.env("CCACHE_DEPEND", "1");
        make.env("KBUILD_BUILD_USER", "builder")
            .env("KBUILD_BUILD_HOST", "rust-rdma");
        // The kernel's tools have a DEBUG of their own.
        make.env_remove("DEBUG");
        Ok(make)
    }

    /// Builds the kernel, its modules and the samples, and puts them in `image`.
    fn install(&self, image: &Path) -> Result<()> {
        let targets = ["bzImage", "modules"];
        match self.flavor {
            Flavor::Variant(_) => self.compile_cleanly(targets)?,
            _ => self.make()?.args(targets).show()?,
        }
        host::empty(image)?;
        for file in ["arch/x86/boot/bzImage", "usr/gen_init_cpio"] {
            cmd!("cp", self.obj.join(file), image).show()?;
        }

        // One goal at a time: `modules_install` does not wait for `modules`.
        let make = |args: &[&str]| {
            self.make()?
                .env("INSTALL_MOD_PATH", image)
                .args(args)
                .show()
        };
        make(&["modules_install"])?;
        if matches!(self.flavor, Flavor::Release | Flavor::Debug | Flavor::Kunit) {
            let samples = self.obj.with_extension("samples");
            cmd!("rsync", "-rcR", "Kbuild", "samples/kernel", samples).show()?;
            let external = format!("M={}", samples.display());
            make(&[&external, "modules"])?;
            make(&[&external, "modules_install"])?;
        }
        Ok(())
    }
}

/// Changes whenever something that this kernel is built from does.
pub fn inputs(flavor: Flavor, imp: Impl) -> Result<String> {
    let mut files = Vec::new();
    for (from, to) in tree::overlay()? {
        let driver_rust = to.starts_with("drivers") && host::has_suffix(&to, &["rs"]);
        if !to.starts_with("Documentation") && (imp == Impl::Rust || !driver_rust) {
            files.push((fs::read(from)?, to));
        }
    }
    Ok(host::digest((
        &tree::Source::get()?.digest,
        patches::series(imp.patches())?,
        (files, fs::read("Kbuild")?),
        (format!("{flavor:?}"), flavor.options(imp)?),
        flavor
            .base()?
            .iter()
            .map(fs::read)
            .collect::<Result<Vec<_>, _>>()?,
        (cmd!("rustc", "-V").read()?, var("LLVM"), var("BINDGEN")),
    )))
}

/// A directory with the kernel and its modules, built if any input has changed.
pub fn image(flavor: Flavor, imp: Impl) -> Result<PathBuf> {
    let name = match flavor {
        Flavor::Mutant(_) => "mutant".into(),
        _ => flavor.dir()?,
    };
    let image = build(format!("images/{name}-{imp}"));
    once(
        &image,
        || inputs(flavor, imp),
        || {
            let kbuild = Kbuild::configure(flavor, imp)?;
            let time = match kbuild.obj.join("vmlinux").exists() {
                true => "what has changed",
                false if flavor.base()?.is_empty() => "10 to 20 minutes on two cores",
                false => "hours, if the configuration is a distribution's",
            };
            let what = format!("Building the {name} kernel with IMPL={imp} ({time})");
            step(&what, || kbuild.install(&image))
        },
    )?;
    Ok(image)
}
