// SPDX-License-Identifier: GPL-2.0

//! Reads the layouts and constants out of the text of `mlx5_ifc.h`.
//!
//! The header spends one `u8` on each bit, so C's sizes are widths in bits.

use super::{Field, Layout, Member};
use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Header {
    /// By name, without `mlx5_ifc_` and `_bits`.
    pub layouts: HashMap<&'static str, &'static Layout>,
    /// The enumerators that are given a plain number.
    pub constants: HashMap<&'static str, u64>,
}

type Tokens<'a> = &'a [&'static str];

impl Header {
    /// Adds what `text` declares. A layout that the parser cannot size is left out, never guessed.
    pub fn read(&mut self, text: &'static str) {
        let tokens = tokenize(text);
        for at in 0..tokens.len() {
            match tokens[at..] {
                [kind @ ("struct" | "union"), name, "{", ref body @ ..] => {
                    if let Some((layout, _)) = self.body(kind, body) {
                        self.layouts.insert(short(name), layout);
                    }
                }
                [name, "=", value, "," | "}", ..] => {
                    self.constants.extend(number(value).map(|n| (name, n)));
                }
                _ => {}
            }
        }
    }

    /// Parses members up to the closing brace, and returns the tokens after it.
    fn body<'a>(&self, kind: &str, mut rest: Tokens<'a>) -> Option<(&'static Layout, Tokens<'a>)> {
        let mut layout = Layout::default();
        loop {
            let inner;
            (inner, rest) = match *rest {
                ["}", ref rest @ ..] => return Some((Box::leak(Box::new(layout)), rest)),
                ["u8", ref rest @ ..] => (None, rest),
                [kind @ ("struct" | "union"), "{", ref rest @ ..] => {
                    self.body(kind, rest).map(|(l, rest)| (Some(l), rest))?
                }
                ["struct" | "union", name, ref rest @ ..] => {
                    (Some(*self.layouts.get(short(name))?), rest)
                }
                _ => return None,
            };
            let (declarator, tail) = rest.split_at(rest.iter().position(|&t| t == ";")?);
            rest = &tail[1..];

            let offset = if kind == "union" { 0 } else { layout.bits };
            let mut bits = inner.map_or(1, |inner| inner.bits);
            if let [name, dimensions @ ..] = declarator {
                bits *= elements(dimensions)?;
                let field = Field { offset, bits };
                layout.members.push(Member { name, field, inner });
            } else {
                let anonymous = inner?.members.iter();
                layout.members.extend(anonymous.map(|m| Member {
                    field: m.field.moved(offset),
                    ..*m
                }));
            }
            layout.bits = layout.bits.max(offset + bits);
        }
    }
}

/// The product of array dimensions. A flexible array has no elements.
fn elements(dimensions: Tokens<'_>) -> Option<usize> {
    match dimensions {
        [] => Some(1),
        ["[", "]", ..] => Some(0),
        ["[", n, "]", rest @ ..] => Some(usize::try_from(number(n)?).ok()? * elements(rest)?),
        _ => None,
    }
}

fn short(name: &str) -> &str {
    let name = name.strip_prefix("mlx5_ifc_").unwrap_or(name);
    name.strip_suffix("_bits").unwrap_or(name)
}

/// A decimal or `0x` number.
pub(crate) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Words and single punctuation marks, without the comments.
fn tokenize(mut text: &'static str) -> Vec<&'static str> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else {
            return tokens;
        };
        if text.starts_with("/*") {
            text = text.split_once("*/").map_or("", |(_, rest)| rest);
        } else if text.starts_with("//") || first == '#' {
            text = text.split_once('\n').map_or("", |(_, rest)| rest);
        } else {
            let word = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let token;
            (token, text) = text.split_at(word.unwrap_or(text.len()).max(first.len_utf8()));
            tokens.push(token);
        }
    }
}
