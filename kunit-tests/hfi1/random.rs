// SPDX-License-Identifier: GPL-2.0

//! Seeded numbers for property tests.

/// A linear congruential generator.
pub(super) struct Random(u64);

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub(super) fn byte(&mut self) -> u8 {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        // The high bits are the good ones.
        self.0.to_be_bytes()[0]
    }
}
