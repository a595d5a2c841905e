// SPDX-License-Identifier: GPL-2.0

//! `make matrix`: other options, compilers and architectures.

use crate::host::{self, build, cmd, once, step, Run};
use crate::kernel::{self, Base, Compiler, Flavor, Impl, Kbuild, Variant, SWITCHES};
use crate::kunit::{self, Verdicts};
use crate::replay::{port, seeded};
use crate::vm::{self, Boot};
use crate::{debian, mlx5, tests};
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use std::process::Command;

/// The rows that boot on x86-64 share one kernel, with the compiler and the preemption model that
/// `make test` does not have.
const GCC_RT: Variant = Variant {
    dir: "gcc-rt",
    compiler: Compiler::Gcc,
    rust: None,
    base: Base::Realtime,
    on: &[],
    off: &[],
};

const MODULAR: &[&str] = &[
    "CONFIG_INFINIBAND=m",
    "CONFIG_INFINIBAND_USER_ACCESS=m",
    "CONFIG_INFINIBAND_RDMAVT=m",
    "CONFIG_INFINIBAND_HFI1=m",
    "CONFIG_MLX5_INFINIBAND=m",
];

/// A kernel, and how far it is taken.
struct Row(Variant, fn(Flavor) -> Result<String>);

#[rustfmt::skip]
const ROWS: &[(&str, Row)] = &[
    ("built-in", Row(GCC_RT, boot)),
    ("mlx5-in-c", Row(Variant { off: &[SWITCHES[0]], ..GCC_RT }, boot)),
    ("hfi1-in-c", Row(Variant { off: &[SWITCHES[1]], ..GCC_RT }, boot)),
    ("modules", Row(Variant { on: MODULAR, ..GCC_RT }, boot)),
    ("rustc-oldest", Row(Variant { on: MODULAR, rust: Some("trixie"), ..GCC_RT }, boot)),
    ("rustc-newest", Row(Variant { on: MODULAR, rust: Some("trixie-backports"), ..GCC_RT }, boot)),
    ("no-rust", Row(Variant { on: MODULAR, off: &["CONFIG_RUST", SWITCHES[0], SWITCHES[1]], ..GCC_RT }, boot)),
    ("debian-no-kunit", Row(DEBIAN, has_no_tests)),
    ("arm64-64k", Row(ARM64, boot_arm64)),
];

const DEBIAN: Variant = Variant {
    dir: "debian",
    base: Base::Debian,
    off: &["CONFIG_KUNIT"],
    ..GCC_RT
};

const ARM64: Variant = Variant {
    dir: "arm64",
    compiler: Compiler::ClangForArm64,
    base: Base::Kunit,
    on: &[
        "CONFIG_ARM64_64K_PAGES=y",
        "CONFIG_SERIAL_AMBA_PL011=y",
        "CONFIG_SERIAL_AMBA_PL011_CONSOLE=y",
    ],
    // hfi1 is for x86-64 alone.
    off: &["CONFIG_INFINIBAND_HFI1", "CONFIG_INFINIBAND_RDMAVT"],
    ..GCC_RT
};

const DRIVERS: [&str; 2] = [
    "drivers/infiniband/hw/mlx5/mlx5_ib.o",
    "drivers/infiniband/hw/hfi1/hfi1.o",
];

fn all_pass(verdicts: Verdicts) -> Result<String> {
    let count = verdicts.len();
    for (case, result) in verdicts {
        result.context(case)?;
    }
    Ok(format!("no warning; {count} KUnit cases pass"))
}

fn boot(flavor: Flavor) -> Result<String> {
    let boot = Boot {
        flavor,
        ..Boot::release()
    };
    let options = flavor.options(Impl::Rust)?;
    let has = |option: &str| options.contains(&option.into());
    // One of the kernel's own doc tests sleeps with interrupts off under PREEMPT_RT.
    let mut verdicts = kunit::run(boot, "[!r]*", "matrix")?;
    if has("CONFIG_RUST_KERNEL_DOCTESTS=y") {
        verdicts.extend(kunit::run(boot, "rust_doctests_kernel.*_rdma_*", "matrix")?);
    }
    let outcome = all_pass(verdicts)?;
    // KUnit has no device, so only this runs the callbacks and takes the locks.
    if has(MODULAR[0]) {
        let mut vm = boot.start("matrix-model")?;
        vm.sh(&mlx5::pin("0:4:0:0", 100))?;
        ensure!(mlx5::live_mkeys(&vm)?.len() > 100, "no keys were pinned");
        let outcomes = port::feed(&mut vm, &seeded::packets(1, 2000))?;
        let throttled = outcomes.iter().any(|outcome| outcome.throttled().is_some());
        ensure!(throttled, "no BECN counted");
        vm.finish()?;
        return Ok(outcome + "; pins keys and takes packets");
    }
    Ok(outcome)
}

