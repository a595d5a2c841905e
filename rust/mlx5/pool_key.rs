// SPDX-License-Identifier: GPL-2.0

//! The key of an FRMR pool: all that is fixed when an mkey is created, as UMR cannot change it.

use core::num::NonZeroU32;

use kernel::{
    bitfield,
    num::Bounded,
    prelude::*,
    rdma::{
        access::{
            Access,
            AccessFlags, //
        },
        frmr, //
    },
};

use crate::{
    ifc::field,
    nic::Caps, //
};

bitfield! {
    /// [`frmr::Key::vendor_key`], which user space sees.
    pub(crate) struct VendorKey(u64) {
        63:1 reserved;
        /// The translation entries are KSMs, not MTTs.
        0:0 ksm => bool;
    }
}

bitfield! {
    /// [`frmr::Key::kernel_vendor_key`].
    pub(crate) struct KernelKey(u64) {
        63:24 reserved;
        /// The processing hint, after [`swap_ph`].
        23:16 ph => u8;
        /// The steering tag index.
        15:0 st_index => u16;
    }
}

/// `MLX5_IB_NO_PH`
const NO_PH: u8 = 0xff;

/// `MLX5_MAX_UMR_PAGES`: as far as UMR reaches without `umr_extended_translation_offset`.
const MAX_UMR_BLOCKS: u32 = 1 << 16;

/// Swaps hint 0 and [`NO_PH`], so that a zero key means no TPH. It is its own inverse.
fn swap_ph(ph: u8) -> u8 {
    match ph {
        0 => NO_PH,
        NO_PH => 0,
        _ => ph,
    }
}

/// PCIe TLP processing hints, each as wide as its field in the mkey context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tph {
    pub(crate) ph: Bounded<u8, 2>,
    /// Zero for no steering tag.
    pub(crate) st_index: u8,
}

impl Tph {
    /// Takes the pair that `mr.c` passes around. A steering tag needs a hint.
    pub(crate) fn new(ph: u8, st_index: u16) -> Result<Option<Self>> {
        if (ph, st_index) == (NO_PH, 0) {
            return Ok(None);
        }
        Ok(Some(Self {
            ph: Bounded::try_new(ph).ok_or(EINVAL)?,
            st_index: st_index.try_into().map_err(|_| EINVAL)?,
        }))
    }
}

impl KernelKey {
    fn pack(tph: Option<Tph>) -> Self {
        let (ph, st_index) = tph.map_or((NO_PH, 0), |tph| (tph.ph.get(), tph.st_index));

        Self::zeroed()
            .with_ph(swap_ph(ph))
            .with_st_index(st_index.into())
    }

    fn unpack(self) -> Result<Option<Tph>> {
        if self.reserved() != 0 {
            return Err(EINVAL);
        }
        Tph::new(swap_ph(self.ph()), self.st_index())
    }

    /// Whether the pool's keys carry a hint.
    pub(crate) fn has_tph(self) -> bool {
        swap_ph(self.ph()) != NO_PH
    }
}

/// An unpacked [`frmr::Key`]. Every value of this type fits an mkey context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PoolKey {
    pub(crate) blocks: NonZeroU32,
    pub(crate) access: AccessFlags,
    pub(crate) ksm: bool,
    pub(crate) ats: bool,
    pub(crate) tph: Option<Tph>,
}

/// Checks a number of DMA blocks. The context counts them in 32 bits.
pub(crate) fn blocks(count: usize) -> Result<NonZeroU32> {
    NonZeroU32::new(count.try_into().map_err(|_| EOPNOTSUPP)?).ok_or(EINVAL)
}

/// Returns the part of `access` that UMR cannot change, and that therefore tells pools apart.
pub(crate) fn fixed_access(caps: &Caps, access: AccessFlags) -> AccessFlags {
    let atomic = caps.flag(field!(cmd_hca_cap, atomic))
        && caps.flag(field!(cmd_hca_cap, umr_modify_atomic_disabled));
    let relaxed_write = caps.flag(field!(cmd_hca_cap, relaxed_ordering_write))
        && !caps.flag(field!(cmd_hca_cap, relaxed_ordering_write_umr));
    let relaxed_read = (caps.flag(field!(cmd_hca_cap, relaxed_ordering_read))
        || caps.flag(field!(cmd_hca_cap, relaxed_ordering_read_pci_enabled)))
        && !caps.flag(field!(cmd_hca_cap, relaxed_ordering_read_umr));

    let mut fixed = AccessFlags::empty();
    if atomic {
        fixed |= Access::RemoteAtomic;
    }
    if relaxed_write || relaxed_read {
        fixed |= Access::RelaxedOrdering;
    }
    access & fixed
}

impl PoolKey {
    /// Returns the pool that serves a key from user space, if the device can make such mkeys.
    pub(crate) fn for_user(caps: &Caps, key: frmr::Key) -> Result<Self> {
        let key = Self::try_from(key)?;
        let extended = caps.flag(field!(cmd_hca_cap, umr_extended_translation_offset));

        if key.blocks.get() > MAX_UMR_BLOCKS && !extended {
            return Err(EOPNOTSUPP);
        }
        if key.ats && !caps.flag(field!(cmd_hca_cap, ats)) {
            return Err(EOPNOTSUPP);
        }
        Ok(Self {
            access: fixed_access(caps, key.access),
            tph: None,
            ..key
        })
    }
}

impl From<PoolKey> for frmr::Key {
    fn from(key: PoolKey) -> Self {
        Self {
            vendor_key: VendorKey::zeroed().with_ksm(key.ksm).into(),
            kernel_vendor_key: KernelKey::pack(key.tph).into(),
            // CAST: `usize` has at least 32 bits.
            num_dma_blocks: key.blocks.get() as usize,
            access: key.access,
            ats: key.ats,
        }
    }
}

impl TryFrom<frmr::Key> for PoolKey {
    type Error = Error;

    fn try_from(key: frmr::Key) -> Result<Self> {
        let blocks = blocks(key.num_dma_blocks)?;
        let vendor_key = VendorKey::from(key.vendor_key);

        if vendor_key.reserved() != 0 {
            return Err(EOPNOTSUPP);
        }
        Ok(Self {
            blocks,
            access: key.access,
            ksm: vendor_key.ksm(),
            ats: key.ats,
            tph: KernelKey::from(key.kernel_vendor_key).unpack()?,
        })
    }
}
