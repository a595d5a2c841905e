// SPDX-License-Identifier: GPL-2.0

//! The accessors that reach the rest of `mlx5_ifc.h`: 64-bit fields, byte strings and arrays.

use core::{
    marker::PhantomData,
    ops::Range, //
};

use kernel::{
    bindings::{
        __BindgenUnionField,
        __IncompleteArrayField, //
    },
    prelude::*, //
};

use super::{
    dwords,
    Field,
    Ifc, //
};

/// The size of a struct or union in bytes, like `MLX5_ST_SZ_BYTES()` and `MLX5_UN_SZ_BYTES()`.
pub(crate) const fn size_in_bytes<L>() -> usize {
    const_assert!(
        size_of::<L>() % 8 == 0,
        "the size is no whole number of bytes"
    );
    size_of::<L>() / 8
}

impl<L, T, const OFFSET: usize> Field<L, T, OFFSET> {
    /// The member's offset in bits.
    pub(crate) const fn bit_offset(self) -> usize {
        OFFSET
    }

    /// The member's width in bits, which is 0 for a flexible array.
    pub(crate) const fn bits(self) -> usize {
        size_of::<T>()
    }

    /// The member's offset in bytes, like `MLX5_BYTE_OFF()`.
    pub(crate) const fn byte_offset(self) -> usize {
        const_assert!(OFFSET % 8 == 0, "the member does not start at a byte");
        self.bit_offset() / 8
    }

    /// The member's size in bytes, like `MLX5_FLD_SZ_BYTES()`.
    pub(crate) const fn size_in_bytes(self) -> usize {
        size_in_bytes::<T>()
    }

    /// The member's bytes in a buffer of `len` bytes. A flexible array takes all that is left.
    #[inline(always)]
    fn byte_range(self, len: usize) -> Range<usize> {
        let start = self.byte_offset();

        match self.bits() {
            0 => start..len,
            _ => start..start + self.size_in_bytes(),
        }
    }
}

impl<L, T, const OFFSET: usize> Field<L, __BindgenUnionField<T>, OFFSET> {
    /// Reaches into a union that has a flexible array, whose members bindgen wraps.
    ///
    /// `_select` is never called. It names the member itself, or the array in a
    /// `DECLARE_FLEX_ARRAY()`: `.variant(|member| &member.rq_num)`.
    #[inline(always)]
    pub(crate) fn variant<U>(self, _select: impl FnOnce(&T) -> &U) -> Field<L, U, OFFSET> {
        const_assert!(
            size_of::<U>() == size_of::<T>(),
            "that is only a part of the member"
        );
        Field::new(|_, _| ())
    }
}

/// An array member, fixed or flexible.
pub(crate) trait Array {
    /// A nested layout, or `[u8; WIDTH]` for integers of `WIDTH` bits.
    type Element;
}

impl<E, const N: usize> Array for [E; N] {
    type Element = E;
}

impl<E> Array for __IncompleteArrayField<E> {
    type Element = E;
}

impl<L, A: Array, const OFFSET: usize> Field<L, A, OFFSET> {
    /// The bytes of element `index`, if the array has one in a buffer of `len` bytes.
    #[inline(always)]
    fn element_range(self, index: usize, len: usize) -> Result<Range<usize>> {
        let array = self.byte_range(len);
        let size = size_in_bytes::<A::Element>();

        if index >= array.len() / size {
            return Err(ERANGE);
        }
        let start = array.start + index * size;
        Ok(start..start + size)
    }

    /// The dword at which element `index` of an array of layouts starts, in a buffer of `len`
    /// dwords.
    #[inline(always)]
    fn element_start(self, index: usize, len: usize) -> Result<usize> {
        const_assert!(
            OFFSET % 32 == 0 && size_of::<A::Element>() % 32 == 0,
            "the elements do not start at dwords"
        );
        Ok(self.element_range(index, len * 4)?.start / 4)
    }
}

/// An element of an array of integers.
pub(crate) trait Word {
    /// The integer of the same width.
    type Int: FromBytes + IntoBytes + zerocopy::Immutable;

