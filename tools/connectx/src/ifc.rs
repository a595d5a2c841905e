// SPDX-License-Identifier: GPL-2.0

//! Firmware layouts by name, from the `mlx5_ifc.h` of the kernel under test.
//!
//! The header's text is parsed here, so nothing is shared with the driver's accessors.
//! A layout is named without `mlx5_ifc_` and `_bits`, and a field by its dotted path, as in
//! `get("create_mkey_in", "memory_key_mkey_entry.pd", &bytes)`.

mod parse;

use anyhow::{ensure, Context, Result};
pub(crate) use parse::number;
use parse::Header;
use std::{fs, path::Path, sync::OnceLock};

static HEADER: OnceLock<Header> = OnceLock::new();

/// Reads the header from the kernel source in `tree`. It must come before any lookup.
pub fn load(tree: &Path) -> Result<()> {
    if HEADER.get().is_none() {
        let mut header = Header::default();
        for file in ["mlx5_ifc_fpga.h", "mlx5_ifc.h"] {
            let path = tree.join("include/linux/mlx5").join(file);
            let text = fs::read_to_string(&path);
            header.read(
                text.with_context(|| format!("read {}", path.display()))?
                    .leak(),
            );
        }
        HEADER.get_or_init(|| header);
    }
    Ok(())
}

fn header() -> &'static Header {
    #[cfg(test)]
    load(env!("KERNEL_TREE").as_ref()).unwrap();
    HEADER.get().expect("`ifc::load` comes first")
}

/// Where a field lies. Bit 0 is the top bit of byte 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its first bit.
    pub offset: usize,
    /// Its width.
    pub bits: usize,
}

impl Field {
    fn moved(self, by: usize) -> Self {
        let offset = self.offset + by;
        Self { offset, ..self }
    }

    /// The field's value, if it is a number and `bytes` reach that far.
    pub fn get(self, bytes: &[u8]) -> Option<u64> {
        let end = self.offset + self.bits;
        let bytes = bytes.get(self.offset / 8..end.div_ceil(8))?;
        let wide = bytes.iter().fold(0, |n, &b| n << 8 | u128::from(b));
        let mask = u64::MAX.checked_shr(64usize.checked_sub(self.bits)? as u32)?;
        Some((wide >> (end.next_multiple_of(8) - end)) as u64 & mask)
    }

    /// Whether the field is a number that can hold `value`.
    pub fn holds(self, value: u64) -> bool {
        self.bits <= 64 && u128::from(value) >> self.bits == 0
    }

    pub(crate) fn set(self, bytes: &mut [u8], value: u64) {
        assert!(self.holds(value), "{value:#x} does not fit {self:?}");
        for (shift, at) in (self.offset..self.offset + self.bits).rev().enumerate() {
            bytes[at / 8] &= !(0x80 >> (at % 8));
            bytes[at / 8] |= u8::from(value >> shift & 1 == 1) << (7 - at % 8);
        }
    }
}

#[derive(Clone, Copy)]
struct Member {
    name: &'static str,
    field: Field,
    inner: Option<&'static Layout>,
}

#[derive(Default)]
struct Layout {
    bits: usize,
    members: Vec<Member>,
}

impl Layout {
    fn named(name: &str) -> Result<&'static Self> {
        let layout = header().layouts.get(name).copied();
        layout.with_context(|| format!("mlx5_ifc.h has no layout `{name}`"))
    }

    fn find(&self, path: &str) -> Option<Field> {
        let member = |name| self.members.iter().find(|m| m.name == name);
        let Some((name, rest)) = path.split_once('.') else {
            return Some(member(path)?.field);
        };
        let outer = member(name)?;
        Some(outer.inner?.find(rest)?.moved(outer.field.offset))
    }

    fn leaves(&self, prefix: &str, offset: usize, all: &mut Vec<(String, Field)>) {
        for member in &self.members {
            let (path, field) = (
                format!("{prefix}{}", member.name),
                member.field.moved(offset),
            );
            match member.inner {
                Some(inner) if field.bits > 0 => inner.leaves(&(path + "."), field.offset, all),
                _ => all.push((path, field)),
            }
        }
    }
}

/// The size of `layout` in bytes.
pub fn size(layout: &str) -> Result<usize> {
    Ok(Layout::named(layout)?.bits / 8)
}

