// SPDX-License-Identifier: GPL-2.0

//! The congestion control agent's access to the port, and the entry point of its timers.
//!
//! C header: [`cca.h`](srctree/drivers/infiniband/hw/hfi1/rust/cca.h)

use core::{
    marker::PhantomData,
    mem::offset_of,
    ptr::NonNull, //
};

use kernel::{
    bindings,
    num::casts::u32_as_usize,
    prelude::*,
    rdma::addr::Sl, //
};

use crate::{
    cca::{
        Census,
        Setting,
        Step,
        Throttle, //
    },
    cong_log::{
        Event,
        Log, //
    },
    flow::{
        Flow,
        Service, //
    },
    gap::{
        Link,
        Speed,
        Table,
        Width,
        TABLE_LEN, //
    },
};

type RawEvent = bindings::opa_hfi1_cong_log_event_internal;
#[allow(dead_code)] // Older compilers do not count its use in the assertions below.
type RawSetting = bindings::opa_congestion_setting_entry_shadow;

const LOG_LEN: usize = u32_as_usize(bindings::OPA_CONG_LOG_ELEMS);

/// The width for each value of `link_width_active`. The last stands for all higher values.
const WIDTHS: [Width; 10] = {
    let mut widths = [Width::X1; 10];
    widths[u32_as_usize(bindings::OPA_LINK_WIDTH_2X)] = Width::X2;
    widths[u32_as_usize(bindings::OPA_LINK_WIDTH_3X)] = Width::X3;
    widths[u32_as_usize(bindings::OPA_LINK_WIDTH_4X)] = Width::X4;
    widths
};

static_assert!(u32_as_usize(bindings::OPA_MAX_SLS) == Sl::COUNT);
static_assert!(size_of::<bindings::cc_table_shadow>() == size_of::<[u16; 1 + TABLE_LEN]>());
static_assert!(offset_of!(bindings::cc_state, cct.entries) % align_of::<u16>() == 0);
static_assert!(offset_of!(bindings::cc_state, cong_setting.entries) % align_of::<Setting>() == 0);
static_assert!(size_of::<Setting>() == size_of::<RawSetting>());
static_assert!(offset_of!(Setting, increase) == offset_of!(RawSetting, ccti_increase));
static_assert!(offset_of!(Setting, period) == offset_of!(RawSetting, ccti_timer));
static_assert!(offset_of!(Setting, threshold) == offset_of!(RawSetting, trigger_threshold));
static_assert!(offset_of!(Setting, minimum) == offset_of!(RawSetting, ccti_min));
static_assert!(size_of::<Census>() == size_of::<bindings::hfi1_cca_census>());
static_assert!(offset_of!(Census, sls_at) == offset_of!(bindings::hfi1_cca_census, sls_at));
// CAST: `Service` is `repr(u8)`, so these three widen.
static_assert!(Service::Rc as u32 == bindings::IB_CC_SVCTYPE_RC);
static_assert!(Service::Uc as u32 == bindings::IB_CC_SVCTYPE_UC);
static_assert!(Service::Ud as u32 == bindings::IB_CC_SVCTYPE_UD);

impl From<Event> for RawEvent {
    #[inline]
    fn from(event: Event) -> Self {
        Self {
            lqpn: event.flow.local_qpn.get(),
            rqpn: event.flow.remote_qpn.get(),
            sl: event.sl.get(),
            // CAST: `Service` is `repr(u8)`.
            svc_type: event.flow.service as u8,
            rlid: event.flow.remote_lid.get(),
            timestamp: event.timestamp,
        }
    }
}

/// What the subnet manager has set.
///
/// # Invariants
///
/// The state is published, so only its `rcu` member changes, and it lives for `'a`.
#[derive(Clone, Copy)]
struct Rules<'a>(NonNull<bindings::cc_state>, PhantomData<&'a ()>);

