// SPDX-License-Identifier: GPL-2.0

//! Configuration space: a ConnectX-5 with the PCI Express, MSI-X and TPH capabilities.

pub const CONFIG_SIZE: usize = 4096;
pub const BAR_SIZE: u64 = 32 << 20;
pub const VECTORS: u32 = 64;

const COMMAND: usize = 0x04;
const BUS_MASTER: u8 = 1 << 2;

/// Each dword's offset, its value after reset, and the bits that can be written.
/// QEMU emulates the BAR's address and the MSI-X table itself.
const DWORDS: &[(usize, u32, u32)] = &[
    (0x00, 0x1017_15b3, 0),
    // The status says that there are capabilities.
    (COMMAND, 0x0010_0000, 0x0546),
    // An InfiniBand controller, with a prefetchable 64-bit BAR.
    (0x08, 0x0207_0000, 0),
    (0x10, 0x0000_000c, 0),
    (0x34, 0x60, 0),
    // A PCI Express endpoint, whose device control starts with relaxed ordering off.
    (0x60, 0x0002_9c10, 0),
    (0x68, 0x0000_2000, 0x7fff),
    // MSI-X, with its table and pending bits in BAR 0.
    (0x9c, (VECTORS - 1) << 16 | 0x11, 0xc000_0000),
    (0xa0, 0x4000, 0),
    (0xa4, 0x5000, 0),
    // TPH, in the modes without a steering tag and with the device's own.
    (0x100, 0x0001_0017, 0),
    (0x104, 0b101, 0),
    (0x108, 0, 0x0307),
];

pub struct Config {
    bytes: [u8; CONFIG_SIZE],
    writable: [u8; CONFIG_SIZE],
}

impl Config {
    pub fn new() -> Self {
        let (mut bytes, mut writable) = ([0; CONFIG_SIZE], [0; CONFIG_SIZE]);
        for &(at, value, mask) in DWORDS {
            bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
            writable[at..at + 4].copy_from_slice(&mask.to_le_bytes());
        }
        Self { bytes, writable }
    }

    pub fn read(&self, offset: u64, data: &mut [u8]) {
        for (byte, value) in data.iter_mut().zip(self.bytes.iter().skip(offset as usize)) {
            *byte = *value;
        }
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) {
        let target = self
            .bytes
            .iter_mut()
            .zip(&self.writable)
            .skip(offset as usize);
        for ((byte, mask), value) in target.zip(data) {
            *byte = *byte & !mask | value & mask;
        }
    }

    pub fn bus_master(&self) -> bool {
        self.bytes[COMMAND] & BUS_MASTER != 0
    }
}
