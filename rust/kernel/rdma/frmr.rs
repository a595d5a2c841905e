// SPDX-License-Identifier: GPL-2.0

//! Pools of fast registration memory region (FRMR) handles.
//!
//! Asking a device for a memory region's handle is slow, so `ib_core` keeps spare ones in pools,
//! one pool for each [`Key`]. A driver implements [`Operations`] to make and destroy them, and
//! holds a [`Registration`].
//!
//! `ib_core` may be a module. Whatever calls it from here is generic, and so is compiled into the
//! driver.
//!
//! C header: [`include/rdma/frmr_pools.h`](srctree/include/rdma/frmr_pools.h)

use super::{
    access::AccessFlags,
    device::Device, //
};
use crate::{
    bindings,
    error::{
        from_result,
        to_result, //
    },
    prelude::*,
};
use core::{
    mem,
    slice, //
};

/// What all handles of a pool have in common.
///
/// # Examples
///
/// ```
/// use kernel::{bindings, rdma::{access::Access, frmr::Key}};
///
/// let key = Key {
///     vendor_key: 1,
///     kernel_vendor_key: 0x2_0005,
///     num_dma_blocks: 8,
///     access: Access::RelaxedOrdering.into(),
///     ats: true,
/// };
/// let raw = bindings::ib_frmr_key::from(key);
/// assert_eq!((raw.num_dma_blocks, raw.access_flags, raw.ats()), (8, 0x10_0000, 1));
/// assert_eq!(Key::from(raw), key);
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Key {
    /// Properties that the driver defines and user space may ask for.
    pub vendor_key: u64,
    /// Properties that the driver defines and keeps to itself. User space can only pin pools in
    /// which this is zero.
    pub kernel_vendor_key: u64,
    /// The number of DMA blocks that a handle can map.
    pub num_dma_blocks: usize,
    /// The access flags that are fixed when a handle is made.
    pub access: AccessFlags,
    /// Whether the device uses PCIe address translation services.
    pub ats: bool,
}

impl From<bindings::ib_frmr_key> for Key {
    #[inline]
    fn from(raw: bindings::ib_frmr_key) -> Self {
        Self {
            vendor_key: raw.vendor_key,
            kernel_vendor_key: raw.kernel_vendor_key,
            num_dma_blocks: raw.num_dma_blocks,
            access: AccessFlags::from_raw(raw.access_flags),
            ats: raw.ats() != 0,
        }
    }
}

impl From<Key> for bindings::ib_frmr_key {
    #[inline]
    fn from(key: Key) -> Self {
        let mut raw = Self {
            vendor_key: key.vendor_key,
            kernel_vendor_key: key.kernel_vendor_key,
            num_dma_blocks: key.num_dma_blocks,
            access_flags: key.access.into_raw(),
            ..Default::default()
        };
        raw.set_ats(key.ats.into());
        raw
    }
}

/// Collects the handles that a driver makes, so that it need not keep count for a rollback.
pub struct Handles<'a> {
    buffer: &'a mut [u32],
    made: usize,
}

