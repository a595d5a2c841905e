// SPDX-License-Identifier: GPL-2.0

//! Rust RDMA sample.
//!
//! Answers a congested datagram with the address and header types of [`kernel::rdma`].

use kernel::{
    num::Bounded,
    prelude::*,
    rdma::{
        addr::{
            Lid,
            Sl,
            Source, //
        },
        bth::{
            Bth,
            Deth,
            Opcode, //
        },
        lrh::{
            Lrh,
            Next, //
        },
    },
};

module! {
    type: RustRdma,
    name: "rust_rdma",
    description: "Rust RDMA sample",
    license: "GPL",
}

/// A datagram from QP 0x12 of LID 7 to the group 0xc001, which a switch has marked.
const DATAGRAM: [u8; 28] = [
    0x00, 0x02, 0xc0, 0x01, 0x00, 0x08, 0x00, 0x07, // LRH
    0x64, 0x00, 0xff, 0xff, 0x80, 0xff, 0xff, 0xff, 0x00, 0x00, 0x00, 0x01, // BTH
    0x11, 0x11, 0x11, 0x11, 0x00, 0x00, 0x00, 0x12, // DETH
];

/// Builds the headers with which the port `own` tells the sender of `packet` to slow down.
fn notify(packet: &[u8], own: Lid) -> Option<(Lrh, Bth)> {
    let (lrh, rest) = Lrh::read_from_prefix(packet).ok()?;
    let (bth, rest) = Bth::read_from_prefix(rest).ok()?;
    let (deth, _) = Deth::read_from_prefix(rest).ok()?;

    // Swapping the LIDs would not compile: a destination may be a group, and a source may not.
    let from = Source::new(own.to_9b()?)?;
    let (sc, sl) = (lrh.sc(false), Sl::new(0)?);
    let dwords = Bounded::<u16, 11>::new::<6>();

    Some((
        Lrh::new(lrh.slid(), from, sc, sl, Next::Bth, dwords),
        Bth::new(Opcode::CNP, bth.pkey(), deth.source_qpn()).with_becn(),
    ))
}

struct RustRdma;

impl kernel::Module for RustRdma {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        for own in [3, 0x12_0003] {
            match notify(&DATAGRAM, Lid::new(own)) {
                Some((lrh, bth)) => pr_info!(
                    "LID {:#x} answers LID {:#x}, QP {:#x}\n",
                    lrh.slid().get(),
                    lrh.dlid().get(),
                    bth.qpn().get()
                ),
                None => pr_info!("LID {own:#x} does not fit an LRH, so it cannot answer\n"),
            }
        }

        Ok(Self)
    }
}
