// SPDX-License-Identifier: GPL-2.0

//! What the driver did about a packet, and what a line says that it should do.

use super::fields::{self, Fields};
use super::{Packet, Via};
use anyhow::{ensure, Error, Result};
use std::str::FromStr;

/// The first three are always printed, and the others where a line gives them.
const KEYS: &[&str] = &[
    "pending",
    "becn",
    "cnp",
    "pbc",
    "context",
    "becns",
    "log_lid",
    "log_qpn",
    "log_rqpn",
    "log_service",
    "dropped",
];

/// `struct outcome` of `kunit-tests/hfi1-port/replay.c`.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// The slow path's return value, if it was called directly.
    pub pending: Option<bool>,
    /// One bit for each SL whose index rose.
    pub raised: u32,
    pub becns: u8,
    /// What the BECN handler was given, as the threshold log has it.
    pub log: Option<Logged>,
    pub cnp: Option<Sent>,
    pub dropped: u8,
}

#[derive(Debug, PartialEq)]
pub struct Logged {
    pub sl: u8,
    pub remote_lid: u32,
    pub local_qpn: u32,
    pub remote_qpn: u32,
    pub service: u8,
}

#[derive(Debug, PartialEq)]
pub struct Sent {
    pub hdr: Vec<u8>,
    pub pbc: u64,
    pub context: u8,
}

impl Outcome {
    pub const SIZE: usize = 104;

    pub fn decode(packet: &Packet, reply: &[u8]) -> Result<Self> {
        let dword = |at: usize| reply[at..at + 4].try_into().map(u32::from_le_bytes);
        let [sl, service, becns, pending, dropped, cnps, context, len] =
            reply[24..32].try_into()?;
        ensure!(cnps <= 1, "{cnps} CNPs answer {packet}");
        let (remote_lid, local_qpn, remote_qpn) = (dword(12)?, dword(16)?, dword(20)?);
        let pbc = u64::from_le_bytes(reply[..8].try_into()?);
        let hdr = reply[32..][..len.into()].to_vec();
        Ok(Self {
            pending: (packet.via == Via::Slowpath).then_some(pending != 0),
            raised: dword(8)?,
            becns,
            log: (becns > 0).then_some(Logged {
                sl,
                remote_lid,
                local_qpn,
                remote_qpn,
                service,
            }),
            cnp: (cnps > 0).then_some(Sent { hdr, pbc, context }),
            dropped,
        })
    }

    /// The SL whose index rose.
    pub fn throttled(&self) -> Option<u32> {
        (self.raised != 0).then(|| self.raised.trailing_zeros())
    }

    fn value(&self, key: &str) -> String {
        let (log, cnp) = (self.log.as_ref(), self.cnp.as_ref());
        let value = match key {
            "pending" => self.pending.map(u64::from),
            "becn" if self.raised.count_ones() > 1 => {
                let sls = (0..32).filter(|sl| self.raised >> sl & 1 == 1);
                return sls.map(|sl| sl.to_string()).collect::<Vec<_>>().join(",");
            }
            "becn" => self.throttled().map(u64::from),
            "cnp" => return cnp.map_or("-".into(), |cnp| hex::encode(&cnp.hdr)),
            "pbc" => cnp.map(|cnp| cnp.pbc),
            "context" => cnp.map(|cnp| cnp.context.into()),
            "becns" => Some(self.becns.into()),
            "log_lid" => log.map(|log| log.remote_lid.into()),
            "log_qpn" => log.map(|log| log.local_qpn.into()),
            "log_rqpn" => log.map(|log| log.remote_qpn.into()),
            "log_service" => log.map(|log| log.service.into()),
            "dropped" => Some(self.dropped.into()),
            _ => unreachable!("{key} is in KEYS"),
        };
        value.map_or("-".into(), |value| spell(key, value))
    }

    /// The line that `make replay` prints.
    pub fn line(&self, expected: &Expected) -> String {
        let given = |key: &&&str| expected.0.iter().any(|(given, _)| given == **key);
        let keys = KEYS[..3].iter().chain(KEYS[3..].iter().filter(given));
        let words: Vec<_> = keys
            .map(|key| format!("{key}={}", self.value(key)))
            .collect();
        words.join(" ")
    }
}

fn spell(key: &str, value: u64) -> String {
    match key {
        "pbc" | "log_lid" | "log_qpn" | "log_rqpn" => format!("{value:#x}"),
        _ => value.to_string(),
    }
}

/// What follows `=>`, spelled as it would be printed.
#[derive(Debug, Default)]
pub struct Expected(Vec<(String, String)>);

impl Expected {
    pub fn differences<'a>(&'a self, outcome: &'a Outcome) -> impl Iterator<Item = String> + 'a {
        self.0.iter().filter_map(|(key, right)| {
            let value = outcome.value(key);
            (value != *right).then(|| format!("{key}={value}, expected {right}"))
        })
    }
}

impl FromStr for Expected {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Fields(mut given) = Fields::parse(text, KEYS)?;
        ensure!(!given.is_empty(), "nothing follows =>");
        for (key, value) in given.iter_mut().filter(|(_, value)| value != "-") {
            *value = match key.as_str() {
                "cnp" => hex::encode(fields::bytes(key, value)?),
                _ => spell(key, fields::number(key, value, u64::MAX)?),
            };
        }
        Ok(Self(given))
    }
}
