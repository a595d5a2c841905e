// SPDX-License-Identifier: GPL-2.0

//! Typed access to the firmware's layouts.
//!
//! C header: [`include/linux/mlx5/mlx5_ifc.h`](srctree/include/linux/mlx5/mlx5_ifc.h)
//!
//! The header spends one byte on each bit, so the offset and the size of a member in the bindings
//! are its offset and width in bits. [`field!`] puts both in a type, and each accessor of [`Ifc`]
//! checks at compile time what it needs of them.
//!
//! ```ignore
//! let mut cmd = <buffer!(destroy_mkey_in)>::zeroed();
//!
//! cmd.set(field!(destroy_mkey_in, opcode), Const::<MLX5_CMD_OP_DESTROY_MKEY>);
//! cmd.try_set(field!(destroy_mkey_in, mkey_index), index)?;
//! ```

use core::{
    borrow::Borrow,
    marker::PhantomData, //
};

use kernel::{
    num::{
        Bounded,
        Integer, //
    },
    prelude::*, //
};

pub(crate) use kernel::bindings::{
    MLX5_CMD_OP_CREATE_MKEY,
    MLX5_CMD_OP_DESTROY_MKEY,
    MLX5_MKC_ACCESS_MODE_KSM,
    MLX5_MKC_ACCESS_MODE_MTT, //
};

// The driver has no use for these yet.
#[cfg(CONFIG_MLX5_INFINIBAND_RUST_KUNIT_TEST)]
pub(crate) mod extra;

/// The type of `struct mlx5_ifc_<name>_bits`, or of the union of that name.
macro_rules! layout {
    ($name:ident) => {
        ::kernel::macros::paste!(::kernel::bindings::[<mlx5_ifc_ $name _bits>])
    };
}
pub(crate) use layout;

/// The type of an [`Ifc`] that owns exactly the dwords of a layout.
macro_rules! buffer {
    ($name:ident) => {
        $crate::ifc::Ifc<
            $crate::ifc::layout!($name),
            [u32; $crate::ifc::dwords::<$crate::ifc::layout!($name)>()],
        >
    };
}
pub(crate) use buffer;

/// The [`Field`] of a layout: `field!(create_mkey_in, memory_key_mkey_entry.pd)`.
macro_rules! field {
    ($name:ident, $($path:ident).+) => {
        $crate::ifc::Field::<
            $crate::ifc::layout!($name),
            _,
            { ::core::mem::offset_of!($crate::ifc::layout!($name), $($path).+) },
        >::new(|layout, member| layout.$($path).+ = member)
    };
}
pub(crate) use field;

/// The size of layout `L` in dwords.
pub(crate) const fn dwords<L>() -> usize {
    size_of::<L>().div_ceil(32)
}

/// The member of type `T` that starts at bit `OFFSET` of layout `L`. Made by [`field!`].
///
/// A scalar of `WIDTH` bits has the type `[u8; WIDTH]`.
pub(crate) struct Field<L, T, const OFFSET: usize>(PhantomData<(L, T)>);

// Not derived, as that would ask for `L: Copy`.
impl<L, T, const OFFSET: usize> Copy for Field<L, T, OFFSET> {}

impl<L, T, const OFFSET: usize> Clone for Field<L, T, OFFSET> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<L, T, const OFFSET: usize> Field<L, T, OFFSET> {
    /// `_assign` is never called: it lets the compiler infer `T`. Unlike a borrow, an assignment
    /// may pass through a union in safe code.
    #[inline(always)]
    pub(crate) fn new(_assign: impl FnOnce(&mut L, T)) -> Self {
        const_assert!(OFFSET + size_of::<T>() <= size_of::<L>());
        Self(PhantomData)
    }

    /// The dword at which a nested layout starts.
    const START: usize = {
        assert!(OFFSET % 32 == 0, "the member does not start at a dword");
        OFFSET / 32
    };
}

impl<L, const WIDTH: usize, const OFFSET: usize> Field<L, [u8; WIDTH], OFFSET> {
    /// The number of bits below the field in its dword. Bit 0 of a layout is the most significant.
    const SHIFT: usize = {
        assert!(OFFSET % 32 + WIDTH <= 32, "the field crosses a dword");
        32 - WIDTH - OFFSET % 32
    };

    /// The field's largest value.
    const MAX: u32 = u32::MAX << (OFFSET % 32) >> (OFFSET % 32) >> Self::SHIFT;
}

/// A value whose type bounds its width.
pub(crate) trait Value {
    /// No value of the type needs more bits than this.
    const BITS: u32;

    /// Returns the value.
    fn to_u32(self) -> u32;
}

/// The constant `VALUE`, which is as wide as its highest set bit.
pub(crate) struct Const<const VALUE: u32>;

impl<const VALUE: u32> Value for Const<VALUE> {
    const BITS: u32 = u32::BITS - VALUE.leading_zeros();

    #[inline(always)]
    fn to_u32(self) -> u32 {
        VALUE
    }
}

impl<T: Integer + Into<u32>, const N: u32> Value for Bounded<T, N> {
    const BITS: u32 = N;

    #[inline(always)]
    fn to_u32(self) -> u32 {
        // Not `*self`, which has a check of its own with debug assertions.
        self.get().into()
    }
}

