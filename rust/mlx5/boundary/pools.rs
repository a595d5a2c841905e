// SPDX-License-Identifier: GPL-2.0

//! The entry points of the pool code: the operations for `ib_core`, and the functions for `mr.c`.

use kernel::{
    bindings,
    error::from_result,
    prelude::*,
    rdma::{
        access::AccessFlags,
        device::Device,
        frmr::{
            Handles,
            Key,
            Operations,
            Registration, //
        },
    },
};

use super::{
    nic::Mlx5,
    window, //
};
use crate::{
    mkey::CreateMkey,
    nic::Nic,
    pipeline,
    pool_key::{
        self,
        KernelKey,
        PoolKey,
        Tph,
        VendorKey, //
    },
};

impl Operations for Mlx5 {
    fn create(device: &Device<Self>, key: Key, handles: &mut Handles<'_>) -> Result {
        let mut cmd = CreateMkey::new(device, key.try_into()?)?;

        pipeline::create(device, &mut cmd, handles)
    }

    fn destroy(device: &Device<Self>, handles: &[u32]) {
        pipeline::destroy(device, handles);
    }

    fn build_key(device: &Device<Self>, key: Key) -> Result<Key> {
        PoolKey::for_user(device.caps(), key).map(Key::from)
    }
}

/// Sets up the pools.
///
/// # Safety
///
/// `device` must be an mlx5 device that has its UMR's PD and no pools. Whether or not this
/// succeeds, the caller must call [`mlx5r_rust_frmr_pools_cleanup`] before it frees that PD.
#[export]
pub(crate) unsafe extern "C" fn mlx5r_rust_frmr_pools_init(
    device: *mut bindings::ib_device,
) -> c_int {
    // SAFETY: By the safety requirements.
    let device = unsafe { Device::<Mlx5>::from_raw(device) };

    from_result(|| {
        // SAFETY: Without pools, nothing uses the window.
        unsafe { window::alloc(device) }?;
        // SAFETY: Nothing else sets up the pools, and the caller will clean them up.
        unsafe { Registration::new(device) }?.detach();
        Ok(0)
    })
}

/// Destroys the pools, or as much of them as was set up.
///
/// # Safety
///
/// `device` must be an mlx5 device that is not registered with `ib_core`.
#[export]
pub(crate) unsafe extern "C" fn mlx5r_rust_frmr_pools_cleanup(device: *mut bindings::ib_device) {
    // SAFETY: By the safety requirements.
    let device = unsafe { Device::<Mlx5>::from_raw(device) };

    // SAFETY: Any pools were detached by `mlx5r_rust_frmr_pools_init`, and an unregistered device
    // has no users.
    drop(unsafe { Registration::reattach(device) });
    // SAFETY: Without pools, nothing uses the window.
    unsafe { window::free(device) };
}

/// Writes to `key` the key of the pool that serves a memory region.
///
/// # Safety
///
/// `device` must be an mlx5 device, and `key` valid for writes.
#[export]
pub(crate) unsafe extern "C" fn mlx5r_rust_frmr_key(
    device: *mut bindings::ib_device,
    key: *mut bindings::ib_frmr_key,
    num_dma_blocks: usize,
    access_flags: c_int,
    ksm: bool,
    ats: bool,
    st_index: u16,
    ph: u8,
) -> c_int {
    // SAFETY: By the safety requirements.
    let device = unsafe { Device::<Mlx5>::from_raw(device) };

    from_result(|| {
        let pool = PoolKey {
            blocks: pool_key::blocks(num_dma_blocks)?,
            access: pool_key::fixed_access(device.caps(), AccessFlags::from_raw(access_flags)),
            ksm,
            ats,
            tph: Tph::new(ph, st_index)?,
        };
        // SAFETY: By the safety requirements.
        unsafe { key.write(Key::from(pool).into()) };
        Ok(0)
    })
}

/// Whether the keys of a pool hold KSMs.
///
/// # Safety
///
/// `key` must be valid for reads.
#[export]
pub(crate) unsafe extern "C" fn mlx5r_rust_frmr_key_is_ksm(
    key: *const bindings::ib_frmr_key,
) -> bool {
    // SAFETY: By the safety requirements.
    VendorKey::from(unsafe { (*key).vendor_key }).ksm()
}

/// Whether the keys of a pool carry a processing hint.
///
/// # Safety
///
/// `key` must be valid for reads.
#[export]
pub(crate) unsafe extern "C" fn mlx5r_rust_frmr_key_has_tph(
    key: *const bindings::ib_frmr_key,
) -> bool {
    // SAFETY: By the safety requirements.
    KernelKey::from(unsafe { (*key).kernel_vendor_key }).has_tph()
}
