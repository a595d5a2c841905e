// SPDX-License-Identifier: GPL-2.0

//! Creation and destruction of the mkeys in a pool, one command at a time.

use kernel::{
    bitfield,
    page::PAGE_SHIFT,
    prelude::*,
    rdma::{
        access::Access,
        frmr::Handles, //
    },
};

use crate::{
    ifc::{
        self,
        field,
        Const,
        Ifc, //
    },
    nic::{
        Nic,
        Reply, //
    },
    pool_key::PoolKey,
};

bitfield! {
    /// A memory key, which is what a pool holds as a handle.
    struct Mkey(u32) {
        /// Chosen by the firmware.
        31:8 index;
        /// Chosen by the driver.
        7:0 variant => u8;
    }
}

/// How often a destruction is tried again when the host has no memory to send the command.
pub(crate) const DESTROY_RETRIES: usize = 8;

/// The CREATE_MKEY command for the keys of one pool.
pub(crate) struct CreateMkey(ifc::buffer!(create_mkey_in));

impl CreateMkey {
    /// Describes a free key, which a UMR work request later points at memory.
    pub(crate) fn new(nic: &impl Nic, key: PoolKey) -> Result<Self> {
        let mut cmd = <ifc::buffer!(create_mkey_in)>::zeroed();
        cmd.set(
            field!(create_mkey_in, opcode),
            Const::<{ ifc::MLX5_CMD_OP_CREATE_MKEY }>,
        );

        let mut mkc = cmd.member_mut(field!(create_mkey_in, memory_key_mkey_entry));
        mkc.set(field!(mkc, free), true);
        mkc.set(field!(mkc, umr_en), true);
        // Not bound to a QP.
        mkc.set(field!(mkc, qpn), Const::<0xff_ffff>);
        mkc.try_set(field!(mkc, pd), nic.umr_pdn())?;
        mkc.try_set(field!(mkc, log_page_size), PAGE_SHIFT)?;
        mkc.set(field!(mkc, ma_translation_mode), key.ats);

        // An octword holds one KSM or two MTTs.
        let mode = field!(mkc, access_mode_1_0);
        let octwords = if key.ksm {
            mkc.set(mode, Const::<{ ifc::MLX5_MKC_ACCESS_MODE_KSM }>);
            key.blocks.get()
        } else {
            mkc.set(mode, Const::<{ ifc::MLX5_MKC_ACCESS_MODE_MTT }>);
            key.blocks.get().div_ceil(2)
        };
        mkc.set(field!(mkc, translations_octword_size), octwords);

        mkc.set(field!(mkc, lr), true);
        mkc.set(field!(mkc, lw), key.access.contains(Access::LocalWrite));
        mkc.set(field!(mkc, rr), key.access.contains(Access::RemoteRead));
        mkc.set(field!(mkc, rw), key.access.contains(Access::RemoteWrite));
        mkc.set(field!(mkc, a), key.access.contains(Access::RemoteAtomic));

        if key.access.contains(Access::RelaxedOrdering) {
            let caps = nic.caps();
            let write = caps.flag(field!(cmd_hca_cap, relaxed_ordering_write));
            let read = caps.flag(field!(cmd_hca_cap, relaxed_ordering_read))
                || (caps.flag(field!(cmd_hca_cap, relaxed_ordering_read_pci_enabled))
                    && nic.pci_relaxed_ordering());

            mkc.set(field!(mkc, relaxed_ordering_write), write);
            mkc.set(field!(mkc, relaxed_ordering_read), read);
        }

        if let Some(tph) = key.tph {
            mkc.set(field!(mkc, pcie_tph_en), true);
            mkc.set(field!(mkc, pcie_tph_ph), tph.ph);
            mkc.set(field!(mkc, pcie_tph_steering_tag_index), tph.st_index);
        }
        Ok(Self(cmd))
    }

    /// Returns the command for the key whose low byte is to be `variant`.
    pub(crate) fn with_variant(&mut self, variant: u8) -> &[u32] {
        let mkey_7_0 = field!(create_mkey_in, memory_key_mkey_entry.mkey_7_0);

        self.0.set(mkey_7_0, variant);
        self.0.words()
    }
}

/// Returns the mkey that a CREATE_MKEY with `variant` has made.
pub(crate) fn created(variant: u8, reply: Reply) -> Result<u32> {
    reply.result?;
    let index = Ifc::new(&reply.out).get(field!(create_mkey_out, mkey_index));
    let mkey = Mkey::zeroed().with_variant(variant).try_with_index(index)?;

    Ok(mkey.into())
}

/// Makes the missing keys, up to the first error.
pub(crate) fn create(nic: &impl Nic, cmd: &mut CreateMkey, handles: &mut Handles<'_>) -> Result {
    while handles.missing() > 0 {
        let variant = nic.next_variant();

        handles.push(created(variant, nic.exec(cmd.with_variant(variant)))?)?;
    }
    Ok(())
}

/// The DESTROY_MKEY command.
pub(crate) struct DestroyMkey(ifc::buffer!(destroy_mkey_in));

impl DestroyMkey {
    pub(crate) fn new() -> Self {
        let mut cmd = <ifc::buffer!(destroy_mkey_in)>::zeroed();

        cmd.set(
            field!(destroy_mkey_in, opcode),
            Const::<{ ifc::MLX5_CMD_OP_DESTROY_MKEY }>,
        );
        Self(cmd)
    }

    /// Returns the command for `mkey`.
    pub(crate) fn with_mkey(&mut self, mkey: u32) -> &[u32] {
        let index = Mkey::from(mkey).index();

        self.0.set(field!(destroy_mkey_in, mkey_index), index);
        self.0.words()
    }
}

/// Deals with the reply to the DESTROY_MKEY of `mkey`.
///
/// Only a command that was never sent is repeated. One that timed out may have run, and the index
/// may by now belong to another key.
pub(crate) fn destroyed(nic: &impl Nic, mkey: u32, mut reply: Reply) {
    for _ in 0..DESTROY_RETRIES {
        if !reply.host_out_of_memory() {
            break;
        }
        reply = nic.exec(DestroyMkey::new().with_mkey(mkey));
    }
    if let Err(error) = reply.result {
        nic.warn_lost(mkey, error);
    }
}

/// Destroys all of `mkeys` that can be destroyed, and logs the others.
pub(crate) fn destroy(nic: &impl Nic, mkeys: &[u32]) {
    for &mkey in mkeys {
        destroyed(nic, mkey, nic.exec(DestroyMkey::new().with_mkey(mkey)));
    }
}
