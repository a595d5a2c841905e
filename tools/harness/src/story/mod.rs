// SPDX-License-Identifier: GPL-2.0

//! `make run`: one boot, and a short account of each driver at work.

mod hfi1;
mod mlx5;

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
    mlx5::tell(&mut vm)?;
    hfi1::tell(&mut vm)?;
    vm.finish()?;
    println!(
        "\nBoth drivers unloaded, and the model holds no key. None of this was real hardware."
    );
    Ok(())
}
