// SPDX-License-Identifier: GPL-2.0

//! A running guest. `tools/guest/init` is the other end.

mod boot;
mod programs;

pub use boot::{timeout, Boot};
pub use programs::cargo;

use anyhow::{bail, ensure, Context, Result};
use fs_err as fs;
use rustix::process::{kill_process, Pid, Signal};
use serde_json::Value;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

/// What the kernel prints when it has found something wrong with itself.
const REPORTS: &[&str] = &[
    "WARNING:",
    "BUG:",
    "Oops",
    "UBSAN:",
    "Kernel panic",
    "rust_kernel: panicked",
    "blocked for more than",
    "detected stall",
    "Call Trace:",
];

/// Fails if the kernel has reported a fault in this log of its console.
pub fn check_console(path: &Path) -> Result<()> {
    let log = fs::read(path)?;
    let log = String::from_utf8_lossy(&log);
    match log
        .lines()
        .find(|line| REPORTS.iter().any(|report| line.contains(report)))
    {
        Some(line) => bail!("the kernel reports '{line}'; see {}", path.display()),
        None => Ok(()),
    }
}

/// kmemleak reports an object once it is five seconds old and two scans have found it unchanged.
const FIND_LEAKS: &str = "cd /sys/kernel/debug
echo scan >kmemleak && sleep 5 && echo scan >kmemleak && cat kmemleak";

/// A child that does not outlive its owner.
struct Process(Child);

impl Process {
    /// A command whose process also ends if the harness is killed.
    fn command(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "TERM"]).args(words);
        command
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SIGTERM lets QEMU put the user's terminal right. An error means that it has ended.
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = self.0.wait();
        }
    }
}

/// What a command in the guest did.
#[derive(Debug)]
pub struct Output {
    pub status: u8,
    pub stdout: String,
    pub stderr: String,
}

/// A firmware command that the ConnectX model has served.
#[derive(Debug, PartialEq)]
pub struct NicCommand {
    pub op: String,
    pub input: Vec<u8>,
    pub output: Vec<u8>,
    pub status: u64,
}

pub struct Vm {
    qemu: Process,
    model: Option<Process>,
    control: BufReader<UnixStream>,
    dir: PathBuf,
    commands: u32,
    kmemleak: bool,
    _lock: std::fs::File,
}

impl Vm {
    /// The directory that the guest sees as `/share`.
    pub fn share(&self) -> PathBuf {
        self.dir.join("share")
    }

    /// Waits for the exit status of a command. There is none once the guest is off.
    fn answer(&mut self) -> Result<Option<u8>> {
        let mut line = String::new();
        let read = self.control.read_line(&mut line);
        check_console(&self.dir.join("console.log"))?;
        if read
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        {
            let limit = self.control.get_ref().read_timeout()?.unwrap_or_default();
            let log = self.dir.join("console.log");
            bail!(
                "the guest hung for {limit:?} and was ended; see {}",
                log.display()
            );
        }
        Ok(line.trim().parse().ok())
    }

    fn status(&mut self) -> Result<u8> {
        let status = self.answer()?;
        status.with_context(|| {
            let why = fs::read_to_string(self.dir.join("qemu.err")).unwrap_or_default();
            format!(
                "{why}the guest stopped; see {}",
                self.dir.join("console.log").display()
            )
        })
    }

    /// Starts a script, and returns the path that its files are named after.
    fn send(&mut self, script: &str) -> Result<PathBuf> {
        self.commands += 1;
        let name = format!("command-{}", self.commands);
        let path = self.share().join(&name);
        fs::write(path.with_extension("sh"), script)?;
        writeln!(self.control.get_ref(), "{name}")?;
        Ok(path)
    }

    /// Runs a script and copies out what it printed, even if the guest hangs or dies.
    pub fn run(&mut self, script: &str, out: &mut dyn Write, err: &mut dyn Write) -> Result<u8> {
        let path = self.send(script)?;
        let status = self.status();
        out.write_all(&fs::read(path.with_extension("out")).unwrap_or_default())?;
        err.write_all(&fs::read(path.with_extension("err")).unwrap_or_default())?;
        status
    }

    /// Runs a script that may fail.
    pub fn try_sh(&mut self, script: &str) -> Result<Output> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = self.run(script, &mut stdout, &mut stderr);
        Ok(Output {
            status: status.with_context(|| format!("`{script}`"))?,
            stdout: String::from_utf8(stdout)?,
            stderr: String::from_utf8(stderr)?,
        })
    }

    /// Runs a script in which every command must succeed, and returns its output.
    pub fn sh(&mut self, script: &str) -> Result<String> {
        let Output {
            status,
            stdout,
            stderr,
        } = self.try_sh(&format!("set -e; {script}"))?;
        ensure!(
            status == 0,
            "`{script}` exits with {status}: {stdout}{}",
            stderr.trim_end()
        );
        Ok(stdout)
    }

    /// Sets the limit for each command from now on, and returns the one before.
    pub fn set_timeout(&mut self, limit: Option<Duration>) -> Result<Option<Duration>> {
        let before = self.control.get_ref().read_timeout()?;
        self.control.get_ref().set_read_timeout(limit)?;
        Ok(before)
    }

    /// Gives the user a shell, without a time limit.
    pub fn shell(&mut self) -> Result<()> {
        let limit = self.set_timeout(None)?;
        self.try_sh("setsid -c sh -i <>/dev/ttyS2 >&0 2>&0")?;
        self.set_timeout(limit).map(drop)
    }

    /// The commands that the model has served since boot.
    pub fn nic_log(&self) -> Result<Vec<NicCommand>> {
        let parse = |line: &str| {
            let command: Value = serde_json::from_str(line).ok()?;
            Some(NicCommand {
                op: command["op"].as_str()?.into(),
                input: hex::decode(command["in"].as_str()?).ok()?,
                output: hex::decode(command["out"].as_str()?).ok()?,
                status: command["status"].as_u64()?,
            })
        };
        let log = fs::read_to_string(self.dir.join("nic.jsonl"))?;
        // The model may be in the middle of a line.
        let lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        lines
            .map(|line| parse(line).with_context(|| format!("nic.jsonl: {line}")))
            .collect()
    }

    /// Unloads every module and powers off. Returns the model's complaints.
    ///
    /// Fails if the kernel reported a fault or leaked memory.
    pub fn power_off(mut self) -> Result<String> {
        // The list has the newest module first, so users come before what they use.
        self.sh("for module in $(cut -d' ' -f1 /proc/modules); do rmmod $module; done")?;
        if self.kmemleak {
            let leaks = self.sh(FIND_LEAKS)?;
            ensure!(leaks.is_empty(), "kmemleak reports:\n{leaks}");
        }
        // QEMU exits at a reset, which needs no ACPI.
        self.send("reboot -f")?;
        ensure!(self.answer()?.is_none(), "the guest did not power off");
        ensure!(
            self.qemu.0.wait()?.success(),
            "QEMU failed; see {}",
            self.dir.display()
        );
        let Some(model) = &mut self.model else {
            return Ok(String::new());
        };
        let status = model.0.wait()?;
        let complaints = fs::read_to_string(self.dir.join("nic.err"))?;
        ensure!(
            status.success() == complaints.is_empty(),
            "the model: {status}: {complaints}"
        );
        Ok(complaints)
    }

    /// Like [`Self::power_off`], where the model must have nothing to complain of.
    pub fn finish(self) -> Result<()> {
        let complaints = self.power_off()?;
        ensure!(
            complaints.is_empty(),
            "the ConnectX model reports:\n{}",
            complaints.trim_end()
        );
        Ok(())
    }
}
