// SPDX-License-Identifier: GPL-2.0

//! What `NIC=` may say.

use crate::{firmware::Command, ifc};
use anyhow::{bail, ensure, Context, Result};
use clap::value_parser;

/// How the model behaves.
#[derive(clap::Args, Clone, Default)]
pub struct Options {
    /// The time that each command takes, in microseconds
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) latency_us: u32,
    /// How many commands are served at once [default: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(crate) lanes: Option<u32>,
    /// Complete commands out of order
    #[arg(long, value_name = "SEED")]
    pub(crate) shuffle: Option<u64>,
    /// Set a field of cmd_hca_cap
    #[arg(long, value_name = "NAME=VALUE", value_parser = capability)]
    pub(crate) cap: Vec<(String, u64)>,
    /// Fail the Nth such command since boot [default STATUS: 1, internal error]
    #[arg(long, value_name = "OPCODE:N[:STATUS]", value_parser = failure)]
    pub(crate) fail: Vec<(Nth, u8)>,
    /// Run out of mkeys when N are live
    #[arg(long, value_name = "N")]
    pub(crate) max_mkeys: Option<usize>,
    /// From the Nth such command on, answer nothing for MS milliseconds [default MS: for ever]
    #[arg(long, value_name = "OPCODE:N[:MS]", value_parser = stall)]
    pub(crate) stall: Vec<(Nth, Option<u32>)>,
    /// At the Nth such command, lose all state and report a fatal error
    #[arg(long, value_name = "OPCODE:N", value_parser = fatal)]
    pub(crate) fatal: Vec<Nth>,
    /// The command time-out that the device advertises [default: none, so 60 s]
    #[arg(long, value_name = "MS", value_parser = value_parser!(u32).range(1..1 << 20))]
    pub(crate) timeout_ms: Option<u32>,
}

/// The `n`th command with `opcode` since boot, counted from 1 in the order of submission.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Nth {
    pub opcode: u16,
    pub n: u64,
}

fn number(text: &str) -> Result<u64> {
    ifc::number(text).with_context(|| format!("`{text}` is not a number"))
}

/// Parses `OPCODE:N`, and the number that may follow it.
fn nth(text: &str) -> Result<(Nth, Option<u64>)> {
    let (name, n, extra) = match text.split(':').collect::<Vec<_>>()[..] {
        [name, n] => (name, n, None),
        [name, n, extra] => (name, n, Some(number(extra)?)),
        _ => bail!("expected OPCODE:N, such as CREATE_MKEY:3"),
    };
    let upper = name.to_uppercase();
    let opcode = ifc::opcode(upper.trim_start_matches("MLX5_CMD_OP_"))
        .or_else(|| ifc::number(name)?.try_into().ok())
        .with_context(|| format!("unknown opcode `{name}`"))?;
    ensure!(
        Command::find(opcode).is_some(),
        "the model does not serve `{name}`"
    );
    let n = number(n)?;
    ensure!(n > 0, "commands are counted from 1");
    Ok((Nth { opcode, n }, extra))
}

fn failure(text: &str) -> Result<(Nth, u8)> {
    let (nth, status) = nth(text)?;
    let status = u8::try_from(status.unwrap_or(1)).ok().filter(|&s| s != 0);
    Ok((nth, status.context("a failure's status is 1 to 255")?))
}

fn stall(text: &str) -> Result<(Nth, Option<u32>)> {
    let (nth, ms) = nth(text)?;
    Ok((
        nth,
        ms.map(u32::try_from)
            .transpose()
            .context("MS is too large")?,
    ))
}

fn fatal(text: &str) -> Result<Nth> {
    let (nth, extra) = nth(text)?;
    ensure!(extra.is_none(), "nothing may follow OPCODE:N");
    Ok(nth)
}

fn capability(text: &str) -> Result<(String, u64)> {
    let (name, value) = text
        .split_once('=')
        .context("expected NAME=VALUE, such as ats=0")?;
    let (lower, value) = (name.to_lowercase(), number(value)?);
    let field = ifc::field("cmd_hca_cap", &lower)
        .with_context(|| format!("unknown capability `{name}`: cmd_hca_cap has no such field"))?;
    ensure!(
        field.holds(value),
        "{value} does not fit the {} bit(s) of `{name}`",
        field.bits
    );
    Ok((lower, value))
}
