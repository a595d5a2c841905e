// SPDX-License-Identifier: GPL-2.0

//! A packet with the state that it meets: as a line of text, and as the port's record.

use super::fields::{self, Fields};
use super::headers::{Headers, CNP};
use anyhow::{ensure, Context, Error, Result};
use std::fmt;
use std::str::FromStr;

/// `enum ib_qp_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Qp {
    Smi = 0,
    Gsi = 1,
    Rc = 2,
    Uc = 3,
    Ud = 4,
    /// A type that has no congestion control.
    Xrc = 9,
    None = 0xff,
}

/// `enum hfi1_ram_via`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Via {
    Slowpath,
    Receive,
    Error,
    Ipoib,
}

const KEYS: &[&str] = &[
    "qp", "lid", "rlid", "rqpn", "fmt", "hdr", "prescan", "sc4", "sl", "srate", "via",
];
const QPS: &[(&str, Qp)] = &[
    ("ud", Qp::Ud),
    ("uc", Qp::Uc),
    ("rc", Qp::Rc),
    ("gsi", Qp::Gsi),
    ("smi", Qp::Smi),
    ("xrc", Qp::Xrc),
    ("none", Qp::None),
];
const FORMATS: &[(&str, bool)] = &[("9b", false), ("16b", true)];
const VIAS: &[(&str, Via)] = &[
    ("slowpath", Via::Slowpath),
    ("receive", Via::Receive),
    ("error", Via::Error),
    ("ipoib", Via::Ipoib),
];

/// `HFI1_RAM_HEADER_MAX`.
pub const HEADER_MAX: usize = 120;

/// `struct hfi1_ram_packet`.
#[derive(Clone, Debug, PartialEq)]
pub struct Packet {
    pub via: Via,
    pub qp: Qp,
    pub lid: u32,
    pub remote_lid: u32,
    pub remote_qpn: u32,
    pub srate: u32,
    pub bypass: bool,
    pub prescan: bool,
    pub sc4: bool,
    /// What the port maps the packet's SC to, if not to the same number.
    pub sl: Option<u8>,
    pub hdr: Vec<u8>,
}

impl Packet {
    /// A packet that meets a port whose LID is its DLID, and a QP whose peer is its sender.
    pub fn new(qp: Qp, headers: &Headers) -> Self {
        Self {
            via: Via::Slowpath,
            qp,
            lid: headers.dlid,
            remote_lid: headers.slid,
            remote_qpn: headers.source_qpn.unwrap_or_default(),
            srate: 0,
            bypass: headers.bypass,
            prescan: false,
            sc4: !headers.bypass && headers.sc >= 16,
            sl: None,
            hdr: headers.encode(|| 0),
        }
    }

    pub fn headers(&self) -> Result<Headers> {
        Headers::decode(&self.hdr, self.bypass, self.sc4)
    }

    /// The bytes of the C struct.
    pub fn record(&self) -> Vec<u8> {
        let sc = Headers::sc(&self.hdr, self.bypass, self.sc4);
        let dwords = [self.lid, self.remote_lid, self.remote_qpn, self.srate];
        let mut record = dwords.map(u32::to_le_bytes).concat();
        record.extend([self.via as u8, self.qp as u8]);
        record.extend([self.bypass, self.prescan, self.sc4].map(u8::from));
        record.extend([sc, self.sl.unwrap_or(sc), self.hdr.len() as u8]);
        record.extend(&self.hdr);
        record.resize(record.len() + HEADER_MAX - self.hdr.len(), 0);
        record
    }

    /// Refuses what no chip would hand to the driver.
    fn validate(&self) -> Result<()> {
        let (len, via) = (self.hdr.len(), name(VIAS, self.via));
        ensure!(
            len <= HEADER_MAX,
            "hdr= has {len} bytes, and headers have {HEADER_MAX} at most"
        );
        let headers = self.headers().context("hdr=")?;
        ensure!(
            len % 4 == 0,
            "hdr= has {len} bytes, and headers are whole dwords"
        );
        let datagram = matches!(self.qp, Qp::Smi | Qp::Gsi | Qp::Ud) && headers.opcode != CNP;
        ensure!(
            !datagram || headers.source_qpn.is_some(),
            "hdr=: it ends inside the DETH"
        );
        ensure!(
            self.qp != Qp::None || self.via != Via::Slowpath,
            "qp=none needs another via="
        );
        let only_9b = matches!(self.via, Via::Error | Via::Ipoib);
        ensure!(!(only_9b && self.bypass), "via={via} needs fmt=9b");
        Ok(())
    }
}

fn name<T: PartialEq>(choices: &[(&'static str, T)], value: T) -> &'static str {
    let choice = choices.iter().find(|(_, choice)| *choice == value);
    choice.map_or("?", |(name, _)| name)
}

impl FromStr for Packet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fields = Fields::parse(text, KEYS)?;
        let or_zero = |key, max| fields.number(key, max).map(Option::unwrap_or_default);
        let packet = Self {
            via: fields.choice("via", VIAS)?.unwrap_or(Via::Slowpath),
            qp: fields.choice("qp", QPS)?.context("qp= is missing")?,
            lid: fields.number("lid", u32::MAX)?.context("lid= is missing")?,
            remote_lid: or_zero("rlid", u32::MAX)?,
            remote_qpn: or_zero("rqpn", 0xff_ffff)?,
            srate: or_zero("srate", u32::MAX)?,
            bypass: fields.choice("fmt", FORMATS)?.context("fmt= is missing")?,
            prescan: or_zero("prescan", 1)? == 1,
            sc4: or_zero("sc4", 1)? == 1,
            sl: fields.number("sl", 0xff)?.map(u8::try_from).transpose()?,
            hdr: fields::bytes("hdr", fields.get("hdr").context("hdr= is missing")?)?,
        };
        packet.validate()?;
        Ok(packet)
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "via={} qp={} ", name(VIAS, self.via), name(QPS, self.qp))?;
        write!(
            f,
            "lid={:#x} rlid={:#x} rqpn={:#x} ",
            self.lid, self.remote_lid, self.remote_qpn
        )?;
        let [prescan, sc4] = [self.prescan, self.sc4].map(u8::from);
        write!(f, "srate={} prescan={prescan} sc4={sc4} ", self.srate)?;
        if let Some(sl) = self.sl {
            write!(f, "sl={sl} ")?;
        }
        write!(
            f,
            "fmt={} hdr={}",
            name(FORMATS, self.bypass),
            hex::encode(&self.hdr)
        )
    }
}
