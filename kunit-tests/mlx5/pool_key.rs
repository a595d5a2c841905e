// SPDX-License-Identifier: GPL-2.0

//! Packing, unpacking and checking of pool keys.

use kernel::prelude::*;

#[kunit_tests(mlx5_rust_pool_key)]
mod suite {
    use kernel::{
        prelude::*,
        rdma::{
            access::{
                Access,
                AccessFlags, //
            },
            frmr::Key, //
        },
    };

    use crate::{
        ifc::field,
        nic::Caps,
        pool_key::{
            fixed_access,
            KernelKey,
            PoolKey,
            Tph, //
        },
        tests::fake_nic::key,
    };

    fn packed(ph: u8, st_index: u16) -> Result<Key> {
        let tph = Tph::new(ph, st_index)?;

        Ok(PoolKey { tph, ..key(1)? }.into())
    }

    fn user_key(vendor_key: u64, num_dma_blocks: usize, ats: bool) -> Key {
        Key {
            vendor_key,
            num_dma_blocks,
            ats,
            ..Default::default()
        }
    }

    #[test]
    fn hint_lies_above_the_index() -> Result {
        assert_eq!(packed(2, 5)?.kernel_vendor_key, 0x02_0005);
        assert_eq!(packed(0, 0)?.kernel_vendor_key, 0xff_0000);
        assert_eq!(packed(0xff, 0)?.kernel_vendor_key, 0);
        Ok(())
    }

    #[test]
    fn every_hint_and_index_survives() -> Result {
        for ph in 0..4 {
            for st_index in 0..=u8::MAX {
                let packed = packed(ph, st_index.into())?;
                let tph = PoolKey::try_from(packed)?.tph.ok_or(ENOENT)?;

                assert_eq!((tph.ph.get(), tph.st_index), (ph, st_index));
                assert!(KernelKey::from(packed.kernel_vendor_key).has_tph());
            }
        }
        assert_eq!(PoolKey::try_from(packed(0xff, 0)?)?.tph, None);
        assert!(!KernelKey::from(0).has_tph());
        Ok(())
    }

    #[test]
    fn what_the_context_cannot_hold_is_refused() {
        assert!((0x100..=u16::MAX).all(|st_index| Tph::new(2, st_index) == Err(EINVAL)));
        assert!((4..0xff).all(|ph| Tph::new(ph, 0) == Err(EINVAL)));
        assert_eq!(Tph::new(0xff, 5), Err(EINVAL));

        for kernel_vendor_key in [0x02_0105, 0x04_0000, 0x5, 1 << 24, 1 << 63] {
            let key = Key {
                kernel_vendor_key,
                ..user_key(0, 1, false)
            };
            assert_eq!(PoolKey::try_from(key), Err(EINVAL));
        }
    }

    #[test]
    fn user_keys_are_checked() -> Result {
        let mut caps = Caps::zeroed();
        let check = |caps: &Caps, key| PoolKey::for_user(caps, key).map(Key::from);
        let largest = user_key(1, u32::MAX.try_into()?, true);

        assert_eq!(check(&caps, user_key(0, 0, false)), Err(EINVAL));
        assert_eq!(check(&caps, user_key(2, 1, false)), Err(EOPNOTSUPP));
        assert_eq!(check(&caps, user_key(0, 1, true)), Err(EOPNOTSUPP));
        assert_eq!(check(&caps, user_key(0, 65537, false)), Err(EOPNOTSUPP));
        assert!(check(&caps, user_key(0, 65536, false)).is_ok());

        caps.set(field!(cmd_hca_cap, ats), true);
        caps.set(field!(cmd_hca_cap, umr_extended_translation_offset), true);
        assert_eq!(check(&caps, largest), Ok(largest));
        if let Ok(blocks) = usize::try_from(0x1_0000_0001u64) {
            assert_eq!(check(&caps, user_key(0, blocks, false)), Err(EOPNOTSUPP));
        }
        Ok(())
    }

    #[test]
    fn only_rights_that_umr_cannot_change_are_kept() {
        let fixed = |caps: &Caps| fixed_access(caps, AccessFlags::from_raw(-1));
        let mut caps = Caps::zeroed();

        caps.set(field!(cmd_hca_cap, atomic), true);
        assert_eq!(fixed(&caps), AccessFlags::empty());
        caps.set(field!(cmd_hca_cap, umr_modify_atomic_disabled), true);
        assert_eq!(fixed(&caps), Access::RemoteAtomic.into());

        caps = Caps::zeroed();
        caps.set(field!(cmd_hca_cap, relaxed_ordering_write), true);
        assert_eq!(fixed(&caps), Access::RelaxedOrdering.into());
        caps.set(field!(cmd_hca_cap, relaxed_ordering_write_umr), true);
        assert_eq!(fixed(&caps), AccessFlags::empty());
        caps.set(field!(cmd_hca_cap, relaxed_ordering_read_pci_enabled), true);
        assert_eq!(fixed(&caps), Access::RelaxedOrdering.into());
        caps.set(field!(cmd_hca_cap, relaxed_ordering_read_umr), true);
        assert_eq!(fixed(&caps), AccessFlags::empty());
    }
}
