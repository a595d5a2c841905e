// SPDX-License-Identifier: GPL-2.0

//! Addresses of InfiniBand and Omni-Path fabrics.
//!
//! Each type has the width of what it names. Narrowing either can fail or has a name that says
//! which bits stay, and only a [`Source`] can be the source of a packet.
//!
//! C header: [`include/rdma/opa_addr.h`](srctree/include/rdma/opa_addr.h)

use crate::{
    num::Bounded,
    prelude::*, //
};
use zerocopy::byteorder::big_endian;
use zerocopy_derive::Immutable;

/// Something that a packet can be sent to.
pub trait Address: Copy {
    /// Returns whether this names a group of ports rather than one.
    fn is_multicast(self) -> bool;
}

/// An address that a packet may be sent from.
///
/// Headers take their source as this type and their destination as a bare address, so the two
/// cannot be swapped, and a group's address cannot end up as the source of a reply.
///
/// # Invariants
///
/// The address is not multicast.
///
/// # Examples
///
/// ```
/// use kernel::rdma::addr::{Lid9B, Source};
///
/// assert!(Source::new(Lid9B::new(0xbfff)).is_some());
/// assert!(Source::new(Lid9B::new(0xc000)).is_none());
/// assert!(Source::new(Lid9B::PERMISSIVE).is_some());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source<A>(A);

impl<A: Address> Source<A> {
    /// Returns `address` as a source, unless it is multicast.
    #[inline]
    pub fn new(address: A) -> Option<Self> {
        // INVARIANT: Checked here.
        (!address.is_multicast()).then_some(Self(address))
    }

    /// Returns the address.
    #[inline]
    pub fn get(self) -> A {
        self.0
    }
}

/// The local identifier of a port: 32 bits, more than any header has room for.
///
/// # Examples
///
/// ```
/// use kernel::rdma::addr::{Lid, Lid16B, Lid9B};
///
/// assert_eq!(Lid::new(7).to_9b(), Some(Lid9B::new(7)));
///
/// let wide = Lid::new(0x23_4567);
/// assert_eq!(wide.to_9b(), None);
/// assert_eq!(wide.to_16b().map(Lid16B::get), Some(0x23_4567));
///
/// // These fit the field, but would name a multicast group there.
/// assert_eq!(Lid::new(0xc000).to_9b(), None);
/// assert_eq!(Lid::new(0xf0_0000).to_16b(), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lid(u32);

impl Lid {
    /// Creates a LID from its number.
    #[inline]
    pub const fn new(lid: u32) -> Self {
        Self(lid)
    }

    /// Returns the number.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }

    /// Returns the LID that names this port in a 9B header, if there is one.
    #[inline]
    pub fn to_9b(self) -> Option<Lid9B> {
        // CAST: The value is below a 16-bit bound.
        (self.0 < Lid9B::MULTICAST_BASE.into()).then_some(Lid9B(self.0 as u16))
    }

    /// Returns the LID that names this port in a 16B header, if there is one.
    #[inline]
    pub fn to_16b(self) -> Option<Lid16B> {
        if self.0 < Lid16B::MULTICAST_BASE {
            Bounded::try_new(self.0).map(Lid16B)
        } else {
            None
        }
    }
}

/// A LID in a 9B header, which is InfiniBand's LRH: 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lid9B(u16);

impl Lid9B {
    const MULTICAST_BASE: u16 = 0xc000;

    /// The LID that every port accepts.
    pub const PERMISSIVE: Self = Self(0xffff);

    /// Creates a LID from its number.
    #[inline]
    pub const fn new(lid: u16) -> Self {
        Self(lid)
    }

    /// Returns the number.
    #[inline]
    pub const fn get(self) -> u16 {
        self.0
    }
}

impl Address for Lid9B {
    #[inline]
    fn is_multicast(self) -> bool {
        (Self::MULTICAST_BASE..Self::PERMISSIVE.0).contains(&self.0)
    }
}

/// Keeps the number, which is right for a unicast LID.
impl From<Lid9B> for Lid {
    #[inline]
    fn from(lid: Lid9B) -> Self {
        Self(lid.0.into())
    }
}

/// A LID in Omni-Path's 16B header: 24 bits.
///
/// # Examples
///
/// ```
/// use kernel::num::Bounded;
/// use kernel::rdma::addr::{Address, Lid16B};
///
/// assert!(!Lid16B::new(Bounded::<u32, 24>::new::<0xc000>()).is_multicast());
/// assert!(Lid16B::new(Bounded::<u32, 24>::new::<0xf0_0000>()).is_multicast());
/// assert!(!Lid16B::PERMISSIVE.is_multicast());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lid16B(Bounded<u32, 24>);

impl Lid16B {
    const MULTICAST_BASE: u32 = 0xf0_0000;

    /// The LID that every port accepts.
    pub const PERMISSIVE: Self = Self(Bounded::<u32, 24>::new::<0xff_ffff>());

    /// Creates a LID from its number.
    #[inline]
    pub const fn new(lid: Bounded<u32, 24>) -> Self {
        Self(lid)
    }

    /// Returns the number.
    #[inline]
    pub fn get(self) -> u32 {
        *self.0
    }
}

impl Address for Lid16B {
    #[inline]
    fn is_multicast(self) -> bool {
        (Self::MULTICAST_BASE..Self::PERMISSIVE.get()).contains(&self.get())
    }
}

/// Keeps the number, which is right for a unicast LID.
impl From<Lid16B> for Lid {
    #[inline]
    fn from(lid: Lid16B) -> Self {
        Self(lid.get())
    }
}

