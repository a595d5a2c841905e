// SPDX-License-Identifier: GPL-2.0

//! How 9B and 16B packets differ, as far as ECN goes.

use kernel::rdma::{
    addr::{
        Lid,
        Lid16B,
        Lid9B,
        PKey,
        Sc,
        Source, //
    },
    bth::Bth,
    lrh::{
        Lrh,
        Lrh16B, //
    }, //
};

use crate::{
    cca::rarely,
    cnp::Layout,
    packet::{
        Packet,
        QpType,
        Transport, //
    }, //
};

/// A link header. Some of what 16B has here, 9B has in the BTH or beside the packet.
pub(crate) trait Link: Layout {
    /// Returns `lid` in this format, if it has a form in it.
    fn narrow(lid: Lid) -> Option<Self::Lid>;

    fn is_management(&self) -> bool;

    fn slid(&self) -> Self::Lid;

    fn sc(packet: impl Packet<Self>) -> Sc;

    fn pkey(packet: impl Packet<Self>) -> Option<PKey>;

    fn fecn(&self, bth: &Bth) -> bool;

    fn becn(&self, transport: &Transport) -> bool;

    /// Returns the LID that an answer from the port `port` has as its source, if it may answer.
    fn answer_from(&self, qp: QpType, port: Lid) -> Option<Source<Self::Lid>>;
}

impl Link for Lrh {
    #[inline(always)]
    fn narrow(lid: Lid) -> Option<Lid9B> {
        lid.to_9b()
    }

    #[inline(always)]
    fn is_management(&self) -> bool {
        false
    }

    #[inline(always)]
    fn slid(&self) -> Lid9B {
        self.slid()
    }

    #[inline(always)]
    fn sc(packet: impl Packet<Self>) -> Sc {
        packet.link().sc(packet.fifth_sc_bit())
    }

    #[inline(always)]
    fn pkey(packet: impl Packet<Self>) -> Option<PKey> {
        match packet.transport() {
            Transport::Bth(bth) => Some(bth.pkey()),
            Transport::Management(_) => None,
        }
    }

    #[inline(always)]
    fn fecn(&self, bth: &Bth) -> bool {
        bth.fecn()
    }

    #[inline(always)]
    fn becn(&self, transport: &Transport) -> bool {
        matches!(transport, Transport::Bth(bth) if bth.becn())
    }

    #[inline(always)]
    fn answer_from(&self, qp: QpType, port: Lid) -> Option<Source<Lid9B>> {
        // A UD QP answers multicast too, and the chip halts a send context whose source LID is
        // not the port's.
        Source::new(match qp {
            QpType::Ud => port.to_9b()?,
            _ => self.dlid(),
        })
    }
}

impl Link for Lrh16B {
    #[inline(always)]
    fn narrow(lid: Lid) -> Option<Lid16B> {
        lid.to_16b()
    }

    #[inline(always)]
    fn is_management(&self) -> bool {
        self.is_management()
    }

    #[inline(always)]
    fn slid(&self) -> Lid16B {
        self.slid()
    }

    #[inline(always)]
    fn sc(packet: impl Packet<Self>) -> Sc {
        packet.link().sc()
    }

    #[inline(always)]
    fn pkey(packet: impl Packet<Self>) -> Option<PKey> {
        Some(packet.link().pkey())
    }

    #[inline(always)]
    fn fecn(&self, _: &Bth) -> bool {
        self.fecn()
    }

    #[inline(always)]
    fn becn(&self, _: &Transport) -> bool {
        self.becn()
    }

    #[inline(always)]
    fn answer_from(&self, _: QpType, _: Lid) -> Option<Source<Lid16B>> {
        match Lid::from(self.dlid()).to_16b() {
            Some(unicast) => Source::new(unicast),
            None => rarely(Source::new(self.dlid())),
        }
    }
}
