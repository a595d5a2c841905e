// SPDX-License-Identifier: GPL-2.0

//! The guest's memory, as the device reaches it by DMA.

use crate::refusal::{status, Refusal, Result};
use std::sync::atomic::{fence, Ordering};
use vm_memory::{MmapRegion, VolatileMemory, VolatileSlice};

#[derive(Default)]
pub struct Memory {
    regions: Vec<(u64, MmapRegion)>,
}

impl Memory {
    pub fn map(&mut self, address: u64, region: MmapRegion) {
        self.regions.push((address, region));
    }

    pub fn unmap(&mut self, address: u64, size: u64) {
        self.regions
            .retain(|(start, _)| start.wrapping_sub(address) >= size);
    }

    fn slice(&self, address: u64, len: usize) -> Result<VolatileSlice<'_>> {
        let slice = self.regions.iter().find_map(|(start, region)| {
            let offset = usize::try_from(address.checked_sub(*start)?).ok()?;
            region.get_slice(offset, len).ok()
        });
        slice.ok_or_else(|| {
            let why = format!("DMA of {len} bytes at {address:#x} is outside the guest's memory");
            Refusal::violation(status::BAD_PARAM, why)
        })
    }

    pub fn read(&self, address: u64, len: usize) -> Result<Vec<u8>> {
        let slice = self.slice(address, len)?;
        let mut bytes = vec![0; len];
        slice.copy_to(&mut bytes);
        Ok(bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result {
        self.slice(address, bytes.len())?.copy_from(bytes);
        Ok(())
    }

    pub fn gather(&self, pieces: &[(u64, usize)]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for &(address, len) in pieces {
            bytes.extend(self.read(address, len)?);
        }
        Ok(bytes)
    }

    /// Spreads `bytes` over `pieces`, as far as both go.
    pub fn scatter(&self, pieces: &[(u64, usize)], mut bytes: &[u8]) -> Result {
        for &(address, len) in pieces {
            let piece;
            (piece, bytes) = bytes.split_at(len.min(bytes.len()));
            self.write(address, piece)?;
        }
        Ok(())
    }

    /// Writes a queue entry. Its last byte hands it to the guest, so that byte goes last.
    pub fn publish(&self, address: u64, entry: &[u8; 64]) -> Result {
        self.slice(address, entry.len())?.copy_from(&entry[..63]);
        fence(Ordering::Release);
        self.write(address + 63, &entry[63..])
    }
}

/// The big-endian number in `bytes`, of which there are eight at most.
pub fn be(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte))
}

/// Fills `bytes` with the low end of `value`, big-endian.
pub fn put_be(bytes: &mut [u8], value: u64) {
    bytes.copy_from_slice(&value.to_be_bytes()[8 - bytes.len()..]);
}
