// SPDX-License-Identifier: GPL-2.0

//! What the model refuses of commands and doorbells.

use super::{
    driver::{input, Driver, MEMORY, QUEUE},
    verbs::{create_mkey, Verbs},
};
use crate::{device::register, refusal::status};

#[test]
fn an_unknown_opcode_is_refused() {
    let mut driver = Driver::new("");
    for (opcode, name) in [(0x7fffu16, "0x7fff"), (0x700, "CREATE_SRQ")] {
        let command = [&opcode.to_be_bytes()[..], &[0; 14]].concat();
        assert_eq!(driver.status(&command), status::BAD_OP);
        driver.assert_complaint(&format!("refused {name}: unknown opcode"));
    }
}

#[test]
fn a_key_is_destroyed_once() {
    let Verbs { mut driver, pd, .. } = Verbs::new();
    let destroy = |index| input("DESTROY_MKEY", &[("mkey_index", index)]).bytes;
    let index = driver.run(&create_mkey(&[("pd", pd)]), "mkey_index");
    assert_eq!(driver.status(&destroy(index + 1)), status::BAD_RESOURCE);
    driver.assert_complaint("mkey 0x101 is unknown");
    assert_eq!(driver.status(&destroy(index)), 0);
    // A new key must not take the number, or the second destruction would hit it.
    driver.run(&create_mkey(&[("pd", pd)]), "mkey_index");
    assert_eq!(driver.status(&destroy(index)), status::BAD_RESOURCE);
    driver.assert_complaint("mkey 0x100 is unknown or already destroyed");
}

#[test]
fn a_malformed_key_is_refused() {
    let Verbs { mut driver, pd, .. } = Verbs::new();
    let sized = [
        ("pd", pd),
        ("translations_octword_size", 1),
        ("log_page_size", 12),
    ];
    let announcing = |n| {
        create_mkey(&sized)
            .with(&[("translations_octword_actual_size", n)])
            .bytes
    };
    let long = create_mkey(&[&sized[..], &[("access_mode_1_0", 1), ("len", 8193)]].concat());
    for (command, complaint) in [
        (create_mkey(&[("pd", pd + 1)]).bytes, "PD 0x21 is unknown"),
        (
            create_mkey(&sized).bytes[..268].to_vec(),
            "268 bytes are too few",
        ),
        (announcing(2), "2 octwords are beyond a key of 1"),
        (announcing(1), "but 0 bytes follow"),
        (long.bytes, "3 pages are beyond a key of 2"),
    ] {
        assert_ne!(driver.status(&command), 0, "{complaint}");
        driver.assert_complaint(complaint);
    }
    assert_eq!(driver.device.firmware.mkeys.len(), 0);
}

#[test]
fn objects_left_are_reported_even_after_a_reload() {
    for reload in [false, true] {
        let mut driver = Driver::new("");
        let pd = driver.run(&input("ALLOC_PD", &[]), "pd");
        for _ in 0..2 {
            driver.run(&create_mkey(&[("pd", pd)]), "mkey_index");
        }
        if reload {
            driver.write(register::QUEUE_LOW, QUEUE, 4);
        }
        assert_eq!(
            driver.device.verdict(),
            ["left: 2 mkey (0x100, 0x101)", "left: 1 PD (0x20)"]
        );
    }
}

#[test]
fn a_broken_descriptor_comes_back_undelivered() {
    for (at, bytes, complaint) in [
        (0, &[6][..], "its type is 6"),
        (4, &[0xff; 4], "a message of 4294967295 bytes"),
        (8, &MEMORY.to_be_bytes(), "outside the guest's memory"),
        (60, &[1], "wrong number or token"),
        (63, &[0], "still owns it"),
    ] {
        let mut driver = Driver::new("");
        driver.prepare(0, &create_mkey(&[]).bytes);
        driver.poke(QUEUE + at, bytes);
        driver.write(register::DOORBELL, 1, 4);
        assert_eq!(driver.peek(QUEUE + 63, 1), [0x20]);
        driver.assert_complaint(complaint);
    }
}

