// SPDX-License-Identifier: GPL-2.0

//! What to do about a packet with an explicit congestion notification (ECN).
//!
//! A forward mark (FECN) says that the packet met congestion. Its sender must be told, by a CNP
//! at once or by the backward mark (BECN) of a later ACK. A BECN or a CNP slows its SL down.

use kernel::rdma::{
    addr::{
        Address,
        Lid,
        Qpn,
        Sl,
        Source, //
    },
    bth::Opcode,
    lrh::{
        Lrh,
        Next, //
    }, //
};

use crate::{
    cnp::{
        Bytes,
        Cnp, //
    },
    flow::Flow,
    link::Link,
    packet::{
        Packet,
        Port,
        QpType,
        Transport, //
    }, //
};

const TID_RDMA_READ_RESP: Opcode = Opcode(0xe5);
const TID_RDMA_ACK: Opcode = Opcode(0xe7);

/// Whether no ACK will follow the packet, so that only a CNP can answer it.
fn is_response(opcode: Opcode) -> bool {
    (Opcode::RC_RDMA_READ_RESPONSE_FIRST..=Opcode::RC_ATOMIC_ACKNOWLEDGE).contains(&opcode)
        || matches!(opcode, TID_RDMA_READ_RESP | TID_RDMA_ACK)
}

/// Acts on the marks of a packet, and returns whether a FECN is owed an answer.
///
/// `lid` is the port's. The prescan clears the marks before the QP sees them, so it answers every
/// FECN at once.
// Each action is a function of its own, so that a packet which needs none pays for no stack frame.
#[inline(always)]
pub(crate) fn process<L: Link>(
    packet: impl Packet<L>,
    port: impl Port,
    lid: Lid,
    prescan: bool,
) -> bool {
    if packet.link().becn(&packet.transport()) {
        on_becn(packet, port, lid, prescan)
    } else {
        on_fecn(packet, port, lid, prescan)
    }
}

#[inline(never)]
fn on_becn<L: Link>(packet: impl Packet<L>, port: impl Port, lid: Lid, prescan: bool) -> bool {
    let owed = on_fecn(packet, port, lid, prescan);
    if let Some(qp) = packet.qp_type() {
        throttle(packet, port, || marked_flow(packet, qp));
    }
    owed
}

#[inline(always)]
fn on_fecn<L: Link>(packet: impl Packet<L>, port: impl Port, lid: Lid, prescan: bool) -> bool {
    // A management packet has no BTH for a CNP to answer.
    let Transport::Bth(bth) = packet.transport() else {
        return false;
    };
    if !packet.link().fecn(&bth) {
        return false;
    }

    // An ACK or a CNP gets no answer, or answers could go back and forth for ever.
    let opcode = bth.opcode();
    if is_response(opcode) {
        if opcode == Opcode::RC_ACKNOWLEDGE {
            return false;
        }
    } else if opcode == Opcode::CNP {
        return false;
    } else if !prescan {
        return source(packet, lid).is_some();
    }

    match packet.grh() {
        None => answer_local(packet, port, lid),
        Some(grh) if grh.dgid().is_multicast() => answer_group(packet, port, lid),
        Some(_) => answer_global(packet, port, lid),
    }
}

/// The LID that an answer comes from. Without one, a FECN is owed nothing.
#[inline(always)]
fn source<L: Link>(packet: impl Packet<L>, lid: Lid) -> Option<Source<L::Lid>> {
    packet.link().answer_from(packet.qp_type()?, lid)
}

#[inline(never)]
fn answer_local<L: Link>(packet: impl Packet<L>, port: impl Port, lid: Lid) -> bool {
    answer(packet, port, lid, Next::Bth, || Some(()))
}

#[inline(never)]
fn answer_global<L: Link>(packet: impl Packet<L>, port: impl Port, lid: Lid) -> bool {
    answer(packet, port, lid, Next::Grh, || {
        let request = packet.grh()?;
        Some(Cnp::<L>::grh(&request, Source::new(request.dgid())?))
    })
}

