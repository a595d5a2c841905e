// SPDX-License-Identifier: GPL-2.0

//! The ECN logic on its own, with a packet and a port that are plain values.

use core::cell::Cell;

use kernel::{
    prelude::*,
    rdma::{
        addr::{
            Address,
            Gid,
            Lid,
            Qpn,
            Sc,
            Sl, //
        },
        bth::{
            Bth,
            Deth, //
        },
        grh::Grh,
        lrh::{
            Lrh,
            Lrh16B, //
        }, //
    }, //
};

use crate::{
    cnp::{
        Bytes,
        Reply, //
    },
    ecn,
    flow::{
        Flow,
        Service, //
    },
    link::Link,
    packet::{
        Packet,
        Port,
        QpType,
        Transport, //
    }, //
};

const FECN: u8 = 0x80;
const BECN: u8 = 0x40;
const READ_RESPONSE: u8 = 0x10;
const UD_SEND: u8 = 0x64;

struct Fake<L> {
    link: L,
    grh: Option<Grh>,
    bth: Bth,
    qp: QpType,
    lid: u32,
    peer: u32,
    /// The PBC, and the headers followed by zeros.
    sent: Cell<Option<(u32, [u8; 68])>>,
    throttled: Cell<Option<(u8, Flow)>>,
}

impl<L> Fake<L> {
    fn new(link: L, qp: QpType, opcode: u8, marks: u8) -> Self {
        Self {
            link,
            grh: None,
            bth: zerocopy::transmute!([opcode, 0, 0x80, 1, marks, 0, 0, 0x10, 0, 0, 0, 1]),
            qp,
            lid: 3,
            peer: 7,
            sent: Cell::new(None),
            throttled: Cell::new(None),
        }
    }

    fn process(&self, prescan: bool) -> bool
    where
        L: Link,
    {
        ecn::process(self, self, Lid::new(self.lid), prescan)
    }

    /// The header at offset `at` of what was sent.
    fn sent<T: FromBytes>(&self, at: usize) -> Option<T> {
        let (_, bytes) = self.sent.get()?;
        Some(T::read_from_prefix(bytes.get(at..)?).ok()?.0)
    }

    fn pbc(&self) -> Option<u32> {
        self.sent.get().map(|(pbc, _)| pbc)
    }
}

/// An LRH from LID 9, on SC 5.
fn lrh(dlid: u16) -> Lrh {
    let [high, low] = dlid.to_be_bytes();
    zerocopy::transmute!([0x50, 2, high, low, 0, 8, 0, 9])
}

impl<L: Link> Packet<L> for &Fake<L> {
    fn link(self) -> L {
        self.link
    }

    fn fifth_sc_bit(self) -> bool {
        true
    }

    fn grh(self) -> Option<Grh> {
        self.grh
    }

    fn transport(self) -> Transport {
        Transport::Bth(self.bth)
    }

    fn deth(self) -> Option<Deth> {
        let deth = zerocopy::transmute!([0u8, 0, 0, 0, 0, 0, 0, 0x12]);
        self.qp.has_deth(self.bth.opcode()).then_some(deth)
    }

    fn qp_type(self) -> Option<QpType> {
        Some(self.qp)
    }

    fn peer_lid(self) -> Lid {
        Lid::new(self.peer)
    }

    fn peer_qpn(self) -> Qpn {
        Qpn::from_low_bits(0x22)
    }

    fn reply<G: Bytes>(self, _: Sc, reply: &Reply<L, G>) {
        if let Ok(([pbc, _], headers)) = <[u32; 2]>::read_from_prefix(reply.as_bytes()) {
            let bytes = core::array::from_fn(|at| headers.get(at).copied().unwrap_or(0));
            self.sent.set(Some((pbc, bytes)));
        }
    }
}

impl<L> Port for &Fake<L> {
    fn gid(self) -> Gid {
        Gid::new(0xfe80 << 48, 1)
    }

    fn sc_to_sl(self, sc: Sc) -> u8 {
        sc.get() ^ 0x17
    }

    fn throttle(self, sl: Sl, flow: impl FnOnce() -> Flow) {
        self.throttled.set(Some((sl.get(), flow())));
    }
}

#[kunit_tests(hfi1_rust_ecn)]
mod suite {
    use super::*;

