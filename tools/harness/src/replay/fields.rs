// SPDX-License-Identifier: GPL-2.0

//! The `key=value` words of a line.

use anyhow::{bail, ensure, Context, Result};
use std::num::IntErrorKind;

/// Keys and values in lower case, in the order of the line.
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn parse(text: &str, known: &[&str]) -> Result<Self> {
        let mut fields = Self(Vec::new());
        for word in text.split_whitespace() {
            let lower = word.to_lowercase();
            let pair = lower.split_once('=').filter(|(key, _)| !key.is_empty());
            let (key, value) = pair.with_context(|| format!("'{word}' is not key=value"))?;
            ensure!(
                known.contains(&key),
                "{key}= is not one of {}",
                known.join(", ")
            );
            ensure!(fields.get(key).is_none(), "{key}= is given twice");
            ensure!(!value.is_empty(), "{key}= has no value");
            fields.0.push((key.into(), value.into()));
        }
        Ok(fields)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let field = self.0.iter().find(|(other, _)| other == key);
        field.map(|(_, value)| value.as_str())
    }

    pub fn number(&self, key: &str, max: u32) -> Result<Option<u32>> {
        let Some(text) = self.get(key) else {
            return Ok(None);
        };
        Ok(Some(number(key, text, max.into())?.try_into()?))
    }

    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.get(key) else {
            return Ok(None);
        };
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        match choices.iter().find(|(name, _)| *name == text) {
            Some((_, choice)) => Ok(Some(*choice)),
            None => bail!("{key}={text} is not one of {}", names.join(", ")),
        }
    }
}

/// The value of `key`, in decimal or with `0x`.
pub fn number(key: &str, text: &str, max: u64) -> Result<u64> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |hex| (hex, 16));
    match u64::from_str_radix(digits, radix) {
        Ok(value) if value <= max => Ok(value),
        Err(error) if *error.kind() != IntErrorKind::PosOverflow => {
            bail!("{key}={text} is not a number, in decimal or with 0x")
        }
        _ => bail!("{key}={text} is above {max}"),
    }
}

/// The value of `key`, in hex.
pub fn bytes(key: &str, text: &str) -> Result<Vec<u8>> {
    hex::decode(text.strip_prefix("0x").unwrap_or(text))
        .with_context(|| format!("{key}= is not hex"))
}
