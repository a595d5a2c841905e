// SPDX-License-Identifier: GPL-2.0

//! What the pool code needs of a device. The boundary supplies the real one, and KUnit a fake.

use kernel::prelude::*;

use crate::ifc::{
    self,
    field,
    Ifc, //
};

/// The general capabilities, as `MLX5_CAP_GEN()` reads them.
pub(crate) type Caps = ifc::buffer!(cmd_hca_cap);

/// The output of a command that returns no more than the common header.
pub(crate) type Out = [u32; 4];

/// The answer to such a command.
#[derive(Clone, Copy)]
pub(crate) struct Reply {
    /// What `mlx5_cmd_check()` made of it.
    pub(crate) result: Result,
    /// The output, which is zero if the command never reached the firmware.
    pub(crate) out: Out,
}

impl Reply {
    /// Whether the command was not sent for want of memory. The firmware's own "limits exceeded"
    /// is [`ENOMEM`] too, but comes with a status.
    pub(crate) fn host_out_of_memory(&self) -> bool {
        let status = Ifc::new(&self.out).get(field!(destroy_mkey_out, status));

        self.result == Err(ENOMEM) && status == 0
    }
}

/// A ConnectX function.
pub(crate) trait Nic {
    /// Returns the capabilities in force.
    fn caps(&self) -> &Caps;

    /// Whether PCIe relaxed ordering is enabled. Reads configuration space, which is slow.
    fn pci_relaxed_ordering(&self) -> bool;

    /// Returns the protection domain that owns a key while it is in a pool.
    fn umr_pdn(&self) -> u32;

    /// Returns the low byte for a new mkey, which tells it from earlier keys of the same index.
    fn next_variant(&self) -> u8;

    /// Sends a command, and sleeps until it is done.
    fn exec(&self, command: &[u32]) -> Reply;

    /// Logs that `mkey` could not be destroyed.
    fn warn_lost(&self, mkey: u32, error: Error);
}
