// SPDX-License-Identifier: GPL-2.0

//! hfi1's reaction to a BECN. `kunit-tests/hfi1-port/cca_bench.c` is the other end.

use super::{counting, Row};
use crate::kernel::Impl;
use crate::replay::{port::exchange, Packet};
use anyhow::{ensure, Result};

/// An ACK on SL 0 with its BECN bit set.
const MARKED_ACK: &str = "qp=rc lid=3 rlid=7 rqpn=0x22 fmt=9b \
                          hdr=00020003000800071100ffff4000001000000001";
const CALLS: f64 = 1000.0;

/// The members of `struct times`, as instructions a call.
fn measure(imp: Impl) -> Result<[f64; 6]> {
    let mut vm = counting(imp)?;
    let times = exchange(
        &mut vm,
        "cca_bench",
        &MARKED_ACK.parse::<Packet>()?.record(),
    )?;
    vm.finish()?;
    ensure!(times.len() == 6 * 8, "the reply has {} bytes", times.len());
    let time = |n: usize| u64::from_le_bytes(std::array::from_fn(|i| times[8 * n + i]));
    Ok(std::array::from_fn(|n| (time(n) as f64 / CALLS).round()))
}

pub fn rows() -> Result<Vec<Row>> {
    let (c, rust) = (measure(Impl::C)?, measure(Impl::Rust)?);
    let row = |name: &str, n: usize, floor: Option<usize>| Row {
        name: name.into(),
        unit: "instructions",
        c: c[n],
        rust: rust[n],
        floor: floor.map(|n| c[n]),
        spread: None,
    };
    Ok(vec![
        row("becn.rising", 0, Some(3)),
        // This floor binds the C alone: Rust takes no lock for a BECN that changes nothing.
        row("becn.saturated", 1, Some(3)),
        row("becn.logged", 2, None),
        row("becn.decay", 4, Some(5)),
    ])
}