    #[test]
    fn a_9b_cnp_has_the_right_bytes() {
        let rx = Fake::new(lrh(3), QpType::Rc, READ_RESPONSE, FECN);
        assert!(rx.process(false));
        assert_eq!(rx.sent(0), Some([0x50u8, 0x22, 0, 7, 0, 6, 0, 3]));
        assert_eq!(rx.sent(8), Some([0x80u8, 0, 0x80, 1, 0x40, 0, 0, 0x22]));
        assert_eq!(rx.pbc(), Some(0x4000_0007));
        assert_eq!(rx.throttled.get(), None);
    }

    #[test]
    fn a_16b_cnp_has_the_right_bytes() {
        let dwords = [0x0063_4567u32, 0x5032_3456, 0x8001_1209, 0].map(u32::to_le);
        let link: Lrh16B = zerocopy::transmute!(dwords);
        let rx = Fake::new(link, QpType::Ud, UD_SEND, 0);
        assert!(rx.process(true));
        let dwords = [0x8052_3456u32, 0x4033_4567, 0x8001_2109, 0].map(u32::to_le);
        assert_eq!(rx.sent(0), Some(dwords));
        assert_eq!(rx.sent(16), Some([0x80u8, 0x71, 0, 0, 0, 0, 0, 0x12]));
        assert_eq!(rx.pbc(), Some(0x1100_000c));
    }

    #[test]
    fn only_a_response_is_answered_at_once() {
        for opcode in 0..=u8::MAX {
            let owed = !matches!(opcode, 0x11 | 0x80);
            let at_once = matches!(opcode, 0x0d..=0x10 | 0x12 | 0xe5 | 0xe7);
            for (prescan, answered) in [(false, at_once), (true, owed)] {
                let rx = Fake::new(lrh(3), QpType::Rc, opcode, FECN);
                assert_eq!(rx.process(prescan), owed);
                assert_eq!(rx.pbc().is_some(), answered);
            }
        }
    }

    #[test]
    fn no_cnp_comes_from_a_multicast_lid() {
        for lid in [0xbf00..=0xc100, 0xff00..=0xffff].into_iter().flatten() {
            let unicast = (lid < 0xc000).then_some(lid);
            let source = |rx: Fake<Lrh>| {
                rx.process(true);
                rx.sent::<Lrh>(0).map(|lrh| lrh.slid().get())
            };

            let ud = Fake::new(lrh(lid), QpType::Ud, UD_SEND, FECN);
            assert_eq!(source(ud), Some(3));

            let mut ud = Fake::new(lrh(3), QpType::Ud, UD_SEND, FECN);
            ud.lid = lid.into();
            assert_eq!(source(ud), unicast);

            let gsi = Fake::new(lrh(lid), QpType::Gsi, UD_SEND, FECN);
            assert_eq!(source(gsi), unicast.or((lid == 0xffff).then_some(lid)));
        }
    }

    #[test]
    fn no_cnp_comes_from_a_multicast_gid() -> Result {
        let mut rx = Fake::new(lrh(0xc001), QpType::Ud, UD_SEND, FECN);
        rx.grh = Some(zerocopy::transmute!([0xffu8; 40]));
        assert!(rx.grh.ok_or(EINVAL)?.dgid().is_multicast());
        assert!(rx.process(true));
        assert_eq!(
            rx.sent::<Grh>(8).ok_or(EINVAL)?.sgid(),
            Gid::new(0xfe80 << 48, 1)
        );
        Ok(())
    }

    #[test]
    fn no_cnp_goes_to_a_truncated_lid() {
        let mut rx = Fake::new(lrh(3), QpType::Rc, READ_RESPONSE, FECN);
        rx.peer = 0x23_4567;
        assert!(rx.process(false));
        assert_eq!(rx.pbc(), None);
    }

    #[test]
    fn a_becn_throttles_the_sl_of_its_sc() {
        for (qp, opcode, lid, qpn, service) in [
            (QpType::Rc, 0x11, 7, 0x22, Service::Rc),
            (QpType::Uc, 0x24, 7, 0x22, Service::Uc),
            (QpType::Gsi, UD_SEND, 9, 0x12, Service::Ud),
            (QpType::Ud, 0x80, 9, 0, Service::Ud),
        ] {
            let rx = Fake::new(lrh(3), qp, opcode, BECN);
            let flow = Flow {
                remote_lid: Lid::new(lid),
                local_qpn: Qpn::from_low_bits(0x10),
                remote_qpn: Qpn::from_low_bits(qpn),
                service,
            };
            assert!(!rx.process(true));
            assert_eq!(rx.throttled.get(), Some((2, flow)));
        }
    }
}
