// SPDX-License-Identifier: GPL-2.0

//! Link headers: InfiniBand's local route header, and Omni-Path's 16B header.
//!
//! C header: [`include/rdma/ib_hdrs.h`](srctree/include/rdma/ib_hdrs.h)

use super::addr::{
    Lid16B,
    Lid9B,
    PKey,
    Sc,
    Sl,
    Source, //
};
use crate::{
    bitfield,
    num::Bounded,
    prelude::*, //
};
use zerocopy::byteorder::{
    big_endian,
    little_endian, //
};
use zerocopy_derive::Immutable;

/// The header that follows a link header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// A base transport header (BTH).
    Bth,
    /// A [`Grh`](super::grh::Grh), and then a BTH.
    Grh,
}

bitfield! {
    struct LrhByte0(u8) {
        7:4 sc;
        3:0 version;
    }
}

bitfield! {
    struct LrhByte1(u8) {
        7:4 sl;
        1:0 next;
    }
}

/// The local route header, which Omni-Path calls 9B.
///
/// # Examples
///
/// ```
/// use kernel::num::Bounded;
/// use kernel::rdma::addr::{Lid9B, Sc, Sl, Source};
/// use kernel::rdma::lrh::{Lrh, Next};
///
/// let sc = Sc::new(19).ok_or(EINVAL)?;
/// let sl = Sl::new(19).ok_or(EINVAL)?;
/// let from = Source::new(Lid9B::new(3)).ok_or(EINVAL)?;
/// let dwords = Bounded::<u16, 11>::new::<6>();
/// let lrh = Lrh::new(Lid9B::new(7), from, sc, sl, Next::Bth, dwords);
///
/// // The fifth bit of the SL stays out of the link version.
/// assert_eq!(lrh.as_bytes(), [0x30, 0x32, 0, 7, 0, 6, 0, 3]);
/// assert_eq!((lrh.dlid(), lrh.slid()), (Lid9B::new(7), Lid9B::new(3)));
/// assert_eq!(lrh.sc(true), sc);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Lrh {
    byte0: u8,
    byte1: u8,
    dlid: big_endian::U16,
    dwords: big_endian::U16,
    slid: big_endian::U16,
}

impl Lrh {
    /// Creates the header of a packet of `dwords`, counted from here to the end of the ICRC.
    #[inline]
    pub fn new(
        dlid: Lid9B,
        slid: Source<Lid9B>,
        sc: Sc,
        sl: Sl,
        next: Next,
        dwords: Bounded<u16, 11>,
    ) -> Self {
        let byte1 = match next {
            Next::Bth => LrhByte1::zeroed().with_const_next::<2>(),
            Next::Grh => LrhByte1::zeroed().with_const_next::<3>(),
        };

        Self {
            byte0: LrhByte0::zeroed().with_sc(sc.low_nibble()).into(),
            byte1: byte1.with_sl(sl.low_nibble()).into(),
            dlid: dlid.get().into(),
            dwords: dwords.get().into(),
            slid: slid.get().get().into(),
        }
    }

    /// Returns the destination.
    #[inline]
    pub fn dlid(&self) -> Lid9B {
        Lid9B::new(self.dlid.get())
    }

    /// Returns what the sender gave as its LID.
    #[inline]
    pub fn slid(&self) -> Lid9B {
        Lid9B::new(self.slid.get())
    }

    /// Returns the SC, given the bit that came beside the packet. InfiniBand has the VL here.
    #[inline]
    pub fn sc(&self, fifth_bit: bool) -> Sc {
        Sc::from_parts(LrhByte0::from(self.byte0).sc(), fifth_bit)
    }
}

bitfield! {
    struct OpaDword0(u32) {
        31:31 becn => bool;
        30:20 flits;
        19:0 slid_low;
    }
}

bitfield! {
    struct OpaDword1(u32) {
        30:29 l2;
        28:28 fecn => bool;
        24:20 sc => Sc;
        19:0 dlid_low;
    }
}

bitfield! {
    struct OpaDword2(u32) {
        31:16 pkey;
        15:12 dlid_high;
        11:8 slid_high;
        7:0 l4;
    }
}

bitfield! {
    /// A 24-bit LID, as the 16B header splits it.
    struct SplitLid(u32) {
        23:0 whole;
        23:20 high;
        19:0 low;
    }
}

impl SplitLid {
    #[inline]
    fn join(high: Bounded<u32, 4>, low: Bounded<u32, 20>) -> Lid16B {
        Lid16B::new(Self::zeroed().with_high(high).with_low(low).whole())
    }
}

