// SPDX-License-Identifier: GPL-2.0

//! `make check-series`: what a build robot would do with the mails.
//!
//! One tree walks through the commits, and its object directories stay warm. A check that has
//! passed is remembered by all that it read, so it runs again only when some of that changes.

use super::history::{Author, Commit, History};
use super::tools;
use crate::host::{self, build, cmd, var, Run};
use crate::kernel::SWITCHES;
use crate::kernel::{self, without_warnings, Base, Compiler, Flavor, Impl, Kbuild, Variant};
use crate::tests;
use crate::tree::{self, Source, SCOPE};
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};

/// Every line of ours that needs no Rust. The drivers are modules, for an object with all of each.
const WITHOUT_RUST: Variant = Variant {
    dir: "series-off",
    compiler: Compiler::Clang,
    rust: None,
    base: Base::Guest,
    on: &[
        "CONFIG_INFINIBAND=m",
        "CONFIG_INFINIBAND_USER_ACCESS=m",
        "CONFIG_INFINIBAND_RDMAVT=m",
        "CONFIG_INFINIBAND_HFI1=m",
        "CONFIG_MLX5_INFINIBAND=m",
        "CONFIG_DEBUG_KERNEL=y",
        "CONFIG_MLX5_INFINIBAND_TEST_HOOKS=m",
        "CONFIG_FTRACE=y",
        "CONFIG_ENABLE_DEFAULT_TRACERS=y",
        "CONFIG_SAMPLES=y",
        "CONFIG_SAMPLES_RUST=y",
        "CONFIG_SAMPLE_RUST_RDMA=m",
        "CONFIG_SAMPLE_RUST_RDMA_FRMR=m",
    ],
    off: &["CONFIG_RUST", "CONFIG_SAMPLE", SWITCHES[0], SWITCHES[1]],
};

/// The doc tests are slow to build, and only a change to the kernel crate needs them.
const WITH_RUST: Variant = Variant {
    off: &["CONFIG_RUST_KERNEL_DOCTESTS"],
    ..WITH_DOC_TESTS
};

const WITH_DOC_TESTS: Variant = Variant {
    dir: "series-on",
    off: &[],
    ..WITHOUT_RUST
};

/// The directories that patches touch, and the module that each one makes.
const DIRS: [(&str, Option<&str>); 5] = [
    ("drivers/infiniband/core/", None),
    ("drivers/infiniband/hw/mlx5/", Some("mlx5_ib.o")),
    ("drivers/infiniband/hw/hfi1/", Some("hfi1.o")),
    ("rust/", None),
    ("samples/rust/", None),
];

/// A warning that has one of these in it is ours.
const OURS: [&str; 7] = [
    "infiniband",
    "6kernel4rdma",
    "doctests_kernel_generated",
    "rust/kernel/rdma",
    "rust_rdma",
    "_kernel_rdma",
    "include/rdma",
];

struct Robot {
    history: History,
    tree: PathBuf,
    /// What every result depends on.
    tools: String,
    /// The commit that `tree` is at.
    at: RefCell<String>,
    /// For a symbol of a module: whether the module defined it, and after which patch.
    symbols: RefCell<BTreeMap<String, (bool, String)>>,
}

impl Robot {
    /// Returns what `check` said of `inputs` when it passed, which may be in an earlier run.
    fn remembered(
        &self,
        commit: &Commit,
        inputs: impl Hash,
        check: impl FnOnce() -> Result<String>,
    ) -> Result<String> {
        let memo = build("check/passed").join(host::digest((&self.tools, inputs)));
        if !memo.exists() {
            self.enter(commit)?;
            let said = tempfile::NamedTempFile::new_in(build("check/passed"))?;
            fs::write(&said, check()?)?;
            said.persist(&memo)?;
        }
        Ok(fs::read_to_string(memo)?)
    }