#[test]
fn a_stray_doorbell_is_refused() {
    let Verbs {
        mut driver, uar, ..
    } = Verbs::new();
    for (offset, complaint) in [
        (0x100, "no such register"),
        ((uar + 1) * 4096 + 0x800, "UAR 0x11 is unknown"),
        (uar * 4096 + 0x800, "QP 0x0 is unknown"),
        (uar * 4096 + 0x20, "CQ 0x0 is unknown"),
        (uar * 4096 + 0x30, "no such doorbell"),
    ] {
        driver.write(offset, 0, 8);
        driver.assert_complaint(complaint);
    }
}

#[test]
fn a_busy_slot_is_refused() {
    let mut driver = Driver::new("--latency-us 1");
    for _ in 0..2 {
        driver.submit(3, &input("ALLOC_PD", &[]).bytes);
    }
    driver.assert_complaint("command slot 3 is busy");
}

#[test]
fn a_qp_skips_no_state() {
    let Verbs {
        mut driver, qps, ..
    } = Verbs::new();
    let qpn = [("qpn", qps[0].qpn)];
    driver.run(&input("2RST_QP", &qpn), "status");
    assert_eq!(
        driver.status(&input("RTR2RTS_QP", &qpn).bytes),
        status::BAD_QP_STATE
    );
    driver.assert_complaint("the QP is in Reset");
}

#[test]
fn a_qp_without_a_pd_needs_one_to_leave_reset() {
    let Verbs { mut driver, pd, .. } = Verbs::new();
    let create = input("CREATE_QP", &[("qpc.no_sq", 1), ("qpc.rq_type", 3)]);
    let qpn = driver.run(&create, "qpn");
    let start = |pd| input("RST2INIT_QP", &[("qpn", qpn), ("qpc.pd", pd)]).bytes;
    assert_eq!(driver.status(&start(0)), status::BAD_RESOURCE);
    driver.assert_complaint("PD 0x0 is unknown");
    assert_eq!(driver.status(&start(pd)), 0);
}

#[test]
fn a_command_without_room_for_its_answer_does_not_run() {
    let mut driver = Driver::new("");
    driver.prepare(0, &input("ALLOC_PD", &[]).bytes);
    driver.poke(QUEUE + 56, &8u32.to_be_bytes());
    driver.write(register::DOORBELL, 1, 4);
    assert_eq!(
        driver.device.verdict(),
        ["refused ALLOC_PD: 8 bytes are too few for its output"]
    );
}

#[test]
fn a_key_may_not_outlive_its_pd() {
    let Verbs { mut driver, pd, .. } = Verbs::new();
    let index = driver.run(&create_mkey(&[("pd", pd)]), "mkey_index");
    driver.run(&input("DEALLOC_PD", &[("pd", pd)]), "status");
    driver.status(&input("DESTROY_MKEY", &[("mkey_index", index)]).bytes);
    driver.assert_complaint("outlived its PD");
}

#[test]
fn a_key_needs_a_known_mode_and_its_capabilities() {
    let mut driver =
        Driver::new("--cap relaxed_ordering_write=0 --cap ats=0 --cap mkey_pcie_tph=0");
    let pd = driver.run(&input("ALLOC_PD", &[]), "pd");
    for (field, complaint) in [
        ("access_mode_4_2", "access mode 4"),
        ("relaxed_ordering_write", "has no relaxed"),
        ("ma_translation_mode", "has no ats"),
        ("pcie_tph_en", "has no mkey_pcie_tph"),
    ] {
        assert_eq!(
            driver.status(&create_mkey(&[("pd", pd), (field, 1)]).bytes),
            status::BAD_PARAM
        );
        driver.assert_complaint(complaint);
    }
}

#[test]
fn a_command_left_in_flight_is_reported() {
    let mut driver = Driver::new("--latency-us 1");
    driver.submit(0, &input("ALLOC_PD", &[]).bytes);
    assert_eq!(driver.device.verdict(), ["left: 1 command in flight"]);
}
