// SPDX-License-Identifier: GPL-2.0

//! The entry points of the ECN path.
//!
//! The chip writes to the receive ring, and C to the QP and the port, so values are copied out of
//! them and nothing is borrowed.
//!
//! C header: [`ecn.h`](srctree/drivers/infiniband/hw/hfi1/rust/ecn.h)

use core::{
    marker::PhantomData,
    ptr, //
};

use kernel::{
    bindings,
    bitfield,
    prelude::*,
    rdma::{
        addr::{
            Gid,
            Lid,
            Qpn,
            Sc,
            Sl, //
        },
        bth::Deth,
        grh::Grh,
        lrh::{
            Lrh,
            Lrh16B, //
        }, //
    }, //
};

use super::cca::Agent;
use crate::{
    cnp::{
        Bytes,
        Reply, //
    },
    ecn,
    flow::Flow,
    link::Link,
    packet::{
        Packet,
        Port,
        QpType,
        Transport, //
    }, //
};

/// `RHF_RCV_TYPE_BYPASS`: the chip did not parse the packet, so it is 16B.
const RECEIVE_TYPE_BYPASS: u8 = 4;

bitfield! {
    /// The flags that the chip writes after a received header.
    struct Rhf(u64) {
        27:27 fifth_sc_bit => bool;
    }
}

/// A packet whose link header is an `L`, at its QP.
///
/// # Invariants
///
/// While this exists, the RCU read lock is held, and `qp` and `packet` are valid. Of `packet`,
/// `rhf` is set, and the following point to headers that do not change:
///
/// - `hdr` to an `L`;
/// - `mgmt` to a management header, if the `L` announces one;
/// - if not, `ohdr` to a BTH. Where [`QpType::has_deth`] says so, eight more bytes can be read:
///   the DETH, or the RHF if the prescan has met a packet that is wrong for its QP;
/// - `grh` to a GRH, unless it is null.
#[derive(Clone, Copy)]
struct Received<L> {
    qp: *mut bindings::rvt_qp,
    packet: *const bindings::hfi1_packet,
    link: PhantomData<L>,
}

impl<L> Received<L> {
    /// # Safety
    ///
    /// The type's invariants must hold for as long as the result exists.
    unsafe fn new(qp: *mut bindings::rvt_qp, packet: *const bindings::hfi1_packet) -> Self {
        // INVARIANT: The caller's promise.
        Self {
            qp,
            packet,
            link: PhantomData,
        }
    }
}

/// Copies a header.
///
/// # Safety
///
/// `at` must be valid for reading the bytes of a `T`.
#[inline(always)]
unsafe fn read<T: FromBytes, C>(at: *mut C) -> T {
    // SAFETY: The caller promises the bytes, and any bytes make a `T`.
    unsafe { at.cast::<T>().read_unaligned() }
}

impl<L: Link> Packet<L> for Received<L> {
    #[inline(always)]
    fn link(self) -> L {
        // SAFETY: By the invariants, `hdr` points to an `L`.
        unsafe { read((*self.packet).hdr) }
    }

    #[inline(always)]
    fn fifth_sc_bit(self) -> bool {
        // SAFETY: By the invariants, `rhf` is set.
        Rhf::from(unsafe { (*self.packet).rhf }).fifth_sc_bit()
    }

    #[inline(always)]
    fn grh(self) -> Option<Grh> {
        // SAFETY: By the invariants, `grh` is null or points to a GRH.
        unsafe {
            let grh = (*self.packet).grh;
            if grh.is_null() {
                return None;
            }
            Some(read(grh))
        }
    }

    #[inline(always)]
    fn transport(self) -> Transport {
        if self.link().is_management() {
            // SAFETY: By the invariants, `mgmt` points to the header that is announced.
            Transport::Management(unsafe { read((*self.packet).mgmt) })
        } else {
            // SAFETY: By the invariants, `ohdr` points to a BTH otherwise.
            Transport::Bth(unsafe { read((*self.packet).ohdr) })
        }
    }

