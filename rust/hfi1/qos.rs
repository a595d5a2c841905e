// SPDX-License-Identifier: GPL-2.0

//! The QoS receive-side map, which gives each VL receive contexts of its own.
//!
//! The chip indexes the map with some low bits of a packet's QPN, from bit 1 up, XORed with the
//! low bits of its SC, which stand for the VL. rdmavt leaves as many bits of each QPN zero as the
//! VL needs, so the VL selects a column of the map, and the rest of the QPN a row.

use kernel::num::casts::u32_as_usize;

/// The most queues that one VL can have.
const MAX_QUEUES: u32 = 32;

/// The widest index that the chip's rule can form.
const MAX_INDEX_BITS: u8 = 7;

/// The `qos_shift` of a port without QoS, whose QPN table ignores bit 0 too.
pub(crate) const NO_QOS_SHIFT: u8 = 1;

/// The kernel receive queues that the user asked for.
#[derive(Clone, Copy)]
pub(crate) struct Queues<'a> {
    /// The number of queues for each VL, from VL 0. It may be shorter or longer than `vls`.
    pub(crate) per_vl: &'a [u32],
    /// The number of data VLs.
    pub(crate) vls: u32,
    /// The number of the port's kernel receive contexts, less its control context.
    pub(crate) contexts: u32,
}

/// The shape of the map for some [`Queues`].
#[derive(Clone, Copy)]
pub(crate) struct Map<'a> {
    /// The number of queues for each VL that exists, each at most [`MAX_QUEUES`].
    per_vl: &'a [u32],
    vl_bits: u8,
    queue_bits: u8,
}

/// Returns the number of bits that tell `count` things apart, or `None` for no things.
fn bits_for(count: u32) -> Option<u8> {
    u8::try_from(u32::BITS - count.checked_sub(1)?.leading_zeros()).ok()
}

impl<'a> Map<'a> {
    /// Shapes the map, or returns `None` if the port is to do without QoS.
    pub(crate) fn new(queues: Queues<'a>) -> Option<Self> {
        if queues.contexts < 2 || queues.vls < 2 || queues.per_vl.len() < 2 {
            return None;
        }
        let vls = u32_as_usize(queues.vls);
        let per_vl = queues.per_vl.get(..vls).unwrap_or(queues.per_vl);
        let most = per_vl.iter().copied().max()?;
        let map = Self {
            per_vl,
            vl_bits: bits_for(queues.vls)?,
            queue_bits: bits_for(most)?,
        };
        (most <= MAX_QUEUES && map.qpn_width() <= MAX_INDEX_BITS).then_some(map)
    }

    /// Returns the number of bits that the rule takes from the SC.
    pub(crate) fn sc_width(self) -> u8 {
        self.vl_bits
    }

    /// Returns the number of bits that the rule takes from the QPN.
    pub(crate) fn qpn_width(self) -> u8 {
        self.vl_bits + self.queue_bits
    }

    /// Returns the number of entries in the map.
    pub(crate) fn entries(self) -> u8 {
        1 << self.qpn_width()
    }

    /// Returns how far rdmavt must shift its step from one QPN to the next.
    pub(crate) fn qos_shift(self) -> u8 {
        NO_QOS_SHIFT + self.vl_bits
    }

    /// Writes the map at the start of `room`, the free part of the chip's table.
    ///
    /// `first_context` is the port's control context; the queues follow it, VL by VL. The entries
    /// of a VL without queues become `fill`, or are left alone if there is none.
    ///
    /// Returns `None`, with `room` untouched, if the map or a context's number does not fit.
    #[must_use]
    pub(crate) fn write(self, room: &mut [u8], first_context: u8, fill: Option<u8>) -> Option<()> {
        let block = room.get_mut(..self.entries().into())?;
        let total = u8::try_from(self.per_vl.iter().sum::<u32>()).ok()?;
        first_context.checked_add(total)?;

        if let Some(fill) = fill {
            block.fill(fill);
        }
        let mut taken = first_context;
        for (vl, &queues) in self.per_vl.iter().enumerate().filter(|(_, &n)| n != 0) {
            // CAST: `queues` is at most `MAX_QUEUES`.
            let (first, last) = (taken + 1, taken + queues as u8);
            let mut context = first;
            for entry in block.iter_mut().skip(vl).step_by(1 << self.vl_bits) {
                *entry = context;
                context = if context == last { first } else { context + 1 };
            }
            taken = last;
        }
        Some(())
    }
}
