// SPDX-License-Identifier: GPL-2.0

//! Transport headers: the BTH, the DETH that follows it in a datagram, and the header that
//! replaces both in Omni-Path's 16B management packets.
//!
//! C header: [`include/rdma/ib_hdrs.h`](srctree/include/rdma/ib_hdrs.h)

use super::addr::{
    PKey,
    Qpn, //
};
use crate::{
    bitfield,
    num::Bounded,
    prelude::*, //
};
use zerocopy::byteorder::big_endian;
use zerocopy_derive::Immutable;

/// The operation of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Opcode(pub u8);

impl Opcode {
    /// The first of the RC responses, which run up to [`Self::RC_ATOMIC_ACKNOWLEDGE`].
    pub const RC_RDMA_READ_RESPONSE_FIRST: Self = Self(0x0d);
    /// An ACK or a NAK.
    pub const RC_ACKNOWLEDGE: Self = Self(0x11);
    /// The response to an atomic operation.
    pub const RC_ATOMIC_ACKNOWLEDGE: Self = Self(0x12);
    /// A congestion notification packet, which has nothing after its BTH.
    pub const CNP: Self = Self(0x80);
}

bitfield! {
    /// The second byte of a BTH in a 16B packet, where the padding has a third bit.
    struct OpaFlags(u8) {
        6:4 pad;
        3:0 version;
    }
}

bitfield! {
    struct Destination(u32) {
        31:31 fecn => bool;
        30:30 becn => bool;
        23:0 qpn => Qpn;
    }
}

/// The base transport header.
///
/// # Examples
///
/// ```
/// use kernel::rdma::addr::{PKey, Qpn};
/// use kernel::rdma::bth::{Bth, Opcode};
///
/// let qpn = Qpn::new(0x22).ok_or(EINVAL)?;
/// let bth = Bth::new(Opcode::CNP, PKey::new(0x8001), qpn).with_becn();
///
/// assert_eq!(bth.as_bytes(), [0x80, 0, 0x80, 0x01, 0x40, 0, 0, 0x22, 0, 0, 0, 0]);
/// assert_eq!((bth.opcode(), bth.pkey(), bth.qpn()), (Opcode::CNP, PKey::new(0x8001), qpn));
/// assert!(bth.becn() && !bth.fecn());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Bth {
    opcode: u8,
    flags: u8,
    pkey: big_endian::U16,
    destination: big_endian::U32,
    psn: big_endian::U32,
}

impl Bth {
    /// Creates the header of an unmarked 9B packet to `qpn`, with PSN 0 and no padding.
    #[inline]
    pub fn new(opcode: Opcode, pkey: PKey, qpn: Qpn) -> Self {
        Self {
            opcode: opcode.0,
            flags: 0,
            pkey: pkey.get().into(),
            destination: Destination::zeroed().with_qpn(qpn).into_raw().into(),
            psn: 0.into(),
        }
    }

    /// Creates the header of a 16B packet to `qpn`, with PSN 0 and `pad` bytes of padding.
    ///
    /// The partition key and the marks are in the [`Lrh16B`](super::lrh::Lrh16B).
    ///
    /// # Examples
    ///
    /// ```
    /// use kernel::num::Bounded;
    /// use kernel::rdma::addr::Qpn;
    /// use kernel::rdma::bth::{Bth, Opcode};
    ///
    /// let bth = Bth::new_16b(Opcode::CNP, Bounded::<u8, 3>::new::<7>(), Qpn::ZERO);
    /// assert_eq!(bth.as_bytes()[..4], [0x80, 0x71, 0, 0]);
    /// ```
    #[inline]
    pub fn new_16b(opcode: Opcode, pad: Bounded<u8, 3>, qpn: Qpn) -> Self {
        let flags = OpaFlags::zeroed().with_pad(pad).with_const_version::<1>();

        Self {
            flags: flags.into(),
            ..Self::new(opcode, PKey::new(0), qpn)
        }
    }

    /// Sets the backward congestion mark of a 9B packet.
    #[inline]
    pub fn with_becn(mut self) -> Self {
        self.destination = self.destination().with_becn(true).into_raw().into();
        self
    }

    /// Returns the operation.
    #[inline]
    pub fn opcode(&self) -> Opcode {
        Opcode(self.opcode)
    }

    /// Returns the partition key of a 9B packet.
    #[inline]
    pub fn pkey(&self) -> PKey {
        PKey::new(self.pkey.get())
    }

    /// Returns the destination QP.
    #[inline]
    pub fn qpn(&self) -> Qpn {
        self.destination().qpn()
    }

    /// Returns whether a 9B packet met congestion on its way here.
    #[inline]
    pub fn fecn(&self) -> bool {
        self.destination().fecn()
    }

    /// Returns whether the sender of a 9B packet reports congestion on the way to it.
    #[inline]
    pub fn becn(&self) -> bool {
        self.destination().becn()
    }

    #[inline]
    fn destination(&self) -> Destination {
        self.destination.get().into()
    }
}

/// The datagram extended transport header.
///
/// # Examples
///
/// ```
/// use kernel::rdma::bth::Deth;
///
/// let deth = Deth::read_from_bytes(&[1, 2, 3, 4, 0xff, 0, 0, 0x12]).map_err(|_| EINVAL)?;
/// assert_eq!(deth.source_qpn().get(), 0x12);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Deth {
    qkey: big_endian::U32,
    source_qpn: big_endian::U32,
}

impl Deth {
    /// Returns the sender's QP.
    #[inline]
    pub fn source_qpn(&self) -> Qpn {
        Qpn::from_low_bits(self.source_qpn.get())
    }
}

/// The header of a 16B fabric management packet.
///
/// # Examples
///
/// ```
/// use kernel::rdma::bth::Management;
///
/// let header = Management::read_from_bytes(&[0, 0, 0, 1, 0, 0, 0, 9]).map_err(|_| EINVAL)?;
/// assert_eq!((header.qpn().get(), header.source_qpn().get()), (1, 9));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Management {
    qpn: big_endian::U32,
    source_qpn: big_endian::U32,
}

impl Management {
    /// Returns the destination QP.
    #[inline]
    pub fn qpn(&self) -> Qpn {
        Qpn::from_low_bits(self.qpn.get())
    }

    /// Returns the sender's QP.
    #[inline]
    pub fn source_qpn(&self) -> Qpn {
        Qpn::from_low_bits(self.source_qpn.get())
    }
}
