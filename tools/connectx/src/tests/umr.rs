// SPDX-License-Identifier: GPL-2.0

//! What a UMR may do to a key.

use super::verbs::{data_segment, remote_segment, Verbs, START};
use crate::{
    cq::syndrome::BIND,
    ifc::Record,
    mkey::Span,
    wqe::opcode::{UMR, WRITE},
};

/// The body of a UMR with an inline list at octword `first`. It enables the key for `len` bytes.
pub fn enabling(first: u8, pages: [u64; 8], len: u64) -> Vec<u8> {
    let mut control = [0; 48];
    (control[0], control[5], control[7]) = (0xb0, 4, first);
    control[8..16].copy_from_slice(&(1u64 << 29 | 1).to_be_bytes());
    let mkc = Record::zeroed("mkc").with(&[("len", len)]);
    [
        &control[..],
        &mkc.bytes,
        &pages.map(u64::to_be_bytes).concat(),
    ]
    .concat()
}

#[test]
fn it_loads_pages_and_changes_only_what_is_masked() {
    let mut verbs = Verbs::new();
    let (source, [from, _]) = verbs.register(&[]);
    let (target, _) = verbs.register(&[("free", 1), ("len", 0)]);
    let page = verbs.driver.page();
    verbs.driver.poke(from, b"data");
    verbs.post(UMR, target.key, &enabling(0, [page | 3; 8], 4));
    let segments = [
        remote_segment(Span { len: 4, ..target }),
        data_segment(Span { len: 4, ..source }),
    ];
    verbs.post(WRITE, 0, &segments.concat());
    assert_eq!([verbs.poll(0), verbs.poll(0)], [Some(Ok(0)), Some(Ok(4))]);
    assert_eq!(verbs.driver.peek(page + START % 4096, 4), b"data");
}

#[test]
fn it_is_refused_beyond_the_key_and_on_the_wrong_key() {
    let (free, five) = (("free", 1), ("translations_octword_size", 5));
    for (context, key_error, first, len, complaint) in [
        (&[free, five][..], 0, 4, 1, None),
        (
            &[free, five],
            0,
            8,
            1,
            Some("4 octwords at 8 are beyond key 0x10000, which has 5"),
        ),
        (&[free], 0, 4, 1, Some("beyond key")),
        (&[free], 0, 0, 6144, None),
        (&[free], 0, 0, 6145, Some("3 pages are beyond a key of 2")),
        (&[free, ("umr_en", 0)], 0, 0, 1, Some("does not allow UMR")),
        (&[], 0, 0, 1, Some("is in use")),
        (&[free], 1, 0, 1, Some("stale low byte")),
        (&[free], 0x100, 0, 1, Some("mkey 0x101 is unknown")),
    ] {
        let mut verbs = Verbs::new();
        let key = verbs.register(context).0.key;
        verbs.post(UMR, key + key_error, &enabling(first, [0x1000; 8], len));
        assert_eq!(
            verbs.poll(0),
            Some(complaint.map_or(Ok(0), |_| Err(BIND))),
            "{complaint:?}"
        );
        match complaint {
            Some(complaint) => verbs.driver.assert_complaint(complaint),
            None => assert!(verbs.driver.complaints().is_empty()),
        }
    }
}

#[test]
fn its_mask_keeps_to_the_capabilities() {
    for (bit, complaint) in [
        (25, "write_umr forbids"),
        (47, "read_umr forbids"),
        (2, "unknown bits 0x4"),
    ] {
        let mut verbs = Verbs::new();
        let key = verbs.register(&[("free", 1)]).0.key;
        let mut body = enabling(0, [0x1000; 8], 1);
        body[15 - bit / 8] |= 1 << (bit % 8);
        verbs.post(UMR, key, &body);
        assert_eq!(verbs.poll(0), Some(Err(BIND)));
        verbs.driver.assert_complaint(complaint);
    }
}