/// Omni-Path's 16B header, in the little-endian dwords that the host sees.
///
/// It has the partition key and the congestion marks, which a 9B packet has in its BTH.
///
/// # Examples
///
/// ```
/// use kernel::num::Bounded;
/// use kernel::rdma::addr::{Lid, PKey, Sc, Source};
/// use kernel::rdma::lrh::{Lrh16B, Next};
///
/// let to = Lid::new(0x23_4567).to_16b().ok_or(EINVAL)?;
/// let from = Lid::new(0x12_3456).to_16b().and_then(Source::new).ok_or(EINVAL)?;
/// let sc = Sc::new(19).ok_or(EINVAL)?;
/// let flits = Bounded::<u16, 11>::new::<5>();
/// let lrh = Lrh16B::new(to, from, sc, PKey::new(0x8001), Next::Bth, flits).with_becn();
///
/// assert_eq!(
///     lrh.as_bytes(),
///     [0x56, 0x34, 0x52, 0x80, 0x67, 0x45, 0x33, 0x41, 0x09, 0x21, 0x01, 0x80, 0, 0, 0, 0]
/// );
/// assert_eq!((lrh.dlid(), lrh.slid()), (to, from.get()));
/// assert_eq!((lrh.sc(), lrh.pkey()), (sc, PKey::new(0x8001)));
/// assert!(lrh.becn() && !lrh.fecn() && !lrh.is_management());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Lrh16B {
    dword0: little_endian::U32,
    dword1: little_endian::U32,
    dword2: little_endian::U32,
    age_entropy: little_endian::U32,
}

impl Lrh16B {
    const L2_16B: u32 = 2;
    const L4_MANAGEMENT: u8 = 0x08;
    const L4_IB_LOCAL: u8 = 0x09;
    const L4_IB_GLOBAL: u8 = 0x0a;

    /// Creates the header of an unmarked packet of `flits`, which have 8 bytes each.
    #[inline]
    pub fn new(
        dlid: Lid16B,
        slid: Source<Lid16B>,
        sc: Sc,
        pkey: PKey,
        next: Next,
        flits: Bounded<u16, 11>,
    ) -> Self {
        let dlid = SplitLid::from(dlid.get());
        let slid = SplitLid::from(slid.get().get());
        let dword0 = OpaDword0::zeroed()
            .with_flits(flits.cast::<u32>())
            .with_slid_low(slid.low());
        let dword1 = OpaDword1::zeroed()
            .with_const_l2::<{ Self::L2_16B }>()
            .with_sc(sc)
            .with_dlid_low(dlid.low());
        let dword2 = OpaDword2::zeroed()
            .with_pkey(pkey.get())
            .with_dlid_high(dlid.high())
            .with_slid_high(slid.high())
            .with_l4(match next {
                Next::Bth => Self::L4_IB_LOCAL,
                Next::Grh => Self::L4_IB_GLOBAL,
            });

        Self {
            dword0: dword0.into_raw().into(),
            dword1: dword1.into_raw().into(),
            dword2: dword2.into_raw().into(),
            age_entropy: 0.into(),
        }
    }

    /// Sets the backward congestion mark.
    #[inline]
    pub fn with_becn(mut self) -> Self {
        self.dword0 = self.dword0().with_becn(true).into_raw().into();
        self
    }

    /// Returns the destination.
    #[inline]
    pub fn dlid(&self) -> Lid16B {
        SplitLid::join(self.dword2().dlid_high(), self.dword1().dlid_low())
    }

    /// Returns what the sender gave as its LID.
    #[inline]
    pub fn slid(&self) -> Lid16B {
        SplitLid::join(self.dword2().slid_high(), self.dword0().slid_low())
    }

    /// Returns the SC.
    #[inline]
    pub fn sc(&self) -> Sc {
        self.dword1().sc()
    }

    /// Returns the partition key.
    #[inline]
    pub fn pkey(&self) -> PKey {
        PKey::new(self.dword2().pkey().into())
    }

    /// Returns whether the packet met congestion on its way here.
    #[inline]
    pub fn fecn(&self) -> bool {
        self.dword1().fecn()
    }

    /// Returns whether the sender reports congestion on the way to it.
    #[inline]
    pub fn becn(&self) -> bool {
        self.dword0().becn()
    }

    /// Returns whether a management header follows, and no BTH.
    #[inline]
    pub fn is_management(&self) -> bool {
        u8::from(self.dword2().l4()) == Self::L4_MANAGEMENT
    }

    #[inline]
    fn dword0(&self) -> OpaDword0 {
        self.dword0.get().into()
    }

    #[inline]
    fn dword1(&self) -> OpaDword1 {
        self.dword1.get().into()
    }

    #[inline]
    fn dword2(&self) -> OpaDword2 {
        self.dword2.get().into()
    }
}
