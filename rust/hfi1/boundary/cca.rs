// SPDX-License-Identifier: GPL-2.0

//! The entry points of the congestion control agent, and its access to the port.
//!
//! C header: [`cca.h`](srctree/drivers/infiniband/hw/hfi1/rust/cca.h)

use core::{
    marker::PhantomData,
    mem::offset_of, //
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

const NO_STEP: bindings::hfi1_cca_step = bindings::hfi1_cca_step {
    gap: -1,
    timer_ns: -1,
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

    /// Returns the subnet manager's latest table, and its settings for `sl`, unless congestion
    /// control is off.
    #[inline(always)]
    fn rules(self, sl: Sl) -> Option<(Table<'a>, &'a Setting)> {
        // SAFETY: `state` points into the live port. This is `rcu_dereference`, which is a
        // volatile read.
        let state = unsafe { (*self.raw).state.read_volatile() };
        if state.is_null() {
            return None;
        }
        // SAFETY: RCU keeps `*state` for `'a`, and only its `rcu` member changes once it is
        // published. The layouts and alignments are asserted above, and any bytes are valid.
        let (limit, entries, settings) = unsafe {
            (
                (*state).cct.ccti_limit,
                &*(&raw const (*state).cct.entries).cast(),
                &*(&raw const (*state).cong_setting.entries).cast::<[Setting; Sl::COUNT]>(),
            )
        };
        Some((Table { limit, entries }, settings.get(sl.index())?))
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
        // SAFETY: The slot is valid. This is `READ_ONCE`, and pairs with the write in `step`.
        Throttle::from_raw(unsafe { self.slot(sl).read_volatile() })
    }

    /// Lets `decide` move `sl`, and returns what C is to do about it.
    ///
    /// # Safety
    ///
    /// The caller must hold the port's `cca_timer_lock`.
    #[inline(always)]
    unsafe fn step(
        self,
        sl: u8,
        link: Link,
        decide: impl FnOnce(&mut Census, Throttle, &Setting, Table<'_>, Link) -> Step,
    ) -> bindings::hfi1_cca_step {
        // C has a timer for `sl`, so it has no other bits.
        let sl = Sl::from_low_bits(sl);
        // Read under the lock, so that an older table's gap never follows a newer one's.
        let Some((table, setting)) = self.rules(sl) else {
            return NO_STEP;
        };
        // SAFETY: The caller holds the lock that protects the census. `Census` has its layout, as
        // asserted above, and any bytes are valid for it.
        let census = unsafe { &mut *(&raw mut (*self.raw).census).cast() };
        let step = decide(census, self.throttle(sl), setting, table, link);
        // SAFETY: The slot is valid, and its writers hold the lock. This is `WRITE_ONCE`.
        unsafe { self.slot(sl).write_volatile(step.throttle.into_raw()) };
        bindings::hfi1_cca_step {
            gap: step.gap.map_or(NO_STEP.gap, |gap| gap.0.into()),
            timer_ns: step
                .timer
                .map_or(NO_STEP.timer_ns, |period| period.as_nanos().into()),
        }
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
        let Some((table, setting)) = self.rules(sl) else {
            return;
        };
        // A BECN that changes nothing needs no lock: it takes effect at this read, before any
        // tick that is under way. So the CPUs of a congested port do not queue for the lock.
        let mut throttle = self.throttle(sl);
        if !throttle.is_saturated(table) {
            // SAFETY: `raw` is the agent of a live port, which has a timer for each `Sl`, and we
            // hold the RCU read lock.
            throttle = unsafe { bindings::hfi1_cca_raise(self.raw, sl.get()) }.into();
        }
        if setting.logs(throttle) {
            self.log(sl, flow());
        }
    }
}

/// A link that is down counts as the slowest, as in `active_egress_rate`.
#[inline(always)]
fn link(max_len: u32, speed: u16, width: u16) -> Link {
    Link {
        max_len,
        speed: match speed.into() {
            bindings::OPA_LINK_SPEED_25G => Speed::Fast,
            _ => Speed::Slow,
        },
        width: match width.into() {
            bindings::OPA_LINK_WIDTH_4X => Width::X4,
            bindings::OPA_LINK_WIDTH_3X => Width::X3,
            bindings::OPA_LINK_WIDTH_2X => Width::X2,
            _ => Width::X1,
        },
    }
}

/// Raises the index of `sl`.
///
/// # Safety
///
/// During the call, the invariants of [`Agent`] must hold for `cca`, and the caller must hold the
/// port's `cca_timer_lock`.
#[export]
unsafe extern "C" fn hfi1_rust_cca_becn(
    cca: *mut bindings::hfi1_cca,
    sl: u8,
    max_len: u32,
    speed: u16,
    width: u16,
) -> bindings::hfi1_cca_step {
    // SAFETY: The caller promises the invariants and the lock.
    unsafe { Agent::from_raw(cca).step(sl, link(max_len, speed, width), Census::becn) }
}

/// Lets the index of `sl` decay.
///
/// # Safety
///
/// As for [`hfi1_rust_cca_becn`].
#[export]
unsafe extern "C" fn hfi1_rust_cca_tick(
    cca: *mut bindings::hfi1_cca,
    sl: u8,
    max_len: u32,
    speed: u16,
    width: u16,
) -> bindings::hfi1_cca_step {
    // SAFETY: The caller promises the invariants and the lock.
    unsafe { Agent::from_raw(cca).step(sl, link(max_len, speed, width), Census::tick) }
}
