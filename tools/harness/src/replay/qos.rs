// SPDX-License-Identifier: GPL-2.0

//! The driver's QoS set-up. `kunit-tests/hfi1-port/qos.c` is the other end.

use super::port::exchange;
use crate::vm::Vm;
use anyhow::{ensure, Result};

// Registers, as offsets into the receive block.
const QP_MAP_TABLE: usize = 0x100;
const VERBS_RULE_CFG: usize = 0x618;
const VERBS_RULE_SELECT: usize = 0x718;
const RSM_MAP_TABLE: usize = 0x900;
const REGISTERS_END: usize = 0xa00;

const UNWRITTEN: u64 = 0xa4a4_a4a4_a4a4_a4a4;

/// The module's parameters, and the state that they meet.
#[derive(Clone, Debug)]
pub struct Setup {
    pub vls: u32,
    pub krcvqs: Vec<u32>,
    /// The kernel receive contexts, less the control context.
    pub contexts: u32,
    /// The entries of the map table that are already taken.
    pub used: u32,
    pub a_step: bool,
}

impl Setup {
    /// What the driver starts from for these parameters, where the chip has contexts enough.
    pub fn new(vls: u32, krcvqs: &[u32]) -> Self {
        let contexts = krcvqs.iter().copied().fold(0, u32::saturating_add);
        Self {
            vls,
            krcvqs: krcvqs.into(),
            contexts: if contexts == 0 { 2 } else { contexts.min(150) },
            used: 0,
            a_step: false,
        }
    }

    fn request(&self) -> impl Iterator<Item = u8> {
        let (given, a_step) = (self.krcvqs.len() as u32, self.a_step.into());
        let mut words = vec![self.vls, given, self.contexts, self.used, a_step];
        words.extend(&self.krcvqs);
        words.resize(5 + 8, 0);
        words.into_iter().flat_map(u32::to_le_bytes)
    }
}

/// All that the set-up leaves behind.
#[derive(Debug, PartialEq)]
pub struct Chip {
    /// The entries that the sizing of contexts sets aside.
    pub sized: u64,
    /// The entries of the map table that are now taken.
    pub used: u64,
    pub qos_shift: u64,
    registers: Vec<u8>,
}

fn word(from: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|i| from[at + i]))
}

impl Chip {
    pub fn map(&self) -> &[u8] {
        &self.registers[RSM_MAP_TABLE..]
    }

    /// The contexts for packets that the rule does not match.
    pub fn qp_map(&self) -> &[u8] {
        &self.registers[QP_MAP_TABLE..][..256]
    }

    /// The rule's offset into the map, and its widths for the SC and the QPN, if it was written.
    pub fn rule(&self) -> Option<[u64; 3]> {
        let cfg = word(&self.registers, VERBS_RULE_CFG);
        let select = word(&self.registers, VERBS_RULE_SELECT);
        (cfg != UNWRITTEN).then_some([(cfg >> 32) & 0xff, (select >> 44) & 0xf, select >> 60])
    }
}

/// Runs each set-up. Returns its result, and the nanoseconds that `init_qos` took.
pub fn run(vm: &mut Vm, setups: &[Setup]) -> Result<Vec<(Chip, u64)>> {
    const REPLY_SIZE: usize = 32 + REGISTERS_END;
    let requests: Vec<_> = setups.iter().flat_map(Setup::request).collect();
    let replies = exchange(vm, "qos", &requests)?;
    ensure!(
        replies.len() == setups.len() * REPLY_SIZE,
        "replies are missing"
    );
    let parse = |reply: &[u8]| {
        let chip = Chip {
            sized: word(reply, 8),
            used: word(reply, 16),
            qos_shift: word(reply, 24),
            registers: reply[32..].into(),
        };
        (chip, word(reply, 0))
    };
    Ok(replies.chunks(REPLY_SIZE).map(parse).collect())
}
