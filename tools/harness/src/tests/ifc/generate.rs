// SPDX-License-Identifier: GPL-2.0

//! Writes the same accesses to `mlx5_ifc.h` in Rust and in C.

use super::members::{Kind, Member};
use std::collections::BTreeMap;

/// The suffix of the C macros that can read and write `bits` at `offset` of the member's layout.
fn c_macro(member: &Member, offset: usize, bits: usize) -> Option<&'static str> {
    match bits {
        _ if member.in_union => None,
        64 if offset % 64 == 0 => Some("64"),
        _ if offset % 32 + bits > 32 => None,
        _ if member.layout_bits % 32 == 0 => Some(""),
        _ => (member.layout_bits % 16 == 0 && offset % 16 + bits <= 16).then_some("16"),
    }
}

/// How to write a member: the call in `members.rs`, and the C's macro suffix, path and width.
pub fn access(member: &Member) -> Option<(String, &'static str, String, usize)> {
    let Member {
        field,
        path,
        offset,
        ..
    } = member;
    match member.kind {
        Kind::Scalar(bits) => {
            let call = format!(
                "{}(probe, {field})",
                if bits == 64 { "qword" } else { "dword" }
            );
            Some((call, c_macro(member, *offset, bits)?, path.clone(), bits))
        }
        Kind::Array(Some(bits), len) => {
            let index = len.map_or(1, |len| len - 1);
            let suffix = c_macro(member, offset + index * bits, bits)?;
            let call = format!("element(probe, {field}, {index})");
            Some((call, suffix, format!("{path}[{index}]"), bits))
        }
        _ => None,
    }
}

/// The two tables that `compare.c` walks.
pub fn tables(members: &[Member]) -> [(String, String); 2] {
    let [mut rust, mut rust_table, mut c, mut c_table] = [const { String::new() }; 4];
    for (n, member) in members.iter().enumerate() {
        let Member {
            layout,
            path,
            field,
            ..
        } = member;
        let args = format!("({layout}, {path})");
        let place = match member.kind {
            // The kernel's macros take structs alone.
            _ if member.in_union => {
                let ty = format!("union mlx5_ifc_{layout}_bits");
                format!("offsetof({ty}, {path}), sizeof_field({ty}, {path}), sizeof({ty})")
            }
            // A flexible array has no size.
            Kind::Array(_, None) => format!("__mlx5_bit_off{args}, 0, __mlx5_st_sz_bits({layout})"),
            _ => format!("__mlx5_bit_off{args}, __mlx5_bit_sz{args}, __mlx5_st_sz_bits({layout})"),
        };
        let (mut call, mut exchange) = (format!("place(probe, {field})"), String::new());
        if let Some((write, suffix, path, bits)) = access(member) {
            (call, exchange) = (write, format!(", {bits}, m{n}"));
            c += &format!(
                "static u64 m{n}(u32 *p, u64 v) {{ u64 old = MLX5_GET{suffix}({layout}, p, {path}); \
                 MLX5_SET{suffix}({layout}, p, {path}, v); return old; }}\n"
            );
        }
        c_table += &format!("{{ \"{layout}.{path}\", {place}{exchange} }},\n");
        rust += &format!("extern \"C\" fn m{n}(probe: &mut Probe) {{ {call} }}\n");
        rust_table += &format!("m{n},");
    }
    c += &format!("static const struct member c_members[] = {{\n{c_table}}};\n");
    let table_type = format!("[extern \"C\" fn(&mut Probe); {}]", members.len());
    rust += &format!("#[no_mangle] pub static rust_members: {table_type} = [{rust_table}];\n");
    [
        ("members_generated.rs".into(), rust),
        ("members_generated.h".into(), c),
    ]
}

/// Functions `set_<name>` in both languages, and their names. They set a field of each width and
/// position in a dword, to a variable and to a constant.
pub fn sets(members: &[Member]) -> ([(String, String); 2], Vec<String>) {
    let mut shapes = BTreeMap::new();
    for member in members {
        if let (Kind::Scalar(bits), Some((_, suffix, ..))) = (member.kind, access(member)) {
            shapes
                .entry((member.offset % 32, bits))
                .or_insert((member, suffix));
        }
    }

    let mut rust = String::from("mod ifc; use ifc::*; use kernel::num::Bounded;\n");
    let mut c = String::from("#include <linux/mlx5/driver.h>\n");
    let mut names = Vec::new();
    for (
        &(_, bits),
        (
            Member {
                layout,
                path,
                field,
                ..
            },
            suffix,
        ),
    ) in &shapes
    {
        let bounded = format!("Bounded<u32, {bits}>");
        let plain = if bits == 1 {
            "bool".into()
        } else {
            format!("u{bits}")
        };
        // The name of the form, then the parameter's type and the value in Rust and in C.
        let mut forms = match bits {
            64 => vec![("one", ["u64", "1", "u64", "1"])],
            _ => vec![
                ("one", ["u32", "Const::<1>", "u32", "1"]),
                ("bounded", [&bounded, "v", "u32", "v"]),
            ],
        };
        if matches!(bits, 1 | 8 | 16 | 32 | 64) {
            forms.push(("plain", [&plain, "v", &plain, "v"]));
        }
        let set = if bits == 64 { "set64" } else { "set" };
        for (form, [ty, value, c_ty, c_value]) in forms {
            let name = format!("{layout}_{}_to_{form}", path.replace('.', "_"));
            rust += &format!(
                "#[no_mangle] extern \"C\" fn set_{name}(p: &mut buffer!({layout}), v: {ty}) \
                 {{ p.{set}({field}, {value}) }}\n"
            );
            let head = format!("void set_{name}(u32 *p, {c_ty} v)");
            c += &format!(
                "{head};\n{head} {{ MLX5_SET{suffix}({layout}, p, {path}, {c_value}); }}\n"
            );
            names.push(name);
        }
    }

    let files = [("rust_sets.rs".into(), rust), ("c_sets.c".into(), c)];
    (files, names)
}
