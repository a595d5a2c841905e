// SPDX-License-Identifier: GPL-2.0

//! The vfio-user side: one thread answers QEMU, and another finishes commands when they are due.

use crate::{
    device::Device,
    options::Options,
    pci::{Config, BAR_SIZE, CONFIG_SIZE, VECTORS},
};
use anyhow::{Context, Result};
use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::{Arc, Condvar, Mutex, MutexGuard},
    thread,
    time::Instant,
};
use vfio_bindings::bindings::vfio::*;
use vfio_user::{DmaMapFlags, DmaUnmapFlags, Error, IrqInfo, Server, ServerBackend, ServerRegion};
use vm_memory::{FileOffset, MmapRegion};

struct Function {
    device: Device,
    config: Config,
    /// The eventfd of each MSI-X vector.
    vectors: Vec<Option<File>>,
}

impl Function {
    fn advance(&mut self) {
        self.device.advance(Instant::now());
        let raised = std::mem::take(&mut self.device.firmware.interrupts);
        for (_, eventfd) in self
            .vectors
            .iter()
            .enumerate()
            .filter(|(n, _)| raised >> n & 1 == 1)
        {
            if let Some(Err(error)) = eventfd.as_ref().map(|mut fd| fd.write(&1u64.to_ne_bytes())) {
                self.device
                    .firmware
                    .complaints
                    .add(format!("cannot interrupt: {error}"));
            }
        }
    }
}

struct Shared {
    function: Mutex<Function>,
    deadline_moved: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Function> {
        self.function.lock().expect("the other thread panicked")
    }

    fn keep_time(&self) {
        // The default slack of 50 us would be added to every modelled latency.
        // SAFETY: This call takes a plain number and touches no memory.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong) };
        let mut function = self.lock();
        loop {
            function.advance();
            function = match function.device.next_deadline() {
                Some(deadline) => {
                    let left = deadline.saturating_duration_since(Instant::now());
                    self.deadline_moved.wait_timeout(function, left).unwrap().0
                }
                None => self.deadline_moved.wait(function).unwrap(),
            };
        }
    }
}

impl ServerBackend for &Shared {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        match region {
            VFIO_PCI_CONFIG_REGION_INDEX => self.lock().config.read(offset, data),
            _ => self.lock().device.read(offset, data),
        }
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        let mut function = self.lock();
        if region == VFIO_PCI_CONFIG_REGION_INDEX {
            let was_master = function.config.bus_master();
            function.config.write(offset, data);
            // The driver has left, and a late answer must not land in the memory that it freed.
            if was_master && !function.config.bus_master() {
                function.device.reset(Instant::now());
            }
            return Ok(());
        }
        let before = function.device.next_deadline();
        function.device.write(offset, data, Instant::now());
        function.advance();
        let after = function.device.next_deadline();
        drop(function);
        if after.is_some_and(|after| before.is_none_or(|before| after < before)) {
            self.deadline_moved.notify_one();
        }
        Ok(())
    }

    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        fd: Option<File>,
    ) -> io::Result<()> {
        // What comes without a file or read-only is ROM, which no driver gives to the device.
        if let Some(file) = fd.filter(|_| flags.contains(DmaMapFlags::READ_WRITE)) {
            let region = MmapRegion::from_file(FileOffset::new(file, offset), size as usize);
            self.lock()
                .device
                .firmware
                .memory
                .map(address, region.map_err(io::Error::other)?);
        }
        Ok(())
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        let size = if flags.contains(DmaUnmapFlags::UNMAP_ALL) {
            u64::MAX
        } else {
            size
        };
        self.lock().device.firmware.memory.unmap(address, size);
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.lock().device.reset(Instant::now());
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        _: u32,
        start: u32,
        count: u32,
        fds: Vec<File>,
    ) -> io::Result<()> {
        if index == VFIO_PCI_MSIX_IRQ_INDEX {
            // A count of 0 turns all off, and a vector that is given no eventfd loses its own.
            let count = if count == 0 { VECTORS } else { count };
            let mut fds = fds.into_iter();
            for vector in self
                .lock()
                .vectors
                .iter_mut()
                .skip(start as usize)
                .take(count as usize)
            {
                *vector = fds.next();
            }
        }
        Ok(())
    }
}

fn region(index: u32) -> ServerRegion {
    let size = match index {
        VFIO_PCI_BAR0_REGION_INDEX => BAR_SIZE,
        VFIO_PCI_CONFIG_REGION_INDEX => CONFIG_SIZE as u64,
        _ => 0,
    };
    let region_info = vfio_region_info {
        argsz: size_of::<vfio_region_info>() as u32,
        flags: if size == 0 {
            0
        } else {
            VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE
        },
        index,
        size,
        ..Default::default()
    };
    ServerRegion {
        region_info,
        sparse_areas: Vec::new(),
        mmap_fd: None,
    }
}

fn irq(index: u32) -> IrqInfo {
    let count = if index == VFIO_PCI_MSIX_IRQ_INDEX {
        VECTORS
    } else {
        0
    };
    IrqInfo {
        index,
        flags: VFIO_IRQ_INFO_EVENTFD,
        count,
    }
}

/// Serves one QEMU on `socket`, and returns the complaints about its guest when it has gone.
///
/// `ready` is called once the socket listens.
pub fn serve(
    socket: &Path,
    log: File,
    options: Options,
    ready: impl FnOnce(),
) -> Result<Vec<String>> {
    let irqs = (0..VFIO_PCI_NUM_IRQS).map(irq).collect();
    let regions = (0..VFIO_PCI_NUM_REGIONS).map(region).collect();
    let server = Server::new(socket, true, irqs, regions)
        .with_context(|| format!("listen on {}", socket.display()))?;
    let shared = Arc::new(Shared {
        function: Mutex::new(Function {
            device: Device::new(options, Box::new(log), Instant::now()),
            config: Config::new(),
            vectors: (0..VECTORS).map(|_| None).collect(),
        }),
        deadline_moved: Condvar::new(),
    });
    let timekeeper = Arc::clone(&shared);
    thread::spawn(move || timekeeper.keep_time());
    ready();
    match server.run(&mut &*shared) {
        // A QEMU that exits in the middle of an exchange has gone all the same.
        Ok(()) | Err(Error::ReceiveWithFd(_) | Error::StreamWrite(_)) => {}
        Err(error) => return Err(error).context("serve QEMU"),
    }
    let verdict = shared.lock().device.verdict();
    Ok(verdict)
}
