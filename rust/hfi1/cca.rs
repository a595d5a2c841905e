// SPDX-License-Identifier: GPL-2.0

//! The congestion control agent (CCA): how a port slows down for a BECN, and recovers.
//!
//! Each SL has an index into the congestion control table, its CCTI. A BECN raises the index, and
//! a timer lowers it again, one step at a time. The highest index of all SLs selects the port's
//! inter-packet gap.

use kernel::bitfield;

use crate::gap::{
    Gap,
    Link,
    Table,
    TABLE_LEN, //
};

/// A power of two, so that a mask can stand in for a bounds check.
const CENSUS_LEN: usize = TABLE_LEN.next_power_of_two();

/// The time between two steps of an index's decay, in units of 1.024 us.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub(crate) struct Period(pub(crate) u16);

impl Period {
    /// Returns the period in nanoseconds.
    #[inline]
    pub(crate) fn as_nanos(self) -> u32 {
        u32::from(self.0) * 1024
    }
}

/// The subnet manager's settings for one SL, laid out as the driver keeps them.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Setting {
    /// What a BECN adds to the index.
    pub(crate) increase: u8,
    pub(crate) period: Period,
    /// The index from which BECNs are logged, or 0 for never.
    pub(crate) threshold: u8,
    /// The index at which the decay stops.
    pub(crate) minimum: u8,
}

impl Setting {
    /// Tells whether a BECN that leaves its SL at `throttle` belongs in the log.
    #[inline]
    pub(crate) fn logs(&self, throttle: Throttle) -> bool {
        self.threshold != 0 && throttle.index() >= self.threshold.into()
    }
}

bitfield! {
    /// The state of one SL. It is one word, so that it can be read whole without the lock.
    pub(crate) struct Throttle(u32) {
        /// A tick is still to come. The timer itself cannot tell: it counts as active for a
        /// moment after its last tick.
        16:16 armed => bool;
        /// The index into the table.
        15:0 ccti;
    }
}

impl Throttle {
    /// Returns the index into the table.
    #[inline]
    pub(crate) fn index(self) -> u16 {
        // CAST: The field has 16 bits.
        self.ccti().get() as u16
    }

    /// Tells whether a BECN would change nothing, as most do under lasting congestion.
    #[inline]
    pub(crate) fn is_saturated(self, table: Table<'_>) -> bool {
        self.armed() && self.index() >= table.limit
    }
}

/// What follows from a BECN or a tick.
#[derive(Debug, PartialEq)]
#[must_use]
pub(crate) struct Step {
    /// The SL's new state.
    pub(crate) throttle: Throttle,
    /// What to write to the gap register.
    pub(crate) gap: Option<Gap>,
    /// What to set the SL's timer to.
    pub(crate) timer: Option<Period>,
}

/// Only the first BECN of a spell of congestion starts the timer.
#[cold]
#[inline(always)]
fn first_period(setting: &Setting) -> Option<Period> {
    Some(setting.period)
}

/// How the indices of a port's SLs are spread. It knows the highest without a scan of the SLs.
///
/// All zeros is the census of a port without congestion. Every change of a [`Throttle`] comes from
/// [`Census::becn`] or [`Census::tick`], which keep it true.
#[repr(C)]
pub(crate) struct Census {
    pub(crate) highest: u16,
    /// For each index above 0, the number of SLs that are at it.
    pub(crate) sls_at: [u8; CENSUS_LEN],
}

impl Census {
    /// Adds `sls` to the count for `ccti`, and returns the sum.
    #[inline]
    fn count(&mut self, ccti: u16, sls: i8) -> u8 {
        // PANIC: The remainder is within the array.
        let count = &mut self.sls_at[usize::from(ccti) % CENSUS_LEN];
        // The count for index 0 starts at 0, not at the number of SLs, so it may wrap.
        *count = count.wrapping_add_signed(sls);
        *count
    }

    /// Reacts to a BECN on an SL that is at `throttle`.
    #[inline]
    pub(crate) fn becn(
        &mut self,
        throttle: Throttle,
        setting: &Setting,
        table: Table<'_>,
        link: Link,
    ) -> Step {
        let mut ccti = throttle.index();
        let mut gap = None;
        // An index that a shorter table has left above the limit stays there until it decays.
        if ccti < table.limit {
            self.count(ccti, -1);
            // A limit is far below 2^16, so this does not wrap.
            ccti = ccti.wrapping_add(setting.increase.into()).min(table.limit);
            self.count(ccti, 1);
            if ccti > self.highest {
                self.highest = ccti;
            }
            gap = Some(table.gap(self.highest, link));
        }
        Step {
            throttle: Throttle::from_raw(0).with_ccti(ccti).with_armed(true),
            gap,
            timer: if throttle.armed() {
                None
            } else {
                first_period(setting)
            },
        }
    }

    /// Reacts to the expiry of the timer of an SL that is at `throttle`.
    #[inline]
    pub(crate) fn tick(
        &mut self,
        throttle: Throttle,
        setting: &Setting,
        table: Table<'_>,
        link: Link,
    ) -> Step {
        let minimum = u16::from(setting.minimum);
        let mut ccti = throttle.index();
        let mut gap = None;
        if ccti > minimum {
            // The last SL to leave the highest index is still the highest one step further down.
            if self.count(ccti, -1) == 0 && ccti == self.highest {
                self.highest = ccti - 1;
            }
            ccti -= 1;
            self.count(ccti, 1);
            gap = Some(table.gap(self.highest, link));
        }
        let armed = ccti > minimum;
        Step {
            throttle: Throttle::from_raw(0).with_ccti(ccti).with_armed(armed),
            gap,
            timer: armed.then_some(setting.period),
        }
    }
}
