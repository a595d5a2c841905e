// SPDX-License-Identifier: GPL-2.0

//! BAR 0, and a command's way from its doorbell to its completion.

use crate::{
    cmdq::{self, Request},
    firmware::{Command, Firmware, FIRST_UAR},
    ifc, log,
    memory::{be, put_be},
    options::{Nth, Options},
    rc::RETRY_INTERVAL,
    refusal::{require, status, Refusal, Result},
    schedule::Schedule,
};
use std::{
    collections::HashMap,
    io::Write,
    time::{Duration, Instant},
};

/// Offsets in `struct mlx5_init_seg`.
pub mod register {
    pub const FIRMWARE_REVISION: u64 = 0x00;
    pub const INTERFACE_REVISION: u64 = 0x04;
    pub const QUEUE_HIGH: u64 = 0x10;
    pub const QUEUE_LOW: u64 = 0x14;
    pub const DOORBELL: u64 = 0x18;
    pub const HEALTH_SYNDROME: u64 = 0x23c;
    pub const COMMAND_TIMEOUT: u64 = 0xff8;
    pub const INIT_TIMEOUT: u64 = 0xffc;
    pub const HEALTH_COUNTER: u64 = 0x1010;
}
use register::*;

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Good,
    /// It takes commands and answers none.
    Hung,
    /// It has lost its state, and says so in the init segment.
    Fatal,
}

struct Job {
    request: Request,
    /// The status that `--fail` asks for.
    failure: Option<u8>,
}

pub struct Device {
    pub firmware: Firmware,
    log: Box<dyn Write + Send>,
    schedule: Schedule<Job>,
    /// How many commands of each opcode have come since boot.
    seen: HashMap<u16, u64>,
    queue: u64,
    /// The slots that hold a command, one bit each.
    busy: u32,
    health: Health,
    heartbeat: u64,
    next_retry: Instant,
}

impl Device {
    pub fn new(options: Options, log: Box<dyn Write + Send>, now: Instant) -> Self {
        Self {
            schedule: Schedule::new(&options, now),
            firmware: Firmware::new(options),
            log,
            seen: HashMap::new(),
            queue: 0,
            busy: 0,
            health: Health::Good,
            heartbeat: 0,
            next_retry: now,
        }
    }

    /// Forgets the commands in hand and every object. An object still there was leaked.
    pub fn reset(&mut self, now: Instant) {
        let options = &self.firmware.options;
        if self.busy != 0 && options.stall.is_empty() && options.fatal.is_empty() {
            let count = self.busy.count_ones();
            self.firmware
                .complaints
                .add(format!("left: {count} command in flight"));
        }
        for line in self.firmware.clear() {
            self.firmware.complaints.add(line);
        }
        self.schedule = Schedule::new(&self.firmware.options, now);
        (self.busy, self.health) = (0, Health::Good);
    }

    /// Everything that the guest did wrong or left behind.
    pub fn verdict(&mut self) -> Vec<String> {
        let refused = self.firmware.complaints.take();
        self.reset(Instant::now());
        [refused, self.firmware.complaints.take()].concat()
    }

    pub fn read(&mut self, offset: u64, data: &mut [u8]) {
        let fatal = u64::from(self.health == Health::Fatal);
        let timeout = self.firmware.options.timeout_ms.map_or(0, u64::from);
        self.heartbeat += u64::from(offset == HEALTH_COUNTER);
        for (at, byte) in (offset..).zip(data) {
            let dword = match at & !3 {
                FIRMWARE_REVISION => 16,
                INTERFACE_REVISION => 5 << 16,
                // Bit 8 says that the interface is disabled.
                QUEUE_LOW => fatal << 8 | cmdq::GEOMETRY,
                // Syndrome 1 is an internal error of the firmware.
                HEALTH_SYNDROME => fatal << 16,
                COMMAND_TIMEOUT | INIT_TIMEOUT => timeout,
                HEALTH_COUNTER => self.heartbeat,
                _ => 0,
            };
            *byte = dword.to_be_bytes()[4 + at as usize % 4];
        }
    }

    pub fn write(&mut self, offset: u64, data: &[u8], now: Instant) {
        let result = match (offset, data.len()) {
            (QUEUE_HIGH, 4) => {
                self.queue = be(data) << 32;
                Ok(())
            }
            // Only a driver that is starting afresh moves the queue.
            (QUEUE_LOW, 4) => {
                self.queue = self.queue >> 32 << 32 | be(data) & !0xfff;
                self.reset(now);
                Ok(())
            }
            _ if self.health == Health::Fatal => Ok(()),
            (DOORBELL, 4) => (0..32)
                .filter(|slot| be(data) >> slot & 1 == 1)
                .try_for_each(|slot| self.submit(slot, now)),
            _ => self.write_uar(offset / 4096, offset % 4096, data),
        };
        if let Err(refusal) = result {
            self.firmware
                .complaints
                .refuse(&format!("a write at {offset:#x}"), refusal);
        }
    }

