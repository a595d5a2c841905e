// SPDX-License-Identifier: GPL-2.0

//! Event queues, and the interrupts that they raise.

use crate::{
    firmware::Firmware,
    ifc::Record,
    memory::{be, put_be},
    pci::VECTORS,
    refusal::{require, status, Result},
    ring::{backlog, Ring},
};

const COMPLETION: u8 = 0x00;
const COMMAND: u8 = 0x0a;

pub struct Eq {
    ring: Ring,
    log_size: u64,
    vector: u64,
    takes_commands: bool,
    producer: u64,
    consumer: u64,
    armed: bool,
}

impl Eq {
    /// The interrupt that is due, as a mask. It disarms the queue.
    fn fire(&mut self) -> u64 {
        let due = self.armed && backlog(self.producer, self.consumer) != 0;
        self.armed &= !due;
        u64::from(due) << self.vector
    }
}

impl Firmware {
    pub fn create_eq(&mut self, input: &Record, out: &mut Record) -> Result {
        let eqc = input.part("eq_context_entry", "eqc");
        let (log_size, vector) = (eqc.get("log_eq_size"), eqc.get("intr"));
        require!(
            vector < VECTORS.into(),
            status::BAD_PARAM,
            "there is no vector {vector}"
        );
        self.uars.get(eqc.get("uar_page"))?;
        let eq = Eq {
            ring: Ring::new(&eqc, input.tail("pas"), 64 << log_size)?,
            log_size,
            vector,
            takes_commands: be(&input.tail("event_bitmask")[..8]) >> COMMAND & 1 == 1,
            producer: 0,
            consumer: 0,
            armed: false,
        };
        out.set("eq_number", self.eqs.insert(eq)?);
        Ok(())
    }

    pub fn eq_doorbell(&mut self, value: u64, arm: bool) -> Result {
        let eq = self.eqs.get_mut(value >> 24)?;
        eq.consumer = value & 0xff_ffff;
        eq.armed |= arm;
        self.interrupts |= eq.fire();
        Ok(())
    }

    /// The queue that hears of finished commands. Without one, the driver polls.
    pub fn command_eq(&self) -> Option<u64> {
        self.eqs
            .iter()
            .find(|(_, eq)| eq.takes_commands)
            .map(|(eqn, _)| eqn)
    }

    pub fn command_event(&mut self, eqn: u64, slot: u32) -> Result {
        self.event(eqn, COMMAND, 32, 1 << slot)
    }

    pub fn completion_event(&mut self, eqn: u64, cqn: u64) -> Result {
        self.event(eqn, COMPLETION, 56, cqn)
    }

    /// Posts a `struct mlx5_eqe` whose only data is the dword `value` at byte `at`.
    fn event(&mut self, eqn: u64, kind: u8, at: usize, value: u64) -> Result {
        let eq = self.eqs.get_mut(eqn)?;
        let size = 1 << eq.log_size;
        require!(
            backlog(eq.producer, eq.consumer) < size,
            status::LIMIT,
            "EQ {eqn:#x} overflows"
        );
        let mut eqe = [0; 64];
        eqe[1] = kind;
        put_be(&mut eqe[at..at + 4], value);
        eqe[63] = u8::from(eq.producer & size != 0);
        self.memory
            .publish(eq.ring.address(eq.producer % size * 64), &eqe)?;
        eq.producer += 1;
        self.interrupts |= eq.fire();
        Ok(())
    }
}
