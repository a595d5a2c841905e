// SPDX-License-Identifier: GPL-2.0

//! `make bench`: Rust beside C, in one run, on the release kernel.

mod becn;
mod ecn;
mod mlx5;
mod qos;
mod size;

use crate::host::{build, step};
use crate::kernel::Impl;
use crate::replay;
use crate::vm::{Boot, Vm};
use anyhow::{ensure, Result};
use fs_err as fs;
use serde_json::json;

/// One measurement of both. Lower is better.
pub struct Row {
    pub name: String,
    pub unit: &'static str,
    pub c: f64,
    pub rust: f64,
    /// The part that no driver could save.
    pub floor: Option<f64>,
    /// For wall times: the range of the runs over their median, for C and for Rust.
    pub spread: Option<[f64; 2]>,
}

/// Measures the rows of one topic.
type Topic = (&'static str, fn() -> Result<Vec<Row>>);

const TOPICS: &[Topic] = &[
    ("ecn", ecn::rows),
    ("becn", becn::rows),
    ("qos", qos::rows),
    ("frmr", mlx5::pools),
    ("frmr-lanes", mlx5::lanes),
    ("frmr-large", mlx5::large_pools),
    ("frmr-large-1-lane", || {
        mlx5::large_on_lanes(1, "-100000-1-lane")
    }),
    ("frmr-large-4-lanes", || {
        mlx5::large_on_lanes(4, "-100000-4-lanes")
    }),
    ("mr", mlx5::regions),
    ("size", size::rows),
];

/// Boots hfi1 alone, on a clock that counts instructions.
fn counting(imp: Impl) -> Result<Vm> {
    let boot = Boot {
        imp,
        icount: true,
        ..Boot::release()
    };
    replay::alone(boot).start("bench-hfi1")
}

/// A figure to three digits or so.
fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0]
        .iter()
        .filter(|&&limit| value < limit)
        .count();
    let decimals = if value.fract() == 0.0 { 0 } else { decimals };
    format!("{value:.decimals$}")
}

fn line([name, unit, c, rust, floor, ratio, spread]: [&str; 7]) {
    let line = format!("{name:30}{unit:14}{c:>9}{rust:>9}{floor:>9}{ratio:>8}  {spread}");
    println!("{}", line.trim_end());
}

pub fn run(filter: &str) -> Result<()> {
    let glob = glob::Pattern::new(filter)?;
    let mut rows = Vec::new();
    for (topic, measure) in TOPICS.iter().filter(|(topic, _)| glob.matches(topic)) {
        rows.extend(step(&format!("Measuring {topic}"), measure)?);
    }
    let topics: Vec<_> = TOPICS.iter().map(|(topic, _)| topic).collect();
    ensure!(!rows.is_empty(), "'{filter}' matches none of {topics:?}");

    line([
        "",
        "unit",
        "C",
        "Rust",
        "floor",
        "C/Rust",
        "spread (C, Rust)",
    ]);
    for row in &rows {
        let spread = |[c, rust]: [f64; 2]| format!("{:.0}%, {:.0}%", c * 100.0, rust * 100.0);
        line([
            &row.name,
            row.unit,
            &figure(row.c),
            &figure(row.rust),
            &row.floor.map_or("-".into(), figure),
            &format!("{:.2}", row.c / row.rust),
            &row.spread.map(spread).unwrap_or_default(),
        ]);
    }
    println!("Modelled: QEMU, the ConnectX model and a port made of RAM. No hardware.");

    let rows = rows.iter().map(
        |Row {
             name,
             unit,
             c,
             rust,
             floor,
             ..
         }| { json!({"name": name, "unit": unit, "c": c, "rust": rust, "floor": floor}) },
    );
    let json = serde_json::to_string_pretty(&rows.collect::<Vec<_>>())?;
    Ok(fs::write(build("bench.json"), json + "\n")?)
}
