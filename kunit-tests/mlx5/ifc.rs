// SPDX-License-Identifier: GPL-2.0

//! Each accessor, on a layout that needs it.

use kernel::{
    num::Bounded,
    prelude::*, //
};

use crate::ifc::{
    buffer,
    dwords,
    extra::size_in_bytes,
    field,
    layout,
    Const,
    Ifc, //
};

#[kunit_tests(mlx5_rust_ifc)]
mod suite {
    use super::*;

    #[test]
    fn sizes_and_offsets() {
        assert_eq!(size_in_bytes::<layout!(query_lag_out)>(), 16);
        assert_eq!(size_in_bytes::<layout!(mtpps_reg)>(), 60);
        assert_eq!(size_in_bytes::<layout!(hca_cap_union)>(), 4096);
        assert_eq!(dwords::<layout!(create_mkey_in)>(), 68);

        let mkc = field!(create_mkey_in, memory_key_mkey_entry);
        assert_eq!((mkc.byte_offset(), mkc.size_in_bytes()), (0x10, 64));

        let ph = field!(create_mkey_in, memory_key_mkey_entry.pcie_tph_ph);
        assert_eq!((ph.bit_offset(), ph.bits()), (614, 2));
    }

    #[test]
    fn nested_field_by_path_and_by_member() {
        let mut out = <buffer!(query_lag_out)>::zeroed();
        out.words_mut().as_mut_bytes()[11] = 4;

        assert_eq!(out.get(field!(query_lag_out, ctx.lag_state)), 4);
        let ctx = out.member(field!(query_lag_out, ctx));
        assert_eq!(ctx.get(field!(lagc, lag_state)), 4);
    }

    #[test]
    fn offsets_come_from_widths_and_not_from_names() -> Result {
        let mut words = KVec::from_elem(0, dwords::<layout!(cmd_hca_cap)>(), GFP_KERNEL)?;
        let mut caps = Ifc::try_new(&mut *words)?;

        caps.set(field!(cmd_hca_cap, cache_line_128byte), true);
        assert!(caps.flag(field!(cmd_hca_cap, cache_line_128byte)));
        for (at, &byte) in words.as_bytes().iter().enumerate() {
            assert_eq!(byte, if at == 0x2c { 8 } else { 0 });
        }
        Ok(())
    }

    #[test]
    fn set_changes_its_field_alone() {
        let mut words = [u32::MAX; 16];
        let mut mkc = Ifc::new(&mut words);

        mkc.set(field!(mkc, pcie_tph_ph), Bounded::<u8, 2>::new::<2>());
        mkc.set(field!(mkc, pcie_tph_steering_tag_index), 5u8);
        mkc.set(field!(mkc, qpn), Const::<0x12_3456>);
        assert_eq!(u32::from_be(words[15]), 0xfe05_ffff);
        assert_eq!(u32::from_be(words[1]), 0x1234_56ff);
        assert_eq!(words.iter().filter(|&&word| word == u32::MAX).count(), 14);
    }

    #[test]
    fn set_to_ones() {
        let mut cmd = <buffer!(create_mkey_in)>::zeroed();

        cmd.member_mut(field!(create_mkey_in, memory_key_mkey_entry))
            .set_to_ones(field!(mkc, qpn));
        assert_eq!(u32::from_be(cmd.words()[5]), 0xffff_ff00);
    }

    #[test]
    fn value_too_wide_is_an_error() {
        let index = field!(mkc, pcie_tph_steering_tag_index);
        let mut mkc = <buffer!(mkc)>::zeroed();

        assert_eq!(mkc.try_set(index, 0xff), Ok(()));
        assert_eq!(mkc.try_set(index, 0x105), Err(EINVAL));
        assert_eq!(mkc.try_set(index, 0x1_0000_0001u64), Err(EINVAL));
        assert_eq!(mkc.try_set(index, -1), Err(EINVAL));
        assert_eq!(mkc.get(index), 0xff);
    }

    #[test]
    fn slice_too_short_is_an_error() {
        assert!(Ifc::<layout!(mkc), _>::try_new(&[0; 16][..]).is_ok());
        assert!(Ifc::<layout!(mkc), _>::try_new(&[0; 15][..]).is_err());
    }