impl Handles<'_> {
    /// Has `create` fill all of `buffer`, or else has `destroy` undo what it did, newest first.
    ///
    /// Returns the error of `create`, or [`EIO`] if it claims success with handles missing. An
    /// empty buffer is full already.
    ///
    /// # Examples
    ///
    /// ```
    /// use kernel::rdma::frmr::Handles;
    ///
    /// let mut buffer = [0; 3];
    /// let mut undone = false;
    /// let create_two = |handles: &mut Handles<'_>| {
    ///     handles.push(10)?;
    ///     handles.push(11)
    /// };
    ///
    /// Handles::fill(&mut buffer[..2], create_two, |_| undone = true)?;
    /// assert_eq!((buffer, undone), ([10, 11, 0], false));
    ///
    /// let result = Handles::fill(&mut buffer, create_two, |made| undone = made == [11, 10]);
    /// assert_eq!((result, undone), (Err(EIO), true));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn fill(
        buffer: &mut [u32],
        create: impl FnOnce(&mut Handles<'_>) -> Result,
        destroy: impl FnOnce(&[u32]),
    ) -> Result {
        let mut handles = Handles { buffer, made: 0 };
        let error = match create(&mut handles) {
            Ok(()) if handles.missing() == 0 => return Ok(()),
            Ok(()) => EIO,
            Err(error) => error,
        };
        if let Some(made) = handles.buffer.get_mut(..handles.made) {
            made.reverse();
            destroy(made);
        }
        Err(error)
    }

    /// Returns the number of handles that are still to be made.
    #[inline]
    pub fn missing(&self) -> usize {
        self.buffer.len() - self.made
    }

    /// Takes over a new handle. Fails with [`ENOSPC`] if none is missing.
    #[inline]
    pub fn push(&mut self, handle: u32) -> Result {
        *self.buffer.get_mut(self.made).ok_or(ENOSPC)? = handle;
        self.made += 1;
        Ok(())
    }
}

/// A driver's side of the pools. Each operation may sleep, and may run on many CPUs at once.
///
/// # Examples
///
/// ```no_run
/// use kernel::rdma::{device::Device, frmr::{Handles, Key, Operations}};
///
/// struct MyDriver;
/// # fn alloc_handle(_: &Device<MyDriver>, _: usize) -> Result<u32> { Err(ENODEV) }
/// # fn free_handle(_: &Device<MyDriver>, _: u32) {}
///
/// impl Operations for MyDriver {
///     fn create(device: &Device<Self>, key: Key, handles: &mut Handles<'_>) -> Result {
///         while handles.missing() > 0 {
///             handles.push(alloc_handle(device, key.num_dma_blocks)?)?;
///         }
///         Ok(())
///     }
///
///     fn destroy(device: &Device<Self>, handles: &[u32]) {
///         handles.iter().for_each(|&handle| free_handle(device, handle));
///     }
/// }
/// ```
pub trait Operations: Sized {
    /// Makes the missing handles for the pool `key`, and pushes each as soon as it exists.
    ///
    /// On an error, those that were pushed are passed to [`Operations::destroy`].
    fn create(device: &Device<Self>, key: Key, handles: &mut Handles<'_>) -> Result;

    /// Destroys `handles`.
    ///
    /// This is also called when memory has run out, so it must not depend on an allocation.
    fn destroy(device: &Device<Self>, handles: &[u32]);

    /// Checks a key from user space, and returns the key of the pool that serves it.
    ///
    /// By default, keys are used as they come.
    fn build_key(_device: &Device<Self>, key: Key) -> Result<Key> {
        Ok(key)
    }
}

/// The pools of a device. Dropping this destroys them, and every handle in them.
///
/// # Invariants
///
/// The device has pools with the operations of `T`, and `self` alone may clean them up.
#[must_use = "the pools are destroyed when the registration is dropped"]
pub struct Registration<'a, T: Operations>(&'a Device<T>);

