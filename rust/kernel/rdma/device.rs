// SPDX-License-Identifier: GPL-2.0

//! RDMA devices.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::{
    bindings,
    types::Opaque, //
};
use core::marker::PhantomData;

/// An RDMA device of the driver `T`.
///
/// `T` lets a driver tell its own devices from all others, and so find the structure in which it
/// has embedded the `struct ib_device`.
///
/// # Invariants
///
/// The first field is a valid `struct ib_device` that the driver `T` has allocated.
///
/// # Examples
///
/// A function that the C part of a driver calls:
///
/// ```no_run
/// use kernel::{bindings, rdma::device::Device};
///
/// struct MyDriver;
///
/// fn start(_device: &Device<MyDriver>) {}
///
/// /// # Safety
/// ///
/// /// `device` must be a device of `MyDriver` that stays valid during the call.
/// unsafe extern "C" fn my_driver_start(device: *mut bindings::ib_device) {
///     // SAFETY: By the safety requirements of this function.
///     start(unsafe { Device::from_raw(device) });
/// }
/// ```
#[repr(transparent)]
pub struct Device<T>(Opaque<bindings::ib_device>, PhantomData<fn(T) -> T>);

impl<T> Device<T> {
    /// Borrows a C device.
    ///
    /// # Safety
    ///
    /// `ptr` must point to a `struct ib_device` that the driver `T` has allocated, and that stays
    /// valid for `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(ptr: *mut bindings::ib_device) -> &'a Self {
        // INVARIANT: By the safety requirements.
        // SAFETY: `Self` is transparent over `struct ib_device`, and `ptr` is valid for `'a`.
        unsafe { &*ptr.cast() }
    }

    /// Returns the C device.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.get()
    }
}

// SAFETY: `ib_core` uses a device from any thread, and `&Device<T>` gives no access to a `T`.
unsafe impl<T> Sync for Device<T> {}
