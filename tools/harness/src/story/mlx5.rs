// SPDX-License-Identifier: GPL-2.0

//! mlx5's part of `make run`.

use crate::mlx5::{client, pin, served, SHOW_POOLS};
use crate::vm::{NicCommand, Vm};
use anyhow::{Context, Result};
use connectx::ifc;

/// What the fields of a pool's CREATE_MKEY mean.
const MEANINGS: &[(&str, &str)] = &[
    ("opcode", "CREATE_MKEY"),
    ("free", "maps no memory yet"),
    ("umr_en", "a UMR work request may point it at memory"),
    ("lr", "local reads"),
    (
        "access_mode_1_0",
        "1: a list of pages (MTT), 3: a list of keys (KSM)",
    ),
    ("qpn", "bound to no queue pair"),
    ("mkey_7_0", "the key's low byte"),
    ("pd", "the driver's own protection domain"),
    (
        "translations_octword_size",
        "room for two pages in each octword",
    ),
    ("log_page_size", "4 KiB pages"),
    ("pcie_tph_en", "PCIe processing hints are on"),
    ("pcie_tph_ph", "the hint"),
];

/// Runs a command as a user would see it, and returns the CREATE_MKEYs that it caused.
fn show(vm: &mut Vm, command: &str) -> Result<Vec<NicCommand>> {
    println!("  $ {command}");
    let (output, created) = served(vm, "CREATE_MKEY", |vm| vm.sh(command))?;
    output
        .lines()
        .for_each(|line| println!("  {}", line.trim_end()));
    Ok(created)
}

/// Prints those fields of the first command that are set and whose names start with `prefix`.
fn decode(created: &[NicCommand], prefix: &str) -> Result<()> {
    let create = created.first().context("the driver sent no CREATE_MKEY")?;
    for (path, value) in ifc::decode("create_mkey_in", &create.input)? {
        let field = path.trim_start_matches("memory_key_mkey_entry.");
        let meaning = MEANINGS
            .iter()
            .find(|(name, _)| *name == field)
            .map_or("", |entry| entry.1);
        if field.starts_with(prefix) {
            println!("  {field:27}{value:<#10x}{meaning}");
        }
    }
    Ok(())
}

pub fn tell(vm: &mut Vm) -> Result<()> {
    println!("\n== mlx5: pools of memory keys ==\n");
    println!("Registering memory needs a key from the adapter's firmware, which is slow to ask.");
    println!("So keys are made ahead and pooled. Pin 100 keys that can each map one page:\n");
    let pinned = show(vm, &pin("0:1:0:0", 100))?;
    println!(
        "\nThe driver sent {} commands to the ConnectX model. The first:\n",
        pinned.len()
    );
    decode(&pinned, "")?;

    println!("\nNow register 60 regions through libibverbs, and release them:\n");
    let created = show(vm, "reg_mr 60 4096")?;
    show(vm, SHOW_POOLS)?;
    println!("\nThat took {} new keys from the firmware.", created.len());

    println!(
        "A region with a PCIe processing hint has a pool of its own. With hint 2, its key has:\n"
    );
    let (_, hinted) = served(vm, "CREATE_MKEY", |vm| client(vm, &["reg 4096 1 2"]))?;
    decode(&hinted, "pcie_tph")
}
