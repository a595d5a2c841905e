// SPDX-License-Identifier: GPL-2.0

//! Batches of commands. The real window needs `mlx5_core`, and is tested on a device.

use kernel::prelude::*;

use super::fake_nic::FakeNic;
use crate::{
    nic::Nic,
    pipeline::{
        Batch,
        Pipelined, //
    },
};

const DEPTH: usize = 15;

/// Holds each reply back for as long as a window may.
impl Pipelined for FakeNic<'_> {
    fn run<B: Batch>(&self, batch: &mut B) {
        self.turns.set(self.turns.get() + 1);
        loop {
            let window: [_; DEPTH] = core::array::from_fn(|_| {
                let (tag, command) = batch.next()?;
                Some((tag, self.exec(command)))
            });
            if window.iter().all(Option::is_none) {
                return;
            }
            for (tag, reply) in window.into_iter().flatten() {
                batch.done(tag, reply);
            }
        }
    }
}

#[kunit_tests(mlx5_rust_pipeline)]
mod suite {
    use kernel::{
        prelude::*,
        rdma::frmr::Handles, //
    };

    use super::DEPTH;
    use crate::{
        mkey::CreateMkey,
        pipeline::{
            self,
            KEYS_PER_TURN, //
        },
        tests::fake_nic::{
            key,
            FakeNic, //
        },
    };

    fn create(nic: &FakeNic<'_>, count: usize) -> Result<KVec<u32>> {
        let mut cmd = CreateMkey::new(nic, key(4)?)?;
        let mut mkeys = KVec::from_elem(0, count, GFP_KERNEL)?;

        Handles::fill(
            &mut mkeys,
            |handles| pipeline::create(nic, &mut cmd, handles),
            |made| pipeline::destroy(nic, made),
        )?;
        Ok(mkeys)
    }

    #[test]
    fn one_command_for_each_key() -> Result {
        // A lone key does not take the window.
        for (count, turns) in [
            (0, 0),
            (1, 0),
            (2, 1),
            (DEPTH + 1, 1),
            (KEYS_PER_TURN + 1, 1),
            (KEYS_PER_TURN + 2, 2),
        ] {
            let nic = FakeNic::new(&|_| None);
            let mkeys = create(&nic, count)?;

            assert_eq!(mkeys, *nic.live.borrow());
            pipeline::destroy(&nic, &mkeys);
            assert_eq!(nic.commands.get(), 2 * count);
            assert_eq!(nic.turns.get(), 2 * turns);
            assert!(nic.live.borrow().is_empty());
        }
        Ok(())
    }

    #[test]
    fn failure_at_any_position_leaves_nothing() {
        for at in Iterator::chain(0..3 * DEPTH, [KEYS_PER_TURN]) {
            let fail = |n| (n == at).then_some((EIO, 1));
            let nic = FakeNic::new(&fail);

            assert_eq!(create(&nic, 2 * KEYS_PER_TURN).err(), Some(EIO));
            assert!(nic.live.borrow().is_empty() && nic.lost.get().is_none());
            assert!(nic.commands.get() < 2 * (at + DEPTH));
        }
    }

    #[test]
    fn first_of_several_errors_comes_back() {
        // Each bit fails one of eight commands, and each command has an error of its own.
        let errors = [EIO, EINVAL, ENOMEM, EBUSY, EAGAIN, EPERM, ENOENT, ENOSPC];

        for failing in 1..=u8::MAX {
            let error = |n: usize| errors.get(n).copied().filter(|_| (failing >> n) & 1 != 0);
            let fail = |n| error(n).map(|error| (error, 1));
            let nic = FakeNic::new(&fail);

            assert_eq!(create(&nic, 8).err(), (0..8).find_map(error));
            assert!(nic.live.borrow().is_empty() && nic.lost.get().is_none());
        }
    }

    #[test]
    fn failed_destroy_loses_that_key_alone() -> Result {
        let nic = FakeNic::new(&|n| match n {
            43 => Some((ENOMEM, 0)),
            47 => Some((EIO, 1)),
            _ => None,
        });
        let mkeys = create(&nic, 40)?;
        let lost = *mkeys.get(7).ok_or(ENOENT)?;

        pipeline::destroy(&nic, &mkeys);
        assert_eq!(nic.lost.get(), Some((lost, EIO)));
        assert_eq!(**nic.live.borrow(), [lost]);
        Ok(())
    }
}
