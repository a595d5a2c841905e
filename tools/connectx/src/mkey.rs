// SPDX-License-Identifier: GPL-2.0

//! Memory keys: their commands, and the checks on each byte that goes through one.

use crate::{
    firmware::Firmware,
    ifc::Record,
    memory::be,
    refusal::{require, status, Refusal, Result},
};
use std::collections::BTreeMap;

/// Access modes, as in `MLX5_MKC_ACCESS_MODE_*`.
const PHYSICAL: u64 = 0;
const MTT: u64 = 1;
const KSM: u64 = 3;

/// The fields of a new key that need a capability.
const GATES: &[(&str, &str)] = &[
    ("ma_translation_mode", "ats"),
    ("pcie_tph_en", "mkey_pcie_tph"),
    ("relaxed_ordering_write", "relaxed_ordering_write"),
];

/// What an access needs of a key.
#[derive(Clone, Copy)]
pub enum Right {
    LocalRead,
    LocalWrite,
    RemoteRead,
    RemoteWrite,
    Atomic,
}

/// A range of addresses under a key, as a work request names it.
#[derive(Clone, Copy)]
pub struct Span {
    pub key: u64,
    pub address: u64,
    pub len: u64,
}

/// Bus addresses and lengths.
pub type Pieces = Vec<(u64, usize)>;

pub struct Mkey {
    pub context: Record,
    /// The page list, by octword. It is sparse because a key may ask for 64 GiB of it.
    translations: BTreeMap<u64, [u64; 2]>,
}

fn access_mode(mkc: &Record) -> u64 {
    mkc.get("access_mode_4_2") << 2 | mkc.get("access_mode_1_0")
}

/// Checks that a key which is in use has room for the pages of its whole length.
pub fn check_reach(mkc: &Record) -> Result {
    if mkc.is("free") || mkc.is("length64") || access_mode(mkc) != MTT {
        return Ok(());
    }
    let page_size = 1u128 << mkc.get("log_page_size");
    let end = u128::from(mkc.get("start_addr")) % page_size + u128::from(mkc.get("len"));
    let (pages, room) = (
        end.div_ceil(page_size),
        mkc.get("translations_octword_size") * 2,
    );
    require!(
        pages <= room.into(),
        status::BAD_PARAM,
        "{pages} pages are beyond a key of {room}"
    );
    Ok(())
}

impl Mkey {
    /// Stores `list` from octword `first` on.
    pub fn load(&mut self, first: u64, list: &[u8]) {
        let octwords = list.chunks_exact(16).map(|o| [be(&o[..8]), be(&o[8..])]);
        self.translations.extend((first..).zip(octwords));
    }

    fn translate(&self, span: Span, pd: u64, right: Right) -> Option<Pieces> {
        let mkc = &self.context;
        let right = match right {
            Right::LocalRead => "lr",
            Right::LocalWrite => "lw",
            Right::RemoteRead => "rr",
            Right::RemoteWrite => "rw",
            Right::Atomic => "a",
        };
        let start = mkc.get("start_addr");
        let end = span.address.checked_sub(start)?.checked_add(span.len)?;
        let allowed = !mkc.is("free")
            && mkc.get("mkey_7_0") == span.key & 0xff
            && mkc.get("pd") == pd
            && mkc.is(right)
            && (mkc.is("length64") || end <= mkc.get("len"));
        match access_mode(mkc) {
            PHYSICAL if allowed => Some(vec![(span.address, span.len as usize)]),
            MTT if allowed => self.walk(span),
            _ => None,
        }
    }

    fn walk(&self, span: Span) -> Option<Pieces> {
        let page_size = 1 << self.context.get("log_page_size");
        let first_page = self.context.get("start_addr") / page_size;
        let (mut at, end) = (span.address, span.address.checked_add(span.len)?);
        let mut pieces = Vec::new();
        while at < end {
            let (page, offset) = (at / page_size - first_page, at % page_size);
            // The low byte holds flags, and an entry of zero is padding.
            let base = self.translations.get(&(page / 2))?[(page % 2) as usize] & !0xff;
            let len = (page_size - offset).min(end - at);
            pieces.push((
                (base != 0).then_some(base)?.checked_add(offset)?,
                len as usize,
            ));
            at += len;
        }
        Some(pieces)
    }
}

impl Firmware {
    pub fn create_mkey(&mut self, input: &Record, out: &mut Record) -> Result {
        let context = input.part("memory_key_mkey_entry", "mkc");
        let given = input.get("translations_octword_actual_size");
        let size = context.get("translations_octword_size");
        let list = input.tail("klm_pas_mtt");
        self.pds.get(context.get("pd"))?;
        let mode = access_mode(&context);
        require!(mode <= KSM, status::BAD_PARAM, "unknown access mode {mode}");
        for (field, capability) in GATES {
            let allowed = !context.is(field) || self.capabilities.is(capability);
            require!(allowed, status::BAD_PARAM, "the device has no {capability}");
        }
        check_reach(&context)?;
        require!(
            given <= size,
            status::BAD_PARAM,
            "{given} octwords are beyond a key of {size}"
        );
        require!(
            given * 16 <= list.len() as u64,
            status::BAD_INPUT_LENGTH,
            "{given} octwords are announced, but {} bytes follow",
            list.len()
        );
        if self
            .options
            .max_mkeys
            .is_some_and(|max| self.mkeys.len() >= max)
        {
            return Err(Refusal::blameless(status::LIMIT));
        }
        let mut mkey = Mkey {
            context,
            translations: BTreeMap::new(),
        };
        mkey.load(0, &list[..given as usize * 16]);
        out.set("mkey_index", self.mkeys.insert(mkey)?);
        Ok(())
    }

    /// The order is checked here, and not in DEALLOC_PD, so that one lost key stays one complaint.
    pub fn destroy_mkey(&mut self, input: &Record, _: &mut Record) -> Result {
        let index = input.get("mkey_index");
        let pd = self.mkeys.get(index)?.context.get("pd");
        require!(
            self.pds.get(pd).is_ok(),
            status::BAD_RESOURCE,
            "mkey {index:#x} outlived its PD"
        );
        self.mkeys.remove(index)
    }

    /// Where `spans` lie, if their keys give a QP of `pd` the `right`; otherwise `syndrome`.
    pub fn translate(&self, spans: &[Span], pd: u64, right: Right, syndrome: u8) -> Result<Pieces> {
        let mut pieces = Vec::new();
        // InfiniBand checks no key for an empty access.
        for &span in spans.iter().filter(|span| span.len != 0) {
            let mkey = self.mkeys.get(span.key >> 8).ok();
            let more = mkey.and_then(|mkey| mkey.translate(span, pd, right));
            pieces.extend(more.ok_or(Refusal::blameless(syndrome))?);
        }
        Ok(pieces)
    }
}
