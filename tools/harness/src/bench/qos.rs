// SPDX-License-Identifier: GPL-2.0

//! hfi1's `init_qos`, for the largest map with every entry in use.

use super::{counting, Row};
use crate::kernel::Impl;
use crate::replay::qos::{self, Setup};
use anyhow::{ensure, Result};

fn measure(imp: Impl) -> Result<f64> {
    let mut vm = counting(imp)?;
    let mut runs = qos::run(&mut vm, &vec![Setup::new(8, &[16; 8]); 5])?;
    vm.finish()?;
    // The median leaves out a run that met an interrupt.
    runs.sort_by_key(|&(_, ns)| ns);
    let (chip, ns) = &runs[2];
    ensure!(chip.used == 128, "the map has {} entries", chip.used);
    Ok(*ns as f64)
}

pub fn rows() -> Result<Vec<Row>> {
    Ok(vec![Row {
        name: "qos.map".into(),
        unit: "instructions",
        c: measure(Impl::C)?,
        rust: measure(Impl::Rust)?,
        floor: None,
        spread: None,
    }])
}
