// SPDX-License-Identifier: GPL-2.0

//! Starts QEMU, and the ConnectX model beside it.

use super::{programs, Process, Vm};
use crate::debian;
use crate::host::{self, build, cmd, var, Run};
use crate::kernel::{self, Flavor, Impl};
use anyhow::{bail, ensure, Context, Result};
use fs_err as fs;
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

/// How to boot a guest.
#[derive(Clone, Copy)]
pub struct Boot<'a> {
    pub flavor: Flavor,
    pub imp: Impl,
    /// The ConnectX model's options, or `None` for a guest without one.
    pub nic: Option<&'a str>,
    /// Loaded before the first command.
    pub modules: &'a [&'a str],
    pub cpus: u32,
    /// Makes a nanosecond of the guest's clock one instruction.
    pub icount: bool,
    /// Has kmemleak look for leaks at the end, which takes some seconds.
    pub kmemleak: bool,
    /// The KUnit suites that run as their modules load, as a glob.
    pub kunit: Option<&'a str>,
    /// Connects the user's terminal, for [`Vm::shell`].
    pub terminal: bool,
}

impl Boot<'static> {
    pub fn release() -> Self {
        Self {
            flavor: Flavor::Release,
            imp: Impl::Rust,
            nic: Some(""),
            modules: &["ib_uverbs", "mlx5_ib", "hfi1"],
            cpus: 1,
            icount: false,
            kmemleak: false,
            kunit: None,
            terminal: false,
        }
    }

    pub fn debug() -> Self {
        Self {
            flavor: Flavor::Debug,
            kmemleak: true,
            ..Self::release()
        }
    }

    /// The debug kernel with no device and no driver.
    pub fn bare() -> Self {
        Self {
            nic: None,
            modules: &[],
            kmemleak: false,
            ..Self::debug()
        }
    }

    /// The same guest for another IMPL. Only the Rust's is worth the wait for kmemleak.
    pub fn with(self, imp: Impl) -> Self {
        Self {
            imp,
            kmemleak: self.kmemleak && imp == Impl::Rust,
            ..self
        }
    }

    /// The guest that the user's variables describe.
    pub fn chosen() -> Result<Self> {
        let mut boot = match var("DEBUG").as_deref() {
            None | Some("0") => Self::release(),
            Some("1") => Self::debug(),
            Some(other) => bail!("DEBUG={other} is not 0 or 1"),
        };
        boot.imp = Impl::chosen()?.unwrap_or(Impl::Rust);
        boot.nic = Some(var("NIC").unwrap_or_default().leak());
        Ok(boot)
    }
}

/// The limit for booting, and for each command.
pub fn timeout() -> Result<Duration> {
    let text = var("TIMEOUT").unwrap_or("300".into());
    let seconds: std::num::NonZeroU32 = text
        .parse()
        .with_context(|| format!("TIMEOUT={text} is not a number of seconds"))?;
    Ok(Duration::from_secs(seconds.get().into()))
}

/// A path inside a QEMU option, where a comma separates.
fn quoted(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

fn start_model(options: &str, socket: &Path, dir: &Path) -> Result<Process> {
    let (log, errors) = (dir.join("nic.jsonl"), dir.join("nic.err"));
    let tree = debian::kernel_source()?;
    // Whoever reads the model's log decodes it by the same header.
    connectx::ifc::load(&tree)?;
    let mut model = Process(
        Process::command([programs::model()?])
            .arg("--socket")
            .arg(socket)
            .arg("--log")
            .arg(&log)
            .args(options.split_whitespace())
            .env("KERNEL_TREE", tree)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(&errors)?.into_file())
            .spawn()?,
    );
    let stdout = model.0.stdout.as_mut().context("stdout is a pipe")?;
    let mut line = String::new();
    BufReader::new(stdout).read_line(&mut line)?;
    ensure!(
        line == "ready\n",
        "NIC='{options}': {}",
        fs::read_to_string(errors)?.trim_end()
    );
    cmd!("ln", "-sfr", log, build("nic.jsonl")).read()?;
    Ok(model)
}