    /// Converts between big-endian and the CPU's byte order, either way.
    fn swap_be(value: Self::Int) -> Self::Int;
}

macro_rules! impl_word {
    ($($type:ty: $bits:literal),*) => {$(
        impl Word for [u8; $bits] {
            type Int = $type;

            #[inline(always)]
            fn swap_be(value: $type) -> $type {
                value.to_be()
            }
        }
    )*};
}
impl_word!(u8: 8, u16: 16, u32: 32, u64: 64, u128: 128);

/// Refuses what `MLX5_SET64()` refuses, and the same for arrays of any width.
const fn assert_aligned<W, const OFFSET: usize>() {
    const_assert!(
        OFFSET % 64 == 0 || OFFSET % size_of::<W>() == 0,
        "the field is not aligned to its width"
    );
}

impl<L, const N: usize> Ifc<L, [u32; N]> {
    /// Returns the dwords, for the firmware to write.
    #[inline]
    pub(crate) fn words_mut(&mut self) -> &mut [u32; N] {
        &mut self.words
    }
}

impl<L, B: AsRef<[u32]>> Ifc<L, B> {
    /// Gives the layout `L` to dwords whose number is known only at run time.
    ///
    /// Fails with [`EINVAL`] if they are too few.
    #[inline]
    pub(crate) fn try_new(words: B) -> Result<Self> {
        if words.as_ref().len() < dwords::<L>() {
            return Err(EINVAL);
        }
        // INVARIANT: Checked above.
        Ok(Self {
            words,
            _layout: PhantomData,
        })
    }

    /// Borrows a nested layout, like `MLX5_ADDR_OF()`.
    #[inline(always)]
    pub(crate) fn member<T, const OFFSET: usize>(
        &self,
        _field: Field<L, T, OFFSET>,
    ) -> Ifc<T, &[u32]> {
        // INVARIANT: `T` lies within `L`, and starts at a dword.
        Ifc {
            // PANIC: In bounds by the type invariant.
            words: &self.words.as_ref()[Field::<L, T, OFFSET>::START..],
            _layout: PhantomData,
        }
    }

    /// Borrows the bytes of any member, like `MLX5_ADDR_OF()` with `MLX5_FLD_SZ_BYTES()`.
    #[inline(always)]
    pub(crate) fn bytes<T, const OFFSET: usize>(&self, field: Field<L, T, OFFSET>) -> &[u8] {
        let all = self.words.as_ref().as_bytes();

        // PANIC: In bounds by the type invariant.
        &all[field.byte_range(all.len())]
    }

    /// Reads a field of 64 bits, like `MLX5_GET64()`.
    #[inline(always)]
    pub(crate) fn get64<const OFFSET: usize>(&self, field: Field<L, [u8; 64], OFFSET>) -> u64 {
        let mut bytes = [0; 8];

        assert_aligned::<[u8; 64], OFFSET>();
        bytes.copy_from_slice(self.bytes(field));
        u64::from_be_bytes(bytes)
    }

    /// Reads an element of an array of integers. Fails with [`ERANGE`] past its end.
    #[inline(always)]
    pub(crate) fn get_at<A: Array<Element = W>, W: Word, const OFFSET: usize>(
        &self,
        field: Field<L, A, OFFSET>,
        index: usize,
    ) -> Result<W::Int> {
        let all = self.words.as_ref().as_bytes();

        assert_aligned::<W, OFFSET>();
        all.get(field.element_range(index, all.len())?)
            .and_then(|bytes| W::Int::read_from_bytes(bytes).ok())
            .map(W::swap_be)
            .ok_or(ERANGE)
    }

    /// Borrows an element of an array of layouts. Fails with [`ERANGE`] past its end.
    #[inline(always)]
    pub(crate) fn element<A: Array, const OFFSET: usize>(
        &self,
        field: Field<L, A, OFFSET>,
        index: usize,
    ) -> Result<Ifc<A::Element, &[u32]>> {
        let all = self.words.as_ref();
        let start = field.element_start(index, all.len())?;

        Ifc::try_new(all.get(start..).ok_or(ERANGE)?)
    }

