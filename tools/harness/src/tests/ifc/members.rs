// SPDX-License-Identifier: GPL-2.0

//! Lists the members of every `mlx5_ifc.h` layout, from the kernel's generated bindings.

use anyhow::{Context, Result};
use std::collections::BTreeMap;

/// A member of a layout. Those of an anonymous struct or union count as the layout's own.
pub struct Member {
    /// Without `mlx5_ifc_` and `_bits`.
    pub layout: String,
    pub in_union: bool,
    pub layout_bits: usize,
    /// Its path in C.
    pub path: String,
    /// Its `Field`, as a Rust expression.
    pub field: String,
    /// Serves only to choose the accessor: the compilers give the offsets that are compared.
    pub offset: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Scalar(usize),
    /// The width of the elements if they are integers, and their number unless it is flexible.
    Array(Option<usize>, Option<usize>),
    Nested,
}

struct Record {
    union: bool,
    /// The name and the type of each field.
    fields: Vec<(String, String)>,
}

struct Bindings(BTreeMap<String, Record>);

/// `T` of `Wrapper<T>`.
fn argument<'a>(ty: &'a str, wrapper: &str) -> Option<&'a str> {
    ty.strip_prefix(wrapper)?
        .strip_prefix('<')?
        .strip_suffix('>')
}

/// The element type and the length of an array, which is `None` for a flexible one.
fn array(ty: &str) -> Option<(&str, Option<usize>)> {
    if let Some(element) = argument(ty, "__IncompleteArrayField") {
        return Some((element, None));
    }
    let (element, len) = ty
        .strip_prefix('[')?
        .strip_suffix("usize]")?
        .rsplit_once(';')?;
    Some((element, Some(len.parse().ok()?)))
}

fn kind(ty: &str) -> Kind {
    match array(ty) {
        Some(("u8_", Some(bits))) => Kind::Scalar(bits),
        Some((element, len)) => match kind(element) {
            Kind::Scalar(bits) => Kind::Array(Some(bits), len),
            _ => Kind::Array(None, len),
        },
        None => Kind::Nested,
    }
}

fn layout_name(ty: &str) -> Option<&str> {
    ty.strip_prefix("mlx5_ifc_")?.strip_suffix("_bits")
}

impl Bindings {
    fn parse(text: &str) -> Option<Self> {
        let mut records = BTreeMap::new();
        for item in text.split("\npub ") {
            let (keyword, rest) = item.split_once(' ')?;
            if !matches!(keyword, "struct" | "union") || !rest.starts_with("mlx5_ifc_") {
                continue;
            }
            let (name, body) = rest.split_once('}')?.0.split_once(" {")?;
            let field = |text: &str| {
                let text = text.replace([' ', '\n', ','], "");
                text.split_once(':')
                    .map(|(name, ty)| (name.into(), ty.into()))
            };
            let fields = body
                .split("pub ")
                .skip(1)
                .map(field)
                .collect::<Option<_>>()?;
            let union = keyword == "union" || body.contains("bindgen_union_field");
            records.insert(name.into(), Record { union, fields });
        }
        Some(Self(records))
    }

    fn bits(&self, ty: &str) -> usize {
        if let Some((element, len)) = array(ty) {
            return self.bits(element) * len.unwrap_or(0);
        }
        if let Some(record) = self.0.get(ty) {
            let sizes = record.fields.iter().map(|(_, ty)| self.bits(ty));
            return if record.union {
                sizes.max().unwrap_or(0)
            } else {
                sizes.sum()
            };
        }
        // Anything else is a variant of a union, which also has a field of its full size.
        usize::from(ty == "u8_")
    }

    /// Adds the members of `ty`, which starts at `offset` of `layout` and has these paths in it.
    fn walk(&self, layout: &str, ty: &str, paths: [&str; 2], offset: usize, all: &mut Vec<Member>) {
        let whole = format!("mlx5_ifc_{layout}_bits");
        let (record, mut next) = (&self.0[ty], offset);
        for (name, ty) in &record.fields {
            let offset = next;
            next += if record.union { 0 } else { self.bits(ty) };
            let rust = format!("{}{name}", paths[0]);
            // bindgen adds an underscore to a name that is a keyword.
            let c = |name: &str| format!("{}{}", paths[1], name.trim_end_matches('_'));
            let mut add = |path: String, select: String, ty: &str| {
                all.push(Member {
                    layout: layout.into(),
                    in_union: self.0[&whole].union,
                    layout_bits: self.bits(&whole),
                    path,
                    field: format!("field!({layout}, {rust}){select}"),
                    offset,
                    kind: kind(ty),
                });
            };

            if let Some(variant) = argument(ty, "__BindgenUnionField") {
                match self
                    .0
                    .get(variant)
                    .filter(|_| name.starts_with("__bindgen_anon"))
                {
                    // DECLARE_FLEX_ARRAY(): an empty struct, then the array.
                    Some(Record { fields, .. }) => {
                        let (name, ty) = &fields[1];
                        add(c(name), format!(".variant(|member| &member.{name})"), ty);
                    }
                    None => add(c(name), ".variant(|member| member)".into(), variant),
                }
            } else if name.starts_with("__bindgen_anon") {
                self.walk(layout, ty, [&(rust + "."), paths[1]], offset, all);
            } else if name != "bindgen_union_field" {
                add(c(name), String::new(), ty);
                // A layout's members are listed under its own name, if it has one.
                if kind(ty) == Kind::Nested && layout_name(ty).is_none() {
                    self.walk(layout, ty, [&(rust + "."), &(c(name) + ".")], offset, all);
                }
            }
        }
    }
}

/// The members of all layouts in the text of `bindings_generated.rs`.
pub fn list(bindings: &str) -> Result<Vec<Member>> {
    let bindings = Bindings::parse(bindings).context("cannot parse the kernel's bindings")?;
    let mut all = Vec::new();
    for ty in bindings.0.keys() {
        if let Some(layout) = layout_name(ty) {
            bindings.walk(layout, ty, ["", ""], 0, &mut all);
        }
    }
    Ok(all)
}
