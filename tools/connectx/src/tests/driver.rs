// SPDX-License-Identifier: GPL-2.0

//! Just enough of a driver to send commands.

use crate::{
    device::{register, Device},
    firmware::Command,
    ifc::{self, Record},
    memory::put_be,
    Options,
};
use clap::Parser;
use std::time::{Duration, Instant};
use vm_memory::MmapRegion;

pub const MEMORY: u64 = 1 << 20;
pub const QUEUE: u64 = 0x1000;
/// Each slot has four mailboxes of 1 KiB: two for its input, then two for its output.
const MAILBOXES: u64 = 0x2000;
const HEAP: u64 = MAILBOXES + 32 * 4096;

pub fn options(line: &str) -> Result<Options, clap::Error> {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        options: Options,
    }
    Line::try_parse_from(["connectx"].into_iter().chain(line.split_whitespace())).map(|l| l.options)
}

/// The input of the command `name`.
pub fn input(name: &str, values: &[(&str, u64)]) -> Record {
    let opcode = ifc::opcode(name).unwrap();
    let layout = &Command::find(opcode).unwrap().input;
    Record::zeroed(layout)
        .with(&[("opcode", opcode.into())])
        .with(values)
}

pub struct Driver {
    pub device: Device,
    pub now: Instant,
    heap: u64,
}

impl Driver {
    pub fn new(line: &str) -> Self {
        let now = Instant::now();
        let mut device = Device::new(options(line).unwrap(), Box::new(std::io::sink()), now);
        device
            .firmware
            .memory
            .map(0, MmapRegion::new(MEMORY as usize).unwrap());
        let mut driver = Self {
            device,
            now,
            heap: HEAP,
        };
        driver.write(register::QUEUE_LOW, QUEUE, 4);
        driver
    }

    pub fn page(&mut self) -> u64 {
        self.heap += 4096;
        self.heap - 4096
    }

    pub fn peek(&self, address: u64, len: usize) -> Vec<u8> {
        self.device.firmware.memory.read(address, len).unwrap()
    }

    pub fn poke(&self, address: u64, bytes: &[u8]) {
        self.device.firmware.memory.write(address, bytes).unwrap();
    }

    pub fn read(&mut self, offset: u64) -> u32 {
        let mut dword = [0; 4];
        self.device.read(offset, &mut dword);
        u32::from_be_bytes(dword)
    }

    pub fn write(&mut self, offset: u64, value: u64, len: usize) {
        self.device
            .write(offset, &value.to_be_bytes()[8 - len..], self.now);
        self.wait(Duration::ZERO);
    }

    pub fn wait(&mut self, time: Duration) {
        self.now += time;
        self.device.advance(self.now);
    }

    /// Fills a slot, with room for 1,040 bytes each way.
    pub fn prepare(&self, slot: u64, input: &[u8]) {
        let mailbox = |n| MAILBOXES + slot * 4096 + n * 1024;
        let mut padded = input.to_vec();
        padded.resize(16 + 4 * 512, 0);
        for (n, data) in (0..).zip(padded[16..].chunks(512)) {
            let mut block = [0; 576];
            block[..512].copy_from_slice(data);
            put_be(&mut block[560..568], mailbox(n + 1));
            put_be(&mut block[568..572], n % 2);
            self.poke(mailbox(n), &block);
        }
        let mut layout = [0; 64];
        (layout[0], layout[63]) = (7, 1);
        put_be(&mut layout[4..8], input.len() as u64);
        put_be(&mut layout[8..16], mailbox(0));
        layout[16..32].copy_from_slice(&padded[..16]);
        put_be(&mut layout[48..56], mailbox(2));
        put_be(&mut layout[56..60], 1040);
        self.poke(QUEUE + slot * 64, &layout);
    }

    pub fn submit(&mut self, slot: u64, input: &[u8]) {
        self.prepare(slot, input);
        self.write(register::DOORBELL, 1 << slot, 4);
    }

    /// The start of a slot's output, once the device has handed the slot back.
    pub fn output(&self, slot: u64) -> Option<Vec<u8>> {
        let layout = self.peek(QUEUE + slot * 64, 64);
        let rest = self.peek(MAILBOXES + slot * 4096 + 2048, 512);
        (layout[63] & 1 == 0).then(|| [&layout[32..48], &rest].concat())
    }

    pub fn status(&mut self, input: &[u8]) -> u8 {
        self.submit(0, input);
        self.output(0).unwrap()[0]
    }

    /// Runs a command that must succeed, and returns one field of its output.
    pub fn run(&mut self, input: &Record, field: &str) -> u64 {
        assert_eq!(self.status(&input.bytes), 0, "{:?}", self.complaints());
        let command = Command::find(input.get("opcode") as u16).unwrap();
        ifc::get(&command.output, field, &self.output(0).unwrap()).unwrap()
    }

    pub fn complaints(&mut self) -> Vec<String> {
        self.device.firmware.complaints.take()
    }

    #[track_caller]
    pub fn assert_complaint(&mut self, part: &str) {
        let complaints = self.complaints();
        assert!(
            matches!(&complaints[..], [only] if only.contains(part)),
            "{complaints:?}"
        );
    }
}
