// SPDX-License-Identifier: GPL-2.0

//! The data path: bytes go through the page list, and only with the key's leave.

use super::verbs::{data_segment, remote_segment, Verbs, START};
use crate::{cq::syndrome::*, mkey::Span, rc::RETRY_INTERVAL, wqe::opcode::*};

/// Eight bytes, four on each side of a key's page boundary.
fn straddling(span: Span) -> Span {
    Span {
        address: START + 2044,
        len: 8,
        ..span
    }
}

/// Posts `opcode` between two spans, with a receive if it needs one. An atomic adds 5.
pub fn request(verbs: &mut Verbs, opcode: u8, local: Span, remote: Span) {
    let head = match opcode {
        SEND => {
            verbs.receive(remote);
            Vec::new()
        }
        FETCH_AND_ADD => [
            remote_segment(remote),
            [5, 0].map(u64::to_be_bytes).concat(),
        ]
        .concat(),
        _ => remote_segment(remote),
    };
    verbs.post(opcode, 0, &[head, data_segment(local)].concat());
}

#[test]
fn bytes_follow_the_page_lists() {
    for opcode in [SEND, WRITE, READ] {
        let mut verbs = Verbs::new();
        let ((local, near), (remote, far)) = (verbs.register(&[]), verbs.register(&[]));
        let (from, to) = if opcode == READ {
            (far, near)
        } else {
            (near, far)
        };
        verbs.driver.poke(from[0] + 2044, b"abcd");
        verbs.driver.poke(from[1], b"efghi");
        request(&mut verbs, opcode, straddling(local), straddling(remote));
        assert_eq!(verbs.poll(0), Some(Ok(8)));
        assert_eq!(verbs.poll(1), (opcode == SEND).then_some(Ok(8)));
        assert_eq!(verbs.driver.peek(to[0] + 2043, 5), b"\0abcd");
        assert_eq!(verbs.driver.peek(to[1], 5), b"efgh\0");
    }
}

#[test]
fn fetch_and_add_returns_the_old_value() {
    let mut verbs = Verbs::new();
    let ((local, [result, _]), (remote, [word, _])) = (verbs.register(&[]), verbs.register(&[]));
    verbs.driver.poke(word, &0xffu64.to_le_bytes());
    request(&mut verbs, FETCH_AND_ADD, local, remote);
    assert_eq!(verbs.poll(0), Some(Ok(8)));
    assert_eq!(verbs.driver.peek(result, 8), 0xffu64.to_le_bytes());
    assert_eq!(verbs.driver.peek(word, 8), 0x104u64.to_le_bytes());
    request(&mut verbs, FETCH_AND_ADD, local, straddling(remote));
    assert_eq!(verbs.poll(0), Some(Err(REMOTE_INVALID_REQUEST)));
}

#[test]
fn every_property_of_both_keys_is_checked() {
    for (opcode, local_right, remote_right, remote_error) in [
        (SEND, "lr", "lw", REMOTE_OP),
        (WRITE, "lr", "rw", REMOTE_ACCESS),
        (READ, "lw", "rr", REMOTE_ACCESS),
        (FETCH_AND_ADD, "lw", "a", REMOTE_ACCESS),
    ] {
        for (side, right, error) in [
            (0, local_right, LOCAL_PROTECTION),
            (1, remote_right, remote_error),
        ] {
            let wrongs = [
                ("pd", 0x21),
                ("len", 7),
                ("start_addr", START + 1),
                ("mkey_7_0", 1),
            ];
            for wrong in wrongs.into_iter().chain([("free", 1), (right, 0)]) {
                let mut verbs = Verbs::new();
                assert_eq!(verbs.driver.device.firmware.pds.insert(()).unwrap(), 0x21);
                let mut spans = [verbs.register(&[]).0; 2];
                spans[side] = verbs.register(&[wrong]).0;
                let [local, remote] = spans.map(|span| Span { len: 8, ..span });
                request(&mut verbs, opcode, local, remote);
                assert_eq!(
                    verbs.poll(0),
                    Some(Err(error)),
                    "{opcode:#x} {side} {wrong:?}"
                );
                assert!(verbs.driver.complaints().is_empty());
            }
        }
    }
}

#[test]
fn an_error_flushes_both_qps_until_they_are_reset() {
    let mut verbs = Verbs::new();
    let span = verbs.register(&[]).0;
    verbs.receive(Span { len: 1, ..span });
    request(&mut verbs, SEND, span, span);
    request(&mut verbs, WRITE, span, span);
    assert_eq!(
        [0, 0].map(|side| verbs.poll(side)),
        [REMOTE_INVALID_REQUEST, FLUSHED].map(Err).map(Some)
    );
    assert_eq!(
        [1, 1].map(|side| verbs.poll(side)),
        [LOCAL_LENGTH, FLUSHED].map(Err).map(Some)
    );
    verbs.connect();
    request(&mut verbs, SEND, span, span);
    assert_eq!([0, 1].map(|side| verbs.poll(side)), [Some(Ok(4096)); 2]);
}

#[test]
fn a_send_waits_for_its_receive_but_not_for_ever() {
    let mut verbs = Verbs::new();
    let span = verbs.register(&[]).0;
    for (receives, result) in [(true, Ok(4096)), (false, Err(RNR_RETRY_EXCEEDED))] {
        verbs.post(SEND, 0, &data_segment(span));
        verbs.driver.wait(RETRY_INTERVAL);
        assert_eq!(verbs.poll(0), None);
        if receives {
            verbs.receive(span);
        }
        verbs.driver.wait(RETRY_INTERVAL);
        assert_eq!(verbs.poll(0), Some(result));
    }
    assert_eq!(verbs.driver.device.next_deadline(), None);
}