impl<'a, T: Operations> Registration<'a, T> {
    const OPS: &'static bindings::ib_frmr_pool_ops = &bindings::ib_frmr_pool_ops {
        create_frmrs: Some(Self::create_frmrs),
        destroy_frmrs: Some(Self::destroy_frmrs),
        build_key: Some(Self::build_key),
    };

    /// Gives `device` its pools. Fails with [`EEXIST`] if it has them already.
    ///
    /// # Safety
    ///
    /// `ib_core` neither locks nor counts references to the pools, so:
    ///
    /// - Nothing else may set up or clean up the pools of `device` during this call, or until the
    ///   registration is dropped.
    /// - When it is dropped, every handle must be back in its pool, and nothing may use the pools
    ///   any more. Both hold once `ib_unregister_device()` has returned.
    /// - It must be dropped before `device` is freed and before the module of `T` is unloaded.
    pub unsafe fn new(device: &'a Device<T>) -> Result<Self> {
        // SAFETY: The caller rules out a concurrent set-up or cleanup.
        if unsafe { Self::has_pools(device) } {
            return Err(EEXIST);
        }
        // SAFETY: `device` is valid and has no pools. `OPS` lives as long as the module of `T`.
        to_result(unsafe { bindings::ib_frmr_pools_init(device.as_raw(), Self::OPS) })?;
        // INVARIANT: The pools were just made, with the operations of `T`.
        Ok(Self(device))
    }

    /// Leaves the pools with the device, for a driver whose life cycle is run by C.
    pub fn detach(self) {
        mem::forget(self);
    }

    /// Takes back what [`Registration::detach`] left with `device`, if anything.
    ///
    /// # Safety
    ///
    /// If `device` has pools, they must come from a detached `Registration<T>` that has not been
    /// taken back yet. The requirements of [`Registration::new`] continue to apply.
    pub unsafe fn reattach(device: &'a Device<T>) -> Option<Self> {
        // SAFETY: The caller rules out a concurrent set-up or cleanup.
        let has_pools = unsafe { Self::has_pools(device) };
        // INVARIANT: By the safety requirements.
        has_pools.then(|| Self(device))
    }

    /// # Safety
    ///
    /// The pools of `device` must not be set up or cleaned up during the call.
    unsafe fn has_pools(device: &Device<T>) -> bool {
        // SAFETY: `device` is valid, and only set-up and cleanup write this field.
        !unsafe { (*device.as_raw()).frmr_pools }.is_null()
    }

    /// # Safety
    ///
    /// `device` must be a device of `T`, `key` valid for reads, and `handles` non-null and valid
    /// for `count` writes, with no other user during the call.
    unsafe extern "C" fn create_frmrs(
        device: *mut bindings::ib_device,
        key: *mut bindings::ib_frmr_key,
        handles: *mut u32,
        count: u32,
    ) -> c_int {
        // SAFETY: By the safety requirements.
        let (device, key) = unsafe { (Device::from_raw(device), Key::from(*key)) };
        // SAFETY: `handles` is ours, with room for `count` elements. They may be uninitialised,
        // which a slice does not allow, so they are cleared first.
        let buffer = unsafe {
            handles.write_bytes(0, count as usize);
            slice::from_raw_parts_mut(handles, count as usize)
        };
        from_result(|| {
            Handles::fill(
                buffer,
                |handles| T::create(device, key, handles),
                |made| T::destroy(device, made),
            )?;
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// `device` must be a device of `T`, and `handles` non-null and valid for `count` reads.
    unsafe extern "C" fn destroy_frmrs(
        device: *mut bindings::ib_device,
        handles: *mut u32,
        count: u32,
    ) {
        // SAFETY: By the safety requirements.
        let device = unsafe { Device::from_raw(device) };
        // SAFETY: By the safety requirements. The handles have left their pool, so nothing writes
        // to them.
        let handles = unsafe { slice::from_raw_parts(handles, count as usize) };
        T::destroy(device, handles);
    }

    /// # Safety
    ///
    /// `device` must be a device of `T`, `key` valid for reads, and `out` valid for writes.
    unsafe extern "C" fn build_key(
        device: *mut bindings::ib_device,
        key: *const bindings::ib_frmr_key,
        out: *mut bindings::ib_frmr_key,
    ) -> c_int {
        // SAFETY: By the safety requirements.
        let (device, key) = unsafe { (Device::from_raw(device), Key::from(*key)) };
        from_result(|| {
            let key = T::build_key(device, key)?;
            // SAFETY: By the safety requirements.
            unsafe { out.write(key.into()) };
            Ok(0)
        })
    }
}

impl<T: Operations> Drop for Registration<'_, T> {
    fn drop(&mut self) {
        // SAFETY: The pools are ours by the type invariants, and idle by the safety requirements
        // of `new`.
        unsafe { bindings::ib_frmr_pools_cleanup(self.0.as_raw()) };
    }
}
