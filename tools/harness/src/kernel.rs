// SPDX-License-Identifier: GPL-2.0

//! Configures and builds the kernels.
//!
//! Each flavour has one object directory. Its IMPLs differ in a few modules, so
//! they take turns in it, and each keeps what it boots in `build/images`.

use crate::host::{self, build, cache, cmd, once, path_var, repo, step, var, Run};
use crate::{patches, tree};
use anyhow::{bail, ensure, Result};
use fs_err as fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The options that choose Rust. Those that depend on one start with its name.
const SWITCHES: [&str; 2] = ["CONFIG_MLX5_INFINIBAND_RUST", "CONFIG_INFINIBAND_HFI1_RUST"];

/// Whose code the drivers run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Impl {
    Rust,
    /// The kernel's C, with our fixes.
    C,
    /// The kernel's C as released.
    Stock,
}

impl Impl {
    /// What `IMPL=` names, if it is set.
    pub fn chosen() -> Result<Option<Self>> {
        Ok(
            match var("IMPL").map(|name| name.to_lowercase()).as_deref() {
                None => None,
                Some("rust") => Some(Self::Rust),
                Some("c") => Some(Self::C),
                Some("stock") => Some(Self::Stock),
                Some(other) => bail!("IMPL={other} is not rust, c or stock"),
            },
        )
    }

    /// Those that a test of either driver must pass with.
    pub fn under_test() -> Result<Vec<Self>> {
        Ok(Self::chosen()?.map_or(vec![Self::Rust, Self::C], |imp| vec![imp]))
    }

    fn patches(self) -> &'static [&'static str] {
        match self {
            Self::Rust | Self::C => patches::GROUPS,
            Self::Stock => &["base/"],
        }
    }
}

impl std::fmt::Display for Impl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A kernel configuration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavor {
    Release,
    Debug,
    /// The `.kunitconfig`: drivers built in, and the doc tests.
    Kunit,
    /// The same with the samples, for Clippy and `W=1`. It is never linked.
    Lint,
}

impl Flavor {
    /// The user's `CONFIG=`, if it is the base of this flavour.
    fn base(self) -> Result<Option<PathBuf>> {
        Ok(path_var("CONFIG")?.filter(|_| matches!(self, Self::Release | Self::Debug)))
    }

    fn name(self) -> Result<String> {
        let custom = if self.base()?.is_some() {
            "-custom"
        } else {
            ""
        };
        Ok(format!("{self:?}{custom}").to_lowercase())
    }

    /// The lines that must reach `.config`.
    fn options(self, imp: Impl) -> Result<Vec<String>> {
        let fragment = |name| fs::read_to_string(format!("tools/configs/{name}.config"));
        let kunit = fs::read_to_string("kunit-tests/.kunitconfig")?;
        let mut text = fragment("guest")?;
        match self {
            Self::Release if self.base()?.is_some() => text += &fragment("project")?,
            Self::Release => text += &(fragment("project")? + &fragment("release")?),
            Self::Debug => {
                text += &(fragment("project")? + &fragment("debug")?);
                let lines = kunit.split_inclusive('\n');
                text.extend(lines.filter(|line| line.contains("_KUNIT_TEST=")));
            }
            Self::Kunit => text += &kunit,
            Self::Lint => text += &(kunit + &fragment("lint")?),
        }
        let mut options: Vec<_> = host::entries(&text).map(String::from).collect();
        if imp != Impl::Rust {
            options.retain(|line| !SWITCHES.iter().any(|switch| line.starts_with(switch)));
        }
        options.sort();
        options.dedup();
        Ok(options)
    }
}

