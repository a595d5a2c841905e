// SPDX-License-Identifier: GPL-2.0

//! The layout accessors, built by Kbuild outside the driver and held against the C macros.

mod generate;
mod members;

use super::{Report, Test};
use crate::host::{self, build, cmd, once, Run};
use crate::kernel::{self, Flavor, Impl, Kbuild};
use crate::tree::Source;
use crate::vm::Boot;
use anyhow::{ensure, Context, Result};
use fs_err as fs;
use generate::{access, tables};
use members::{Kind, Member};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub const TESTS: &[Test] = &[
    Test::Host("ifc/every-member", every_member),
    Test::Host("ifc/code-length", code_length),
    Test::Many("ifc/refused", refused),
];

/// The debug kernel's object directory, with the kernel built.
fn debug_kernel() -> Result<Kbuild> {
    kernel::image(Flavor::Debug, Impl::Rust)?;
    Kbuild::configure(Flavor::Debug, Impl::Rust)
}

/// Builds `targets` from the accessors, `tools/harness/modules/ifc` and `generated`, unless that
/// was done before. Then it tries each of `attempts`, and keeps the messages in `<attempt>.log`.
fn make(
    kbuild: Kbuild,
    generated: &[(String, String)],
    targets: &[&str],
    attempts: &[&str],
) -> Result<PathBuf> {
    let dir = build("ifc").join(targets[0].replace('.', "-"));
    let mut sources = host::files(Path::new("tools/harness/modules/ifc"))?;
    sources.push("rust/mlx5/ifc.rs".into());
    let mut inputs = [sources.clone(), host::files(Path::new("rust/mlx5/ifc"))?].concat();
    inputs.push(kbuild.obj.join(".config"));
    let inputs = inputs.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;

    let inputs = (&Source::get()?.digest, inputs, generated);
    once(
        &dir,
        || Ok(&inputs),
        || {
            host::empty(&dir)?;
            cmd!("cp", "-r", "rust/mlx5/ifc")
                .args(sources)
                .arg(&dir)
                .read()?;
            for (file, text) in generated {
                fs::write(dir.join(file), text)?;
            }
            let module = format!("M={}", dir.display());
            kbuild.make()?.arg(&module).args(targets).read()?;
            for attempt in attempts {
                let made = kbuild.make()?.arg(&module).arg(attempt).output()?;
                fs::write(dir.join(format!("{attempt}.log")), made.stderr)?;
            }
            Ok(())
        },
    )?;
    Ok(dir)
}

fn all_members(kbuild: &Kbuild) -> Result<Vec<Member>> {
    let bindings = kbuild.obj.join("rust/bindings/bindings_generated.rs");
    members::list(&fs::read_to_string(bindings)?)
}

/// The number of lines such as `u8 name[0x10];` in the header's own text.
fn declared_scalars() -> Result<usize> {
    let mut count = 0;
    for file in ["mlx5_ifc.h", "mlx5_ifc_fpga.h"] {
        let text = fs::read_to_string(Source::get()?.dir.join("include/linux/mlx5").join(file))?;
        let declarations = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("u8"));
        let declarations = declarations.filter_map(|line| Some(line.split_once(';')?.0));
        count += declarations
            .filter(|d| d.matches('[').count() == 1 && !d.contains("[]"))
            .count();
    }
    Ok(count)
}

fn every_member() -> Result<()> {
    let kbuild = debug_kernel()?;
    let members = all_members(&kbuild)?;
    let scalars = || {
        members
            .iter()
            .filter(|member| matches!(member.kind, Kind::Scalar(_)))
    };
    let (found, declared) = (scalars().count(), declared_scalars()?);
    ensure!(
        found == declared,
        "the bindings have {found} scalars and the header {declared}"
    );

    let dir = make(kbuild, &tables(&members), &["ifc_check.ko"], &[])?;
    let mut vm = Boot::bare().start("ifc")?;
    fs::copy(dir.join("ifc_check.ko"), vm.share().join("ifc_check.ko"))?;
    let log = vm.sh("insmod /share/ifc_check.ko; dmesg | grep ifc_check:")?;
    ensure!(
        log.contains(&format!(": {} members agree, 0 differ", members.len())),
        "{log}"
    );

    let written = scalars().filter_map(access).count();
    let arrays = members.iter().filter_map(access).count() - written;
    host::say(format!(
        "mlx5_ifc.h: offset and width of {} members, {found} of them scalars; \
         bytes written to {written} scalars and {arrays} arrays",
        members.len()
    ));
    vm.finish()
}

