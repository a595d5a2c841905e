// SPDX-License-Identifier: GPL-2.0

//! The kernels that can be built, and their options.

use crate::host::{self, path_var, var};
use crate::{debian, patches};
use anyhow::{bail, ensure, Result};
use fs_err as fs;
use std::path::{Path, PathBuf};

/// The options that choose Rust. Those that depend on one start with its name.
pub const SWITCHES: [&str; 2] = ["CONFIG_MLX5_INFINIBAND_RUST", "CONFIG_INFINIBAND_HFI1_RUST"];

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

    pub(super) fn patches(self) -> patches::Set {
        match self {
            Self::Rust | Self::C => patches::Set::All,
            Self::Stock => patches::Set::Stock,
        }
    }
}

impl std::fmt::Display for Impl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A kernel configuration.
#[derive(Clone, Copy, Debug)]
pub enum Flavor {
    Release,
    Debug,
    /// The `.kunitconfig`: drivers built in, and the doc tests.
    Kunit,
    /// The same with the samples, for Clippy and `W=1`. It is never linked.
    Lint,
    /// The debug kernel, with a bug put in.
    Mutant(&'static Edit),
    /// A row of `make matrix`.
    Variant(&'static Variant),
}

/// Replaces a piece of one file.
#[derive(Debug)]
pub struct Edit {
    /// Its path in the kernel.
    pub file: &'static str,
    pub old: &'static str,
    pub new: &'static str,
}

impl Edit {
    /// The new text of the file, which is in `tree`.
    pub fn applied(&self, tree: &Path) -> Result<String> {
        let Self { file, old, new } = self;
        let text = fs::read_to_string(tree.join(file))?;
        let count = text.matches(old).count();
        ensure!(count == 1, "{file} has `{old}` {count} times, not once");
        Ok(text.replace(old, new))
    }
}

/// A kernel of `make matrix`. It is built at `W=1`.
#[derive(Debug)]
pub struct Variant {
    /// Its object directory. Variants that differ in a few files share one.
    pub dir: &'static str,
    pub compiler: Compiler,
    /// The Debian suite whose rustc and bindgen take the place of ours.
    pub rust: Option<&'static str>,
    pub base: Base,
    /// Options to set, or to give another value.
    pub on: &'static [&'static str],
    /// Options to turn off, with all whose names start alike.
    pub off: &'static [&'static str],
}

/// The options that a variant starts from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Base {
    /// The `.kunitconfig` alone.
    Kunit,
    /// The same with the guest's options.
    Guest,
    /// And with `PREEMPT_RT`.
    Realtime,
    /// Debian's configuration, with the drivers' options.
    Debian,
}

#[derive(Clone, Copy, Debug)]
pub enum Compiler {
    Clang,
    Gcc,
    ClangForArm64,
}

impl Flavor {
    pub fn is_debug(self) -> bool {
        matches!(self, Self::Debug | Self::Mutant(_))
    }

    pub(super) fn variant(self) -> Option<&'static Variant> {
        match self {
            Self::Variant(variant) => Some(variant),
            _ => None,
        }
    }

    /// The files that our options go on top of, in order. With none, that is `allnoconfig`.
    pub(super) fn base(self) -> Result<Vec<PathBuf>> {
        Ok(match (self, path_var("CONFIG")?) {
            (Self::Release | Self::Debug | Self::Mutant(_), Some(config)) => {
                let text = fs::read(&config)?;
                // Kconfig would only warn, and fall back on its defaults.
                ensure!(
                    text.split(|&byte| byte == b'\n')
                        .any(|line| line.starts_with(b"CONFIG_")),
                    "CONFIG={} sets no option; give a .config as plain text",
                    config.display()
                );
                vec![config, host::repo("tools/configs/custom.config")]
            }
            (Self::Variant(variant), _) if variant.base == Base::Debian => {
                vec![debian::kernel_config()?]
            }
            _ => Vec::new(),
        })
    }

    /// The name of its object directory.
    pub(super) fn dir(self) -> Result<String> {
        let custom = if path_var("CONFIG")?.is_some() {
            "-custom"
        } else {
            ""
        };
        Ok(match self {
            Self::Release => format!("release{custom}"),
            Self::Debug | Self::Mutant(_) => format!("debug{custom}"),
            Self::Kunit => "kunit".into(),
            Self::Lint => "lint".into(),
            Self::Variant(variant) => variant.dir.into(),
        })
    }

    /// The options that must be off, with all whose names start alike.
    pub(super) fn off(self, imp: Impl) -> Vec<&'static str> {
        let switches = if imp == Impl::Rust {
            &[]
        } else {
            &SWITCHES[..]
        };
        [self.variant().map_or(&[][..], |v| v.off), switches].concat()
    }

    /// The lines that must reach `.config`.
    pub fn options(self, imp: Impl) -> Result<Vec<String>> {
        let fragment = |name| fs::read_to_string(format!("tools/configs/{name}.config"));
        let kunit = fs::read_to_string("kunit-tests/.kunitconfig")?;
        let (guest, project) = (fragment("guest")?, fragment("project")?);
        let text = match self {
            Self::Release if !self.base()?.is_empty() => guest + &project,
            Self::Release => guest + &project + &fragment("release")?,
            Self::Debug | Self::Mutant(_) => {
                let lines = kunit.split_inclusive('\n');
                let suites: String = lines.filter(|line| line.contains("_KUNIT_TEST=")).collect();
                guest + &project + &fragment("debug")? + &suites
            }
            Self::Variant(variant) => match variant.base {
                Base::Kunit => kunit,
                Base::Guest => guest + &kunit,
                Base::Realtime => guest + &kunit + &fragment("realtime")?,
                Base::Debian => project,
            },
            Self::Kunit => guest + &kunit,
            Self::Lint => guest + &kunit + &fragment("lint")?,
        };
        let on = self.variant().map_or(&[][..], |variant| variant.on);
        let name = |line: &str| line.split('=').next().map(String::from);
        let off = self.off(imp);
        let mut options: Vec<_> = host::entries(&text)
            .filter(|line| !off.iter().any(|off| line.starts_with(off)))
            .filter(|line| !on.iter().any(|on| name(on) == name(line)))
            .chain(on.iter().copied())
            .map(String::from)
            .collect();
        options.sort();
        options.dedup();
        Ok(options)
    }
}
