// SPDX-License-Identifier: GPL-2.0

//! Just enough of a driver to make keys and post work requests.

use super::driver::{input, Driver};
use crate::{hca::LID, ifc::Record, memory::be, mkey::Span};

/// The address at which every key of these tests starts.
pub const START: u64 = 0x7000_0800;

pub struct Qp {
    pub qpn: u64,
    /// One page: 16 receive WQEs of 64 bytes, 16 send blocks, then the doorbell record.
    pub ring: u64,
    cq: u64,
    pub sent: u64,
    received: u64,
    polled: u64,
}

/// Two QPs connected to each other.
pub struct Verbs {
    pub driver: Driver,
    pub uar: u64,
    pub pd: u64,
    pub qps: Vec<Qp>,
}

pub fn data_segment(span: Span) -> Vec<u8> {
    [span.len << 32 | span.key, span.address]
        .map(u64::to_be_bytes)
        .concat()
}

pub fn remote_segment(span: Span) -> Vec<u8> {
    [span.address, span.key << 32]
        .map(u64::to_be_bytes)
        .concat()
}

/// A CREATE_MKEY with the given fields of its context.
pub fn create_mkey(values: &[(&str, u64)]) -> Record {
    let mut create = input("CREATE_MKEY", &[]);
    create.put(
        "memory_key_mkey_entry",
        &Record::zeroed("mkc").with(values).bytes,
    );
    create
}

impl Verbs {
    pub fn new() -> Self {
        let mut driver = Driver::new("");
        let uar = driver.run(&input("ALLOC_UAR", &[]), "uar");
        let pd = driver.run(&input("ALLOC_PD", &[]), "pd");
        let mut verbs = Self {
            driver,
            uar,
            pd,
            qps: Vec::new(),
        };
        let eq = [
            ("eq_context_entry.log_eq_size", 6),
            ("eq_context_entry.uar_page", uar),
        ];
        let (eqn, _) = verbs.queue(input("CREATE_EQ", &eq), "eq_number");
        verbs.qps = vec![verbs.create_qp(eqn), verbs.create_qp(eqn)];
        verbs.connect();
        verbs
    }

    fn queue(&mut self, mut create: Record, number: &str) -> (u64, u64) {
        let page = self.driver.page();
        create.put("pas", &page.to_be_bytes());
        (self.driver.run(&create, number), page)
    }

    fn create_qp(&mut self, eqn: u64) -> Qp {
        let cqc = [
            ("cq_context.log_cq_size", 6),
            ("cq_context.c_eqn_or_apu_element", eqn),
            ("cq_context.dbr_addr", self.driver.page()),
        ];
        let (cqn, cq) = self.queue(input("CREATE_CQ", &cqc), "cqn");
        self.driver.poke(cq, &[0xf1; 4096]);
        let ring = self.driver.page();
        let mut create = input(
            "CREATE_QP",
            &[("qpc.pd", self.pd), ("qpc.dbr_addr", ring + 2048)],
        )
        .with(&[
            ("qpc.log_rq_size", 4),
            ("qpc.log_rq_stride", 2),
            ("qpc.log_sq_size", 4),
        ])
        .with(&[("qpc.cqn_snd", cqn), ("qpc.cqn_rcv", cqn)]);
        create.put("pas", &ring.to_be_bytes());
        let qpn = self.driver.run(&create, "qpn");
        Qp {
            qpn,
            ring,
            cq,
            sent: 0,
            received: 0,
            polled: 0,
        }
    }

    /// Takes both QPs from any state to RTS.
    pub fn connect(&mut self) {
        for side in 0..2 {
            let (peer, qp) = (self.qps[1 - side].qpn, &mut self.qps[side]);
            (qp.sent, qp.received) = (0, 0);
            self.driver.poke(qp.ring + 2048, &[0; 8]);
            for (name, values) in [
                ("2RST_QP", &[][..]),
                (
                    "RST2INIT_QP",
                    &[("qpc.rre", 1), ("qpc.rwe", 1), ("qpc.rae", 1)],
                ),
                (
                    "INIT2RTR_QP",
                    &[
                        ("qpc.remote_qpn", peer),
                        ("qpc.primary_address_path.rlid", LID),
                    ],
                ),
                ("RTR2RTS_QP", &[("qpc.rnr_retry", 2)]),
            ] {
                self.driver
                    .run(&input(name, values).with(&[("qpn", qp.qpn)]), "status");
            }
        }
    }

    /// A key with every right over 4 KiB from [`START`], but for `changes`, and the bus addresses
    /// of its two halves. The second half lies below the first.
    pub fn register(&mut self, changes: &[(&str, u64)]) -> (Span, [u64; 2]) {
        let (second, first) = (self.driver.page(), self.driver.page());
        let place = [
            ("pd", self.pd),
            ("start_addr", START),
            ("len", 4096),
            ("log_page_size", 12),
        ];
        let kind = [
            ("access_mode_1_0", 1),
            ("umr_en", 1),
            ("translations_octword_size", 1),
        ];
        let rights = ["lr", "lw", "rr", "rw", "a"].map(|right| (right, 1));
        let mut create = create_mkey(&[&place[..], &kind, &rights, changes].concat());
        create.set("translations_octword_actual_size", 1);
        create.put(
            "klm_pas_mtt",
            &[first, second].map(u64::to_be_bytes).concat(),
        );
        let key = self.driver.run(&create, "mkey_index") << 8;
        (
            Span {
                key,
                address: START,
                len: 4096,
            },
            [first + 2048, second],
        )
    }

    /// Posts a signalled request on the first QP.
    pub fn post(&mut self, opcode: u8, immediate: u64, body: &[u8]) {
        let (qp, size) = (&mut self.qps[0], 1 + body.len() as u64 / 16);
        let head = (qp.sent & 0xffff) << 40 | u64::from(opcode) << 32 | qp.qpn << 8 | size;
        let wqe = [
            &head.to_be_bytes(),
            &(8 << 32 | immediate).to_be_bytes(),
            body,
        ]
        .concat();
        for block in wqe.chunks(64) {
            self.driver.poke(qp.ring + 1024 + qp.sent % 16 * 64, block);
            qp.sent += 1;
        }
        self.driver
            .poke(qp.ring + 2052, &(qp.sent as u32).to_be_bytes());
        self.driver.write(self.uar * 4096 + 0x800, head, 8);
    }

    /// Posts a receive on the second QP.
    pub fn receive(&mut self, span: Span) {
        let (qp, end) = (
            &mut self.qps[1],
            Span {
                key: 0x100,
                address: 0,
                len: 0,
            },
        );
        self.driver.poke(
            qp.ring + qp.received % 16 * 64,
            &[span, end].map(data_segment).concat(),
        );
        qp.received += 1;
        self.driver
            .poke(qp.ring + 2048, &(qp.received as u32).to_be_bytes());
    }

    /// The next completion of a QP: its byte count, or its syndrome.
    pub fn poll(&mut self, side: usize) -> Option<Result<u64, u8>> {
        let qp = &mut self.qps[side];
        let cqe = self.driver.peek(qp.cq + qp.polled * 64, 64);
        let result = match cqe[63] >> 4 {
            15 => return None,
            13 | 14 => Err(cqe[55]),
            _ => Ok(be(&cqe[44..48])),
        };
        qp.polled += 1;
        Some(result)
    }
}
