// SPDX-License-Identifier: GPL-2.0

//! Creation and destruction of many mkeys, with several commands in flight.
//!
//! The commands are those of [`mkey`], in the same order. Only the waiting differs.

use core::slice;

use kernel::{
    prelude::*,
    rdma::frmr::Handles, //
};

use crate::{
    mkey::{
        self,
        CreateMkey,
        DestroyMkey, //
    },
    nic::{
        Nic,
        Reply, //
    },
};

/// The number of keys after which a batch lets the device's other batches have the window.
pub(crate) const KEYS_PER_TURN: usize = 1024;

/// A device that can have several commands in flight.
pub(crate) trait Pipelined: Nic {
    /// Waits for the device's window, and sends the commands of `batch` through it.
    ///
    /// Each command is built when there is room for it. All that were built are answered before
    /// this returns, in the order of building, whatever the order of completion.
    fn run<B: Batch>(&self, batch: &mut B);
}

/// A series of commands.
pub(crate) trait Batch {
    /// What the batch needs to remember of a command until its reply comes.
    type Tag: Copy + Default;

    /// Builds the next command, if the batch has one.
    fn next(&mut self) -> Option<(Self::Tag, &[u32])>;

    /// Takes the reply to a command.
    fn done(&mut self, tag: Self::Tag, reply: Reply);
}

struct Create<'a, 'b, N> {
    nic: &'a N,
    cmd: &'a mut CreateMkey,
    handles: &'a mut Handles<'b>,
    unsent: usize,
    result: Result,
}

impl<N: Nic> Batch for Create<'_, '_, N> {
    type Tag = u8;

    fn next(&mut self) -> Option<(u8, &[u32])> {
        self.result.ok()?;
        self.unsent = self.unsent.checked_sub(1)?;
        let variant = self.nic.next_variant();

        Some((variant, self.cmd.with_variant(variant)))
    }

    fn done(&mut self, variant: u8, reply: Reply) {
        // A key that is made after an error is pushed as well, or the rollback would miss it.
        let pushed = mkey::created(variant, reply).and_then(|mkey| self.handles.push(mkey));

        self.result = self.result.and(pushed);
    }
}

/// Makes the missing keys. Stops sending at the first error, which it returns.
pub(crate) fn create(
    nic: &impl Pipelined,
    cmd: &mut CreateMkey,
    handles: &mut Handles<'_>,
) -> Result {
    while handles.missing() > 1 {
        let mut batch = Create {
            nic,
            cmd,
            unsent: handles.missing().min(KEYS_PER_TURN),
            handles,
            result: Ok(()),
        };
        nic.run(&mut batch);
        batch.result?;
    }
    // A registration that has missed its pool must not wait for the window.
    mkey::create(nic, cmd, handles)
}

struct Destroy<'a, N> {
    nic: &'a N,
    cmd: DestroyMkey,
    unsent: slice::Iter<'a, u32>,
}

impl<N: Nic> Batch for Destroy<'_, N> {
    type Tag = u32;

    fn next(&mut self) -> Option<(u32, &[u32])> {
        let mkey = *self.unsent.next()?;

        Some((mkey, self.cmd.with_mkey(mkey)))
    }

    fn done(&mut self, mkey: u32, reply: Reply) {
        mkey::destroyed(self.nic, mkey, reply);
    }
}

/// Destroys all of `mkeys` that can be destroyed, and logs the others.
pub(crate) fn destroy(nic: &impl Pipelined, mkeys: &[u32]) {
    for turn in mkeys.chunks(KEYS_PER_TURN) {
        if turn.len() == 1 {
            mkey::destroy(nic, turn);
        } else {
            nic.run(&mut Destroy {
                nic,
                cmd: DestroyMkey::new(),
                unsent: turn.iter(),
            });
        }
    }
}
