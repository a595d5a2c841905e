// SPDX-License-Identifier: GPL-2.0

//! The inter-packet gap that a congestion control table asks for.
//!
//! An entry of the table gives the gap as a multiple of the time that the largest packet takes on
//! the link. That time is worked out afresh at each step, with one multiplication. Nothing is
//! cached, so nothing can go stale when the link or the MTU changes.

use kernel::{
    bitfield,
    num::casts::u32_as_usize, //
};

/// The number of entries in a congestion control table.
pub(crate) const TABLE_LEN: usize = 1984;

/// The fabric clock, whose cycles are the unit of the gap.
const FABRIC_CLOCK_MHZ: u128 = 805;

/// The rate of one lane at the lower speed.
const SLOW_LANE_MBPS: u128 = 12_500;

/// The speed of each lane of a link.
#[derive(Clone, Copy)]
pub(crate) enum Speed {
    /// 12.5 Gb/s.
    Slow,
    /// 25 Gb/s.
    Fast,
}

/// The number of lanes of a link.
#[derive(Clone, Copy)]
pub(crate) struct Width {
    /// The cycles that a byte takes at the lower speed, times 2^64 and rounded up. No length of 32
    /// bits makes that error large enough to change a whole number of cycles.
    cycles_per_byte: u64,
}

impl Width {
    pub(crate) const X1: Self = Self::new(1);
    pub(crate) const X2: Self = Self::new(2);
    pub(crate) const X3: Self = Self::new(3);
    pub(crate) const X4: Self = Self::new(4);

    const fn new(lanes: u128) -> Self {
        let cycles = ((8 * FABRIC_CLOCK_MHZ) << 64).div_ceil(lanes * SLOW_LANE_MBPS);
        Self {
            // CAST: A byte takes less than a cycle.
            cycles_per_byte: cycles as u64,
        }
    }
}

/// What the gap depends on, besides the table.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    /// The length of the largest packet in bytes, with its headers.
    pub(crate) max_len: u32,
    pub(crate) speed: Speed,
    pub(crate) width: Width,
}

impl Link {
    /// Returns the fabric clock cycles that the largest packet takes, rounded down.
    #[inline]
    pub(crate) fn packet_cycles(self) -> u64 {
        let scaled = u128::from(self.max_len) * u128::from(self.width.cycles_per_byte);
        // CAST: The high half has 64 bits.
        let slow = (scaled >> 64) as u64;
        match self.speed {
            Speed::Slow => slow,
            Speed::Fast => slow / 2,
        }
    }
}

/// The pause after each packet, in fabric clock cycles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Gap(pub(crate) u16);

impl Gap {
    const MAX: Self = Self(u16::MAX);
}

bitfield! {
    /// An entry of the table.
    struct Entry(u16) {
        15:14 shift;
        13:0 multiplier;
    }
}

/// A port's congestion control table (CCT).
#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    /// The highest index in use. `mad.c` keeps it within the table.
    pub(crate) limit: u16,
    pub(crate) entries: &'a [u16; TABLE_LEN],
}

impl Table<'_> {
    /// Returns the gap for `ccti` on `link`.
    #[inline]
    pub(crate) fn gap(self, ccti: u32, link: Link) -> Gap {
        let Some(&entry) = self.entries.get(u32_as_usize(ccti).min(self.limit.into())) else {
            return Gap::MAX;
        };
        let entry = Entry::from_raw(entry);
        let cycles =
            (link.packet_cycles() >> entry.shift().get()) * u64::from(entry.multiplier().get());
        // A gap that wrapped would answer more congestion with less throttling.
        u16::try_from(cycles).map_or(Gap::MAX, Gap)
    }
}
