// SPDX-License-Identifier: GPL-2.0

//! The real device behind [`Nic`].

use kernel::{
    bindings,
    error::to_result,
    prelude::*,
    rdma::device::Device, //
};

use crate::nic::{
    Caps,
    Nic,
    Out,
    Reply, //
};

/// Marks the devices of `mlx5_ib`: a [`Device<Mlx5>`] is part of a `struct mlx5_ib_dev`.
///
/// # Invariants
///
/// The boundary lends one to the logic only during a pool operation, so the pools and all that
/// they rest on exist meanwhile.
pub(super) struct Mlx5;

/// The dwords with which every command starts, and which `mlx5_core` reads whatever the length.
pub(super) type Header = [u32; 2];

/// Returns the core device, which outlives `device`.
pub(super) fn mdev(device: &Device<Mlx5>) -> *mut bindings::mlx5_core_dev {
    // SAFETY: `device` is an mlx5 device.
    unsafe { bindings::mlx5r_glue_mdev(device.as_raw()) }
}

/// Returns the header of `command`, and its size in bytes.
pub(super) fn header_and_size(command: &[u32]) -> Result<(Header, c_int)> {
    let header = command.first_chunk().ok_or(EINVAL)?;

    Ok((*header, size_of_val(command).try_into()?))
}

// CAST: A few bytes.
pub(super) const OUT_SIZE: c_int = size_of::<Out>() as c_int;

impl Nic for Device<Mlx5> {
    fn caps(&self) -> &Caps {
        // CAST: A small constant.
        const GENERAL: usize = bindings::mlx5_cap_type_MLX5_CAP_GENERAL as usize;

        // SAFETY: `mlx5_core` allocates and writes the general capabilities before it adds the IB
        // device. `cur` has room for any kind of them, and `Caps` is transparent over its dwords.
        unsafe { &*(&raw const (*(*mdev(self)).caps.hca[GENERAL]).cur).cast() }
    }

    fn pci_relaxed_ordering(&self) -> bool {
        // SAFETY: A core device holds its PCI device.
        unsafe { bindings::pcie_relaxed_ordering_enabled((*mdev(self)).pdev) }
    }

    fn umr_pdn(&self) -> u32 {
        // SAFETY: `self` is an mlx5 device. Only pool operations get here, and the UMR's PD is
        // allocated before the pools and freed after them.
        unsafe { bindings::mlx5r_glue_umr_pdn(self.as_raw()) }
    }

    fn next_variant(&self) -> u8 {
        // SAFETY: `self` is an mlx5 device.
        unsafe { bindings::mlx5r_glue_next_mkey_variant(self.as_raw()) }
    }

    fn exec(&self, command: &[u32]) -> Reply {
        let mut out = Out::default();
        let result = header_and_size(command).and_then(|(_, size)| {
            // SAFETY: `command` has `size` bytes, a header among them, and is only read. `out` has
            // `OUT_SIZE` bytes. The device works on copies, so neither is used after the call.
            to_result(unsafe {
                bindings::mlx5_cmd_exec(
                    mdev(self),
                    command.as_ptr().cast_mut().cast(),
                    size,
                    out.as_mut_ptr().cast(),
                    OUT_SIZE,
                )
            })
        });
        Reply { result, out }
    }

    fn warn_lost(&self, mkey: u32, error: Error) {
        // SAFETY: This only prints its arguments.
        unsafe { bindings::mlx5r_glue_warn_mkey_lost(mkey, error.to_errno()) };
    }
}
