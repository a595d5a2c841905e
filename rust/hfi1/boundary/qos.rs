// SPDX-License-Identifier: GPL-2.0

//! The entry points of the QoS map.
//!
//! C header: [`qos.h`](srctree/drivers/infiniband/hw/hfi1/rust/qos.h)

use core::slice;

use kernel::{
    bindings,
    num::casts::u32_as_usize,
    prelude::*, //
};

use crate::qos::{
    Map,
    Queues,
    NO_QOS_SHIFT, //
};

/// Shapes the map for C's description of the queues.
///
/// # Safety
///
/// `queues`, and `given` elements of its `per_vl`, must be valid and unchanged for `'a`.
unsafe fn shape<'a>(queues: *const bindings::hfi1_qos_queues) -> Option<Map<'a>> {
    // SAFETY: The caller promises that `queues` is valid.
    let queues = unsafe { &*queues };
    Map::new(Queues {
        // SAFETY: The caller promises that `given` elements are valid and unchanged for `'a`.
        per_vl: unsafe { slice::from_raw_parts(queues.per_vl, u32_as_usize(queues.given)) },
        vls: queues.vls,
        contexts: queues.contexts,
    })
}

/// Returns the number of entries that the map needs, or 0 for no QoS.
///
/// # Safety
///
/// `queues`, and `given` elements of its `per_vl`, must be valid and unchanged during the call.
#[export]
unsafe extern "C" fn hfi1_rust_qos_entries(queues: *const bindings::hfi1_qos_queues) -> u32 {
    // SAFETY: The caller's promise lasts as long as the map.
    unsafe { shape(queues) }.map_or(0, |map| map.entries().into())
}

/// Writes the map into `table` after the `used` entries, if there is to be QoS.
///
/// # Safety
///
/// As for [`hfi1_rust_qos_entries`]. `table` must point to `size` initialised bytes that nothing
/// else uses during the call.
#[export]
unsafe extern "C" fn hfi1_rust_qos_map(
    queues: *const bindings::hfi1_qos_queues,
    first_context: u8,
    table: *mut u8,
    size: usize,
    used: usize,
) -> bindings::hfi1_qos_rule {
    // SAFETY: The caller's promise lasts as long as the map.
    let map = unsafe { shape(queues) };
    // SAFETY: The caller lends us `size` initialised bytes.
    let table = unsafe { slice::from_raw_parts_mut(table, size) };

    // hfi1 keeps the table's own fill, and never gives out its last entry.
    let written = map.and_then(|map| {
        let room = table.split_last_mut()?.1.get_mut(used..)?;
        map.write(room, first_context, None)?;
        Some(map)
    });
    match written {
        Some(map) => bindings::hfi1_qos_rule {
            entries: map.entries().into(),
            sc_width: map.sc_width(),
            qpn_width: map.qpn_width(),
            qos_shift: map.qos_shift(),
        },
        None => bindings::hfi1_qos_rule {
            qos_shift: NO_QOS_SHIFT,
            ..Default::default()
        },
    }
}
