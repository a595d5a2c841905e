// SPDX-License-Identifier: GPL-2.0

//! The congestion control agent (CCA): how a port slows down for a BECN, and recovers.
//!
//! Each SL has an index into the congestion control table, its CCTI. A BECN raises the index, and
//! a timer lowers it again, one step at a time. The highest index of all SLs selects the port's
//! inter-packet gap.

use kernel::{
    bitfield,
    num::casts::u32_as_usize,
    static_assert, //
};

use crate::gap::{
    Table,
    TABLE_LEN, //
};

/// A power of two, so that a mask can stand in for a bounds check.
const CENSUS_LEN: usize = TABLE_LEN.next_power_of_two();

// The width of the index in a `Throttle`.
static_assert!(TABLE_LEN <= 1 << 11);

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
        /// The index into the table, which has fewer than 2^11 entries.
        10:0 ccti;
    }
}

impl Throttle {
    /// Returns the index into the table.
    #[inline]
    pub(crate) fn index(self) -> u32 {
        self.ccti().get()
    }

    /// Tells whether a BECN would change nothing, as most do under lasting congestion.
    #[inline]
    pub(crate) fn is_saturated(self, table: Table<'_>) -> bool {
        self.armed() && self.index() >= table.limit.into()
    }
}

/// What follows from a BECN or a tick.
#[derive(Debug, PartialEq)]
#[must_use]
pub(crate) struct Step {
    /// The SL's new state.
    pub(crate) throttle: Throttle,
    /// Whether the gap register is to be written, for [`Census::highest`].
    pub(crate) set_gap: bool,
    /// What to set the SL's timer to.
    pub(crate) timer: Option<Period>,
}

/// Marks a branch as cold, so that the compiler keeps its work off the usual path.
#[cold]
#[inline]
pub(crate) fn rarely<T>(value: T) -> T {
    value
}

/// How the indices of a port's SLs are spread. It knows the highest without a scan of the SLs.
///
/// All zeros is the census of a port without congestion. Every change of a [`Throttle`] comes from
/// [`Census::becn`] or [`Census::tick`], which keep it true.
#[repr(C)]
pub(crate) struct Census {
    pub(crate) highest: u32,
    /// For each index above 0, the number of SLs that are at it.
    pub(crate) sls_at: [u8; CENSUS_LEN],
}

impl Census {
    #[inline]
    fn sls_at(&mut self, ccti: u32) -> &mut u8 {
        // PANIC: The remainder is within the array.
        &mut self.sls_at[u32_as_usize(ccti) % CENSUS_LEN]
    }

    /// Counts an SL at `to` instead of `from`.
    #[inline]
    fn shift(&mut self, from: u32, to: u32) {
        // The count for index 0 starts at 0, not at the number of SLs, so it may wrap.
        *self.sls_at(from) = self.sls_at(from).wrapping_sub(1);
        *self.sls_at(to) = self.sls_at(to).wrapping_add(1);
    }

    /// Reacts to a BECN on an SL that is at `throttle`.
    #[inline]
    pub(crate) fn becn(&mut self, throttle: Throttle, setting: &Setting, table: Table<'_>) -> Step {
        let mut ccti = throttle.index();
        // An index that a shorter table has left above the limit stays there until it decays.
        let set_gap = ccti < table.limit.into();
        if set_gap {
            ccti = (ccti + u32::from(setting.increase)).min(table.limit.into());
            self.shift(throttle.index(), ccti);
            self.highest = self.highest.max(ccti);
        }
        Step {
            throttle: Throttle::from_raw(ccti).with_armed(true),
            set_gap,
            // Only the first BECN of a spell of congestion starts the timer.
            timer: if throttle.armed() {
                None
            } else {
                rarely(Some(setting.period))
            },
        }
    }

    /// Reacts to the expiry of the timer of an SL that is at `throttle`.
    #[inline]
    pub(crate) fn tick(&mut self, throttle: Throttle, setting: &Setting) -> Step {
        // Only the last tick of a spell of congestion stops the timer.
        let stop = |ccti, set_gap| Step {
            throttle: rarely(Throttle::from_raw(ccti)),
            set_gap,
            timer: None,
        };
        let (from, minimum) = (throttle.index(), u32::from(setting.minimum));
        if from <= minimum {
            return stop(from, false);
        }
        let ccti = from - 1;
        self.shift(from, ccti);
        // The last SL to leave the highest index is still the highest one step further down.
        if *self.sls_at(self.highest) == 0 {
            self.highest = ccti;
        }
        if ccti == minimum {
            return stop(ccti, true);
        }
        Step {
            throttle: Throttle::from_raw(ccti).with_armed(true),
            set_gap: true,
            timer: Some(setting.period),
        }
    }
}
