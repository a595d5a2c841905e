// SPDX-License-Identifier: GPL-2.0

//! What the ECN code may ask of a received packet, its QP and its port.
//!
//! These are traits rather than parsed values because most marked packets are settled by their
//! opcode and marks alone. The rest is read only by the branch that needs it. Both are
//! meant for handles that fit in registers.

use kernel::rdma::{
    addr::{
        Gid,
        Lid,
        Qpn,
        Sc,
        Sl, //
    },
    bth::{
        Bth,
        Deth,
        Management,
        Opcode, //
    },
    grh::Grh,
};

use crate::{
    cnp::{
        Bytes,
        Reply, //
    },
    flow::{
        Flow,
        Service, //
    }, //
};

/// The types of QP that take part in congestion control.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QpType {
    Smi,
    Gsi,
    Rc,
    Uc,
    Ud,
}

impl QpType {
    pub(crate) fn service(self) -> Service {
        match self {
            Self::Rc => Service::Rc,
            Self::Uc => Service::Uc,
            Self::Smi | Self::Gsi | Self::Ud => Service::Ud,
        }
    }

    pub(crate) fn is_connected(self) -> bool {
        matches!(self, Self::Rc | Self::Uc)
    }

    /// Whether such a QP expects a DETH in a packet with `opcode`.
    pub(crate) fn has_deth(self, opcode: Opcode) -> bool {
        !self.is_connected() && opcode != Opcode::CNP
    }
}

/// The header that names the destination QP.
pub(crate) enum Transport {
    Bth(Bth),
    /// Only in 16B packets.
    Management(Management),
}

impl Transport {
    pub(crate) fn qpn(self) -> Qpn {
        match self {
            Self::Bth(bth) => bth.qpn(),
            Self::Management(header) => header.qpn(),
        }
    }
}

/// A packet whose link header is an `L`, at the QP that it was sent to.
pub(crate) trait Packet<L>: Copy {
    fn link(self) -> L;

    /// The bit of a 9B packet's SC that the chip reports beside the packet.
    fn fifth_sc_bit(self) -> bool;

    fn grh(self) -> Option<Grh>;

    fn transport(self) -> Transport;

    /// The DETH, where [`QpType::has_deth`] expects one.
    fn deth(self) -> Option<Deth>;

    /// The type of the QP, if it is one that takes part.
    fn qp_type(self) -> Option<QpType>;

    /// The port that a connected QP talks to.
    fn peer_lid(self) -> Lid;

    /// The QP that a connected QP talks to.
    fn peer_qpn(self) -> Qpn;

    /// Sends `reply`, or drops it if the QP's send context is full.
    fn reply<G: Bytes>(self, sc: Sc, reply: &Reply<L, G>);
}

/// The port that received a packet.
pub(crate) trait Port: Copy {
    fn gid(self) -> Gid;

    /// The subnet manager's SL for `sc`. It may have given a value that is no SL.
    fn sc_to_sl(self, sc: Sc) -> u8;

    /// Slows `sl` down. `flow` is called only if the event is logged.
    fn throttle(self, sl: Sl, flow: impl FnOnce() -> Flow);
}
