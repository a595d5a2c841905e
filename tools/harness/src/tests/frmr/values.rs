// SPDX-License-Identifier: GPL-2.0

//! Known right values. The cases share a device, so each keeps to pools of its own.

use super::{set_cap, set_st_index, EOPNOTSUPP};
use crate::mlx5::{client, live_mkeys, mkc, mkey_index, pin, served, SHOW_POOLS};
use crate::vm::{NicCommand, Vm};
use anyhow::{ensure, Result};

/// Checks all of a pool's CREATE_MKEY, given its dwords at 0x10, 0x44, 0x48 and 0x4c.
fn check(create: &NicCommand, dwords: [u32; 4]) -> Result<()> {
    // The model checks that the PD exists, and the differential test that it is the right one.
    let pd = mkc(create, "pd")?;
    let variant = mkc(create, "mkey_7_0")? as u32;
    let common = [
        (0, 0x0200_0000),
        (0x14, 0xffff_ff00 | variant),
        (0x1c, pd as u32),
    ];
    let mut expected = [0; 272];
    for (at, dword) in [0x10, 0x44, 0x48, 0x4c]
        .into_iter()
        .zip(dwords)
        .chain(common)
    {
        expected[at..at + 4].copy_from_slice(&dword.to_be_bytes());
    }
    let (sent, expected) = (hex::encode(&create.input), hex::encode(expected));
    ensure!(sent == expected, "CREATE_MKEY is\n{sent}, not\n{expected}");
    Ok(())
}

pub fn create_mkey(vm: &mut Vm) -> Result<()> {
    let (read, read_if_pci) = ("relaxed_ordering_read", "relaxed_ordering_read_pci_enabled");
    let (_, created) = served(vm, "CREATE_MKEY", |vm| {
        let keys = ["0:4:0:0", "1:5:0:0", "0:20:7:0", "0:41:100000:1"];
        vm.sh(&keys.map(|key| pin(key, 1)).join("; "))?;
        let lines = [
            set_cap(read, true)?,
            "pin 0:4:100000:0 1".into(),
            set_cap(read, false)?,
            set_cap(read_if_pci, true)?,
            "pin 0:4:100000:0 2".into(),
            set_cap(read_if_pci, false)?,
        ];
        client(vm, &lines)
    })?;
    let expected = [
        [0x4000_8500, 2, 0x0c, 0],
        [0x4000_8700, 5, 0x0c, 0],
        [0x4000_8500, 0x10, 0x0c, 0],
        [0x4004_8510, 0x21, 0x0c, 0],
        [0x4004_8500, 2, 0x4c, 0],
        [0x4004_8500, 2, 0x0c, 0],
    ];
    ensure!(
        created.len() == expected.len(),
        "{} keys were made",
        created.len()
    );
    created
        .iter()
        .zip(expected)
        .try_for_each(|(create, dwords)| check(create, dwords))
}

/// Each hint gets a key that has it, and gets that key back after all have been released.
pub fn tph(vm: &mut Vm) -> Result<()> {
    let hints = [
        ("", 0, 0),
        ("0", 0, 0x0400_0000),
        ("1", 0, 0x0500_0000),
        ("2", 0, 0x0600_0000),
        ("3", 0, 0x0700_0000),
        ("2", 5, 0x0605_0000),
    ];
    let register = |(ph, index, _)| [set_st_index(index), format!("reg 4096 1 {ph}")];
    let round = [
        hints.map(register).as_flattened(),
        &[set_st_index(0), "release".into()],
    ]
    .concat();
    let lines = [&round[..], &round].concat();
    let (answers, created) = served(vm, "CREATE_MKEY", |vm| client(vm, &lines))?;

    let (first, second) = answers.split_at(round.len());
    ensure!(
        first == second,
        "the keys were {first:?}, and then {second:?}"
    );
    ensure!(
        created.len() == hints.len(),
        "{} keys were made",
        created.len()
    );
    for ((create, (.., dword)), answers) in created.iter().zip(hints).zip(first.chunks(2)) {
        check(create, [0x4000_8500, 1, 0x0c, dword])?;
        let mkey = mkey_index(create)? << 8 | mkc(create, "mkey_7_0")?;
        ensure!(
            answers[1] == mkey.to_string(),
            "the region has key {}, not {mkey}",
            answers[1]
        );
    }
    Ok(())
}

/// A region keeps its key when it moves to memory that fits. One with a hint cannot move.
pub fn rereg(vm: &mut Vm) -> Result<()> {
    let answers = client(
        vm,
        &["reg 4096 1", "move 4096", "reg 4096 1 0", "move 4096"],
    )?;
    answers[0].parse::<u32>()?;
    ensure!(
        answers[1] == answers[0] && answers[3] == EOPNOTSUPP,
        "the answers are {answers:?}"
    );
    Ok(())
}

/// Unloading leaves no key, and the driver works again afterwards.
pub fn reload(vm: &mut Vm) -> Result<()> {
    for _ in 0..2 {
        vm.sh(&format!("{}; reg_mr 3 1048576", pin("1:1000:0:0", 40)))?;
        let pools = vm.sh(SHOW_POOLS)?;
        ensure!(pools.contains("queue 40 "), "no pool has 40 keys:\n{pools}");
        vm.sh("rmmod mlx5_ib")?;
        let left = live_mkeys(vm)?;
        ensure!(left.is_empty(), "the model still has {left:x?}");
        vm.sh("modprobe mlx5_ib")?;
    }
    Ok(())
}
