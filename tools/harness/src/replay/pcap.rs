// SPDX-License-Identifier: GPL-2.0

//! 9B packets for Wireshark: a pcap file of ERF records.

use super::{Line, Outcome};

const LINKTYPE_ERF: u32 = 197;
const ERF_TYPE_OPA_9B: u8 = 29;
const ERF_VARYING_LENGTH: u8 = 4;
const ERF_HEADER: usize = 16;
const ICRC: usize = 4;

/// Adds a packet. Zeros stand for the payload and the ICRC, up to the LRH's length.
fn append(file: &mut Vec<u8>, second: u32, hdr: &[u8]) {
    let dwords = u16::from_be_bytes([hdr[4], hdr[5]]) & 0x7ff;
    let wire = (usize::from(dwords) * 4).max(hdr.len() + ICRC);
    let record = ERF_HEADER + wire;
    file.extend(
        [second, 0, record as u32, record as u32]
            .map(u32::to_le_bytes)
            .concat(),
    );

    let end = file.len() + record;
    file.extend([0, second].map(u32::to_le_bytes).concat());
    file.extend([ERF_TYPE_OPA_9B, ERF_VARYING_LENGTH]);
    file.extend(
        [record as u16, 0, wire as u16]
            .map(u16::to_be_bytes)
            .concat(),
    );
    file.extend(hdr);
    file.resize(end, 0);
}

/// Each 9B packet and then its CNP, with the line's number as their time in seconds.
pub fn capture(lines: &[Line], outcomes: &[Outcome]) -> Vec<u8> {
    let (magic, version, snap_length) = (0xa1b2_c3d4, 0x0004_0002, 0xffff);
    let header = [magic, version, 0, 0, snap_length, LINKTYPE_ERF];
    let mut file = header.map(u32::to_le_bytes).concat();
    for (line, outcome) in lines
        .iter()
        .zip(outcomes)
        .filter(|(line, _)| !line.packet.bypass)
    {
        append(&mut file, line.number as u32, &line.packet.hdr);
        if let Some(cnp) = &outcome.cnp {
            append(&mut file, line.number as u32, &cnp.hdr);
        }
    }
    file
}
