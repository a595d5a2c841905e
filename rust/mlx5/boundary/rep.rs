// SPDX-License-Identifier: GPL-2.0

//! The entry points of [`crate::rep`], called from `rep_glue.c`.

use kernel::{
    bindings,
    prelude::*, //
};

use crate::rep::{
    ESwitch,
    Lag,
    Port,
    PortTable,
    Role,
    Vport, //
};

// CAST: The constant is 8.
const PEERS: usize = bindings::MLX5_MAX_PORTS as usize - 1;

impl From<bindings::mlx5_ib_rep_eswitch> for ESwitch {
    fn from(raw: bindings::mlx5_ib_rep_eswitch) -> Self {
        Self {
            seq: raw.seq,
            vports: raw.vports,
            role: Role::new(raw.shared_fdb, raw.master, raw.mpesw),
        }
    }
}

impl From<bindings::mlx5_ib_rep_lag> for Lag<PEERS> {
    fn from(raw: bindings::mlx5_ib_rep_lag) -> Self {
        Self {
            own: raw.own.into(),
            peers: raw.peers.map(ESwitch::from),
        }
    }
}

/// # Safety
///
/// `ibdev` must be valid, and have `count` ports, for as long as the result is used. Its `holder`
/// must be given no port of another table.
unsafe fn port_table(
    ibdev: *const bindings::mlx5_ib_dev,
    count: u32,
) -> PortTable<impl Fn(Port) -> Option<*const bindings::mlx5_eswitch_rep>> {
    let holder = move |port: Port| {
        // SAFETY: `ibdev` is valid, and the slot is less than `count` by the invariant of `Port`.
        let rep = unsafe { bindings::mlx5_ib_rep_in_slot(ibdev, port.slot()) };

        (!rep.is_null()).then_some(rep)
    };

    PortTable { count, holder }
}

/// Hands a port, or the error, to C.
///
/// # Safety
///
/// `slot` and `number` must be valid for writes.
unsafe fn reply(port: Result<Port>, slot: *mut u32, number: *mut u32) -> c_int {
    match port {
        Ok(port) => {
            // SAFETY: Both are valid for writes, as the caller promises.
            unsafe {
                slot.write(port.slot());
                number.write(port.number());
            }
            0
        }
        Err(error) => error.to_errno(),
    }
}

/// Returns the number of ports that the IB device of `lag` needs.
///
/// # Safety
///
/// `lag` must be valid for reads.
#[export]
unsafe extern "C" fn mlx5_ib_rust_rep_num_ports(lag: *const bindings::mlx5_ib_rep_lag) -> u32 {
    // SAFETY: `lag` is valid for reads, as the caller promises.
    Lag::from(unsafe { *lag }).port_count()
}

/// Chooses the port of a representor that is loading.
///
/// # Safety
///
/// `ibdev` must be valid and have `num_ports` ports, `lag` must be valid for reads, and `slot` and
/// `number` for writes.
#[export]
unsafe extern "C" fn mlx5_ib_rust_rep_place(
    ibdev: *const bindings::mlx5_ib_dev,
    num_ports: u32,
    lag: *const bindings::mlx5_ib_rep_lag,
    index: u16,
    uplink_index: u16,
    slot: *mut u32,
    number: *mut u32,
) -> c_int {
    // SAFETY: The caller vouches for both pointers and the count; the table ends with this call.
    let (table, lag) = unsafe { (port_table(ibdev, num_ports), Lag::from(*lag)) };
    let vport = Vport {
        index,
        uplink_index,
    };
    let port = table.place(&lag, vport);

    // SAFETY: Both are valid for writes, as the caller promises.
    unsafe { reply(port, slot, number) }
}

/// Finds the port of a representor that is unloading.
///
/// # Safety
///
/// `ibdev` must be valid and have `num_ports` ports, and `slot` and `number` must be valid for
/// writes.
#[export]
unsafe extern "C" fn mlx5_ib_rust_rep_find(
    ibdev: *const bindings::mlx5_ib_dev,
    num_ports: u32,
    rep: *const bindings::mlx5_eswitch_rep,
    vport_index: u16,
    slot: *mut u32,
    number: *mut u32,
) -> c_int {
    // SAFETY: The caller vouches for the pointer and the count; the table ends with this call.
    let table = unsafe { port_table(ibdev, num_ports) };
    let port = table.find(rep, vport_index).ok_or(ENOENT);

    // SAFETY: Both are valid for writes, as the caller promises.
    unsafe { reply(port, slot, number) }
}
