// SPDX-License-Identifier: GPL-2.0

//! The layouts of a congestion notification packet (CNP): 9B or 16B, with or without a GRH.

use kernel::{
    bitfield,
    num::Bounded,
    prelude::*,
    rdma::{
        addr::{
            Address,
            Gid,
            Lid,
            Lid16B,
            Lid9B,
            PKey,
            Qpn,
            Sc,
            Sl,
            Source, //
        },
        bth::{
            Bth,
            Opcode, //
        },
        grh::Grh,
        lrh::{
            Lrh,
            Lrh16B,
            Next, //
        }, //
    }, //
};
use zerocopy::{
    FromZeros,
    Immutable, //
};
use zerocopy_derive::Immutable;

use crate::packet::{
    Packet,
    Port, //
};

bitfield! {
    /// The part of the chip's per-buffer control word that depends on the packet alone.
    struct Pbc(u32) {
        30:30 fifth_sc_bit => bool;
        /// The packet is not 9B, so the chip passes it on unparsed.
        28:28 bypass => bool;
        24:24 insert_bypass_icrc => bool;
        /// The length of the PIO buffer, with the PBC.
        11:0 dwords;
    }
}

const PBC_BYTES: usize = 8;
const ICRC_BYTES: usize = 4;

/// A 16B packet ends with its ICRC and a tail byte, padded at the front to whole flits.
const FLIT_BYTES: usize = 8;
const PAD_16B: u8 = 7;
// CAST: This widens; `usize::from` is not `const`.
const TRAILER_16B: usize = PAD_16B as usize + ICRC_BYTES + 1;
static_assert!((header_bytes::<Lrh16B, ()>() + TRAILER_16B) % FLIT_BYTES == 0);
static_assert!(size_of::<Grh>() % FLIT_BYTES == 0);

/// What can go on the wire as it lies in memory.
pub(crate) trait Bytes: FromBytes + IntoBytes + Immutable {}

impl<T: FromBytes + IntoBytes + Immutable> Bytes for T {}

/// A CNP for PIO: C's `struct hfi1_ecn_reply`. `G` is a [`Grh`] or nothing.
///
/// # Invariants
///
/// `dwords` is the length of the headers, and `pbc` has room for them.
#[derive(IntoBytes, Immutable)]
#[repr(C, packed)]
pub(crate) struct Reply<L, G> {
    pbc: u32,
    dwords: u32,
    link: L,
    grh: G,
    bth: Bth,
}

const fn header_bytes<L, G>() -> usize {
    size_of::<L>() + size_of::<G>() + size_of::<Bth>()
}

/// Makes a field of a length. One that is not a constant that fits fails the build.
#[inline(always)]
fn length<const BITS: u32>(value: usize) -> Bounded<u16, BITS> {
    Bounded::<usize, BITS>::from_expr(value).cast()
}

/// Where a CNP goes, in the format whose link header is `L`.
pub(crate) struct Cnp<L: Layout> {
    pub(crate) dlid: L::Lid,
    pub(crate) slid: Source<L::Lid>,
    pub(crate) sc: Sc,
    pub(crate) pkey: PKey,
    pub(crate) qpn: Qpn,
}

impl<L: Layout> Cnp<L> {
    /// Returns the GRH of the answer to `request`.
    #[inline(always)]
    pub(crate) fn grh(request: &Grh, sgid: Source<Gid>) -> Grh {
        request.reply(sgid, length::<16>(size_of::<Bth>() + L::TRAILER).get())
    }

    /// Answers `packet`, unless `grh` fails to give the header that `next` announces.
    #[inline(always)]
    pub(crate) fn send<G: Bytes>(
        &self,
        packet: impl Packet<L>,
        port: impl Port,
        next: Next,
        grh: impl FnOnce() -> Option<G>,
    ) {
        let headers = header_bytes::<L, G>();
        let buffer = PBC_BYTES + headers + if L::BYPASS { L::TRAILER } else { 0 };
        let pbc = Pbc::zeroed()
            .with_fifth_sc_bit(!L::BYPASS && self.sc.fifth_bit())
            .with_bypass(L::BYPASS)
            .with_insert_bypass_icrc(L::BYPASS)
            .with_dwords(length::<12>(buffer / 4).cast::<u32>());

        // Each header is stored before the next is worked out, so that none waits in registers.
        // The compiler drops the zeros.
        // INVARIANT: Both lengths come from `headers`.
        let mut reply = Reply {
            pbc: pbc.into(),
            dwords: length::<12>(headers / 4).get().into(),
            link: L::new_zeroed(),
            grh: G::new_zeroed(),
            bth: Bth::new_zeroed(),
        };
        reply.link = L::link(self, port, next, headers + L::TRAILER);
        reply.bth = L::bth(self);
        if let Some(grh) = grh() {
            reply.grh = grh;
            packet.reply(self.sc, &reply);
        }
    }
}

/// A link header, as that of a CNP.
pub(crate) trait Layout: Bytes + Copy {
    /// A LID as this header holds it.
    type Lid: Address + Into<Lid>;

    /// The bytes that follow the BTH on the wire.
    const TRAILER: usize;

    /// Whether the chip takes the packet unparsed. Then the PIO buffer includes the trailer.
    const BYPASS: bool;

    /// Returns the link header of a CNP that has `bytes` on the wire.
    fn link(cnp: &Cnp<Self>, port: impl Port, next: Next, bytes: usize) -> Self;

    fn bth(cnp: &Cnp<Self>) -> Bth;
}

impl Layout for Lrh {
    type Lid = Lid9B;

    const TRAILER: usize = ICRC_BYTES;
    const BYPASS: bool = false;

    #[inline(always)]
    fn link(cnp: &Cnp<Self>, port: impl Port, next: Next, bytes: usize) -> Self {
        let sl = Sl::from_low_bits(port.sc_to_sl(cnp.sc));
        Self::new(cnp.dlid, cnp.slid, cnp.sc, sl, next, length(bytes / 4))
    }

    #[inline(always)]
    fn bth(cnp: &Cnp<Self>) -> Bth {
        Bth::new(Opcode::CNP, cnp.pkey, cnp.qpn).with_becn()
    }
}

impl Layout for Lrh16B {
    type Lid = Lid16B;

    const TRAILER: usize = TRAILER_16B;
    const BYPASS: bool = true;

    #[inline(always)]
    fn link(cnp: &Cnp<Self>, _: impl Port, next: Next, bytes: usize) -> Self {
        let flits = length(bytes / FLIT_BYTES);
        Self::new(cnp.dlid, cnp.slid, cnp.sc, cnp.pkey, next, flits).with_becn()
    }

    #[inline(always)]
    fn bth(cnp: &Cnp<Self>) -> Bth {
        Bth::new_16b(Opcode::CNP, Bounded::<u8, 3>::new::<PAD_16B>(), cnp.qpn)
    }
}