macro_rules! impl_value {
    ($($type:ty: $bits:literal),*) => {$(
        impl Value for $type {
            const BITS: u32 = $bits;

            #[inline(always)]
            fn to_u32(self) -> u32 {
                self.into()
            }
        }
    )*};
}
impl_value!(bool: 1, u8: 8, u16: 16, u32: 32);

/// Big-endian dwords, owned or borrowed as `B`, that have the layout `L`.
///
/// # Invariants
///
/// `words` has at least [`dwords::<L>()`](dwords) elements, so that no [`Field`] of `L` indexes
/// past its end. What follows them belongs to the layout's flexible array, if it has one.
#[repr(transparent)]
pub(crate) struct Ifc<L, B> {
    words: B,
    _layout: PhantomData<L>,
}

// Not derived, as that would ask for `L: Clone`.
impl<L, const N: usize> Clone for Ifc<L, [u32; N]> {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self.words)
    }
}

impl<L, const N: usize> Ifc<L, [u32; N]> {
    /// Returns a buffer in which every field is 0.
    #[inline]
    pub(crate) const fn zeroed() -> Self {
        Self::new([0; N])
    }

    /// Returns the dwords, for the firmware to read.
    #[inline]
    pub(crate) fn words(&self) -> &[u32; N] {
        &self.words
    }
}

impl<L, B: AsRef<[u32]>> Ifc<L, B> {
    /// Gives the layout `L` to an array, or to a reference to one.
    #[inline(always)]
    pub(crate) const fn new<const N: usize>(words: B) -> Self
    where
        B: Borrow<[u32; N]>,
    {
        const_assert!(N >= dwords::<L>(), "the buffer is shorter than the layout");
        // INVARIANT: Asserted above.
        Self {
            words,
            _layout: PhantomData,
        }
    }

    /// Reads a field that lies within one dword, like `MLX5_GET()`.
    #[inline(always)]
    pub(crate) fn get<const WIDTH: usize, const OFFSET: usize>(
        &self,
        _field: Field<L, [u8; WIDTH], OFFSET>,
    ) -> u32 {
        // PANIC: In bounds by the type invariant.
        let word = u32::from_be(self.words.as_ref()[OFFSET / 32]);

        (word >> Field::<L, [u8; WIDTH], OFFSET>::SHIFT) & Field::<L, [u8; WIDTH], OFFSET>::MAX
    }

    /// Reads a field of one bit.
    #[inline(always)]
    pub(crate) fn flag<const OFFSET: usize>(&self, field: Field<L, [u8; 1], OFFSET>) -> bool {
        self.get(field) != 0
    }
}

impl<L, B: AsMut<[u32]>> Ifc<L, B> {
    /// Writes a field that lies within one dword, like `MLX5_SET()`.
    ///
    /// Every value of the type `V` must fit.
    #[inline(always)]
    pub(crate) fn set<V: Value, const WIDTH: usize, const OFFSET: usize>(
        &mut self,
        field: Field<L, [u8; WIDTH], OFFSET>,
        value: V,
    ) {
        const_assert!(
            // CAST: `usize` has at least 32 bits.
            V::BITS as usize <= WIDTH,
            "the value is wider than the field"
        );
        self.store(field, value.to_u32());
    }

    /// Writes a value whose type is wider than the field.
    ///
    /// Fails with [`EINVAL`], and writes nothing, if the value does not fit.
    #[inline(always)]
    pub(crate) fn try_set<const WIDTH: usize, const OFFSET: usize>(
        &mut self,
        field: Field<L, [u8; WIDTH], OFFSET>,
        value: impl TryInto<u32>,
    ) -> Result {
        let value = value.try_into().map_err(|_| EINVAL)?;
        if value > Field::<L, [u8; WIDTH], OFFSET>::MAX {
            return Err(EINVAL);
        }
        self.store(field, value);
        Ok(())
    }

    /// Borrows a nested layout, like `MLX5_ADDR_OF()`.
    #[inline(always)]
    pub(crate) fn member_mut<T, const OFFSET: usize>(
        &mut self,
        _field: Field<L, T, OFFSET>,
    ) -> Ifc<T, &mut [u32]> {
        // INVARIANT: `T` lies within `L`, and starts at a dword.
        Ifc {
            // PANIC: In bounds by the type invariant.
            words: &mut self.words.as_mut()[Field::<L, T, OFFSET>::START..],
            _layout: PhantomData,
        }
    }

    /// Writes a value that the caller knows to fit.
    #[inline(always)]
    fn store<const WIDTH: usize, const OFFSET: usize>(
        &mut self,
        _field: Field<L, [u8; WIDTH], OFFSET>,
        value: u32,
    ) {
        let shift = Field::<L, [u8; WIDTH], OFFSET>::SHIFT;
        let mask = Field::<L, [u8; WIDTH], OFFSET>::MAX << shift;
        // PANIC: In bounds by the type invariant.
        let word = &mut self.words.as_mut()[OFFSET / 32];

        // All three do the same. Each is the form that compiles to the least for its fields.
        match (OFFSET % 8, WIDTH) {
            (0, 8 | 16) => word.as_mut_bytes()[OFFSET % 32 / 8..][..WIDTH / 8]
                .copy_from_slice(&value.to_be_bytes()[4 - WIDTH / 8..]),
            (0, 24) => *word = (*word & !mask.to_be()) | (value << shift).to_be(),
            _ => *word = ((u32::from_be(*word) & !mask) | ((value << shift) & mask)).to_be(),
        }
    }
}
