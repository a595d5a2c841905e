// SPDX-License-Identifier: GPL-2.0

//! The host's end of the debugfs files of `kunit-tests/hfi1-port/commands.c`.

use super::{Outcome, Packet};
use crate::vm::Vm;
use anyhow::{ensure, Result};
use fs_err as fs;

/// The guest keeps the replies in memory until they are read.
const BATCH: usize = 100_000;

/// Sends `requests` to the file `command` of a new port, and returns the replies.
pub fn exchange(vm: &mut Vm, command: &str, requests: &[u8]) -> Result<Vec<u8>> {
    fs::write(vm.share().join("requests"), requests)?;
    // Each read or write of /share is a round trip to the host, so they are large.
    vm.sh(&format!(
        "exec 3<>/sys/kernel/debug/hfi1_ram_port/{command}
        dd if=/share/requests bs=256k status=none >&3
        dd of=/share/replies bs=256k status=none <&3"
    ))?;
    Ok(fs::read(vm.share().join("replies"))?)
}

/// Returns what the driver does about each packet.
pub fn feed(vm: &mut Vm, packets: &[Packet]) -> Result<Vec<Outcome>> {
    let mut outcomes = Vec::new();
    for batch in packets.chunks(BATCH) {
        let requests: Vec<_> = batch.iter().map(Packet::record).collect();
        let replies = exchange(vm, "replay", &requests.concat())?;
        ensure!(
            replies.len() == batch.len() * Outcome::SIZE,
            "the port left out some replies"
        );
        for (packet, reply) in batch.iter().zip(replies.chunks(Outcome::SIZE)) {
            outcomes.push(Outcome::decode(packet, reply)?);
        }
    }
    Ok(outcomes)
}
