// SPDX-License-Identifier: GPL-2.0

//! The instructions that hfi1's ECN slow path spends on a marked packet.

use super::{counting, Row};
use crate::kernel::Impl;
use crate::replay::headers::{Headers, UD_SEND_ONLY};
use crate::replay::{port, Outcome, Packet, Qp};
use crate::vm::Vm;
use anyhow::{ensure, Result};
use fastrand::Rng;

/// `PACKETS` of `kunit-tests/hfi1-port/ecn_bench.c`.
const PACKETS: usize = 256;

const RC_SEND_ONLY: u8 = 0x04;
const RC_READ_RESPONSE_ONLY: u8 = 0x10;
const RC_ACKNOWLEDGE: u8 = 0x11;
const UC_SEND_ONLY: u8 = 0x24;

fn marked(opcode: u8, bypass: bool, global: bool) -> Headers {
    Headers {
        bypass,
        dlid: if bypass { 0x12_3456 } else { 3 },
        slid: if bypass { 0x23_4567 } else { 7 },
        pkey: 0xffff,
        fecn: true,
        gids: global.then(|| [7, 1].map(|guid| (0xfe80 << 112 | guid).into())),
        opcode,
        qpn: 0x10,
        source_qpn: Some(0x22),
        ..Headers::default()
    }
}

/// Requests, responses, ACKs and datagrams in every format, with either mark or both.
fn mixed() -> Vec<Packet> {
    let kinds = [
        (Qp::Rc, RC_SEND_ONLY),
        (Qp::Rc, RC_READ_RESPONSE_ONLY),
        (Qp::Rc, RC_ACKNOWLEDGE),
        (Qp::Uc, UC_SEND_ONLY),
        (Qp::Ud, UD_SEND_ONLY),
        (Qp::Gsi, UD_SEND_ONLY),
    ];
    let mut rng = Rng::with_seed(1);
    let next = |n| {
        let (qp, opcode) = kinds[rng.usize(..kinds.len())];
        let (fecn, becn) = [(true, false), (false, true), (true, true)][rng.usize(..3)];
        let headers = marked(opcode, rng.bool(), rng.bool());
        let headers = Headers {
            sc: (n % 32) as u8,
            fecn,
            becn,
            ..headers
        };
        // The prescan sees only 9B.
        Packet {
            lid: 3,
            prescan: !headers.bypass && rng.bool(),
            ..Packet::new(qp, &headers)
        }
    };
    (0..PACKETS).map(next).collect()
}

/// A row's packets, and whether every one gets the same CNP, which gives the row a floor.
fn work() -> [(&'static str, Vec<Packet>, bool); 4] {
    let rc = |opcode, wide| vec![Packet::new(Qp::Rc, &marked(opcode, wide, wide)); PACKETS];
    [
        ("ecn.deferred", rc(RC_SEND_ONLY, false), false),
        ("ecn.cnp-9b", rc(RC_READ_RESPONSE_ONLY, false), true),
        ("ecn.cnp-16b-grh", rc(RC_READ_RESPONSE_ONLY, true), true),
        ("ecn.mixed", mixed(), false),
    ]
}

/// Instructions a packet and their floor, and what the packets do.
fn measure(vm: &mut Vm, packets: &[Packet], floor: bool) -> Result<([f64; 2], Vec<Outcome>)> {
    let outcomes = port::feed(vm, packets)?;
    let cnp = outcomes[0].cnp.as_ref().filter(|_| floor);
    ensure!(cnp.is_some() == floor, "no CNP answers {}", packets[0]);
    let dwords = cnp.map_or([0; 2], |cnp| {
        [cnp.hdr.len() as u32 / 4, cnp.pbc as u32 & 0xfff]
    });

    let mut request = dwords.map(u32::to_le_bytes).concat();
    request.extend(packets.iter().flat_map(Packet::record));
    let reply = port::exchange(vm, "ecn_bench", &request)?;
    let each = |at: usize| -> Result<f64> {
        let pass = u64::from_le_bytes(reply[at..at + 8].try_into()?);
        Ok((pass as f64 / PACKETS as f64).round())
    };
    Ok(([each(0)?, each(8)?], outcomes))
}

pub fn rows() -> Result<Vec<Row>> {
    let all = |imp| -> Result<Vec<_>> {
        let mut vm = counting(imp)?;
        let figures = work().map(|(_, packets, floor)| measure(&mut vm, &packets, floor));
        vm.finish()?;
        figures.into_iter().collect()
    };
    let figures = all(Impl::C)?.into_iter().zip(all(Impl::Rust)?);

    let mut rows = Vec::new();
    for ((name, _, has_floor), (c, rust)) in work().into_iter().zip(figures) {
        ensure!(c.1 == rust.1, "{name}: Rust and C do different work");
        rows.push(Row {
            name: name.into(),
            unit: "instructions",
            c: c.0[0],
            rust: rust.0[0],
            floor: has_floor.then_some(c.0[1]),
            spread: None,
        });
    }
    Ok(rows)
}
