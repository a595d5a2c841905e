// SPDX-License-Identifier: GPL-2.0

//! Packets from a seed.

use super::headers::{Headers, CNP};
use super::packet::HEADER_MAX;
use super::{Packet, Qp, Via};
use fastrand::Rng;
use std::net::Ipv6Addr;

/// The QPs that take part in congestion control.
pub const QPS: [Qp; 5] = [Qp::Smi, Qp::Gsi, Qp::Rc, Qp::Uc, Qp::Ud];

/// Both sides of each edge: of the multicast ranges, of the permissive LIDs, and of the fields.
pub const LIDS: [u32; 22] = [
    0,
    1,
    0xbfff,
    0xc000,
    0xc001,
    0xfffe,
    0xffff,
    0x1_0000,
    0x1_c000,
    0xf_ffff,
    0x10_0000,
    0xef_ffff,
    0xf0_0000,
    0xf0_0001,
    0xff_fffe,
    0xff_ffff,
    0x100_0000,
    0x100_0001,
    0xefff_ffff,
    0xf000_0000,
    0xffff_fffe,
    0xffff_ffff,
];

/// The opcodes at which the slow path's answer changes.
const OPCODES: [u8; 12] = [
    0x0c, 0x0d, 0x10, 0x11, 0x12, 0x13, 0x64, CNP, 0x81, 0xe5, 0xe6, 0xe7,
];

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// The largest LID that a format holds.
pub fn widest(bypass: bool) -> u32 {
    if bypass {
        0xff_ffff
    } else {
        0xffff
    }
}

fn lid(rng: &mut Rng, max: u32) -> u32 {
    match rng.u8(..4) {
        0 | 1 => rng.u32(1..0xc000),
        2 => rng.u32(..=max.min(0xff_ffff)),
        _ => pick(rng, &LIDS[..LIDS.partition_point(|&lid| lid <= max)]),
    }
}

fn gid(rng: &mut Rng) -> Ipv6Addr {
    let first = pick(rng, &[0xfe, 0xfe, 0xff, 0x7f]);
    (first << 120 | rng.u128(..) >> 8).into()
}

fn packet(rng: &mut Rng, qp: Qp, bypass: bool, global: bool, opcode: u8) -> Packet {
    let management = bypass && !global && rng.u8(..16) == 0;
    let datagram = matches!(qp, Qp::Smi | Qp::Gsi | Qp::Ud) && opcode != CNP;
    let headers = Headers {
        bypass,
        management,
        dlid: lid(rng, widest(bypass)),
        slid: lid(rng, widest(bypass)),
        sc: rng.u8(..32),
        pkey: if rng.bool() { 0xffff } else { rng.u16(..) },
        fecn: rng.u8(..4) != 0,
        becn: rng.u8(..3) == 0,
        gids: global.then(|| [gid(rng), gid(rng)]),
        opcode,
        qpn: rng.u32(..1 << 24) >> pick(rng, &[0, 0, 23]),
        // Where the packet has no DETH, the bytes end, and KASAN sees a read of one.
        source_qpn: (management || datagram).then(|| rng.u32(..1 << 24)),
    };
    Packet {
        lid: if rng.bool() {
            headers.dlid
        } else {
            lid(rng, u32::MAX)
        },
        remote_lid: lid(rng, u32::MAX),
        remote_qpn: rng.u32(..1 << 24),
        srate: pick(rng, &[0, 0, 0, u32::MAX, 2500, 40_000, 100_000]),
        prescan: rng.bool(),
        sc4: if bypass { rng.bool() } else { headers.sc >= 16 },
        sl: rng.bool().then(|| rng.u8(..) >> pick(rng, &[0, 2, 3, 3])),
        hdr: headers.encode(|| rng.u8(..)),
        ..Packet::new(qp, &headers)
    }
}

/// A packet of any kind, that enters the driver anywhere.
fn any(rng: &mut Rng) -> Packet {
    let (via, opcode) = match rng.u16(..1000) {
        0..60 => (Via::Receive, CNP),
        60..100 => (Via::Receive, pick(rng, &OPCODES)),
        100..105 => (Via::Error, CNP),
        105..110 => (Via::Ipoib, pick(rng, &OPCODES)),
        _ => (Via::Slowpath, pick(rng, &OPCODES)),
    };
    let qp = match via {
        // The driver logs each error that it drops, which would flood the console.
        Via::Error => pick(rng, &[Qp::Ud, Qp::Uc]),
        Via::Ipoib => pick(rng, &[Qp::Ud, Qp::Ud, Qp::None]),
        _ if rng.u8(..50) == 0 => Qp::Xrc,
        _ => pick(rng, &QPS),
    };
    let bypass = matches!(via, Via::Slowpath | Via::Receive) && rng.bool();
    let global = via != Via::Ipoib && rng.bool();
    Packet {
        via,
        ..packet(rng, qp, bypass, global, opcode)
    }
}

/// Well-formed packets. Every other one takes the next QP type, format and opcode in turn.
pub fn packets(seed: u64, count: usize) -> Vec<Packet> {
    let rng = &mut Rng::with_seed(seed);
    let next = |n: usize| {
        let (turn, kind) = (n / 2 / QPS.len(), QPS[n / 2 % QPS.len()]);
        match n % 2 {
            0 => packet(rng, kind, turn & 1 != 0, turn & 2 != 0, (turn >> 2) as u8),
            _ => any(rng),
        }
    };
    (0..count).map(next).collect()
}

/// Packets whose headers are arbitrary bytes.
pub fn noise(seed: u64, count: usize) -> Vec<Packet> {
    let rng = &mut Rng::with_seed(seed);
    let next = |_| {
        let packet = any(rng);
        let hdr = (0..HEADER_MAX).map(|_| rng.u8(..)).collect();
        // The receive path logs what is neither 9B nor 16B.
        let via = if packet.bypass || packet.via == Via::Error {
            Via::Slowpath
        } else {
            packet.via
        };
        Packet {
            via,
            hdr,
            lid: rng.u32(..) >> rng.u32(..32),
            ..packet
        }
    };
    (0..count).map(next).collect()
}
