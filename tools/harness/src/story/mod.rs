// SPDX-License-Identifier: GPL-2.0

//! `make run`: one boot, and a short account of each driver at work.

use crate::vm::Boot;
use anyhow::Result;

pub fn tell() -> Result<()> {
    let boot = Boot::chosen()?;
    let mut vm = boot.start("run")?;
    let release = vm.sh("uname -r")?;
    println!(
        "Linux {} is up in QEMU, with IMPL={}.",
        release.trim(),
        boot.imp
    );
    vm.finish()?;
    println!(
        "\nBoth drivers unloaded, and the model holds no key. None of this was real hardware."
    );
    Ok(())
}
