// SPDX-License-Identifier: GPL-2.0

//! Marked packets in, CNPs out.

use crate::replay::headers::Headers;
use crate::replay::{self, Outcome, Packet};
use crate::vm::Vm;
use anyhow::Result;
use fs_err as fs;

const PACKETS: &str = "samples/packets.txt";

fn describe(headers: &Headers) -> String {
    let Headers {
        slid,
        dlid,
        sc,
        pkey,
        qpn,
        ..
    } = headers;
    let format = if headers.bypass { "16B" } else { "9B" };
    let marks = [(headers.fecn, ", FECN"), (headers.becn, ", BECN")];
    let marks = marks
        .map(|(set, mark)| if set { mark } else { "" })
        .concat();
    let mut text = format!(
        "{format}, LID {slid:#x} -> {dlid:#x}, QP {qpn:#x}, SC {sc}, pkey {pkey:#x}{marks}"
    );
    if let Some([sgid, dgid]) = headers.gids {
        text += &format!("\n          GID {sgid} -> {dgid}");
    }
    text
}

fn answer(packet: &Packet, outcome: &Outcome) -> Result<()> {
    if let Some(cnp) = &outcome.cnp {
        println!(
            "    CNP   {}",
            describe(&Headers::decode(&cnp.hdr, packet.bypass, packet.sc4)?)
        );
    } else if outcome.pending == Some(true) {
        println!("    no CNP: the ACK will carry a BECN");
    }
    if let Some(sl) = outcome.throttled() {
        println!("    SL {sl} slows down");
    }
    Ok(())
}

pub fn tell(vm: &mut Vm) -> Result<()> {
    println!("\nhfi1: a congested switch marks a packet (FECN), and the receiver tells the sender");
    println!("(BECN) to slow down. hfi1.ko gets {PACKETS} on a port made of RAM.");

    let text = fs::read_to_string(PACKETS)?;
    let lines = replay::parse(&text)?;
    let outcomes = replay::feed(vm, &lines)?;
    for (line, outcome) in lines.iter().zip(&outcomes) {
        let above = text
            .lines()
            .take(line.number - 1)
            .last()
            .unwrap_or_default();
        println!("\n  {}", above.trim_start_matches("# "));
        println!("    in    {}", describe(&line.packet.headers()?));
        answer(&line.packet, outcome)?;
    }
    replay::check(&lines, &outcomes)
}
