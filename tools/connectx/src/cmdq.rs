// SPDX-License-Identifier: GPL-2.0

//! How commands travel: `struct mlx5_cmd_layout` and its chains of `struct mlx5_cmd_prot_block`.

use crate::{
    memory::{be, Memory},
    mkey::Pieces,
    refusal::{require, Result},
};

/// The queue has 32 slots of 64 bytes, which the init segment gives as two logarithms.
pub const GEOMETRY: u64 = 0x56;

/// The delivery status of a descriptor that makes no sense, as in `MLX5_CMD_DELIVERY_STAT_*`.
const BAD_DESCRIPTOR: u8 = 0x10;
const OWNED_BY_DEVICE: u8 = 1;
const INLINE: usize = 16;
const BLOCK: usize = 512;
const MAX_LEN: usize = 16 << 20;

/// A command that the device has read and not yet answered.
pub struct Request {
    pub slot: u32,
    pub input: Vec<u8>,
    pub out_len: usize,
    descriptor: u64,
    output: Pieces,
}

impl Request {
    pub fn fetch(memory: &Memory, queue: u64, slot: u32) -> Result<Self> {
        let descriptor = address(queue, slot);
        let layout = memory.read(descriptor, 64)?;
        require!(
            layout[63] & OWNED_BY_DEVICE != 0,
            BAD_DESCRIPTOR,
            "the driver still owns it"
        );
        require!(layout[0] == 7, BAD_DESCRIPTOR, "its type is {}", layout[0]);
        let (in_len, out_len) = (be(&layout[4..8]) as usize, be(&layout[56..60]) as usize);
        let input = message(
            memory,
            descriptor + 16,
            be(&layout[8..16]),
            in_len,
            layout[60],
        )?;
        let output = message(
            memory,
            descriptor + 32,
            be(&layout[48..56]),
            out_len,
            layout[60],
        )?;
        Ok(Self {
            slot,
            input: memory.gather(&input)?,
            out_len,
            descriptor,
            output,
        })
    }

    pub fn opcode(&self) -> u16 {
        u16::from_be_bytes([self.input[0], self.input[1]])
    }

    /// Writes the output, then hands the slot back.
    pub fn answer(&self, memory: &Memory, out: &[u8]) -> Result {
        memory.scatter(&self.output, out)?;
        hand_back(memory, self.descriptor, 0)
    }
}

/// Hands back a slot that [`Request::fetch`] refused.
pub fn reject(memory: &Memory, queue: u64, slot: u32) -> Result {
    hand_back(memory, address(queue, slot), BAD_DESCRIPTOR)
}

fn address(queue: u64, slot: u32) -> u64 {
    queue | (u64::from(slot) * 64)
}

fn hand_back(memory: &Memory, descriptor: u64, delivery_status: u8) -> Result {
    let mut layout = [0; 64];
    layout.copy_from_slice(&memory.read(descriptor, 64)?);
    layout[63] = delivery_status << 1;
    memory.publish(descriptor, &layout)
}

/// Where a message lies: 16 bytes in the descriptor, and the rest in mailboxes from `next` on.
fn message(memory: &Memory, inline: u64, mut next: u64, len: usize, token: u8) -> Result<Pieces> {
    require!(
        (8..=MAX_LEN).contains(&len),
        BAD_DESCRIPTOR,
        "it has a message of {len} bytes"
    );
    let mut pieces = vec![(inline, len.min(INLINE))];
    for (number, at) in (0..).zip((INLINE..len).step_by(BLOCK)) {
        let block = memory.read(next, 576)?;
        let in_place = be(&block[568..572]) == number && block[573] == token;
        require!(
            in_place,
            BAD_DESCRIPTOR,
            "mailbox {number} has the wrong number or token"
        );
        pieces.push((next, BLOCK.min(len - at)));
        next = be(&block[560..568]);
    }
    Ok(pieces)
}