/// Where `path` lies in `layout`.
pub fn field(layout: &str, path: &str) -> Result<Field> {
    let field = Layout::named(layout)?.find(path);
    field.with_context(|| format!("`{layout}` has no field `{path}`"))
}

/// The value of `path` in `bytes`, which hold a `layout`.
pub fn get(layout: &str, path: &str, bytes: &[u8]) -> Result<u64> {
    let value = field(layout, path)?.get(bytes);
    value.with_context(|| {
        format!(
            "`{layout}.{path}` is no number within {} bytes",
            bytes.len()
        )
    })
}

/// The path and value of each number in `bytes` that is not zero, in the order of `layout`.
pub fn decode(layout: &str, bytes: &[u8]) -> Result<Vec<(String, u64)>> {
    ensure!(
        bytes.len() >= size(layout)?,
        "{} bytes are too few for `{layout}`",
        bytes.len()
    );
    let mut leaves = Vec::new();
    Layout::named(layout)?.leaves("", 0, &mut leaves);
    let set = |(path, field): (String, Field)| Some((path, field.get(bytes).filter(|&v| v != 0)?));
    Ok(leaves.into_iter().filter_map(set).collect())
}

/// The opcode of a command, named without `MLX5_CMD_OP_`.
pub fn opcode(name: &str) -> Option<u16> {
    let value = header().constants.get(&*format!("MLX5_CMD_OP_{name}"))?;
    u16::try_from(*value).ok()
}

/// The name of any opcode in the header, or else its number.
pub(crate) fn opcode_name(opcode: u16) -> String {
    let names = header()
        .constants
        .iter()
        .filter(|(_, &value)| value == u64::from(opcode));
    let name = names
        .filter_map(|(name, _)| name.strip_prefix("MLX5_CMD_OP_"))
        .min();
    name.map_or_else(|| format!("{opcode:#x}"), String::from)
}

/// Bytes that are known to hold a whole layout.
///
/// The names given to its methods are the model's own literals, never the guest's, so a name that
/// the header lacks is a bug and panics.
#[derive(Clone)]
pub(crate) struct Record {
    layout: &'static Layout,
    pub bytes: Vec<u8>,
}

impl Record {
    pub fn zeroed(layout: &str) -> Self {
        let layout = Layout::named(layout).unwrap();
        let bytes = vec![0; layout.bits / 8];
        Self { layout, bytes }
    }

    /// `None` if `bytes` are too few.
    pub fn new(layout: &str, bytes: &[u8]) -> Option<Self> {
        let (layout, bytes) = (Layout::named(layout).unwrap(), bytes.to_vec());
        (bytes.len() >= layout.bits / 8).then_some(Self { layout, bytes })
    }

    fn field(&self, path: &str) -> Field {
        self.layout.find(path).expect(path)
    }

    pub fn get(&self, path: &str) -> u64 {
        self.field(path).get(&self.bytes).expect(path)
    }

    pub fn is(&self, path: &str) -> bool {
        self.get(path) != 0
    }

    pub fn set(&mut self, path: &str, value: u64) {
        self.field(path).set(&mut self.bytes, value);
    }

    pub fn with(mut self, values: &[(&str, u64)]) -> Self {
        for &(path, value) in values {
            self.set(path, value);
        }
        self
    }

    /// Takes the fields at `paths` from `other`.
    pub fn copy(&mut self, other: &Self, paths: &[&str]) {
        for path in paths {
            self.set(path, other.get(path));
        }
    }

    /// Everything from `path` on, which is how a flexible array is reached.
    pub fn tail(&self, path: &str) -> &[u8] {
        &self.bytes[self.field(path).offset / 8..]
    }

    /// A copy of the `layout` at `path`.
    pub fn part(&self, path: &str, layout: &str) -> Self {
        let layout = Layout::named(layout).unwrap();
        let bytes = self.tail(path)[..layout.bits / 8].to_vec();
        Self { layout, bytes }
    }

    /// Stores `bytes` at `path`, growing a flexible array to hold them.
    pub fn put(&mut self, path: &str, bytes: &[u8]) {
        let at = self.field(path).offset / 8;
        self.bytes.resize(self.bytes.len().max(at + bytes.len()), 0);
        self.bytes[at..at + bytes.len()].copy_from_slice(bytes);
    }
}