/// The number of instructions in each function `set_*` of an assembly listing.
fn lengths(listing: &Path) -> Result<HashMap<String, usize>> {
    let listing = fs::read_to_string(listing)?;
    let instruction = |line: &&str| line.starts_with('\t') && !line.trim().starts_with(['.', '#']);
    let length = |text: &str| {
        let (name, body) = text.split_once(".Lfunc_end")?.0.split_once(':')?;
        Some((name.into(), body.lines().filter(instruction).count()))
    };
    Ok(listing.split("\nset_").skip(1).filter_map(length).collect())
}

fn code_length() -> Result<()> {
    let kbuild = debug_kernel()?;
    let members = all_members(&kbuild)?;
    let (files, names) = generate::sets(&members);
    let dir = make(kbuild, &files, &["rust_sets.s", "c_sets.s"], &[])?;
    let (rust, c) = (
        lengths(&dir.join("rust_sets.s"))?,
        lengths(&dir.join("c_sets.s"))?,
    );
    for name in &names {
        let (rust, c) = rust
            .get(name)
            .zip(c.get(name))
            .context("a function is missing")?;
        ensure!(
            (2..=*c).contains(rust),
            "set_{name}: {rust} instructions in Rust, {c} in C"
        );
    }
    let [rust, c] = [rust, c].map(|lengths| lengths.values().sum::<usize>());
    host::say(format!(
        "mlx5_ifc.h: {} sets take {rust} instructions, {c} in C",
        names.len()
    ));
    Ok(())
}

/// Code that must not compile: a name, the code with `@` for the one thing in which its twin
/// differs, that thing in the twin and in the mistake, and the compiler's reason.
const MISTAKES: &[(&str, &str, [&str; 2], &str)] = &[
    (
        "field_of_another_layout",
        "<buffer!(mkc)>::zeroed().get(field!(@, pd))",
        ["mkc", "qpc"],
        "found `Field<mlx5_ifc_qpc_bits",
    ),
    (
        "constant_too_wide",
        "<buffer!(mkc)>::zeroed().set(field!(mkc, pcie_tph_ph), Const::<@>)",
        ["3", "4"],
        "the value is wider than the field",
    ),
    (
        "type_too_wide",
        "<buffer!(mkc)>::zeroed().set(field!(mkc, pcie_tph_steering_tag_index), 5@)",
        ["u8", "u16"],
        "the value is wider than the field",
    ),
    (
        "across_a_dword",
        "<buffer!(mlcr_reg)>::zeroed().get(field!(mlcr_reg, @))",
        ["beacon_duration", "reserved_at_10"],
        "the field crosses a dword",
    ),
    (
        "misaligned_64_bits",
        "<buffer!(tirc)>::zeroed().get64(field!(tirc, @))",
        ["reserved_at_40", "reserved_at_a0"],
        "the field is not aligned to its width",
    ),
    (
        "buffer_too_short",
        "Ifc::new(&[0; @]).get(field!(mkc, pd))",
        ["16", "15"],
        "the buffer is shorter than the layout",
    ),
];

fn refused(report: &Report) -> Result<()> {
    // The twins share a crate, which saves time.
    let prelude = "mod ifc; use ifc::*;\n";
    let (mut twins, mut files, mut attempts) = (String::from(prelude), Vec::new(), Vec::new());
    for (name, code, choices, _) in MISTAKES {
        let [twin, mistake] = choices.map(|choice| {
            format!(
                "#[no_mangle] fn {name}() {{ {}; }}\n",
                code.replace('@', choice)
            )
        });
        twins += &twin;
        files.push((format!("{name}.rs"), format!("{prelude}{mistake}")));
        attempts.push(format!("{name}.o"));
    }
    files.push(("twins.rs".into(), twins));
    let attempts: Vec<_> = attempts.iter().map(String::as_str).collect();
    let dir = make(debug_kernel()?, &files, &["twins.o"], &attempts)?;

    for (name, .., reason) in MISTAKES {
        let check = || {
            ensure!(!dir.join(format!("{name}.o")).exists(), "it compiles");
            let log = fs::read_to_string(dir.join(format!("{name}.o.log")))?;
            // The reason must be in the message, and not just in a line of source that it quotes.
            let quoted = |line: &str| line.trim_start().starts_with(|c: char| c.is_ascii_digit());
            let given = log
                .lines()
                .any(|line| line.contains(reason) && !quoted(line));
            ensure!(given, "the reason is not '{reason}':\n{log}");
            Ok(())
        };
        report.add(&format!("ifc/refused/{name}"), check());
    }
    Ok(())
}
