// SPDX-License-Identifier: GPL-2.0

//! Every member of `mlx5_ifc.h` through the Rust accessors. `compare.c` has the C's side.

mod ifc;

use ifc::{
    extra::{
        Array,
        Word, //
    },
    field,
    Field,
    Ifc, //
};

/// `struct probe`.
#[repr(C)]
pub struct Probe {
    offset: usize,
    bits: usize,
    layout_bits: usize,
    value: u64,
    refused: bool,
    words: [u32; 8192],
}

#[inline(always)]
fn place<L, T, const OFFSET: usize>(probe: &mut Probe, field: Field<L, T, OFFSET>) {
    probe.offset = field.bit_offset();
    probe.bits = field.bits();
    probe.layout_bits = size_of::<L>();
}

#[inline(always)]
fn dword<L, const WIDTH: usize, const OFFSET: usize>(
    probe: &mut Probe,
    field: Field<L, [u8; WIDTH], OFFSET>,
) {
    place(probe, field);
    let mut buffer = Ifc::new(&mut probe.words);
    let old = buffer.get(field);
    probe.refused = buffer.try_set(field, probe.value).is_err();
    probe.value = old.into();
}

#[inline(always)]
fn qword<L, const OFFSET: usize>(probe: &mut Probe, field: Field<L, [u8; 64], OFFSET>) {
    place(probe, field);
    let mut buffer = Ifc::new(&mut probe.words);
    let old = buffer.get64(field);
    buffer.set64(field, probe.value);
    probe.value = old;
}

#[inline(always)]
fn element<L, A: Array<Element = W>, W, const OFFSET: usize>(
    probe: &mut Probe,
    field: Field<L, A, OFFSET>,
    index: usize,
) where
    W: Word<Int: TryFrom<u64> + Into<u64>>,
{
    place(probe, field);
    let mut buffer = Ifc::new(&mut probe.words);
    let old = buffer.get_at(field, index);
    probe.refused =
        !W::Int::try_from(probe.value).is_ok_and(|v| buffer.set_at(field, index, v).is_ok());
    probe.value = old.map_or(0, Into::into);
}

// Defines `rust_members`, an array of `extern "C" fn(&mut Probe)`.
include!("members_generated.rs");
