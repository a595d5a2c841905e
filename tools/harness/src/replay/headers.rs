// SPDX-License-Identifier: GPL-2.0

//! The headers of a packet as fields. This shares nothing with the Rust under test.

use anyhow::{bail, ensure, Context, Result};
use std::net::Ipv6Addr;

pub const CNP: u8 = 0x80;
pub const UD_SEND_ONLY: u8 = 0x64;

const GRH: usize = 40;
const BTH: usize = 12;
const DETH: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Headers {
    /// 16B rather than 9B.
    pub bypass: bool,
    /// A 16B fabric management packet, which has neither a GRH nor a BTH.
    pub management: bool,
    pub dlid: u32,
    pub slid: u32,
    pub sc: u8,
    pub pkey: u16,
    pub fecn: bool,
    pub becn: bool,
    /// The source and the destination of a GRH.
    pub gids: Option<[Ipv6Addr; 2]>,
    pub opcode: u8,
    pub qpn: u32,
    /// From the DETH or the management header, if the bytes go that far.
    pub source_qpn: Option<u32>,
}

/// The big-endian number in `bytes`.
fn number(bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .fold(0, |number, &byte| number << 8 | u32::from(byte))
}

/// The 16B header, whose dwords are little-endian, as one number.
fn opa(hdr: &[u8]) -> Option<u128> {
    hdr.first_chunk().copied().map(u128::from_le_bytes)
}

/// Fields of the 16B header, as their lowest bit and their width.
type Field = (u32, u32);
const SLID_LOW: Field = (0, 20);
const BECN: Field = (31, 1);
const DLID_LOW: Field = (32, 20);
const SC: Field = (52, 5);
const FECN: Field = (60, 1);
const L2: Field = (61, 2);
const L4: Field = (64, 8);
const SLID_HIGH: Field = (72, 4);
const DLID_HIGH: Field = (76, 4);
const PKEY: Field = (80, 16);

fn get(header: u128, (shift, width): Field) -> u32 {
    (header >> shift) as u32 & ((1 << width) - 1)
}

fn set(header: u128, ((shift, width), value): (Field, u32)) -> u128 {
    let mask = ((1 << width) - 1) << shift;
    header & !mask | u128::from(value) << shift & mask
}

impl Headers {
    /// The SC of any bytes, whether they are good headers or not.
    pub fn sc(hdr: &[u8], bypass: bool, sc4: bool) -> u8 {
        match opa(hdr) {
            Some(header) if bypass => get(header, SC) as u8,
            _ => hdr.first().map_or(0, |byte| byte >> 4) | u8::from(sc4) << 4,
        }
    }

    pub fn decode(hdr: &[u8], bypass: bool, sc4: bool) -> Result<Self> {
        let mut this = Self {
            bypass,
            sc: Self::sc(hdr, bypass, sc4),
            ..Self::default()
        };
        let (global, mut rest) = if bypass {
            let header = opa(hdr).context("it ends inside the 16B header")?;
            let field = |field| get(header, field);
            this.dlid = field(DLID_HIGH) << 20 | field(DLID_LOW);
            this.slid = field(SLID_HIGH) << 20 | field(SLID_LOW);
            this.pkey = field(PKEY) as u16;
            (this.fecn, this.becn) = (field(FECN) == 1, field(BECN) == 1);
            let l4 = field(L4);
            ensure!(
                (8..=10).contains(&l4),
                "the L4 type is {l4:#x}, and hfi1 takes 0x8 to 0xa"
            );
            this.management = l4 == 8;
            (l4 == 10, &hdr[16..])
        } else {
            let (lrh, rest) = hdr.split_at_checked(8).context("it ends inside the LRH")?;
            (this.dlid, this.slid) = (number(&lrh[2..4]), number(&lrh[6..8]));
            match lrh[1] & 3 {
                lnh @ (2 | 3) => (lnh == 3, rest),
                lnh => bail!("the LNH is {lnh}, and hfi1 takes 2 (a BTH) or 3 (a GRH)"),
            }
        };

        if this.management {
            let header = rest
                .get(..8)
                .context("it ends inside the management header")?;
            (this.qpn, this.source_qpn) = (number(&header[1..4]), Some(number(&header[5..])));
            return Ok(Self {
                opcode: UD_SEND_ONLY,
                ..this
            });
        }
        if global {
            let (grh, after) = rest
                .split_at_checked(GRH)
                .context("it ends inside the GRH")?;
            rest = after;
            let gid = |at: usize| <[u8; 16]>::try_from(&grh[at..at + 16]).map(Ipv6Addr::from);
            this.gids = Some([gid(8)?, gid(24)?]);
        }
        let (bth, rest) = rest
            .split_at_checked(BTH)
            .context("it ends inside the BTH")?;
        (this.opcode, this.qpn) = (bth[0], number(&bth[5..8]));
        if !bypass {
            this.pkey = number(&bth[2..4]) as u16;
            (this.fecn, this.becn) = (bth[4] & 0x80 != 0, bth[4] & 0x40 != 0);
        }
        this.source_qpn = rest.get(5..DETH).map(number);
        Ok(this)
    }

    /// The bytes of the headers. Bits that belong to none of the fields come from `other`.
    pub fn encode(&self, mut other: impl FnMut() -> u8) -> Vec<u8> {
        let mut hdr = Vec::new();
        let qpn = |top: u8, qpn: u32| (u32::from(top) << 24 | qpn).to_be_bytes();
        let global = u8::from(self.gids.is_some());
        if self.bypass {
            let fields = [
                (SLID_LOW, self.slid),
                (SLID_HIGH, self.slid >> 20),
                (DLID_LOW, self.dlid),
                (DLID_HIGH, self.dlid >> 20),
                (SC, self.sc.into()),
                (FECN, self.fecn.into()),
                (BECN, self.becn.into()),
                (L2, 2),
                (
                    L4,
                    if self.management {
                        8
                    } else {
                        (9 + global).into()
                    },
                ),
                (PKEY, self.pkey.into()),
            ];
            let header = u128::from_le_bytes(std::array::from_fn(|_| other()));
            hdr.extend(fields.into_iter().fold(header, set).to_le_bytes());
        } else {
            hdr.extend([self.sc << 4 | other() & 0xf, other() & 0xfc | (2 + global)]);
            hdr.extend(&self.dlid.to_be_bytes()[2..]);
            hdr.extend([other(), other()]);
            hdr.extend(&self.slid.to_be_bytes()[2..]);
        }

        if self.management {
            hdr.extend(qpn(other(), self.qpn));
            hdr.extend(qpn(other(), self.source_qpn.unwrap_or_default()));
            return hdr;
        }
        if let Some(gids) = self.gids {
            hdr.extend([0x60 | other() & 0xf, other(), other(), other()]);
            hdr.extend([other(), other(), 0x1b, other()]);
            hdr.extend(gids.map(|gid| gid.octets()).concat());
        }
        hdr.extend([self.opcode, other()]);
        if self.bypass {
            hdr.extend([other(), other()]);
            hdr.extend(qpn(other(), self.qpn));
        } else {
            hdr.extend(self.pkey.to_be_bytes());
            let marks = u8::from(self.fecn) << 7 | u8::from(self.becn) << 6;
            hdr.extend(qpn(marks | other() & 0x3f, self.qpn));
        }
        hdr.extend([(); 4].map(|()| other()));
        if let Some(source_qpn) = self.source_qpn {
            hdr.extend([(); 4].map(|()| other()));
            hdr.extend(qpn(other(), source_qpn));
        }
        hdr
    }
}
