// SPDX-License-Identifier: GPL-2.0

//! Access flags of memory regions.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::{
    bindings,
    ffi::c_int,
    impl_flags, //
};

impl_flags!(
    /// A set of [`Access`] flags.
    ///
    /// # Examples
    ///
    /// ```
    /// use kernel::rdma::access::{Access, AccessFlags};
    ///
    /// let access = Access::LocalWrite | Access::RemoteRead;
    /// assert!(access.contains(Access::RemoteRead));
    /// assert!(!access.contains(Access::RemoteWrite));
    /// assert_eq!(access.into_raw(), 0x5);
    ///
    /// // User space may pass optional flags that this kernel has no name for.
    /// let access = AccessFlags::from_raw(0x30_0000);
    /// assert!(access.contains(Access::RelaxedOrdering));
    /// assert_eq!(access.into_raw(), 0x30_0000);
    /// ```
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct AccessFlags(u32);

    /// A right or property of a memory region: one flag of `enum ib_access_flags`.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub enum Access {
        /// The local device may write.
        LocalWrite = bindings::ib_access_flags_IB_ACCESS_LOCAL_WRITE,
        /// A peer may write.
        RemoteWrite = bindings::ib_access_flags_IB_ACCESS_REMOTE_WRITE,
        /// A peer may read.
        RemoteRead = bindings::ib_access_flags_IB_ACCESS_REMOTE_READ,
        /// A peer may carry out atomic operations.
        RemoteAtomic = bindings::ib_access_flags_IB_ACCESS_REMOTE_ATOMIC,
        /// Memory windows may be bound to the region.
        MwBind = bindings::ib_access_flags_IB_ACCESS_MW_BIND,
        /// Addresses are offsets from the start of the region.
        ZeroBased = bindings::ib_access_flags_IB_ZERO_BASED,
        /// Pages are faulted in on demand.
        OnDemand = bindings::ib_access_flags_IB_ACCESS_ON_DEMAND,
        /// The region consists of huge pages.
        HugeTlb = bindings::ib_access_flags_IB_ACCESS_HUGETLB,
        /// A peer may flush to global visibility.
        FlushGlobal = bindings::ib_access_flags_IB_ACCESS_FLUSH_GLOBAL,
        /// A peer may flush to persistence.
        FlushPersistent = bindings::ib_access_flags_IB_ACCESS_FLUSH_PERSISTENT,
        /// The device may use PCIe relaxed ordering.
        RelaxedOrdering = bindings::ib_access_flags_IB_ACCESS_RELAXED_ORDERING,
    }
);

impl AccessFlags {
    /// Takes the `int` in which C keeps the flags. Bits without a name are kept.
    #[inline]
    pub const fn from_raw(flags: c_int) -> Self {
        // CAST: The same 32 bits.
        Self(flags as u32)
    }

    /// Returns the `int` in which C keeps the flags.
    #[inline]
    pub const fn into_raw(self) -> c_int {
        // CAST: The same 32 bits.
        self.0 as c_int
    }
}