    fn enter(&self, commit: &Commit) -> Result<()> {
        if self.at.replace(commit.id.clone()) != commit.id {
            let checkout = ["checkout", "-q", &commit.id];
            self.history.git().args(checkout).read()?;
            tree::mirror(&self.history.dir, &self.tree)?;
            // A compiler warns only when it runs.
            let files = commit.patch.paths().filter(|p| !p.ends_with("Kconfig"));
            cmd!("touch", "-c", "MAINTAINERS")
                .args(files)
                .current_dir(&self.tree)
                .read()?;
        }
        Ok(())
    }

    /// A line with the name and hash of each file below `paths`.
    fn listing(&self, commit: &Commit, paths: &[&str]) -> Result<String> {
        let list = ["ls-tree", "-r", &commit.id, "--"];
        self.history.git().args(list).args(paths).read()
    }

    fn kbuild(&self, commit: &Commit, variant: &'static Variant) -> Result<Kbuild> {
        let flavor = Flavor::Variant(variant);
        let kbuild = Kbuild::on(&self.tree, flavor)?;
        let later = self.history.commits.iter().rev();
        let later = later.take_while(|other| other.id != commit.id);
        let not_yet: Vec<_> = later
            .flat_map(|other| &other.patch.diffs)
            .flat_map(|diff| diff.changes())
            .filter_map(|line| Some(format!("CONFIG_{}=", line.strip_prefix("+config ")?)))
            .collect();
        let mut options = flavor.options(Impl::Rust)?;
        let off = not_yet.iter().map(|name| &**name);
        let off: Vec<_> = off.chain(variant.off.iter().copied()).collect();
        options.retain(|option| !off.iter().any(|name| option.starts_with(name)));

        let files = self.listing(commit, SCOPE)?;
        let kconfigs = files.lines().filter(|line| line.ends_with("Kconfig"));
        let kconfigs: Vec<_> = kconfigs.collect();
        host::once(
            &kbuild.obj,
            || Ok((&self.tools, &options, &kconfigs)),
            || kbuild.set_options(&options, variant.off),
        )?;
        Ok(kbuild)
    }

    /// Builds `dir` of [`DIRS`], and returns what `nm` says of its module.
    fn compile(
        &self,
        commit: &Commit,
        (dir, module): (&str, Option<&str>),
        variant: &'static Variant,
    ) -> Result<String> {
        let read = [dir, DIRS[0].0, "drivers/infiniband/Kconfig", "include"];
        let mut files = self.listing(commit, &read)?;
        if variant.dir == WITH_RUST.dir {
            files += &self.listing(commit, &["rust"])?;
        } else {
            let lines = files.split_inclusive('\n');
            files = lines.filter(|line| !line.ends_with(".rs\n")).collect();
        }
        let options = Flavor::Variant(variant).options(Impl::Rust)?;
        self.remembered(commit, (dir, files, options), || {
            let kbuild = self.kbuild(commit, variant)?;
            let mut make = kbuild.make()?;
            without_warnings(make.args(["CLIPPY=1", dir]), &OURS.map(PathBuf::from))?;
            match module {
                Some(module) => cmd!("nm", "-gP", kbuild.obj.join(dir).join(module)).read(),
                None => Ok(String::new()),
            }
        })
    }

    /// Stands in for a link, which would take a whole kernel. A module must not ask the kernel for
    /// a symbol that it has itself after another patch, or for that of a failed `build_assert!`.
    fn link(&self, commit: &Commit, module: &str, nm: &str) -> Result<()> {
        let mut symbols = self.symbols.borrow_mut();
        for line in nm.lines() {
            let (symbol, rest) = line.split_once(' ').context("nm")?;
            ensure!(symbol != "rust_build_error", "a build_assert! fails");
            let here = (!rest.starts_with('U'), commit.patch.name.clone());
            let entry = symbols.entry(format!("{module} {symbol}"));
            let other = entry.or_insert_with(|| here.clone());
            let lacking = if here.0 { &other.1 } else { &here.1 };
            ensure!(here.0 == other.0, "{symbol} is undefined after {lacking}");
        }
        Ok(())
    }