impl<'a> Rules<'a> {
    #[inline(always)]
    fn table(self) -> Table<'a> {
        // SAFETY: By the invariants, the table is valid and unchanging for `'a`.
        let cct = unsafe { &(*self.0.as_ptr()).cct };
        Table {
            limit: cct.ccti_limit,
            // SAFETY: The size and alignment are asserted above, and any bytes are valid.
            entries: unsafe { &*(&raw const cct.entries).cast() },
        }
    }

    #[inline(always)]
    fn setting(self, sl: Sl) -> &'a Setting {
        // SAFETY: By the invariants, the settings are valid and unchanging for `'a`. The layout and
        // alignment are asserted above, and any bytes are valid.
        // PANIC: An `Sl` is less than `OPA_MAX_SLS`.
        unsafe { &*(&raw const (*self.0.as_ptr()).cong_setting.entries[sl.index()]).cast() }
    }
}

/// A port's congestion control agent.
///
/// # Invariants
///
/// For all of `'a`, `raw` points to the agent of a live port, `hfi1_cca_init` has set it up, and
/// this thread holds the RCU read lock.
#[derive(Clone, Copy)]
pub(super) struct Agent<'a> {
    raw: *mut bindings::hfi1_cca,
    _rcu: PhantomData<&'a ()>,
}

impl<'a> Agent<'a> {
    /// Wraps C's pointer.
    ///
    /// # Safety
    ///
    /// The type's invariants must hold for `raw`.
    #[inline]
    pub(super) unsafe fn from_raw(raw: *mut bindings::hfi1_cca) -> Self {
        // INVARIANT: The caller promises them.
        Self {
            raw,
            _rcu: PhantomData,
        }
    }

