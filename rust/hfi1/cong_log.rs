// SPDX-License-Identifier: GPL-2.0

//! The log of the BECNs that found their SL at or above its threshold.
//!
//! The subnet manager reads it as the attribute HFICongestionLog.

use kernel::{
    num::casts::u32_as_usize,
    rdma::addr::Sl, //
};

use crate::flow::Flow;

/// An entry of the log.
pub(crate) struct Event {
    pub(crate) sl: Sl,
    pub(crate) flow: Flow,
    /// The monotonic time, in units of 1.024 us.
    pub(crate) timestamp: u64,
}

/// A port's log, which stores each [`Event`] as an `E`.
pub(crate) struct Log<'a, E> {
    /// A bit for each SL that has been logged since the log was last read.
    pub(crate) sl_map: &'a mut [u8; 4],
    /// The number of events since the log was last read. It wraps.
    pub(crate) count: &'a mut u16,
    /// The element of `events` that is written next.
    pub(crate) next: &'a mut u32,
    pub(crate) events: &'a mut [E],
}

impl<E: From<Event>> Log<'_, E> {
    /// Records a BECN that came at `now_ns`, over the oldest event.
    #[inline]
    pub(crate) fn record(self, sl: Sl, flow: Flow, now_ns: u64) {
        *self.sl_map = (u32::from_le_bytes(*self.sl_map) | (1 << sl.get())).to_le_bytes();
        *self.count = self.count.wrapping_add(1);

        let mut rest = self.events.iter_mut().skip(u32_as_usize(*self.next));
        if let Some(oldest) = rest.next() {
            *oldest = E::from(Event {
                sl,
                flow,
                timestamp: now_ns / 1024,
            });
        }
        *self.next = if rest.len() > 0 { *self.next + 1 } else { 0 };
    }
}
