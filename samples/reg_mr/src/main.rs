// SPDX-License-Identifier: GPL-2.0

//! `reg_mr COUNT BYTES` registers that many memory regions, and then releases them.
//!
//! Each takes a key from an FRMR pool and puts it back: see `rdma resource show frmr_pools`.

use anyhow::{bail, Context, Result};
use std::num::NonZeroUsize;
use std::process::ExitCode;
use verbs::{Buffer, Device, LOCAL_WRITE};

fn run() -> Result<()> {
    let args = std::env::args_os()
        .skip(1)
        .map(|arg| arg.to_string_lossy().into_owned());
    let [count, bytes] = &args.collect::<Vec<_>>()[..] else {
        bail!("usage: reg_mr COUNT BYTES");
    };
    let count: usize = count
        .parse()
        .with_context(|| format!("COUNT is '{count}'"))?;
    let bytes: NonZeroUsize = bytes
        .parse()
        .with_context(|| format!("BYTES is '{bytes}'"))?;

    let device = Device::open().context("cannot open a device")?;
    let pd = device.alloc_pd().context("ibv_alloc_pd")?;
    let buffer = Buffer::new(bytes.get()).with_context(|| format!("cannot map {bytes} bytes"))?;
    let regions = (1..=count).map(|n| {
        let region = pd.register(&buffer, LOCAL_WRITE);
        region.with_context(|| format!("ibv_reg_mr, for region {n}"))
    });
    drop(regions.collect::<Result<Vec<_>>>()?);
    println!("registered and released {count} regions of {bytes} bytes");
    Ok(())
}

fn main() -> ExitCode {
    let result = run().inspect_err(|error| eprintln!("reg_mr: {error:#}"));
    result.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
