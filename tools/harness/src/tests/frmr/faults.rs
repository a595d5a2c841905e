// SPDX-License-Identifier: GPL-2.0

//! The faults of the stock `mr.c`. Each case fails with `IMPL=stock`.

use super::{set_cap, set_st_index, EINVAL, EOPNOTSUPP, HOOKS};
use crate::mlx5::{client, mkc, served, SHOW_POOLS};
use crate::vm::Vm;
use anyhow::{ensure, Result};

/// Checks that each line gets its error, and that no key or pool is made.
///
/// `field` is the part of the mkey context to show if one is.
fn refused(vm: &mut Vm, field: &str, lines: &[(&str, &str)]) -> Result<()> {
    // With `-dd`, the pools that have a hint are listed too.
    let pools = |vm: &mut Vm| {
        vm.sh(&format!("{SHOW_POOLS} -dd"))
            .map(|list| list.lines().count())
    };
    let before = pools(vm)?;
    let input: Vec<_> = lines.iter().map(|(line, _)| line).collect();
    let (answers, created) = served(vm, "CREATE_MKEY", |vm| client(vm, &input))?;

    let mut wrong = String::new();
    for ((line, expected), answer) in lines.iter().zip(answers).filter(|((_, e), a)| e != a) {
        let answer = if answer.starts_with("error") {
            &answer
        } else {
            "success"
        };
        wrong += &format!("\n{line}: {answer}, not {expected}");
    }
    for create in created {
        wrong += &format!("\nCREATE_MKEY with {field} {:#x}", mkc(&create, field)?);
    }
    ensure!(wrong.is_empty(), "{wrong}");
    ensure!(pools(vm)? == before, "a pool was left behind");
    Ok(())
}

pub fn impossible_size(vm: &mut Vm) -> Result<()> {
    let lines = [
        ("pin 0:0:0:0 1", EINVAL),
        ("pin 0:100000001:0:0 1", EOPNOTSUPP),
    ];
    refused(vm, "translations_octword_size", &lines)?;
    ensure!(
        client(vm, &["pin 0:ffffffff:0:0 1"])? == ["ok"],
        "the largest size is refused"
    );
    Ok(())
}

pub fn umr_limit(vm: &mut Vm) -> Result<()> {
    let cap = "umr_extended_translation_offset";
    let (off, on) = (set_cap(cap, false)?, set_cap(cap, true)?);
    let lines = [
        (&*off, "ok"),
        ("pin 0:10001:0:0 1", EOPNOTSUPP),
        ("pin 0:1ffff:0:0 1", EOPNOTSUPP),
        (&*on, "ok"),
    ];
    refused(vm, "translations_octword_size", &lines)?;
    let answers = client(vm, &[&*off, "pin 0:10000:0:0 1", &*on, "pin 0:10001:0:0 1"])?;
    ensure!(
        answers == ["ok"; 4],
        "within the limit, the answers are {answers:?}"
    );
    Ok(())
}

pub fn wide_steering_tag(vm: &mut Vm) -> Result<()> {
    // With this capability, registration bypasses the pools and goes through reg_create().
    let no_umr = "umr_modify_entity_size_disabled";
    let lines = [
        (&*set_st_index(0x105), "ok"),
        ("reg 4096 1 2", EINVAL),
        (&*set_cap(no_umr, true)?, "ok"),
        ("reg 4096 1 2", EINVAL),
        (&*set_cap(no_umr, false)?, "ok"),
        (&*set_st_index(0), "ok"),
    ];
    refused(vm, "pcie_tph_steering_tag_index", &lines)
}

pub fn no_keys(vm: &mut Vm) -> Result<()> {
    let result = vm.sh(&format!("cat {HOOKS}/create_none"))?;
    ensure!(
        result == "0x0\n",
        "creating 0 keys returns {}, not 0",
        result.trim()
    );
    Ok(())
}
