// SPDX-License-Identifier: GPL-2.0

//! The layouts of a congestion notification packet (CNP): 9B or 16B, with or without a GRH.

use kernel::{
    bitfield,
    num::Bounded,
    prelude::*,
    rdma::{
        addr::{
            Gid,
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
use zerocopy::Immutable;
use zerocopy_derive::Immutable;

use crate::packet::Port;

bitfield! {
    /// The part of the chip's per-buffer control word that depends on the packet alone.
    pub(crate) struct Pbc(u32) {
        30:30 fifth_sc_bit => bool;
        /// The packet is not 9B, so the chip passes it on unparsed.
        28:28 bypass => bool;
        24:24 insert_bypass_icrc => bool;
        /// The length of the PIO buffer, with the PBC.
        11:0 dwords;
    }
}

impl Pbc {
    /// Whether the buffer has room for `dwords` after the PBC.
    pub(crate) fn holds(self, dwords: usize) -> bool {
        PBC_BYTES / 4 + dwords <= u16::from(self.dwords()).into()
    }
}

const PBC_BYTES: usize = 8;
const ICRC_BYTES: usize = 4;

/// A 16B packet ends with its ICRC and a tail byte, padded at the front to whole flits.
const FLIT_BYTES: usize = 8;
const PAD_16B: u8 = 7;
const TRAILER_16B: usize = PAD_16B as usize + ICRC_BYTES + 1;
static_assert!((size_of::<Headers<Lrh16B, ()>>() + TRAILER_16B) % FLIT_BYTES == 0);
static_assert!(size_of::<Grh>() % FLIT_BYTES == 0);

/// What can go on the wire as it lies in memory.
pub(crate) trait Bytes: IntoBytes + Immutable {}

impl<T: IntoBytes + Immutable> Bytes for T {}

/// All of a CNP that the driver writes. `G` is a [`Grh`] or nothing.
#[derive(IntoBytes, Immutable)]
#[repr(C, packed)]
struct Headers<L, G> {
    link: L,
    grh: G,
    bth: Bth,
}

/// Where a CNP goes, in the LIDs of its format.
#[derive(Clone, Copy)]
pub(crate) struct Cnp<A> {
    pub(crate) dlid: A,
    pub(crate) slid: Source<A>,
    pub(crate) sc: Sc,
    pub(crate) pkey: PKey,
    pub(crate) qpn: Qpn,
}

/// The layout of a CNP in the format whose LID this is.
pub(crate) trait Layout: Sized {
    /// The bytes that follow the BTH on the wire.
    const TRAILER: usize;

    /// Returns the headers, with a `grh` if `next` announces one, and their PBC.
    fn build<G: Bytes>(cnp: Cnp<Self>, port: impl Port, next: Next, grh: G) -> (Pbc, impl Bytes);

    /// Returns the GRH of the answer to `request`.
    #[inline(always)]
    fn grh(request: &Grh, sgid: Source<Gid>) -> Grh {
        request.reply(sgid, length::<16>(size_of::<Bth>() + Self::TRAILER).get())
    }
}

/// Makes a field of a length. One that is not a constant that fits fails the build.
#[inline(always)]
fn length<const BITS: u32>(value: usize) -> Bounded<u16, BITS> {
    Bounded::<usize, BITS>::from_expr(value).cast()
}

impl Layout for Lid9B {
    const TRAILER: usize = ICRC_BYTES;

    #[inline(always)]
    fn build<G: Bytes>(cnp: Cnp<Self>, port: impl Port, next: Next, grh: G) -> (Pbc, impl Bytes) {
        let bytes = size_of::<Headers<Lrh, G>>();
        let dwords = length((bytes + Self::TRAILER) / 4);
        let sl = Sl::from_low_bits(port.sc_to_sl(cnp.sc));
        let headers = Headers {
            link: Lrh::new(cnp.dlid, cnp.slid, cnp.sc, sl, next, dwords),
            grh,
            bth: Bth::new(Opcode::CNP, cnp.pkey, cnp.qpn).with_becn(),
        };
        // The chip appends the ICRC of a 9B packet, so the buffer has no room for it.
        let pbc = Pbc::zeroed()
            .with_fifth_sc_bit(cnp.sc.fifth_bit())
            .with_dwords(length::<12>((PBC_BYTES + bytes) / 4).cast::<u32>());

        (pbc, headers)
    }
}

impl Layout for Lid16B {
    const TRAILER: usize = TRAILER_16B;

    #[inline(always)]
    fn build<G: Bytes>(cnp: Cnp<Self>, _: impl Port, next: Next, grh: G) -> (Pbc, impl Bytes) {
        let bytes = size_of::<Headers<Lrh16B, G>>() + Self::TRAILER;
        let flits = length(bytes / FLIT_BYTES);
        let headers = Headers {
            link: Lrh16B::new(cnp.dlid, cnp.slid, cnp.sc, cnp.pkey, next, flits).with_becn(),
            grh,
            bth: Bth::new_16b(Opcode::CNP, Bounded::<u8, 3>::new::<PAD_16B>(), cnp.qpn),
        };
        let pbc = Pbc::zeroed()
            .with_bypass(true)
            .with_insert_bypass_icrc(true)
            .with_dwords(length::<12>((PBC_BYTES + bytes) / 4).cast::<u32>());

        (pbc, headers)
    }
}