    /// Returns the subnet manager's latest rules, unless congestion control is off.
    #[inline(always)]
    fn rules(self) -> Option<Rules<'a>> {
        // SAFETY: `state` points into the live port. This is `rcu_dereference`, which is a
        // volatile read.
        let state = unsafe { (*self.raw).state.read_volatile() };
        // INVARIANT: RCU keeps `*state` for `'a`.
        Some(Rules(NonNull::new(state)?, PhantomData))
    }

    /// Returns the place of `sl`'s [`Throttle`], which is valid for `'a`.
    #[inline(always)]
    fn slot(self, sl: Sl) -> *mut u32 {
        // SAFETY: `raw` is valid.
        // PANIC: An `Sl` is less than `OPA_MAX_SLS`.
        unsafe { &raw mut (*self.raw).throttle[sl.index()] }
    }

    /// Returns the state of `sl`. Without the lock, it is one that `sl` had during the call.
    #[inline(always)]
    fn throttle(self, sl: Sl) -> Throttle {
        // SAFETY: The slot is valid. This is `READ_ONCE`, and pairs with the write in `apply`.
        Throttle::from_raw(unsafe { self.slot(sl).read_volatile() })
    }

    /// Returns the link as it is now. One that is down counts as the slowest, as in
    /// `active_egress_rate`.
    #[inline(always)]
    fn link(self) -> Link {
        // SAFETY: The three point into the live port. Their writers hold no lock of ours, so each
        // read is a `READ_ONCE`.
        let (max_len, speed, width) = unsafe {
            (
                (*self.raw).max_len.read_volatile(),
                (*self.raw).speed.read_volatile(),
                (*self.raw).width.read_volatile(),
            )
        };
        Link {
            max_len,
            speed: match speed.into() {
                bindings::OPA_LINK_SPEED_25G => Speed::Fast,
                _ => Speed::Slow,
            },
            // PANIC: The index is at most the last.
            width: WIDTHS[usize::from(width).min(WIDTHS.len() - 1)],
        }
    }

    /// Returns the census.
    ///
    /// # Safety
    ///
    /// The caller must hold the port's `cca_timer_lock`, and no other borrow of the census, for as
    /// long as it uses the result.
    #[inline(always)]
    unsafe fn census(self) -> &'a mut Census {
        // SAFETY: The lock protects the census. `Census` has its layout, as asserted above, and any
        // bytes are valid for it.
        unsafe { &mut *(&raw mut (*self.raw).census).cast() }
    }

    /// Carries out a step of `sl`, but for its timer.
    ///
    /// # Safety
    ///
    /// The caller must hold the port's `cca_timer_lock`.
    #[inline(always)]
    unsafe fn apply(self, sl: Sl, step: &Step, census: &Census, rules: Rules<'_>) {
        // SAFETY: The slot is valid, and its writers hold the lock. This is `WRITE_ONCE`.
        unsafe { self.slot(sl).write_volatile(step.throttle.into_raw()) };
        if step.set_gap {
            let gap = rules.table().gap(census.highest, self.link());
            // SAFETY: `raw` is the agent of a live port.
            unsafe { bindings::hfi1_cca_write_gap(self.raw, gap.0.into()) };
        }
    }

    /// Takes a BECN under the lock, and returns the state that it leaves `sl` in.
    // Inline, to share its caller's stack frame.
    #[inline(always)]
    fn raise(self, sl: Sl) -> Throttle {
        // SAFETY: `raw` is the agent of a live port.
        let flags = unsafe { bindings::hfi1_cca_lock(self.raw) };
        let mut throttle = self.throttle(sl);
        // Read under the lock, so that an older table's gap never follows a newer one's.
        if let Some(rules) = self.rules() {
            // SAFETY: We hold the lock.
            let census = unsafe { self.census() };
            let step = census.becn(throttle, rules.setting(sl), rules.table());
            if let Some(period) = step.timer {
                // SAFETY: The port has a timer for each `Sl`, and we hold the lock.
                unsafe { bindings::hfi1_cca_start_timer(self.raw, sl.get(), period.as_nanos()) };
            }
            // SAFETY: We hold the lock.
            unsafe { self.apply(sl, &step, census, rules) };
            throttle = step.throttle;
        }
        // SAFETY: We hold the lock, and `flags` came from taking it.
        unsafe { bindings::hfi1_cca_unlock(self.raw, flags) };
        throttle
    }

    /// Adds an event to the threshold log.
    #[inline(never)]
    fn log(self, sl: Sl, flow: Flow) {
        // SAFETY: `raw` is the agent of a live port.
        let flags = unsafe { bindings::hfi1_cca_lock_log(self.raw) };
        // SAFETY: The four point to distinct members of the live port, of these sizes, and we hold
        // the lock that protects them until `log` is gone.
        let log = unsafe {
            let raw = &(*self.raw).log;
            Log {
                sl_map: &mut *raw.sl_map.cast(),
                count: &mut *raw.count,
                next: &mut *raw.next.cast(),
                events: &mut *raw.events.cast::<[RawEvent; LOG_LEN]>(),
            }
        };
        // SAFETY: `ktime_get` may be called in any context but NMI.
        log.record(sl, flow, unsafe { bindings::ktime_get() }.unsigned_abs());
        // SAFETY: We hold the lock, and `flags` came from taking it.
        unsafe { bindings::hfi1_cca_unlock_log(self.raw, flags) };
    }

    /// Reacts to a BECN on `sl`. `flow` is called only if the BECN is logged.
    #[inline(always)]
    pub(super) fn becn(self, sl: Sl, flow: impl FnOnce() -> Flow) {
        let Some(rules) = self.rules() else {
            return;
        };
        // A BECN that changes nothing needs no lock: it takes effect at this read, before any
        // tick that is under way. So the CPUs of a congested port do not queue for the lock.
        let mut throttle = self.throttle(sl);
        if !throttle.is_saturated(rules.table()) {
            throttle = self.raise(sl);
        }
        if rules.setting(sl).logs(throttle) {
            self.log(sl, flow());
        }
    }
}

/// Lets the index of `sl` decay, and returns the nanoseconds to its next tick, or -1 for none.
///
/// # Safety
///
/// During the call, the invariants of [`Agent`] must hold for `cca`, and the caller must hold the
/// port's `cca_timer_lock`.
#[export]
unsafe extern "C" fn hfi1_rust_cca_tick(cca: *mut bindings::hfi1_cca, sl: u8) -> i64 {
    // C has a timer for `sl`, so it has no other bits.
    let sl = Sl::from_low_bits(sl);
    // SAFETY: The caller promises the invariants.
    let agent = unsafe { Agent::from_raw(cca) };
    let Some(rules) = agent.rules() else {
        return -1;
    };
    // SAFETY: The caller holds the lock.
    let census = unsafe { agent.census() };
    let step = census.tick(agent.throttle(sl), rules.setting(sl));
    let ns = step.timer.map_or(-1, |period| period.as_nanos().into());
    // SAFETY: The caller holds the lock.
    unsafe { agent.apply(sl, &step, census, rules) };
    ns
}
