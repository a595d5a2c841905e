// SPDX-License-Identifier: GPL-2.0

//! A device that keeps track of its mkeys, and fails the commands that a test names.

use core::cell::{
    Cell,
    RefCell, //
};

use kernel::prelude::*;

use crate::{
    ifc::{
        self,
        field,
        Ifc, //
    },
    nic::{
        Caps,
        Nic,
        Reply, //
    },
    pool_key::{
        self,
        PoolKey, //
    },
};

pub(super) const PDN: u32 = 0xab_cdef;

/// How a command fails: the error, and the status that the firmware gave, if it got that far.
pub(super) type Failure = (Error, u8);

pub(super) struct FakeNic<'a> {
    pub(super) caps: Caps,
    pub(super) pci_relaxed_ordering: bool,
    /// Decides on each command by its number, counted from 0.
    fail: &'a dyn Fn(usize) -> Option<Failure>,
    pub(super) commands: Cell<usize>,
    /// How often the window was taken.
    pub(super) turns: Cell<usize>,
    /// The mkeys that exist, oldest first.
    pub(super) live: RefCell<KVec<u32>>,
    /// The last warning.
    pub(super) lost: Cell<Option<(u32, Error)>>,
    /// Starts near the top, so that it wraps.
    variant: Cell<u8>,
}

impl<'a> FakeNic<'a> {
    pub(super) fn new(fail: &'a dyn Fn(usize) -> Option<Failure>) -> Self {
        Self {
            caps: Caps::zeroed(),
            pci_relaxed_ordering: false,
            fail,
            commands: Cell::new(0),
            turns: Cell::new(0),
            live: RefCell::new(KVec::new()),
            lost: Cell::new(None),
            variant: Cell::new(0xfd),
        }
    }

    fn serve(&self, number: usize, command: &[u32], out: &mut [u32; 4]) -> Result {
        if let Some((error, status)) = (self.fail)(number) {
            Ifc::new(out).set(field!(create_mkey_out, status), status);
            return Err(error);
        }
        let mut live = self.live.borrow_mut();
        let header = Ifc::new(command.first_chunk::<4>().ok_or(EINVAL)?);

        if header.get(field!(destroy_mkey_in, opcode)) == ifc::MLX5_CMD_OP_DESTROY_MKEY {
            let index = header.get(field!(destroy_mkey_in, mkey_index));
            let at = live.iter().position(|mkey| mkey >> 8 == index);

            live.remove(at.ok_or(ENOENT)?)?;
            return Ok(());
        }
        let command = Ifc::new(command.first_chunk::<68>().ok_or(EINVAL)?);
        let variant = command.get(field!(create_mkey_in, memory_key_mkey_entry.mkey_7_0));
        // With the top bit set, so that no bit of an index may be lost.
        let index = 0x80_0000 + u32::try_from(number)?;

        live.push((index << 8) | variant, GFP_KERNEL)?;
        Ifc::new(out).try_set(field!(create_mkey_out, mkey_index), index)
    }
}

impl Nic for FakeNic<'_> {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn pci_relaxed_ordering(&self) -> bool {
        self.pci_relaxed_ordering
    }

    fn umr_pdn(&self) -> u32 {
        PDN
    }

    fn next_variant(&self) -> u8 {
        self.variant.replace(self.variant.get().wrapping_add(1))
    }

    fn exec(&self, command: &[u32]) -> Reply {
        let number = self.commands.replace(self.commands.get() + 1);
        let mut out = [0; 4];
        let result = self.serve(number, command, &mut out);

        Reply { result, out }
    }

    fn warn_lost(&self, mkey: u32, error: Error) {
        self.lost.set(Some((mkey, error)));
    }
}

/// The plainest key of that many blocks.
pub(super) fn key(blocks: usize) -> Result<PoolKey> {
    Ok(PoolKey {
        blocks: pool_key::blocks(blocks)?,
        access: Default::default(),
        ksm: false,
        ats: false,
        tph: None,
    })
}
