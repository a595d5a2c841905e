// SPDX-License-Identifier: GPL-2.0

//! UMR, the work request that gives an existing mkey new pages, rights or a new owner.

use crate::{
    cq::syndrome::{BIND, LOCAL_PROTECTION},
    firmware::Firmware,
    ifc::Record,
    memory::be,
    mkey::{check_reach, Right},
    refusal::{require, Refusal, Result},
    wqe::{span, Wqe},
};

const INLINE: u8 = 0x80;
const FAIL_IF_FREE: u8 = 0x40;
const FAIL_IF_IN_USE: u8 = 0x20;
const HAS_OFFSET: u8 = 0x10;

/// The fields that each bit of the mask changes, as in `MLX5_MKEY_MASK_*`.
const MASK: &[(u32, &[&str])] = &[
    (0, &["len", "length64"]),
    (1, &["log_page_size"]),
    (6, &["start_addr"]),
    (7, &["pd"]),
    (13, &["mkey_7_0"]),
    (17, &["lr"]),
    (18, &["lw"]),
    (19, &["rr"]),
    (20, &["rw"]),
    (21, &["a"]),
    (25, &["relaxed_ordering_write"]),
    (29, &["free"]),
    (47, &["relaxed_ordering_read"]),
];

/// The bits of the mask that are allowed only while a capability has this value.
const GATES: &[(u32, &str, bool)] = &[
    (1, "umr_modify_entity_size_disabled", false),
    (21, "umr_modify_atomic_disabled", false),
    (25, "relaxed_ordering_write_umr", true),
    (47, "relaxed_ordering_read_umr", true),
];

impl Firmware {
    fn check_mask(&self, mask: u64) -> Result {
        let unknown = MASK.iter().fold(mask, |rest, (bit, _)| rest & !(1 << bit));
        require!(
            unknown == 0,
            BIND,
            "its mask has the unknown bits {unknown:#x}"
        );
        for &(bit, capability, value) in GATES {
            let allowed = mask >> bit & 1 == 0 || self.capabilities.is(capability) == value;
            require!(allowed, BIND, "{capability} forbids bit {bit} of its mask");
        }
        Ok(())
    }

    /// Carries out a UMR of a QP in `pd`. One that is refused leaves the key as it was.
    pub fn umr(&mut self, pd: u64, wqe: &Wqe) -> Result {
        // `struct mlx5_wqe_umr_ctrl_seg`, an mkey context, then the page list or a pointer to it.
        let (control, new, rest) = (
            wqe.segment(0, 48)?,
            wqe.segment(48, 64)?,
            &wqe.body()[112..],
        );
        let (flags, octwords, mask) = (control[0], be(&control[4..6]), be(&control[8..16]));
        let first = match flags & HAS_OFFSET {
            0 => 0,
            _ => be(&control[16..20]) << 16 | be(&control[6..8]),
        };
        let new = Record::new("mkc", new).expect("an mkey context has 64 bytes");
        self.check_mask(mask)?;

        let key = wqe.immediate();
        let mut mkc = self
            .mkeys
            .get(key >> 8)
            .map_err(|r| r.coded(BIND))?
            .context
            .clone();
        let (free, size) = (mkc.is("free"), mkc.get("translations_octword_size"));
        require!(mkc.is("umr_en"), BIND, "key {key:#x} does not allow UMR");
        require!(
            !free || flags & FAIL_IF_FREE == 0,
            BIND,
            "key {key:#x} is free"
        );
        require!(
            free || flags & FAIL_IF_IN_USE == 0,
            BIND,
            "key {key:#x} is in use"
        );
        // The driver pads every list to 64 bytes, even for a smaller key.
        require!(
            first + octwords <= size.next_multiple_of(4),
            BIND,
            "{octwords} octwords at {first} are beyond key {key:#x}, which has {size}"
        );
        for (_, fields) in MASK.iter().filter(|(bit, _)| mask >> bit & 1 == 1) {
            mkc.copy(&new, fields);
        }
        require!(
            mkc.get("mkey_7_0") == key & 0xff,
            BIND,
            "key {key:#x} has a stale low byte"
        );
        self.pds.get(mkc.get("pd")).map_err(|r| r.coded(BIND))?;
        check_reach(&mkc).map_err(|r| r.coded(BIND))?;

        let len = octwords as usize * 16;
        let list = if flags & INLINE != 0 || len == 0 {
            rest.to_vec()
        } else {
            let mut list = span(wqe.segment(112, 16)?);
            list.len = list.len.min(len as u64);
            self.translate(&[list], pd, Right::LocalRead, LOCAL_PROTECTION)
                .and_then(|pieces| self.memory.gather(&pieces))
                .map_err(|_| Refusal::violation(LOCAL_PROTECTION, "its page list is unreadable"))?
        };
        require!(
            list.len() >= len,
            BIND,
            "its page list is shorter than {octwords} octwords"
        );

        let mkey = self.mkeys.get_mut(key >> 8)?;
        mkey.context = mkc;
        mkey.load(first, &list[..len]);
        Ok(())
    }
}
