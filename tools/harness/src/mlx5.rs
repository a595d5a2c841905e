// SPDX-License-Identifier: GPL-2.0

//! Drives `mlx5_ib` in a guest, and reads what it asked of the ConnectX model.

use crate::vm::{NicCommand, Vm};
use anyhow::{ensure, Result};
use connectx::ifc;
use fs_err as fs;
use std::collections::BTreeSet;

pub const MODULES: &[&str] = &["ib_uverbs", "mlx5_ib"];
pub const SET_POOLS: &str = "rdma resource set frmr_pools dev mlx5_0";
pub const SHOW_POOLS: &str = "rdma resource show frmr_pools";
/// Prints how many commands are in flight. `cat` would read twice, and may see two numbers.
pub const SLOTS_IN_USE: &str = "head -n1 /sys/kernel/debug/mlx5/*/commands/slots_inuse";

/// The shell command that pins `count` keys.
pub fn pin(key: &str, count: usize) -> String {
    format!("{SET_POOLS} pinned {key} {count}")
}

/// Gives `lines` to the guest's `mr_client`, and returns its answer to each.
pub fn client(vm: &mut Vm, lines: &[impl AsRef<str>]) -> Result<Vec<String>> {
    let input: String = lines
        .iter()
        .map(|line| format!("{}\n", line.as_ref()))
        .collect();
    fs::write(vm.share().join("client"), input)?;
    let answers: Vec<_> = vm
        .sh("mr_client </share/client")?
        .lines()
        .map(String::from)
        .collect();
    ensure!(
        answers.len() == lines.len(),
        "mr_client answered {answers:?}"
    );
    Ok(answers)
}

/// Does `action`, and returns the commands `op` that the model served meanwhile.
pub fn served<T>(
    vm: &mut Vm,
    op: &str,
    action: impl FnOnce(&mut Vm) -> Result<T>,
) -> Result<(T, Vec<NicCommand>)> {
    let before = vm.nic_log()?.len();
    let result = action(vm)?;
    let commands = vm.nic_log()?.into_iter().skip(before);
    Ok((
        result,
        commands.filter(|command| command.op == op).collect(),
    ))
}

/// A field of the mkey context in a CREATE_MKEY.
pub fn mkc(create: &NicCommand, field: &str) -> Result<u64> {
    ifc::get(
        "create_mkey_in",
        &format!("memory_key_mkey_entry.{field}"),
        &create.input,
    )
}

/// The index of the key that a command made or was to destroy.
pub fn mkey_index(command: &NicCommand) -> Result<u64> {
    match &*command.op {
        "CREATE_MKEY" => ifc::get("create_mkey_out", "mkey_index", &command.output),
        _ => ifc::get("destroy_mkey_in", "mkey_index", &command.input),
    }
}

/// The indices of the keys that the model holds.
pub fn live_mkeys(vm: &Vm) -> Result<BTreeSet<u64>> {
    let mut live = BTreeSet::new();
    for command in vm.nic_log()?.iter().filter(|command| command.status == 0) {
        match &*command.op {
            "CREATE_MKEY" => live.insert(mkey_index(command)?),
            "DESTROY_MKEY" => live.remove(&mkey_index(command)?),
            _ => continue,
        };
    }
    Ok(live)
}
