// SPDX-License-Identifier: GPL-2.0

//! hfi1's ECN path: right values, its old faults, and proof from code that is not ours.

use super::Test;
use crate::host::{cmd, Run};
use crate::replay::headers::{Headers, CNP, UD_SEND_ONLY};
use crate::replay::{self, pcap, port, seeded, Packet, Qp, Via};
use crate::vm::{Boot, Vm};
use anyhow::{ensure, Context, Result};
use fs_err as fs;

/// A case that replays a file of `ecn/`, whose lines give their results.
macro_rules! replayed {
    ($name:literal) => {
        ($name, |vm| {
            given_results(vm, concat!("tools/harness/src/tests/ecn/", $name, ".txt"))
        })
    };
}

pub const TESTS: &[Test] = &[Test::Guest {
    name: "ecn",
    boot: || replay::alone(Boot::debug()),
    cases: &[
        replayed!("values"),
        ("sample", |vm| given_results(vm, "samples/packets.txt")),
        replayed!("h1-next-header"),
        replayed!("h2-source-gid"),
        replayed!("h3-first-multicast-lid"),
        replayed!("h4-link-version"),
        replayed!("h6-management"),
        replayed!("h7-16b-cnp"),
        replayed!("h8-stale-rhf"),
        replayed!("h8-counted-twice"),
        replayed!("h8-no-deth"),
        replayed!("h10-null-qp"),
        replayed!("h11-wide-peer"),
        replayed!("ipoib-rcu"),
        ("second-port", second_port),
        ("tshark", tshark),
        ("tracepoint", tracepoint),
        ("reload", reload),
    ],
}];

fn given_results(vm: &mut Vm, path: &str) -> Result<()> {
    let lines = replay::parse(&fs::read_to_string(path)?)?;
    replay::check(&lines, &replay::feed(vm, &lines)?)
}

/// A marked packet for each kind of CNP, on each SC: either format, to no GID, a port's or a group's.
fn every_kind() -> Vec<Headers> {
    let kind = |n: u8| {
        let bypass = n & 1 != 0;
        let dgid = [None, Some(0xfe80 << 112 | 1), Some(0xff12 << 112 | 1)][usize::from(n / 2 % 3)];
        Headers {
            bypass,
            dlid: if bypass { 0x12_3456 } else { 3 },
            slid: if bypass { 0x23_4567 } else { 7 },
            sc: n / 6,
            pkey: 0xffff,
            fecn: true,
            gids: dgid.map(|dgid: u128| [(0xfe80 << 112 | 7).into(), dgid.into()]),
            opcode: UD_SEND_ONLY,
            qpn: 0x10,
            source_qpn: Some(0x22),
            ..Headers::default()
        }
    };
    (0..6 * 32).map(kind).collect()
}

/// Each CNP goes through the whole receive path of the port that it is addressed to.
fn second_port(vm: &mut Vm) -> Result<()> {
    let marked = |qp| {
        every_kind()
            .into_iter()
            .map(move |headers| Packet::new(qp, &headers))
    };
    let marked = seeded::QPS.into_iter().flat_map(marked);
    let marked: Vec<_> = marked
        .map(|packet| Packet {
            prescan: true,
            ..packet
        })
        .collect();

    let mut cnps = Vec::new();
    for (packet, outcome) in marked.iter().zip(port::feed(vm, &marked)?) {
        let cnp = outcome
            .cnp
            .with_context(|| format!("no CNP answers {packet}"))?;
        cnps.push(Packet {
            via: Via::Receive,
            lid: packet.remote_lid,
            remote_lid: packet.lid,
            // The chip carries the fifth SC bit from the PBC to the RHF.
            sc4: cnp.pbc >> 30 & 1 == 1,
            sl: Some(31 - packet.headers()?.sc),
            hdr: cnp.hdr,
            ..packet.clone()
        });
    }
    for (cnp, outcome) in cnps.iter().zip(port::feed(vm, &cnps)?) {
        let seen = (
            outcome.dropped,
            outcome.becns,
            outcome.throttled(),
            &outcome.cnp,
        );
        ensure!(
            seen == (0, 1, cnp.sl.map(u32::from), &None),
            "{cnp} gives {outcome:?}"
        );
        ensure!(
            outcome.log.is_some_and(|log| log.local_qpn == 0x22),
            "{cnp} finds another QP"
        );
    }
    Ok(())
}

/// Wireshark's dissector finds in each 9B CNP what it should be.
fn tshark(vm: &mut Vm) -> Result<()> {
    let lines = replay::parse(&fs::read_to_string(
        "tools/harness/src/tests/ecn/values.txt",
    )?)?;
    let path = vm.share().join("ecn.pcap");
    fs::write(&path, pcap::capture(&lines, &replay::feed(vm, &lines)?))?;

    let fields = [
        "9b.slid",
        "9b.dlid",
        "grh.sgid",
        "grh.dgid",
        "bth.p_key",
        "bth.destqp",
    ];
    let fields = fields
        .iter()
        .chain(&["bth.bcn"])
        .map(|field| format!("-eopa.{field}"));
    let answers = format!("opa.bth.opcode == {CNP} && opa.9b.slid == 3");
    let decoded = cmd!(
        "tshark",
        "-nr",
        path,
        "-Y",
        answers,
        "-Tfields",
        "-Eseparator=,"
    )
    .args(fields)
    .read()?;
    let right = fs::read_to_string("tools/harness/src/tests/ecn/values.tshark")?;
    let right: Vec<_> = crate::host::entries(&right).collect();
    ensure!(decoded.lines().eq(right), "tshark decodes:\n{decoded}");
    Ok(())
}

/// The driver's tracepoint sees each CNP.
fn tracepoint(vm: &mut Vm) -> Result<()> {
    let switch = "/sys/kernel/tracing/events/hfi1_ibhdrs/pio_output_ibhdr/enable";
    vm.sh(&format!(
        "mount -t tracefs trace /sys/kernel/tracing; echo 1 >{switch}"
    ))?;
    let kinds = every_kind();
    let marked = |headers| Packet {
        prescan: true,
        ..Packet::new(Qp::Ud, headers)
    };
    port::feed(vm, &kinds[..4].iter().map(marked).collect::<Vec<_>>())?;
    let trace = vm.sh(&format!(
        "echo 0 >{switch}; grep -v '^#' /sys/kernel/tracing/trace"
    ))?;

    ensure!(trace.lines().count() == 4, "the trace is:\n{trace}");
    for (
        line,
        Headers {
            slid, dlid, bypass, ..
        },
    ) in trace.lines().zip(kinds)
    {
        let format = if bypass { "(16B)" } else { "(9B)" };
        let lids = format!("dlid:{slid:#06x} slid:{dlid:#06x}");
        let parts = [format, &lids, "op:0x80,CNP", "qpn:0x000022"];
        ensure!(
            parts.iter().all(|part| line.contains(part)),
            "{parts:?} are not in {line}"
        );
    }
    Ok(())
}

/// The driver unloads with the timers of a port just used, and works again afterwards.
fn reload(vm: &mut Vm) -> Result<()> {
    given_results(vm, "samples/packets.txt")?;
    vm.sh("rmmod hfi1; test ! -e /sys/kernel/debug/hfi1_ram_port; modprobe hfi1")?;
    given_results(vm, "samples/packets.txt")
}
