// SPDX-License-Identifier: GPL-2.0

//! The size of each module's code, and the depth of its stack, from `objdump`'s listing.

use super::Row;
use crate::host::{cmd, Run};
use crate::kernel::{self, Flavor, Impl};
use anyhow::{Context, Result};
use std::collections::HashMap;

/// A module's rows, with a part of the name of each one's entry point in C and in Rust.
type Entries = &'static [(&'static str, [&'static str; 2])];

const MODULES: [(&str, Entries); 2] = [
    (
        "hfi1",
        &[
            ("ecn", ["hfi1_process_ecn_slowpath"; 2]),
            ("decay", ["cca_timer_fn"; 2]),
        ],
    ),
    (
        "mlx5_ib",
        &[
            ("pin", ["mlx5r_create_mkeys", "create_frmrs"]),
            ("destroy", ["mlx5r_destroy_mkeys", "destroy_frmrs"]),
        ],
    ),
];

/// The calls that the C makes through a table, which a listing does not follow.
const INDIRECT: [(&str, &str); 2] = [
    ("hfi1_process_ecn_slowpath", "return_cnp"),
    ("hfi1_process_ecn_slowpath", "return_cnp_16B"),
];

#[derive(Default)]
struct Function<'a> {
    /// What it pushes and reserves, in bytes.
    frame: u64,
    /// Where it goes, and whether that is a call, which keeps the frame.
    branches: Vec<(&'a str, bool)>,
}

#[derive(Default)]
struct Code<'a> {
    functions: HashMap<&'a str, Function<'a>>,
    /// What a relocation calls a function: by its name, or by its place in its section.
    aliases: HashMap<String, &'a str>,
}

impl<'a> Code<'a> {
    fn parse(listing: &'a str) -> Result<Self> {
        let (mut code, mut section, mut name) = (Self::default(), "", "");
        for line in listing.lines() {
            let function = code.functions.entry(name).or_default();
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["Disassembly", "of", "section", new] => section = new.trim_end_matches(':'),
                [address, label] if label.ends_with(">:") => {
                    name = label.trim_matches(['<', '>', ':']);
                    let place = match u64::from_str_radix(address, 16)?.checked_sub(4) {
                        Some(addend) => format!("{section}+{addend:#x}"),
                        None => format!("{section}-0x4"),
                    };
                    let aliases = [name.into(), format!("{name}-0x4"), place];
                    code.aliases.extend(aliases.map(|alias| (alias, name)));
                }
                [_, "push", ..] => function.frame += 8,
                [_, "sub", operands] if operands.ends_with(",%rsp") => {
                    let bytes = operands.trim_start_matches("$0x").trim_end_matches(",%rsp");
                    function.frame += u64::from_str_radix(bytes, 16).context(line.to_owned())?;
                }
                [_, op, _, target] | [_, "cs", op, _, target]
                    if op == "call" || op.starts_with('j') =>
                {
                    let target = target.trim_matches(['<', '>']);
                    function.branches.push((target, op == "call"));
                }
                [_, "R_X86_64_PLT32", target] => {
                    if let Some(branch) = function.branches.last_mut() {
                        branch.0 = target;
                    }
                }
                _ => {}
            }
        }
        for (caller, callee) in INDIRECT {
            if let Some(caller) = code.functions.get_mut(caller) {
                caller.branches.push((callee, true));
            }
        }
        Ok(code)
    }

    /// The bytes of the deepest chain of calls from the end of `path`, within the module.
    fn depth(&self, path: &[&'a str]) -> u64 {
        let function = &self.functions[path[path.len() - 1]];
        let frame = 8 + function.frame;
        let through = |&(target, call): &(&str, bool)| {
            let next = self.aliases.get(target).filter(|n| !path.contains(n))?;
            Some(self.depth(&[path, &[next]].concat()) + if call { frame } else { 0 })
        };
        let chains = function.branches.iter().filter_map(through);
        chains.fold(frame, u64::max)
    }
}

/// The module's text, and then the stack of each entry point.
fn measure(imp: Impl, module: &str, entries: Entries) -> Result<Vec<u64>> {
    let image = kernel::image(Flavor::Release, imp)?;
    let image = glob::Pattern::escape(&image.to_string_lossy());
    let mut files = glob::glob(&format!("{image}/lib/modules/*/kernel/**/{module}.ko"))?;
    let file = files.next().with_context(|| format!("no {module}.ko"))??;

    let sizes = cmd!("size", file).read()?;
    let text = sizes.split_whitespace().find_map(|word| word.parse().ok());
    let mut figures = vec![text.context("`size` prints no number")?];

    let listing = cmd!("objdump", "-dr", "--no-show-raw-insn", file).read()?;
    let code = Code::parse(&listing)?;
    for (_, parts) in entries {
        let part = parts[usize::from(imp == Impl::Rust)];
        let names = code.functions.keys().filter(|name| name.contains(part));
        let depth = names.map(|name| code.depth(&[name])).max();
        figures.push(depth.with_context(|| format!("{module} has no {part}"))?);
    }
    Ok(figures)
}

pub fn rows() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (module, entries) in MODULES {
        let mut names = vec![format!("text.{module}")];
        names.extend(entries.iter().map(|(row, _)| format!("stack.{row}")));
        let [c, rust] = [Impl::C, Impl::Rust].map(|imp| measure(imp, module, entries));
        for (name, (c, rust)) in names.into_iter().zip(c?.into_iter().zip(rust?)) {
            rows.push(Row {
                name,
                unit: "bytes",
                c: c as f64,
                rust: rust as f64,
                floor: None,
                spread: None,
            });
        }
    }
    Ok(rows)
}

#[test]
fn a_call_adds_a_frame_and_a_jump_replaces_it() -> Result<()> {
    let code = Code::parse(
        "Disassembly of section .text:
        0000 <caller>:
           0: push %rbx
           1: sub $0x10,%rsp
           5: call a <caller+0xa>
              6: R_X86_64_PLT32 .text.unlikely.+0xc
           a: call f <caller+0xf>
              b: R_X86_64_PLT32 elsewhere-0x4
        0020 <jumper>:
          20: push %rbx
          21: jne 0 <caller>
        Disassembly of section .text.unlikely.:
        0010 <cold>:
          10: sub $0x100,%rsp
          17: call 10 <cold>",
    )?;
    let depths = ["cold", "caller", "jumper"].map(|name| code.depth(&[name]));
    assert_eq!(depths, [264, 296, 296]);
    Ok(())
}