    #[test]
    fn field_of_64_bits() {
        let mut mkc = <buffer!(mkc)>::zeroed();

        mkc.set64(field!(mkc, len), 0x0102_0304_0506_0708);
        assert_eq!(mkc.words().as_bytes()[24..32], [1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(mkc.get64(field!(mkc, len)), 0x0102_0304_0506_0708);
    }

    #[test]
    fn array_of_bytes() {
        let gid = field!(attach_to_mcg_in, multicast_gid);
        let mut cmd = <buffer!(attach_to_mcg_in)>::zeroed();

        cmd.bytes_mut(gid).copy_from_slice(b"0123456789abcdef");
        assert_eq!(cmd.set_at(gid, 1, b'!'), Ok(()));
        assert_eq!(cmd.words().as_bytes()[16..], *b"0!23456789abcdef");
        assert_eq!(cmd.bytes(gid), b"0!23456789abcdef");
        assert_eq!(cmd.get_at(gid, 15), Ok(b'f'));
    }

    #[test]
    fn fixed_array_ends_before_the_next_member() {
        let mask = field!(create_eq_in, event_bitmask);
        let mut cmd = <buffer!(create_eq_in)>::zeroed();

        assert_eq!(cmd.set_at(mask, 3, 0x0102), Ok(()));
        assert_eq!(cmd.set_at(mask, 4, 1), Err(ERANGE));
        assert_eq!(cmd.get_at(mask, usize::MAX), Err(ERANGE));
        assert_eq!(
            cmd.words().as_bytes()[0x76..0x80],
            [1, 2, 0, 0, 0, 0, 0, 0, 0, 0]
        );
    }

    #[test]
    fn flexible_array_ends_with_the_buffer() {
        let pas = field!(create_eq_in, pas);
        // Room for two and a half addresses.
        let mut cmd = Ifc::new([0; 68 + 5]);

        assert_eq!(cmd.set_at(pas, 1, 0x1_0000_2000), Ok(()));
        assert_eq!(cmd.set_at(pas, 2, 0), Err(ERANGE));
        assert_eq!(cmd.get_at(pas, 1), Ok(0x1_0000_2000));
        assert_eq!(cmd.words()[70..72], [1u32.to_be(), 0x2000u32.to_be()]);
        assert_eq!(cmd.bytes(pas).len(), 20);
    }

    #[test]
    fn array_of_layouts() -> Result {
        let buffers = field!(pbmc_reg, buffer);
        let size = field!(bufferx_reg, size);
        let mut reg = <buffer!(pbmc_reg)>::zeroed();

        reg.element_mut(buffers, 9)?.set(size, 0x1234u16);
        assert_eq!(u32::from_be(reg.words()[3 + 2 * 9]), 0x1234);
        assert_eq!(reg.element(buffers, 9)?.get(size), 0x1234);
        assert_eq!(reg.element(buffers, 10).err(), Some(ERANGE));
        assert_eq!(reg.element_mut(buffers, 10).err(), Some(ERANGE));
        Ok(())
    }

    #[test]
    fn array_of_layouts_of_16_bits() -> Result {
        let (dscps, prio) = (field!(qpdpm_reg, dscp), field!(qpdpm_dscp_reg, prio));
        let mut reg = <buffer!(qpdpm_reg)>::zeroed();
        let mut dscp = reg.small_element(dscps, 63)?;

        dscp.set(prio, Const::<5>);
        reg.set_small_element(dscps, 63, dscp)?;
        assert_eq!(u32::from_be(reg.words()[32]), 5);
        assert_eq!(reg.small_element(dscps, 63)?.get(prio), 5);
        assert_eq!(reg.small_element(dscps, 64).err(), Some(ERANGE));
        Ok(())
    }

    #[test]
    fn member_of_a_union() {
        let mut ctx = <buffer!(flow_table_context)>::zeroed();

        ctx.set(
            field!(flow_table_context, __bindgen_anon_1.hws.rtc_id_1),
            7u32,
        );
        assert_eq!(u32::from_be(ctx.words()[7]), 7);
    }

    #[test]
    fn flexible_array_in_a_union() -> Result {
        let mut rqt = Ifc::new([0; 60 + 2]);
        let rqs = field!(rqtc, __bindgen_anon_1.__bindgen_anon_1).variant(|member| &member.rq_num);

        rqt.element_mut(rqs, 1)?
            .set(field!(rq_num, rq_num), Const::<9>);
        assert_eq!(u32::from_be(rqt.words()[61]), 9);
        Ok(())
    }
}