/// A global identifier, in the byte order of the wire.
///
/// # Examples
///
/// ```
/// use kernel::rdma::addr::{Address, Gid};
///
/// assert!(!Gid::new(0xfe80 << 48, 0x0011_7501_0000_0001).is_multicast());
/// assert!(Gid::new(0xff12_401b_ffff_0000, 0xffff_ffff).is_multicast());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Gid {
    prefix: big_endian::U64,
    guid: big_endian::U64,
}

impl Gid {
    /// Creates the GID of the port `guid` in the subnet `prefix`.
    #[inline]
    pub fn new(prefix: u64, guid: u64) -> Self {
        Self {
            prefix: prefix.into(),
            guid: guid.into(),
        }
    }
}

impl Address for Gid {
    #[inline]
    fn is_multicast(self) -> bool {
        self.prefix.get() >> 56 == 0xff
    }
}

/// A partition key: 16 bits, of which the top one means full membership.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PKey(u16);

impl PKey {
    /// Creates a key from its value.
    #[inline]
    pub const fn new(pkey: u16) -> Self {
        Self(pkey)
    }

    /// Returns the value.
    #[inline]
    pub const fn get(self) -> u16 {
        self.0
    }
}

/// The number of a queue pair: 24 bits.
///
/// # Examples
///
/// ```
/// use kernel::rdma::addr::Qpn;
///
/// assert_eq!(Qpn::new(0x100_0000), None);
/// assert_eq!(Qpn::new(0x22), Some(Qpn::from_low_bits(0xc000_0022)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Qpn(Bounded<u32, 24>);

impl Qpn {
    /// QP0, which also stands for an unknown QP in logs.
    pub const ZERO: Self = Self(Bounded::<u32, 24>::new::<0>());

    /// Creates a QPN, if `qpn` is one.
    #[inline]
    pub fn new(qpn: u32) -> Option<Self> {
        Bounded::try_new(qpn).map(Self)
    }

    /// Takes the QPN from a dword whose top byte holds something else.
    #[inline(always)]
    pub fn from_low_bits(dword: u32) -> Self {
        Self(Bounded::from_expr(dword & 0xff_ffff))
    }

    /// Returns the number.
    #[inline]
    pub fn get(self) -> u32 {
        *self.0
    }
}

impl From<Bounded<u32, 24>> for Qpn {
    #[inline]
    fn from(qpn: Bounded<u32, 24>) -> Self {
        Self(qpn)
    }
}

impl From<Qpn> for Bounded<u32, 24> {
    #[inline]
    fn from(qpn: Qpn) -> Self {
        qpn.0
    }
}

/// Defines one of Omni-Path's 5-bit classes, of which a 9B header holds four bits.
macro_rules! class {
    ($(#[$attr:meta])* $name:ident) => {
        $(#[$attr])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(Bounded<u8, 5>);

        impl $name {
            /// How many there are.
            pub const COUNT: usize = 32;

            /// Creates one, if `value` is below [`Self::COUNT`].
            #[inline]
            pub fn new(value: u8) -> Option<Self> {
                Bounded::try_new(value).map(Self)
            }

            /// Creates one from the low five bits of `value`.
            #[inline(always)]
            pub fn from_low_bits(value: u8) -> Self {
                Self(Bounded::from_expr(value & 0x1f))
            }

            /// Returns the number.
            #[inline]
            pub fn get(self) -> u8 {
                *self.0
            }

            /// Returns the number, which the compiler knows to be below [`Self::COUNT`].
            #[inline]
            pub fn index(self) -> usize {
                self.get().into()
            }

            /// Returns the four bits that a 9B header has room for.
            #[inline(always)]
            pub fn low_nibble(self) -> Bounded<u8, 4> {
                Bounded::from_expr(self.get() & 0xf)
            }
        }

        impl From<Bounded<u32, 5>> for $name {
            #[inline]
            fn from(value: Bounded<u32, 5>) -> Self {
                Self(value.cast())
            }
        }

        impl From<$name> for Bounded<u32, 5> {
            #[inline]
            fn from(value: $name) -> Self {
                value.0.cast()
            }
        }
    };
}

class! {
    /// A service level, the class of traffic from end to end: 5 bits.
    ///
    /// # Examples
    ///
    /// ```
    /// use kernel::rdma::addr::Sl;
    ///
    /// assert_eq!(Sl::new(32), None);
    /// assert_eq!(Sl::new(19).ok_or(EINVAL)?.low_nibble(), 3);
    /// # Ok::<(), Error>(())
    /// ```
    Sl
}

class! {
    /// A service channel, the class of traffic on one link: 5 bits.
    ///
    /// # Examples
    ///
    /// ```
    /// use kernel::rdma::addr::Sc;
    ///
    /// let sc = Sc::new(19).ok_or(EINVAL)?;
    /// assert!(sc.fifth_bit());
    /// assert_eq!(Sc::from_parts(sc.low_nibble(), true), sc);
    /// # Ok::<(), Error>(())
    /// ```
    Sc
}

impl Sc {
    /// Joins the four bits of a 9B header with the fifth, which travels beside the packet.
    #[inline]
    pub fn from_parts(low_nibble: Bounded<u8, 4>, fifth_bit: bool) -> Self {
        Self::from_low_bits(*low_nibble | u8::from(fifth_bit) << 4)
    }

    /// Returns the bit that a 9B header has no room for.
    #[inline]
    pub fn fifth_bit(self) -> bool {
        self.get() & 0x10 != 0
    }
}