    #[inline(always)]
    fn deth(self) -> Option<Deth> {
        match self.transport() {
            Transport::Bth(bth) if self.qp_type()?.has_deth(bth.opcode()) => {
                // SAFETY: By the invariants, a DETH's bytes can be read after the BTH in this case.
                Some(unsafe { read((*self.packet).ohdr.byte_add(size_of_val(&bth))) })
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn qp_type(self) -> Option<QpType> {
        // SAFETY: By the invariants, `qp` is valid. Its type never changes.
        match unsafe { (*self.qp).ibqp.qp_type } {
            bindings::ib_qp_type_IB_QPT_SMI => Some(QpType::Smi),
            bindings::ib_qp_type_IB_QPT_GSI => Some(QpType::Gsi),
            bindings::ib_qp_type_IB_QPT_RC => Some(QpType::Rc),
            bindings::ib_qp_type_IB_QPT_UC => Some(QpType::Uc),
            bindings::ib_qp_type_IB_QPT_UD => Some(QpType::Ud),
            _ => None,
        }
    }

    /// `rdma_ah_get_dlid()`, which is inline and so has no binding.
    #[inline(always)]
    fn peer_lid(self) -> Lid {
        // SAFETY: By the invariants, `qp` is valid. The prescan holds no lock against
        // `ib_modify_qp()`, so each read is a `READ_ONCE()`, of an integer that may have any value.
        Lid::new(unsafe {
            let ah = &raw const (*self.qp).remote_ah_attr;
            match (&raw const (*ah).type_).read_volatile() {
                bindings::rdma_ah_attr_type_RDMA_AH_ATTR_TYPE_OPA => {
                    (&raw const (*ah).__bindgen_anon_1.opa.dlid).read_volatile()
                }
                bindings::rdma_ah_attr_type_RDMA_AH_ATTR_TYPE_IB => {
                    (&raw const (*ah).__bindgen_anon_1.ib.dlid)
                        .read_volatile()
                        .into()
                }
                _ => 0,
            }
        })
    }

    #[inline(always)]
    fn peer_qpn(self) -> Qpn {
        // SAFETY: As in `peer_lid`.
        let qpn = unsafe { (&raw const (*self.qp).remote_qpn).read_volatile() };
        // `rvt_modify_qp()` refuses a wider one.
        Qpn::from_low_bits(qpn)
    }

    #[inline(always)]
    fn reply<G: Bytes>(self, sc: Sc, reply: &Reply<L, G>) {
        // SAFETY: By the invariants, `qp` is valid and the RCU read lock is held. By those of
        // `Reply`, C reads no more than `reply`, and writes no more than the buffer that it asks
        // for.
        unsafe { bindings::hfi1_ecn_send(self.qp, sc.get().into(), ptr::from_ref(reply).cast()) }
    }
}

/// The port that has received a packet.
///
/// # Invariants
///
/// While this exists, the RCU read lock is held, `cca` is the agent of a live port, and `sc_to_sl`
/// points to that port's table, which has an entry for each SC.
#[derive(Clone, Copy)]
struct Receiver {
    cca: *mut bindings::hfi1_cca,
    sc_to_sl: *const u8,
}

impl Port for Receiver {
    fn gid(self) -> Gid {
        // SAFETY: By the invariants, `cca` is valid.
        let (prefix, guid) = unsafe {
            (
                bindings::hfi1_ecn_gid_prefix(self.cca),
                bindings::hfi1_ecn_guid(self.cca),
            )
        };
        Gid::new(prefix, guid)
    }

    #[inline(always)]
    fn sc_to_sl(self, sc: Sc) -> u8 {
        // SAFETY: By the invariants, the table has this entry. The subnet manager's agent may
        // store to it meanwhile, so this is a `READ_ONCE()`.
        unsafe { self.sc_to_sl.add(sc.index()).read_volatile() }
    }

    #[inline(always)]
    fn throttle(self, sl: Sl, flow: impl FnOnce() -> Flow) {
        // SAFETY: By the invariants, `cca` is a live port's and the RCU read lock is held.
        unsafe { Agent::from_raw(self.cca) }.becn(sl, flow)
    }
}

/// Acts on the marks of a packet, and returns whether a FECN is owed an answer.
///
/// # Safety
///
/// During the call, `qp` and `packet` must meet the invariants of [`Received`] for the format
/// that `packet`'s `etype` gives, and `cca` and `sc_to_sl` those of [`Receiver`].
#[export]
unsafe extern "C" fn hfi1_rust_ecn(
    qp: *mut bindings::rvt_qp,
    packet: *const bindings::hfi1_packet,
    cca: *mut bindings::hfi1_cca,
    sc_to_sl: *const u8,
    lid: u32,
    prescan: bool,
) -> bool {
    // INVARIANT: The caller's promise.
    let (port, lid) = (Receiver { cca, sc_to_sl }, Lid::new(lid));
    // SAFETY: The caller's promise, for the format that is found here.
    unsafe {
        match (*packet).etype {
            RECEIVE_TYPE_BYPASS => {
                ecn::process(Received::<Lrh16B>::new(qp, packet), port, lid, prescan)
            }
            _ => ecn::process(Received::<Lrh>::new(qp, packet), port, lid, prescan),
        }
    }
}

/// Takes a CNP, and returns whether its QP takes any.
///
/// # Safety
///
/// As for [`hfi1_rust_ecn`].
#[export]
unsafe extern "C" fn hfi1_rust_cnp_rcv(
    qp: *mut bindings::rvt_qp,
    packet: *const bindings::hfi1_packet,
    cca: *mut bindings::hfi1_cca,
    sc_to_sl: *const u8,
) -> bool {
    // INVARIANT: The caller's promise.
    let port = Receiver { cca, sc_to_sl };
    // SAFETY: The caller promises that `qp` is valid. Its number never changes.
    let qpn = Qpn::from_low_bits(unsafe { (*qp).ibqp.qp_num });
    // SAFETY: The caller's promise, for the format that is found here.
    unsafe {
        match (*packet).etype {
            RECEIVE_TYPE_BYPASS => ecn::receive_cnp(Received::<Lrh16B>::new(qp, packet), port, qpn),
            _ => ecn::receive_cnp(Received::<Lrh>::new(qp, packet), port, qpn),
        }
    }
}

/// Takes a CNP that an early chip has reported as an error, and returns whether its QP takes any.
///
/// # Safety
///
/// As for [`hfi1_rust_ecn`], except that the packet must be 9B whatever its `etype`.
#[export]
unsafe extern "C" fn hfi1_rust_early_cnp_rcv(
    qp: *mut bindings::rvt_qp,
    packet: *const bindings::hfi1_packet,
    cca: *mut bindings::hfi1_cca,
    sc_to_sl: *const u8,
) -> bool {
    // SAFETY: The caller's promise.
    let packet = unsafe { Received::<Lrh>::new(qp, packet) };
    // INVARIANT: The caller's promise.
    ecn::receive_early_cnp(packet, Receiver { cca, sc_to_sl })
}
