// SPDX-License-Identifier: GPL-2.0

//! The commands that make and destroy mkeys, and what follows when they fail.

use kernel::prelude::*;

#[kunit_tests(mlx5_rust_mkey)]
mod suite {
    use kernel::{
        page::PAGE_SHIFT,
        prelude::*,
        rdma::{
            access::Access,
            frmr::Handles, //
        },
    };

    use crate::{
        ifc::field,
        mkey::{
            self,
            CreateMkey,
            DESTROY_RETRIES, //
        },
        pool_key::{
            PoolKey,
            Tph, //
        },
        tests::fake_nic::{
            key,
            FakeNic,
            PDN, //
        },
    };

    /// Whether the command has these dwords at 0x10, 0x44, 0x48 (less the page shift) and 0x4c,
    /// and nothing else but what every pool's has.
    fn sends(nic: &FakeNic<'_>, key: PoolKey, dwords: [u32; 4]) -> Result<bool> {
        let mut expected = [0; 272 / 4];

        expected[0x00] = 0x0200_0000;
        expected[0x10 / 4] = dwords[0];
        expected[0x14 / 4] = 0xffff_ff5a;
        expected[0x1c / 4] = PDN;
        expected[0x44 / 4] = dwords[1];
        expected[0x48 / 4] = dwords[2] | u32::try_from(PAGE_SHIFT)?;
        expected[0x4c / 4] = dwords[3];
        Ok(CreateMkey::new(nic, key)?.with_variant(0x5a) == expected.map(u32::to_be))
    }

    fn create(nic: &FakeNic<'_>, buffer: &mut [u32]) -> Result {
        let mut cmd = CreateMkey::new(nic, key(4)?)?;

        Handles::fill(
            buffer,
            |handles| mkey::create(nic, &mut cmd, handles),
            |made| mkey::destroy(nic, made),
        )
    }

    #[test]
    fn size_is_in_octwords() -> Result {
        let nic = FakeNic::new(&|_| None);
        let ksm = |key| PoolKey { ksm: true, ..key };
        let largest = key(u32::MAX.try_into()?)?;

        assert!(sends(&nic, key(4)?, [0x4000_8500, 2, 0, 0])?);
        assert!(sends(&nic, key(5)?, [0x4000_8500, 3, 0, 0])?);
        assert!(sends(&nic, largest, [0x4000_8500, 1 << 31, 0, 0])?);
        assert!(sends(&nic, ksm(key(5)?), [0x4000_8700, 5, 0, 0])?);
        Ok(())
    }

    #[test]
    fn relaxed_ordering_follows_the_device() -> Result {
        let mut nic = FakeNic::new(&|_| None);
        let mut key = key(4)?;

        key.access = Access::RelaxedOrdering.into();
        assert!(sends(&nic, key, [0x4000_8500, 2, 0, 0])?);
        nic.caps
            .set(field!(cmd_hca_cap, relaxed_ordering_write), true);
        nic.caps
            .set(field!(cmd_hca_cap, relaxed_ordering_read_pci_enabled), true);
        assert!(sends(&nic, key, [0x4004_8500, 2, 0, 0])?);
        nic.pci_relaxed_ordering = true;
        assert!(sends(&nic, key, [0x4004_8500, 2, 0x40, 0])?);
        nic.pci_relaxed_ordering = false;
        nic.caps
            .set(field!(cmd_hca_cap, relaxed_ordering_read), true);
        assert!(sends(&nic, key, [0x4004_8500, 2, 0x40, 0])?);
        key.ats = true;
        assert!(sends(&nic, key, [0x4004_8510, 2, 0x40, 0])?);
        Ok(())
    }

    #[test]
    fn hint_and_steering_tag_reach_the_context() -> Result {
        let nic = FakeNic::new(&|_| None);

        for (ph, st_index, dword) in [
            (2, 5, 0x0605_0000),
            (0, 0, 0x0400_0000),
            (3, 0xff, 0x07ff_0000),
            (0xff, 0, 0),
        ] {
            let tph = Tph::new(ph, st_index)?;
            let key = PoolKey { tph, ..key(4)? };

            assert!(sends(&nic, key, [0x4000_8500, 2, 0, dword])?);
        }
        Ok(())
    }

    #[test]
    fn handles_are_index_and_variant() -> Result {
        let nic = FakeNic::new(&|_| None);
        let mut mkeys = [0; 4];

        create(&nic, &mut mkeys)?;
        assert_eq!(mkeys, [0x8000_00fd, 0x8000_01fe, 0x8000_02ff, 0x8000_0300]);
        mkey::destroy(&nic, &mkeys);
        assert!(nic.live.borrow().is_empty());
        Ok(())
    }

    #[test]
    fn no_keys_is_success() {
        let nic = FakeNic::new(&|_| None);

        assert_eq!(create(&nic, &mut []), Ok(()));
        assert_eq!(nic.commands.get(), 0);
    }

    #[test]
    fn third_of_three_fails() {
        let nic = FakeNic::new(&|n| (n == 2).then_some((EIO, 1)));

        assert_eq!(create(&nic, &mut [0; 3]), Err(EIO));
        assert_eq!((nic.commands.get(), nic.lost.get()), (5, None));
        assert!(nic.live.borrow().is_empty());
    }

    #[test]
    fn only_an_unsent_destroy_is_repeated() -> Result {
        // How the first key's DESTROY_MKEY fails, how often, and whether that loses the key.
        for (failure, times, lost) in [
            ((ENOMEM, 0), DESTROY_RETRIES, false),
            ((ENOMEM, 0), DESTROY_RETRIES + 1, true),
            ((ENOMEM, 8), 1, true),
            ((ETIMEDOUT, 0), 1, true),
        ] {
            let fail = |n| (2..2 + times).contains(&n).then_some(failure);
            let nic = FakeNic::new(&fail);
            let mut mkeys = [0; 2];

            create(&nic, &mut mkeys)?;
            mkey::destroy(&nic, &mkeys);
            assert_eq!(nic.lost.get(), lost.then_some((mkeys[0], failure.0)));
            assert_eq!(**nic.live.borrow(), mkeys[..lost.into()]);
        }
        Ok(())
    }
}