    fn write_uar(&mut self, uar: u64, offset: u64, data: &[u8]) -> Result {
        require!(uar >= FIRST_UAR, status::BAD_PARAM, "no such register");
        self.firmware.uars.get(uar)?;
        match (offset, data.len()) {
            (0x20, 8) => self.firmware.cq_doorbell(be(data)),
            (0x40 | 0x48, 4) => self.firmware.eq_doorbell(be(data), offset == 0x40),
            (0x800.., 8) if offset % 0x100 == 0 => self.firmware.send_doorbell(be(&data[4..7])),
            _ => Err(Refusal::violation(status::BAD_PARAM, "no such doorbell")),
        }
    }

    fn submit(&mut self, slot: u32, now: Instant) -> Result {
        require!(
            self.busy >> slot & 1 == 0,
            status::BAD_PARAM,
            "command slot {slot} is busy"
        );
        let firmware = &mut self.firmware;
        let request = match Request::fetch(&firmware.memory, self.queue, slot) {
            Ok(request) => request,
            Err(refusal) => {
                firmware
                    .complaints
                    .refuse(&format!("command slot {slot}"), refusal);
                cmdq::reject(&firmware.memory, self.queue, slot)?;
                return firmware
                    .command_eq()
                    .map_or(Ok(()), |eqn| firmware.command_event(eqn, slot));
            }
        };
        self.busy |= 1 << slot;

        let opcode = request.opcode();
        let n = *self.seen.entry(opcode).and_modify(|n| *n += 1).or_insert(1);
        let (this, options) = (Nth { opcode, n }, &firmware.options);
        let failure = options
            .fail
            .iter()
            .find(|(nth, _)| *nth == this)
            .map(|&(_, code)| code);
        match options.stall.iter().find(|(nth, _)| *nth == this) {
            Some(&(_, Some(ms))) => self.schedule.stall(now + Duration::from_millis(ms.into())),
            Some((_, None)) => self.health = Health::Hung,
            None => {}
        }
        if options.fatal.contains(&this) {
            // The driver cannot destroy what the device has lost, so that is no leak.
            firmware.clear();
            self.reset(now);
            self.health = Health::Fatal;
        }
        if self.health == Health::Good {
            self.schedule.add(Job { request, failure }, now);
        }
        Ok(())
    }

    /// When [`Self::advance`] next has work.
    pub fn next_deadline(&self) -> Option<Instant> {
        let retry = (!self.firmware.waiting.is_empty()).then_some(self.next_retry);
        retry.into_iter().chain(self.schedule.next_deadline()).min()
    }

    /// Does what is due.
    pub fn advance(&mut self, now: Instant) {
        for job in self.schedule.take_due(now) {
            if let Err(refusal) = self.finish(&job) {
                self.firmware
                    .complaints
                    .refuse("a command's completion", refusal);
            }
        }
        if now >= self.next_retry {
            self.next_retry = now + RETRY_INTERVAL;
            self.firmware.retry();
        }
    }

    fn finish(&mut self, Job { request, failure }: &Job) -> Result {
        let (firmware, opcode) = (&mut self.firmware, request.opcode());
        let name =
            Command::find(opcode).map_or_else(|| ifc::opcode_name(opcode), |c| c.name.into());
        let eq_before = firmware.command_eq();
        let result = match *failure {
            Some(code) => Err(Refusal::blameless(code)),
            None => firmware.execute(opcode, &request.input, request.out_len),
        };
        let mut out = result.unwrap_or_else(|refusal| {
            // A status, and a syndrome that names the command.
            let mut out = vec![0; 8];
            out[0] = firmware.complaints.refuse(&name, refusal);
            put_be(&mut out[4..], opcode.into());
            out
        });
        out.resize(request.out_len, 0);

        // The line comes first, so whoever sees the completion finds the command in the log.
        if let Err(error) = self.log.write_all(&log::line(&name, &request.input, &out)) {
            firmware
                .complaints
                .add(format!("cannot write the log: {error}"));
        }

        self.busy &= !(1 << request.slot);
        request.answer(&firmware.memory, &out)?;
        // The driver polls for the commands that create and destroy the command EQ.
        match eq_before {
            Some(eqn) if firmware.command_eq() == eq_before => {
                firmware.command_event(eqn, request.slot)
            }
            _ => Ok(()),
        }
    }
}