/// A group's GID is no source, so the port gives its own.
#[cold]
#[inline(never)]
fn answer_group<L: Link>(packet: impl Packet<L>, port: impl Port, lid: Lid) -> bool {
    answer(packet, port, lid, Next::Grh, || {
        Some(Cnp::<L>::grh(&packet.grh()?, Source::new(port.gid())?))
    })
}

/// Sends a CNP if one can be addressed, and returns whether the FECN is owed an answer.
#[inline(always)]
fn answer<L: Link, G: Bytes>(
    packet: impl Packet<L>,
    port: impl Port,
    lid: Lid,
    next: Next,
    grh: impl FnOnce() -> Option<G>,
) -> bool {
    let Some(slid) = source(packet, lid) else {
        return false;
    };
    if let Some(cnp) = address(packet, slid) {
        cnp.send(packet, port, next, grh);
    }
    true
}

/// Addresses the CNP that answers `packet`, unless the peer has no LID in the packet's format.
#[inline(always)]
fn address<L: Link>(packet: impl Packet<L>, slid: Source<L::Lid>) -> Option<Cnp<L>> {
    let (dlid, qpn) = if packet.qp_type()?.is_connected() {
        (L::narrow(packet.peer_lid())?, packet.peer_qpn())
    } else {
        (packet.link().slid(), datagram_sender(packet))
    };
    Some(Cnp {
        dlid,
        slid,
        sc: L::sc(packet),
        pkey: L::pkey(packet)?,
        qpn,
    })
}

/// The QP that sent a datagram. A CNP does not say.
#[inline(always)]
fn datagram_sender<L>(packet: impl Packet<L>) -> Qpn {
    match packet.transport() {
        Transport::Management(header) => header.source_qpn(),
        Transport::Bth(_) => packet.deth().map_or(Qpn::ZERO, |deth| deth.source_qpn()),
    }
}

/// Kept out of line, as most BECNs are not logged.
#[inline(never)]
fn marked_flow<L: Link>(packet: impl Packet<L>, qp: QpType) -> Flow {
    if qp.is_connected() {
        flow(packet, qp, packet.peer_lid(), packet.peer_qpn())
    } else {
        let lid = packet.link().slid().into();
        flow(packet, qp, lid, datagram_sender(packet))
    }
}

fn flow<L>(packet: impl Packet<L>, qp: QpType, remote_lid: Lid, remote_qpn: Qpn) -> Flow {
    Flow {
        remote_lid,
        local_qpn: packet.transport().qpn(),
        remote_qpn,
        service: qp.service(),
    }
}

/// Slows down the packet's SL, if its SC has one.
#[inline(always)]
fn throttle<L: Link>(packet: impl Packet<L>, port: impl Port, flow: impl FnOnce() -> Flow) {
    if let Some(sl) = Sl::new(port.sc_to_sl(L::sc(packet))) {
        port.throttle(sl, flow);
    }
}

/// Takes a CNP, whatever its marks. Returns `false` if the QP takes none.
///
/// `local_qpn` is the QP's own number, which the BTH of a multicast packet does not give.
pub(crate) fn receive_cnp<L: Link>(
    packet: impl Packet<L>,
    port: impl Port,
    local_qpn: Qpn,
) -> bool {
    let Some(qp) = packet.qp_type() else {
        return false;
    };
    throttle(packet, port, || {
        let flow = if qp.is_connected() {
            flow(packet, qp, packet.peer_lid(), packet.peer_qpn())
        } else {
            flow(packet, qp, Lid::new(0), Qpn::ZERO)
        };
        Flow { local_qpn, ..flow }
    });
    true
}

/// Takes a CNP that a chip before B0 has reported as a bad opcode. Returns `false` unless the QP
/// is UD or UC.
pub(crate) fn receive_early_cnp(packet: impl Packet<Lrh>, port: impl Port) -> bool {
    let (qp, lid, qpn) = match packet.qp_type() {
        Some(qp @ QpType::Ud) => (qp, Lid::new(0), Qpn::ZERO),
        Some(qp @ QpType::Uc) => (qp, packet.link().slid().into(), packet.peer_qpn()),
        _ => return false,
    };
    throttle(packet, port, || flow(packet, qp, lid, qpn));
    true
}
