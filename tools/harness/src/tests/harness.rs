// SPDX-License-Identifier: GPL-2.0

//! The harness itself, and the sample modules: a check that cannot fail is no check.

use super::{fails_with, Test};
use crate::host::{self, cmd, Run};
use crate::tree::{Source, SCOPE};
use crate::vm::Boot;
use crate::{mutants, patches};
use anyhow::{ensure, Result};
use fs_err as fs;
use std::time::Duration;

pub const TESTS: &[Test] = &[
    Test::Host("harness/sample-modules", sample_modules),
    Test::Host("harness/kernel-report-fails", kernel_report_fails),
    Test::Host("harness/leak-fails", leak_fails),
    Test::Host("harness/hung-guest-is-ended", hung_guest_is_ended),
    Test::Host("harness/command-stays-text", command_stays_text),
    Test::Host("harness/reader-may-leave", reader_may_leave),
    Test::Host("harness/bad-variable-is-named", bad_variable_is_named),
    Test::Host(
        "harness/users-build-is-left-alone",
        users_build_is_left_alone,
    ),
    Test::Host("harness/patch-names-itself", patch_names_itself),
    Test::Host("harness/mutants-apply", mutants::all_apply),
];

fn sample_modules() -> Result<()> {
    let mut vm = Boot::bare().start("sample")?;
    let log = vm.sh("modprobe rust_rdma; dmesg | grep -o 'rust_rdma: LID.*'")?;
    assert_eq!(
        log,
        "rust_rdma: LID 0x3 answers LID 0x7, QP 0x12\n\
         rust_rdma: LID 0x120003 does not fit an LRH, so it cannot answer\n"
    );
    let log = vm.sh("modprobe rust_rdma_frmr; dmesg | grep -o 'a batch of.*'")?;
    assert_eq!(
        log,
        "a batch of 2: [0, 1]\na batch of 3: error -12\na batch of 2: [2, 3]\n"
    );
    vm.finish()
}

fn kernel_report_fails() -> Result<()> {
    let mut vm = Boot::bare().start("report")?;
    let result = vm.sh("echo '<4>WARNING: on purpose' >/dev/kmsg");
    fails_with(
        result.and_then(|_| vm.finish()),
        &["the kernel reports", "on purpose'; see", "console.log"],
    )
}

fn leak_fails() -> Result<()> {
    let boot = Boot {
        kmemleak: true,
        ..Boot::bare()
    };
    let mut vm = boot.start("leak")?;
    vm.sh("modprobe kmemleak-test")?;
    fails_with(vm.finish(), &["kmemleak reports", "(size 2048)"])
}

fn hung_guest_is_ended() -> Result<()> {
    let mut vm = Boot::bare().start("hang")?;
    vm.set_timeout(Some(Duration::from_secs(1)))?;
    fails_with(vm.sh("sleep 1000"), &["hung", "console.log"])
}

/// Neither make nor the host's shell may expand `CMD=`.
fn command_stays_text() -> Result<()> {
    let text = r#"$(error no) `false` $$ "a  b" #, \"#;
    let command = format!("CMD=printf %s '{text}'; exit 7");
    let output = cmd!("make", "-s", "vm", "DEBUG=1", command).output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(String::from_utf8_lossy(&output.stdout), text, "{stderr}");
    ensure!(
        stderr.trim_end().ends_with(" 7"),
        "no exit status in: {stderr}"
    );
    Ok(())
}

fn reader_may_leave() -> Result<()> {
    let pipeline = "make -s replay DEBUG=1 IN=samples/packets.txt | true";
    cmd!("bash", "-o", "pipefail", "-c", pipeline).show()
}

fn bad_variable_is_named() -> Result<()> {
    for (variable, cause) in [
        ("CONFIG=COPYING", "sets no option"),
        ("KERNEL_SRC=samples", "is no kernel source"),
        ("TIMEOUT=soon", "not a number of seconds"),
        ("XDG_CACHE_HOME=/my cache", "a space or a colon"),
    ] {
        let result = cmd!("make", "-s", "replay", "IN=samples/packets.txt", variable).read();
        fails_with(result, &[cause])?;
    }
    Ok(())
}

/// Nothing that we start may learn where the user's own Kbuild writes.
fn users_build_is_left_alone() -> Result<()> {
    let bin = tempfile::tempdir()?;
    host::wrapper(&bin.path().join("cargo"), ["sh", "-c", "env; exit 1"])?;
    let names = [
        "ARCH",
        "INSTALL_MOD_PATH",
        "KBUILD_OUTPUT",
        "KCONFIG_CONFIG",
        "OTHER",
    ];
    let output = cmd!("make", "-s", "run")
        .env("RUST_BIN", bin.path())
        .envs(names.map(|name| (name, "/users-own")))
        .output()?;
    let seen = String::from_utf8_lossy(&output.stdout);
    let seen: Vec<_> = seen
        .lines()
        .filter(|l| l.ends_with("=/users-own"))
        .collect();
    assert_eq!(seen, ["OTHER=/users-own"]);
    Ok(())
}

fn patch_names_itself() -> Result<()> {
    let (source, scratch) = (Source::get()?, tempfile::tempdir()?);
    let other = Source {
        dir: scratch.path().join("source"),
        version: "7.3.999".into(),
        digest: String::new(),
    };
    patches::copy(&other.dir, &source.dir, SCOPE)?;
    fs::write(other.dir.join("rust/kernel/lib.rs"), "// Another kernel.\n")?;

    let result = patches::apply(&scratch.path().join("stage"), &other, patches::Set::All);
    fails_with(
        result,
        &["patches/mlx5/rust-rdma-", "does not apply to Linux 7.3.999"],
    )
}
