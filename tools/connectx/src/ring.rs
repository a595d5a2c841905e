// SPDX-License-Identifier: GPL-2.0

//! The scattered pages that hold an event, completion or work queue.

use crate::{
    ifc::Record,
    memory::be,
    refusal::{require, status, Result},
};

pub struct Ring {
    pages: Vec<u64>,
    page_size: u64,
    start: u64,
}

impl Ring {
    /// A buffer of `size` bytes, from an EQ, CQ or QP `context` and the command's page list.
    pub fn new(context: &Record, pas: &[u8], size: u64) -> Result<Self> {
        let pages: Vec<_> = pas.chunks_exact(8).map(be).collect();
        let page_size = 4096 << context.get("log_page_size");
        let start = context.get("page_offset") * (page_size / 64);
        let needed = (start + size).div_ceil(page_size);
        require!(
            needed <= pages.len() as u64,
            status::BAD_INPUT_LENGTH,
            "a queue of {needed} pages was given {}",
            pages.len()
        );
        Ok(Self {
            pages,
            page_size,
            start,
        })
    }

    /// The bus address of byte `offset`, which is below the buffer's size.
    pub fn address(&self, offset: u64) -> u64 {
        let at = self.start + offset;
        self.pages[(at / self.page_size) as usize].wrapping_add(at % self.page_size)
    }
}

/// How far the driver's 24-bit `consumer` counter is behind `producer`.
pub fn backlog(producer: u64, consumer: u64) -> u64 {
    producer.wrapping_sub(consumer) & 0xff_ffff
}
