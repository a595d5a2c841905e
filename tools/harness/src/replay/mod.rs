// SPDX-License-Identifier: GPL-2.0

//! `make replay`: packets from a file, through hfi1's ECN path on a port made of RAM.

pub mod cca;
mod fields;
pub mod headers;
mod outcome;
mod packet;
pub mod pcap;
pub mod port;
pub mod qos;
pub mod seeded;

pub use outcome::{Expected, Outcome};
pub use packet::{Packet, Qp, Via};

use crate::host::{say, var};
use crate::vm::{Boot, Vm};
use anyhow::{ensure, Context, Result};
use fs_err as fs;

/// A line of the input that has a packet.
#[derive(Debug)]
pub struct Line {
    pub number: usize,
    pub packet: Packet,
    pub expected: Expected,
}

/// Reads the replay format. The error names the first bad line.
pub fn parse(text: &str) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default();
        if line.trim().is_empty() {
            continue;
        }
        let parse = || -> Result<Line> {
            let (packet, expected) = match line.split_once("=>") {
                Some((packet, result)) => (packet.parse()?, result.parse()?),
                None => (line.parse()?, Expected::default()),
            };
            Ok(Line {
                number,
                packet,
                expected,
            })
        };
        lines.push(parse().with_context(|| format!("line {number}"))?);
    }
    ensure!(!lines.is_empty(), "it has no packets");
    Ok(lines)
}

/// Feeds the packets of `lines` to one port.
pub fn feed(vm: &mut Vm, lines: &[Line]) -> Result<Vec<Outcome>> {
    let packets: Vec<_> = lines.iter().map(|line| line.packet.clone()).collect();
    port::feed(vm, &packets)
}

/// Fails with every line whose outcome is not the one that it gives.
pub fn check(lines: &[Line], outcomes: &[Outcome]) -> Result<()> {
    let mut wrong = String::new();
    for (line, outcome) in lines.iter().zip(outcomes) {
        for difference in line.expected.differences(outcome) {
            wrong += &format!("\nline {}: {difference}", line.number);
        }
    }
    ensure!(
        wrong.is_empty(),
        "the results differ from those given:{wrong}"
    );
    Ok(())
}

/// A guest with hfi1 and nothing else.
pub fn alone(boot: Boot) -> Boot {
    Boot {
        nic: None,
        modules: &["hfi1"],
        ..boot
    }
}

pub fn run() -> Result<()> {
    let path = var("IN").context("give the packets' file: make replay IN=samples/packets.txt")?;
    let text = fs::read(&path)?;
    let lines = parse(&String::from_utf8_lossy(&text)).with_context(|| path.clone())?;
    let capture = var("PCAP");
    if let Some(capture) = &capture {
        let same = fs::canonicalize(capture).ok() == Some(fs::canonicalize(&path)?);
        ensure!(!same, "PCAP={capture} would overwrite the input");
    }

    let mut vm = alone(Boot::chosen()?).start("replay")?;
    let outcomes = feed(&mut vm, &lines)?;
    for (line, outcome) in lines.iter().zip(&outcomes) {
        println!("{}", outcome.line(&line.expected));
    }
    vm.finish()?;

    if let Some(capture) = capture {
        fs::write(&capture, pcap::capture(&lines, &outcomes))?;
        let left_out = lines.iter().filter(|line| line.packet.bypass).count();
        if left_out > 0 {
            say(format!(
                "{capture} leaves out {left_out} 16B packets: Wireshark reads only 9B"
            ));
        }
    }
    check(&lines, &outcomes).context(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RC: &str = "qp=rc lid=3 fmt=9b hdr=0002000300080007100080018000001000000001";

    #[test]
    fn a_typed_file_reads_like_a_clean_one() {
        let typed = format!("\u{feff}# a\r\n\r\n\t{}  # b\r\n", RC.to_uppercase());
        let typed = parse(&typed.replace("LID=3", "LID=0X03")).unwrap();
        assert_eq!(typed[0].number, 3);
        assert_eq!(typed[0].packet, parse(RC).unwrap()[0].packet);
    }

    #[test]
    fn a_packet_prints_as_it_reads() {
        for packet in seeded::packets(1, 2000) {
            assert_eq!(packet.to_string().parse::<Packet>().unwrap(), packet);
        }
    }

    #[test]
    fn a_bad_line_gets_its_number_and_the_cause() {
        for (from, to, cause) in [
            ("qp=rc", "", "qp= is missing"),
            ("qp=rc", "qp=rd", "qp=rd is not one of"),
            ("qp=rc", "qp=ud", "inside the DETH"),
            ("qp=rc", "qp=none", "qp=none needs"),
            ("qp=rc", "qp=rc qp=rc", "qp= is given twice"),
            ("qp=rc", "qp=rc colour=1", "colour= is not one of"),
            ("qp=rc", "qp=rc prescan", "'prescan' is not key=value"),
            ("qp=rc", "qp=rc sc4=2", "sc4=2 is above 1"),
            ("qp=rc", "qp=rc rqpn=0x1000000", "is above 16777215"),
            ("lid=3", "lid=-3", "lid=-3 is not a number"),
            ("lid=3", "lid=0x100000000", "is above 4294967295"),
            ("fmt=9b", "fmt=16b", "L4 type is 0x10"),
            ("hdr=0002", "hdr=0001", "LNH is 1"),
            ("hdr=0002", "hdr=0003", "inside the GRH"),
            ("hdr=0002", "hdr=002", "Odd number of digits"),
            ("hdr=0002", "hdr=00g2", "Invalid character 'g'"),
            ("00000001", "", "inside the BTH"),
            ("00000001", "0000000100", "whole dwords"),
            ("00000001", "00000001 =>", "nothing follows =>"),
            ("00000001", "00000001 => becn=x", "becn=x is not a number"),
        ] {
            let error = parse(&format!("{RC}\n\n{}", RC.replace(from, to))).unwrap_err();
            let error = format!("{error:#}");
            assert!(
                error.starts_with("line 3: ") && error.contains(cause),
                "{to}: {error}"
            );
        }
    }

    #[test]
    fn a_different_result_fails() {
        let outcome = [Outcome {
            pending: Some(true),
            raised: 1 << 10,
            ..Outcome::default()
        }];
        let given = |result| check(&parse(&format!("{RC} => {result}")).unwrap(), &outcome);
        assert!(given("pending=1 BECN=0x0A cnp=-").is_ok());
        for wrong in ["pending=0", "becn=-", "becn=1", "cnp=00", "dropped=1"] {
            assert!(given(wrong).is_err(), "{wrong}");
        }
    }
}