    /// Copies out an element that is smaller than a dword, and so cannot be borrowed.
    #[inline(always)]
    pub(crate) fn small_element<A: Array, const OFFSET: usize>(
        &self,
        field: Field<L, A, OFFSET>,
        index: usize,
    ) -> Result<Ifc<A::Element, [u32; 1]>> {
        let all = self.words.as_ref().as_bytes();
        let bytes = all.get(field.element_range(index, all.len())?);
        let mut element = Ifc::zeroed();

        element.whole_mut().copy_from_slice(bytes.ok_or(ERANGE)?);
        Ok(element)
    }
}

impl<L, B: AsMut<[u32]>> Ifc<L, B> {
    /// Sets every bit of a field that lies within one dword, like `MLX5_SET_TO_ONES()`.
    #[inline(always)]
    pub(crate) fn set_to_ones<const WIDTH: usize, const OFFSET: usize>(
        &mut self,
        field: Field<L, [u8; WIDTH], OFFSET>,
    ) {
        self.store(field, Field::<L, [u8; WIDTH], OFFSET>::MAX);
    }

    /// Like [`Self::bytes`], for writing.
    #[inline(always)]
    pub(crate) fn bytes_mut<T, const OFFSET: usize>(
        &mut self,
        field: Field<L, T, OFFSET>,
    ) -> &mut [u8] {
        let all = self.words.as_mut().as_mut_bytes();
        let range = field.byte_range(all.len());

        // PANIC: In bounds by the type invariant.
        &mut all[range]
    }

    /// Writes a field of 64 bits, like `MLX5_SET64()`.
    #[inline(always)]
    pub(crate) fn set64<const OFFSET: usize>(
        &mut self,
        field: Field<L, [u8; 64], OFFSET>,
        value: u64,
    ) {
        assert_aligned::<[u8; 64], OFFSET>();
        self.bytes_mut(field).copy_from_slice(&value.to_be_bytes());
    }

    /// Writes an element of an array of integers, like `MLX5_ARRAY_SET()` and
    /// `MLX5_ARRAY_SET64()`. Fails with [`ERANGE`] past its end.
    #[inline(always)]
    pub(crate) fn set_at<A: Array<Element = W>, W: Word, const OFFSET: usize>(
        &mut self,
        field: Field<L, A, OFFSET>,
        index: usize,
        value: W::Int,
    ) -> Result {
        let all = self.words.as_mut().as_mut_bytes();

        assert_aligned::<W, OFFSET>();
        all.get_mut(field.element_range(index, all.len())?)
            .and_then(|bytes| W::swap_be(value).write_to(bytes).ok())
            .ok_or(ERANGE)
    }

    /// Like [`Self::element`], for writing.
    #[inline(always)]
    pub(crate) fn element_mut<A: Array, const OFFSET: usize>(
        &mut self,
        field: Field<L, A, OFFSET>,
        index: usize,
    ) -> Result<Ifc<A::Element, &mut [u32]>> {
        let all = self.words.as_mut();
        let start = field.element_start(index, all.len())?;

        Ifc::try_new(all.get_mut(start..).ok_or(ERANGE)?)
    }

    /// Copies in an element that is smaller than a dword.
    #[inline(always)]
    pub(crate) fn set_small_element<A: Array, const OFFSET: usize>(
        &mut self,
        field: Field<L, A, OFFSET>,
        index: usize,
        mut element: Ifc<A::Element, [u32; 1]>,
    ) -> Result {
        let all = self.words.as_mut().as_mut_bytes();
        let bytes = all.get_mut(field.element_range(index, all.len())?);

        bytes.ok_or(ERANGE)?.copy_from_slice(element.whole_mut());
        Ok(())
    }

    /// The bytes of the layout itself.
    #[inline(always)]
    fn whole_mut(&mut self) -> &mut [u8] {
        self.bytes_mut(Field::<L, L, 0>::new(|_, _| ()))
    }
}
