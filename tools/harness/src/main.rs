// SPDX-License-Identifier: GPL-2.0

//! What the Makefile's commands run. The variables come in the environment.

// Unlike std's, these do not panic when the reader has left, as in `make -s replay | head`.
#[macro_use(eprintln, println)]
extern crate anstream;

mod bench;
mod debian;
mod host;
mod kernel;
mod kunit;
mod matrix;
mod mlx5;
mod mutants;
mod patches;
mod replay;
mod series;
mod story;
mod tests;
mod tree;
mod vm;

use anyhow::{bail, ensure, Result};
use host::var;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use vm::Boot;

/// `make vm`: one command, or a shell.
fn guest() -> Result<ExitCode> {
    let command = var("CMD");
    ensure!(
        command.is_some() || io::stdin().is_terminal(),
        "a shell needs a terminal; give CMD="
    );
    let mut vm = Boot {
        terminal: command.is_none(),
        ..Boot::chosen()?
    }
    .start("vm")?;
    let mut status = 0;
    if let Some(command) = command {
        let output = vm.run(&command, &mut io::stdout(), &mut io::stderr());
        io::stdout().flush()?;
        status = output?;
    } else {
        host::say(
            "The drivers are loaded. Leave the shell to power off, or end QEMU with Ctrl-A X.",
        );
        vm.shell()?;
    }
    vm.finish()?;
    Ok(status.into())
}

fn dispatch(command: &str) -> Result<ExitCode> {
    let filter = var("FILTER");
    let filter = filter.as_deref().unwrap_or("*");
    match command {
        "vm" => return guest(),
        "run" => story::tell(),
        "replay" => replay::run(),
        "test" => tests::run(tests::Set::Quick, filter),
        "soak" => tests::run(tests::Set::Soak, filter),
        "lint" => tests::run(tests::Set::Quick, "lint/*"),
        "kunit" => tests::tally(|report| kunit::built_in(filter, report)),
        "mutants" => mutants::run(filter),
        "matrix" => matrix::run(filter),
        "bench" => bench::run(filter),
        "series" => series::run(),
        "check-series" => series::check::run(filter),
        "apply" => series::apply::run(),
        "edit-patches" => series::edit::edit(),
        "save-patches" => series::edit::save(),
        _ => bail!("unknown command '{command}'; see `make help`"),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let command = std::env::args().nth(1).unwrap_or_default();
    dispatch(&command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
