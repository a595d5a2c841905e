// SPDX-License-Identifier: GPL-2.0

//! Serves one QEMU, then reports what the guest did wrong.

use anyhow::{Context, Result};
use clap::Parser;
use std::{env, fs::File, path::PathBuf, process::ExitCode};

/// A model of a ConnectX adapter, served to QEMU over vfio-user.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Args {
    /// The socket to listen on
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// Where to write one line of JSON for each command
    #[arg(long, value_name = "PATH")]
    log: PathBuf,
    #[command(flatten)]
    options: connectx::Options,
}

fn main() -> Result<ExitCode> {
    // The options name opcodes and capabilities, so the header comes first.
    let tree = env::var_os("KERNEL_TREE").context("KERNEL_TREE must name the kernel's source")?;
    connectx::ifc::load(tree.as_ref())?;
    let args = Args::parse();
    let log = File::create(&args.log).with_context(|| format!("create {}", args.log.display()))?;
    let complaints = connectx::serve(&args.socket, log, args.options, || println!("ready"))?;
    for complaint in &complaints {
        eprintln!("{complaint}");
    }
    Ok(ExitCode::from(u8::from(!complaints.is_empty())))
}