    /// Runs the checks that a patch calls for, and returns their names.
    fn check(&self, commit: &Commit) -> Result<String> {
        let (patch, tree) = (&commit.patch, &self.tree);
        let touches = |dir: &str| patch.paths().any(|path| path.starts_with(dir));
        let paths: Vec<_> = patch.paths().collect();
        let inputs = (patch.text(), self.listing(commit, &paths)?);
        let mut done = vec![self.remembered(commit, inputs, || tools::style(tree, patch))?];

        for (dir, module) in DIRS.into_iter().filter(|(dir, _)| touches(dir)) {
            let files = self.listing(commit, &[dir])?;
            let has_rust = files.contains(".rs\n");
            let with_rust = match touches("rust/kernel/") {
                true => &WITH_DOC_TESTS,
                false => &WITH_RUST,
            };
            let has_c = dir.starts_with("drivers/");
            for (wanted, variant, name) in
                [(has_c, &WITHOUT_RUST, "off"), (has_rust, with_rust, "on")]
            {
                if wanted {
                    let what = format!("{dir} {name}");
                    let nm = self.compile(commit, (dir, module), variant);
                    self.link(commit, &what, &nm.with_context(|| what.clone())?)?;
                    done.push(what.replace("drivers/infiniband/", ""));
                }
            }
        }
        if touches("rust/kernel/") {
            let inputs = ("rustdoc", self.listing(commit, &["rust"])?);
            done.push(self.remembered(commit, inputs, || {
                self.kbuild(commit, &WITH_DOC_TESTS)?.document_cleanly()?;
                Ok("rustdoc".into())
            })?);
        }
        if touches("Documentation/") {
            let inputs = ("Sphinx", self.listing(commit, &["Documentation"])?);
            done.push(self.remembered(commit, inputs, || tools::sphinx(tree))?);
        }
        Ok(done.join(", "))
    }
}

/// Fails unless the files of `history` are those that the tests build.
pub fn same_files(history: &History) -> Result<()> {
    let _lock = kernel::lock()?;
    let tested = tree::update(crate::patches::Set::All)?;
    let changed = history.commits.iter().flat_map(|c| c.patch.paths());
    let outside = changed.filter(|path| !SCOPE.iter().any(|dir| Path::new(path).starts_with(dir)));
    for path in SCOPE.iter().copied().chain(outside) {
        cmd!("diff", "-ru", tested.join(path), history.dir.join(path)).read()?;
    }
    Ok(())
}

enum Row<'a> {
    Patch(&'a Commit),
    SameFiles,
    Kunit,
}

pub fn run(filter: &str) -> Result<()> {
    let _lock = host::lock(&build("check"))?;
    let (source, author) = (Source::get()?, Author::nobody());
    let mails = super::write(&build("check/series"), &author)?;
    fs::create_dir_all(build("check/passed"))?;
    let tools = (cmd!("rustc", "-V").read()?, var("LLVM"), var("BINDGEN"));
    let robot = Robot {
        history: History::new(&build("check/git"), &source.dir, SCOPE, mails, &author)?,
        tree: build("check/linux"),
        tools: host::digest((&source.digest, tools, OURS)),
        at: RefCell::default(),
        symbols: RefCell::default(),
    };

    let commits = &robot.history.commits;
    let last = commits.last().context("there are no patches")?;
    let mut rows = vec![("same-files", Row::SameFiles)];
    rows.extend(commits.iter().map(|c| (&*c.patch.name, Row::Patch(c))));
    rows.push(("kunit", Row::Kunit));
    tests::each(&rows, filter, |_, row| match row {
        Row::SameFiles => same_files(&robot.history).map(|()| "as in make test".into()),
        Row::Patch(commit) => robot.check(commit),
        Row::Kunit => {
            let inputs = robot.listing(last, &["drivers", "include", "rust"])?;
            robot.remembered(last, ("kunit", inputs), || tools::kunit(&robot.tree))
        }
    })
}
