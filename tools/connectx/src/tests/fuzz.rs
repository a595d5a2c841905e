// SPDX-License-Identifier: GPL-2.0

//! Nothing that a guest can do panics the model.
//!
//! Each round damages requests that would otherwise work, so that it gets past the first check.

use super::{
    data::request,
    driver::{input, MEMORY, QUEUE},
    umr::enabling,
    verbs::{data_segment, remote_segment, Verbs},
};
use crate::{
    device::register,
    firmware::COMMANDS,
    ifc::{self, Record},
    mkey::Span,
    pci::{Config, BAR_SIZE},
    rc::RETRY_INTERVAL,
    wqe::opcode::*,
};
use fastrand::Rng;

/// A number that is likely to be a live object, an address or an extreme.
fn telling(rng: &mut Rng) -> u64 {
    match rng.u8(..4) {
        0 => rng.choice([0, 4, 0x10, 0x20, 0x60, 0x80, 0x100]).unwrap() + rng.u64(..3),
        1 => rng.u64(..MEMORY),
        2 => u64::MAX - rng.u64(..64),
        _ => rng.u64(..) >> rng.u32(..64),
    }
}

fn damage(rng: &mut Rng, bytes: &mut [u8]) {
    for _ in 0..rng.u8(..3) {
        let len = 1 << rng.u8(..4);
        let at = rng.usize(..bytes.len() / len) * len;
        bytes[at..at + len].copy_from_slice(&telling(rng).to_be_bytes()[8 - len..]);
    }
}

/// Any command, with the fields that name objects mostly right and a few others wild.
fn command(rng: &mut Rng, verbs: &Verbs) -> Record {
    let command = rng.choice(COMMANDS.values()).unwrap();
    let mut record = input(command.name, &[]);
    let ones = vec![0xff; record.bytes.len().min(1024)];
    // The larger inputs are capabilities, which do not fit a slot's mailboxes.
    for (path, max) in ifc::decode(&command.input, &ones).unwrap_or_default() {
        let value = match path.rsplit('.').next().unwrap() {
            "opcode" => continue,
            _ if rng.u8(..12) == 0 => telling(rng) & max,
            "pd" => verbs.pd,
            "uar_page" => verbs.uar,
            "qpn" => verbs.qps[0].qpn + rng.u64(..4),
            "c_eqn_or_apu_element" => 4,
            _ => continue,
        };
        record.set(&path, value);
    }
    record.bytes.truncate(1000);
    record
        .bytes
        .extend((0..rng.u8(..5)).flat_map(|_| telling(rng).to_be_bytes()));
    record
}

fn step(rng: &mut Rng, verbs: &mut Verbs, spans: [Span; 3]) {
    let [local, remote, free] = spans;
    match rng.u8(..8) {
        0 | 1 => {
            let (slot, command) = (rng.u64(..32), command(rng, verbs));
            verbs.driver.prepare(slot, &command.bytes);
            if rng.u8(..4) == 0 {
                let mut descriptor = verbs.driver.peek(QUEUE + slot * 64, 64);
                damage(rng, &mut descriptor);
                verbs.driver.poke(QUEUE + slot * 64, &descriptor);
            }
            verbs.driver.write(register::DOORBELL, 1 << slot, 4);
        }
        2 => {
            let doorbell = verbs.uar * 4096 + rng.choice([0x20, 0x40, 0x48, 0x800]).unwrap();
            let anywhere = rng.u64(..BAR_SIZE);
            let offset = rng
                .choice([doorbell, doorbell, anywhere, 0x10, 0x18])
                .unwrap();
            let value = telling(rng) << rng.choice([0, 8, 24]).unwrap();
            verbs
                .driver
                .write(offset, value, rng.choice([1, 4, 4, 8, 8]).unwrap());
            verbs.driver.read(offset);
        }
        3 => {
            // The control segments, the receive queue and the doorbell record.
            let qp = &verbs.qps[rng.usize(..2)];
            let at = qp.ring + rng.u64(..=32) * 64;
            let mut bytes = verbs.driver.peek(at, 16);
            damage(rng, &mut bytes);
            verbs.driver.poke(at, &bytes);
            verbs.driver.write(verbs.uar * 4096 + 0x800, qp.qpn << 8, 8);
        }
        4 => {
            let mut body = enabling(0, [rng.u64(..MEMORY); 8], 4096);
            damage(rng, &mut body);
            verbs.post(
                UMR,
                free.key,
                &body[..rng.choice([96, 112, 128, 176, 176]).unwrap()],
            );
        }
        5 => {
            let opcode = rng.choice([
                SEND_WITH_IMMEDIATE,
                WRITE_WITH_IMMEDIATE,
                READ,
                COMPARE_AND_SWAP,
            ]);
            let mut body = [
                remote_segment(remote),
                data_segment(local),
                data_segment(free),
            ]
            .concat();
            damage(rng, &mut body);
            verbs.post(opcode.unwrap(), 0, &body[..rng.usize(..=3) * 16]);
        }
        6 => {
            let target = rng.choice([remote, free]).unwrap();
            request(
                verbs,
                rng.choice([SEND, WRITE, READ, FETCH_AND_ADD]).unwrap(),
                local,
                target,
            );
        }
        _ => verbs.driver.wait(RETRY_INTERVAL),
    }
}

#[test]
fn commands_doorbells_and_wqes() {
    let (mut worked, mut refused) = (0, 0);
    for seed in 0..3000 {
        let (mut rng, mut verbs) = (Rng::with_seed(seed), Verbs::new());
        let odd = [
            ("free", 1),
            ("log_page_size", rng.u64(..64)),
            ("length64", rng.u64(..2)),
        ];
        let spans = [&[][..], &[], &odd].map(|context| verbs.register(context).0);
        for _ in 0..12 {
            step(&mut rng, &mut verbs, spans);
        }
        worked += u32::from(matches!(verbs.poll(0), Some(Ok(_))));
        refused += u32::from(!verbs.driver.complaints().is_empty());
    }
    assert!(
        worked > 500 && refused > 500,
        "{worked} rounds worked, and {refused} were refused"
    );
}

#[test]
fn configuration_space_keeps_its_identity() {
    let (mut rng, mut config) = (Rng::with_seed(1), Config::new());
    for _ in 0..10_000 {
        let offset = rng.u64(..) >> rng.u32(48..64);
        config.write(offset, &rng.u32(..).to_le_bytes());
        config.read(offset, &mut [0; 4]);
    }
    let mut id = [0; 4];
    config.read(0, &mut id);
    assert_eq!(u32::from_le_bytes(id), 0x1017_15b3);
}