/// Waits for QEMU to connect, or to give up.
fn accept(listener: &UnixListener, qemu: &mut Process) -> Result<Option<UnixStream>> {
    listener.set_nonblocking(true)?;
    while qemu.0.try_wait()?.is_none() {
        if let Ok((stream, _)) = listener.accept() {
            return Ok(Some(stream));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(None)
}

impl Boot<'_> {
    fn command_line(&self) -> String {
        // On a busy host, emulated CPUs have all hung early in the boot. So one boots alone.
        let mut line = String::from("console=ttyS0 oops=panic panic=-1 no_timer_check maxcpus=1");
        if var("CONFIG").is_some() {
            // A WARN must reach the console, and a mitigation's "WARNING:" about the CPU must not.
            line += " loglevel=7 mitigations=off";
        } else if self.flavor.is_debug() {
            // Under the sanitizers, running ACPI's bytecode is most of the boot. Its static
            // tables are enough, if Linux is told to look for the PCI bus itself.
            line += " initcall_blacklist=acpi_init pci=lastbus=1";
        }
        if self.kmemleak {
            // SLUB's sheaves keep pointers to what they gave out last, which hides a fresh
            // leak. A cache with red zones has no sheaves.
            line += " slab_debug=Z,kmalloc-*";
        } else if self.flavor.is_debug() {
            line += " kmemleak=off";
        }
        match self.kunit {
            Some(glob) => line + &format!(" kunit.filter_glob=\"{glob}\""),
            None => line + " kunit.enable=0",
        }
    }

    fn qemu(&self, image: &Path, dir: &Path, scratch: &Path) -> Result<Command> {
        let mut qemu = Process::command(debian::qemu()?);
        if self.icount {
            qemu.args(["-accel", "tcg", "-icount", "shift=0,sleep=off"]);
        } else {
            // KVM is no default: where it is nested, it can open and then hang.
            qemu.args(["-accel", &var("ACCEL").unwrap_or("tcg".into())]);
        }
        qemu.args(["-M", "q35,memory-backend=ram", "-cpu", "max", "-m", "1G"]);
        qemu.args(["-object", "memory-backend-memfd,id=ram,size=1G,share=on"]);
        qemu.args([
            "-smp",
            &self.cpus.to_string(),
            "-append",
            &self.command_line(),
        ]);
        qemu.args([
            "-nodefaults",
            "-nic",
            "none",
            "-display",
            "none",
            "-no-reboot",
        ]);
        qemu.arg("-kernel").arg(image.join("bzImage"));
        qemu.arg("-initrd").arg(scratch.join("initramfs"));

        let mut lines = vec![
            format!("file,path={}", quoted(&dir.join("console.log"))),
            format!("socket,path={}", quoted(&scratch.join("control"))),
        ];
        if self.terminal {
            lines.push("stdio,signal=off,mux=on".into());
        } else {
            qemu.stdin(Stdio::null());
        }
        for (n, line) in lines.iter().enumerate() {
            qemu.args(["-chardev", &format!("{line},id=tty{n}")]);
            qemu.args(["-serial", &format!("chardev:tty{n}")]);
        }

        for (tag, path, readonly) in [
            ("root", &*debian::guest_root()?, "on"),
            ("image", image, "on"),
            ("share", &dir.join("share"), "off"),
        ] {
            let how = format!("security_model=none,multidevs=remap,readonly={readonly}");
            qemu.args([
                "-virtfs",
                &format!("local,path={},mount_tag={tag},{how}", quoted(path)),
            ]);
        }
        if self.nic.is_some() {
            let socket = json!({"type": "unix", "path": scratch.join("nic")});
            let device = json!({"driver": "vfio-user-pci", "bus": "pcie.0", "socket": socket});
            qemu.args(["-device", &device.to_string()]);
        }
        qemu.stderr(fs::File::create(dir.join("qemu.err"))?.into_file());
        Ok(qemu)
    }

    /// Builds what is out of date and boots. The logs go to `build/vm/<name>-<impl>/`.
    pub fn start(self, name: &str) -> Result<Vm> {
        let timeout = timeout()?;
        let name = format!("vm/{}-{}", name.replace(['/', '.'], "-"), self.imp);
        let (dir, lock) = host::claim(build(name))?;
        host::empty(&dir)?;
        fs::create_dir(dir.join("share"))?;
        // The path of a socket must be short, and the checkout's may not be.
        let scratch = tempfile::tempdir()?;

        // The model goes first, so that a bad option does not wait for a build.
        let socket = scratch.path().join("nic");
        let model = self
            .nic
            .map(|options| start_model(options, &socket, &dir))
            .transpose()?;
        let image = kernel::image(self.flavor, self.imp)?;
        programs::initramfs(&image, &scratch.path().join("initramfs"))?;

        let listener = UnixListener::bind(scratch.path().join("control"))?;
        let qemu = self.qemu(&image, &dir, scratch.path())?.spawn();
        let mut qemu = Process(qemu.context("cannot run QEMU")?);
        let Some(control) = accept(&listener, &mut qemu)? else {
            bail!("{}", fs::read_to_string(dir.join("qemu.err"))?.trim_end());
        };
        control.set_read_timeout(Some(timeout))?;

        let mut vm = Vm {
            qemu,
            model,
            control: BufReader::new(control),
            dir,
            commands: 0,
            kmemleak: self.kmemleak,
            _lock: lock,
        };
        vm.status().context("while booting")?;
        if !self.modules.is_empty() {
            vm.sh(&format!("modprobe -a {}", self.modules.join(" ")))?;
        }
        for cpu in 1..self.cpus {
            vm.sh(&format!("echo 1 >/sys/devices/system/cpu/cpu{cpu}/online"))?;
        }
        Ok(vm)
    }
}
