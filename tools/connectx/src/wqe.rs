// SPDX-License-Identifier: GPL-2.0

//! The format of work requests, as in `include/linux/mlx5/qp.h`.

use crate::{
    cq::syndrome::{LOCAL_LENGTH, LOCAL_QP_OP},
    hca::LOG_MAX_MESSAGE,
    memory::be,
    mkey::Span,
    refusal::{Refusal, Result},
};

/// As in `MLX5_OPCODE_*`.
pub mod opcode {
    pub const NOP: u8 = 0x00;
    pub const WRITE: u8 = 0x08;
    pub const WRITE_WITH_IMMEDIATE: u8 = 0x09;
    pub const SEND: u8 = 0x0a;
    pub const SEND_WITH_IMMEDIATE: u8 = 0x0b;
    pub const READ: u8 = 0x10;
    pub const COMPARE_AND_SWAP: u8 = 0x11;
    pub const FETCH_AND_ADD: u8 = 0x12;
    pub const UMR: u8 = 0x25;
}

/// The key that ends a scatter list which does not fill its receive WQE.
const END_OF_LIST: u64 = 0x100;

/// A send WQE: whole blocks of 64 bytes, as many as its control segment asks for.
pub struct Wqe(pub Vec<u8>);

impl Wqe {
    pub fn opcode(&self) -> u8 {
        self.0[3]
    }

    pub fn index(&self) -> u16 {
        u16::from_be_bytes([self.0[1], self.0[2]])
    }

    pub fn qpn(&self) -> u64 {
        be(&self.0[4..7])
    }

    fn len(&self) -> usize {
        usize::from(self.0[7] & 0x3f).max(1) * 16
    }

    pub fn blocks(&self) -> u16 {
        self.len().div_ceil(64) as u16
    }

    pub fn signalled(&self) -> bool {
        self.0[11] & 0x08 != 0
    }

    /// The immediate data, or the key of a UMR.
    pub fn immediate(&self) -> u64 {
        be(&self.0[12..16])
    }

    /// What follows the control segment.
    pub fn body(&self) -> &[u8] {
        &self.0[16..self.len()]
    }

    /// `len` bytes of the body, from `at` on.
    pub fn segment(&self, at: usize, len: usize) -> Result<&[u8]> {
        let segment = self.body().get(at..at + len);
        segment.ok_or_else(|| Refusal::violation(LOCAL_QP_OP, "it ends within a segment"))
    }

    /// The `len` bytes that the remote address segment points to.
    pub fn remote(&self, len: u64) -> Result<Span> {
        let segment = self.segment(0, 16)?;
        Ok(Span {
            address: be(&segment[..8]),
            key: be(&segment[8..12]),
            len,
        })
    }

    /// The data at `at` of the body, if it is given inline.
    pub fn inline(&self, at: usize) -> Result<Option<&[u8]>> {
        match self.body().get(at..at + 4).map(be) {
            Some(count) if count >> 31 == 1 => {
                self.segment(at + 4, count as usize & 0x3ff).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The data segments from `at` of the body on, and their total length.
    pub fn spans(&self, at: usize) -> Result<(Vec<Span>, u64)> {
        self.segment(0, at)?;
        let spans = scatter_list(&self.body()[at..]);
        let len = spans.iter().map(|span| span.len).sum();
        if len > 1 << LOG_MAX_MESSAGE {
            return Err(Refusal::blameless(LOCAL_LENGTH));
        }
        Ok((spans, len))
    }
}

/// A `struct mlx5_wqe_data_seg`.
pub fn span(segment: &[u8]) -> Span {
    Span {
        len: be(&segment[..4]),
        key: be(&segment[4..8]),
        address: be(&segment[8..16]),
    }
}

pub fn scatter_list(segments: &[u8]) -> Vec<Span> {
    segments
        .chunks_exact(16)
        .map(span)
        .take_while(|span| span.key != END_OF_LIST)
        .collect()
}
