// SPDX-License-Identifier: GPL-2.0

//! Numbered objects of one kind.

use crate::refusal::{status, Refusal, Result};
use std::{collections::BTreeMap, ops::Range};

pub struct Table<T> {
    kind: &'static str,
    numbers: Range<u64>,
    next: u64,
    live: BTreeMap<u64, T>,
}

impl<T> Table<T> {
    pub fn new(kind: &'static str, numbers: Range<u64>) -> Self {
        Self {
            kind,
            next: numbers.start,
            numbers,
            live: BTreeMap::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.live.len()
    }

    /// Numbers are reused as late as possible, so that a stale one is noticed.
    pub fn insert(&mut self, object: T) -> Result<u64> {
        let mut numbers = (self.next..self.numbers.end).chain(self.numbers.start..self.next);
        let free = numbers.find(|number| !self.live.contains_key(number));
        let number = free.ok_or(Refusal::blameless(status::LIMIT))?;
        self.live.insert(number, object);
        self.next = number + 1;
        Ok(number)
    }

    pub fn get(&self, number: u64) -> Result<&T> {
        self.live
            .get(&number)
            .ok_or_else(|| unknown(self.kind, number))
    }

    pub fn get_mut(&mut self, number: u64) -> Result<&mut T> {
        self.live
            .get_mut(&number)
            .ok_or_else(|| unknown(self.kind, number))
    }

    pub fn remove(&mut self, number: u64) -> Result {
        let object = self.live.remove(&number);
        object.map(drop).ok_or_else(|| unknown(self.kind, number))
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.live.iter().map(|(&number, object)| (number, object))
    }

    /// Empties the table, and describes what was in it.
    pub fn clear(&mut self) -> Option<String> {
        const SHOWN: usize = 8;
        let live = std::mem::take(&mut self.live);
        let mut numbers: Vec<_> = live.keys().take(SHOWN).map(|n| format!("{n:#x}")).collect();
        numbers.extend((live.len() > SHOWN).then(|| "...".into()));
        let line = format!(
            "left: {} {} ({})",
            live.len(),
            self.kind,
            numbers.join(", ")
        );
        (!live.is_empty()).then_some(line)
    }
}

fn unknown(kind: &str, number: u64) -> Refusal {
    let why = format!("{kind} {number:#x} is unknown or already destroyed");
    Refusal::violation(status::BAD_RESOURCE, why)
}