fn bindgen() -> Result<PathBuf> {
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
        let lock = lock()?;
        let this = Self {
            tree: tree::update(imp.patches())?,
            obj: build("obj").join(flavor.name()?),
            flavor,
            _lock: lock,
        };
        fs::create_dir_all(&this.obj)?;
        if this.tree.join(".config").exists() {
            // The user's source was built in place, which Kbuild refuses with O=.
            this.make()?.args(["O=", "mrproper"]).show()?;
        }

        let options = flavor.options(imp)?;
        let mut wanted = options.join("\n") + "\n";
        if imp != Impl::Rust {
            wanted.extend(SWITCHES.map(|switch| format!("# {switch} is not set\n")));
        }
        let fragment = this.obj.join("wanted.config");
        fs::write(&fragment, wanted)?;
        if let Some(base) = flavor.base()? {
            let merge = this.tree.join("scripts/kconfig/merge_config.sh");
            cmd!(merge, "-m", base, fragment)
                .current_dir(&this.obj)
                .read()?;
            this.make()?.arg("olddefconfig").read()?;
        } else {
            this.make()?
                .env("KCONFIG_ALLCONFIG", fragment)
                .arg("allnoconfig")
                .read()?;
        }

        let config = fs::read_to_string(this.obj.join(".config"))?;
        let mut lost = options;
        lost.retain(|option| config.lines().all(|line| line != option));
        if lost.iter().any(|option| option == "CONFIG_RUST=y") {
            this.make()?.arg("rustavailable").show()?;
        }
        ensure!(lost.is_empty(), "Kconfig dropped {}", lost.join(", "));
        Ok(this)
    }

    /// The kernel's `make`, for this directory.
    pub fn make(&self) -> Result<Command> {
        let llvm = var("LLVM").unwrap_or("1".into());
        let clang = match &*llvm {
            suffix if suffix.starts_with('-') => format!("clang{suffix}"),
            prefix if prefix.ends_with('/') => format!("{prefix}clang"),
            _ => "clang".into(),
        };
        let mut make = Command::new("make");
        make.arg("-sC").arg(&self.tree);
        make.arg(format!("-j{}", std::thread::available_parallelism()?));
        make.arg(format!("O={}", self.obj.display()));
        make.arg(format!("BINDGEN={}", bindgen()?.display()));
        make.args([format!("LLVM={llvm}"), format!("CC=ccache {clang}")]);
        if self.flavor == Flavor::Lint {
            make.args(["CLIPPY=1", "W=1"]);
        }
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
        self.make()?.args(["bzImage", "modules"]).show()?;
        host::empty(image)?;
        for file in ["arch/x86/boot/bzImage", "usr/gen_init_cpio"] {
            cmd!("cp", self.obj.join(file), image).show()?;
        }

        let samples = self.obj.with_extension("samples");
        cmd!("rsync", "-rcR", "Kbuild", "samples/kernel", samples).show()?;
        let external = format!("M={}", samples.display());
        for args in [
            &["modules_install"][..],
            &[&external, "modules", "modules_install"],
        ] {
            self.make()?
                .env("INSTALL_MOD_PATH", image)
                .args(args)
                .show()?;
        }
        Ok(())
    }
}

/// Changes whenever something that this kernel is built from does.
pub fn inputs(flavor: Flavor, imp: Impl) -> Result<String> {
    let mut files = Vec::new();
    for (from, to) in tree::overlay()? {
        let driver_rust = to.starts_with("drivers") && to.extension().is_some_and(|e| e == "rs");
        if !to.starts_with("Documentation") && (imp == Impl::Rust || !driver_rust) {
            files.push((fs::read(from)?, to));
        }
    }
    Ok(host::digest((
        &tree::Source::get()?.digest,
        patches::series(imp.patches())?,
        (files, fs::read("Kbuild")?),
        flavor.options(imp)?,
        flavor.base()?.map(fs::read).transpose()?,
        (cmd!("rustc", "-V").read()?, var("LLVM"), var("BINDGEN")),
    )))
}

/// A directory with the kernel and its modules, built if any input has changed.
pub fn image(flavor: Flavor, imp: Impl) -> Result<PathBuf> {
    let name = flavor.name()?;
    let image = build(format!("images/{name}-{imp}"));
    once(
        &image,
        || inputs(flavor, imp),
        || {
            let kbuild = Kbuild::configure(flavor, imp)?;
            let time = match kbuild.obj.join("vmlinux").exists() {
                true => "what has changed",
                false => "10 to 20 minutes on two cores",
            };
            let what = format!("Building the {name} kernel with IMPL={imp} ({time})");
            step(&what, || kbuild.install(&image))
        },
    )?;
    Ok(image)
}