/// Makes `targets`, for a row that has no image.
fn make(flavor: Flavor, targets: &[&str]) -> Result<Kbuild> {
    let kbuild = Kbuild::configure(flavor, Impl::Rust)?;
    let what = format!("Building {} (up to 10 minutes)", targets.join(" "));
    once(
        &kbuild.obj.join("clean"),
        || kernel::inputs(flavor, Impl::Rust),
        || {
            step(&what, || kbuild.compile_cleanly(targets))?;
            Ok(fs::write(kbuild.obj.join("clean"), "")?)
        },
    )?;
    Ok(kbuild)
}

/// Nothing of a test is left in the drivers or the kernel crate, and the drivers export nothing.
fn has_no_tests(flavor: Flavor) -> Result<String> {
    let kbuild = make(flavor, &DRIVERS)?;
    let of_tests = ["kunit", "::tests::", "ram_port"];
    for object in [DRIVERS[0], DRIVERS[1], "rust/kernel.o"] {
        let symbols = cmd!("nm", "--demangle", kbuild.obj.join(object)).read()?;
        let mut left: Vec<_> = symbols.lines().collect();
        left.retain(|line| {
            line.contains("__export_symbol_") || of_tests.iter().any(|word| line.contains(word))
        });
        ensure!(left.is_empty(), "{object} has\n{}", left.join("\n"));
    }
    Ok("no warning; no symbol of a test".into())
}

/// There is no guest for arm64. The kernel runs each suite as it boots, and then powers off.
fn boot_arm64(flavor: Flavor) -> Result<String> {
    let (kbuild, logs) = (make(flavor, &["Image"])?, build("vm/matrix-arm64"));
    host::empty(&logs)?;
    let mut verdicts = Vec::new();
    for suite in kunit::expected(flavor, Impl::Rust, "*")? {
        let log = logs.join(&suite);
        let options = format!("panic=-1 kunit_shutdown=poweroff kunit.filter_glob={suite}");
        let mut qemu = Command::new("timeout");
        qemu.args(["--foreground", &vm::timeout()?.as_secs().to_string()])
            .args(debian::qemu_arm64()?);
        qemu.args(["-M", "virt", "-cpu", "cortex-a57", "-m", "1G", "-no-reboot"]);
        qemu.args(["-nodefaults", "-display", "none", "-serial", "stdio"]);
        qemu.args(["-append", &options, "-kernel"]);
        fs::write(
            &log,
            qemu.arg(kbuild.obj.join("arch/arm64/boot/Image")).read()?,
        )?;
        vm::check_console(&log)?;
        verdicts.extend(kunit::judge(&suite, &log)?);
    }
    all_pass(verdicts)
}

/// The compilers, as Kconfig saw them.
fn tools(variant: &Variant) -> Result<String> {
    let config = fs::read_to_string(build("obj").join(variant.dir).join(".config"))?;
    let version = |line: &str| {
        let (_, text) = line.split_once("_VERSION_TEXT=\"")?;
        let mut words = text.split([' ', '"']);
        let name = words.find(|word| *word != "Debian")?;
        let number = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()))?;
        Some(format!("{name} {}", number.split('-').next()?))
    };
    Ok(config
        .lines()
        .filter_map(version)
        .collect::<Vec<_>>()
        .join(", "))
}

pub fn run(filter: &str) -> Result<()> {
    tests::each(ROWS, filter, |name, Row(variant, check)| {
        host::say(format!("Row {name}"));
        let outcome = check(Flavor::Variant(variant))?;
        Ok(format!("{outcome} ({})", tools(variant)?))
    })
}
