// SPDX-License-Identifier: GPL-2.0

//! The options: timing, capabilities and injected faults.

use super::{
    driver::{input, options, Driver, QUEUE},
    verbs::create_mkey,
};
use crate::{device::register, ifc, refusal::status, schedule::SHUFFLE_QUIET};
use std::time::Duration;

const US: Duration = Duration::from_micros(1);

fn with_commands(line: &str, count: u64) -> Driver {
    let mut driver = Driver::new(line);
    for slot in 0..count {
        driver.submit(slot, &input("ALLOC_PD", &[]).bytes);
    }
    driver
}

/// How many of the first `count` slots are answered after `time` more.
fn answered(driver: &mut Driver, count: u64, time: Duration) -> usize {
    driver.wait(time);
    (0..count).filter_map(|slot| driver.output(slot)).count()
}

#[test]
fn a_bad_option_names_its_cause() {
    for (line, cause) in [
        ("--fail CREATE_MKY:1", "unknown opcode `CREATE_MKY`"),
        ("--fail CREATE_SRQ:1", "does not serve"),
        ("--fail CREATE_MKEY", "expected OPCODE:N"),
        ("--fail CREATE_MKEY:0", "counted from 1"),
        ("--fail CREATE_MKEY:1:256", "1 to 255"),
        ("--stall CREATE_MKEY:x", "`x` is not a number"),
        ("--fatal CREATE_MKEY:1:1", "nothing may follow"),
        ("--cap at=1", "unknown capability `at`"),
        ("--cap ats=2", "does not fit"),
        ("--cap ats", "expected NAME=VALUE"),
        ("--lanes 0", "--lanes"),
    ] {
        let error = options(line).err().expect(line).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn capabilities_are_overridden_in_any_case() {
    let mut driver = Driver::new("--cap ATS=0 --cap log_max_qp=0x11");
    let query = input("QUERY_HCA_CAP", &[]).bytes;
    let out = driver.device.firmware.execute(0x100, &query, 4112).unwrap();
    let general = |name| ifc::get("cmd_hca_cap", name, &out[16..]).unwrap();
    assert_eq!(
        ["ats", "log_max_qp", "mkey_pcie_tph"].map(general),
        [0, 17, 1]
    );
}

#[test]
fn lanes_serve_commands_side_by_side() {
    let mut driver = with_commands("--latency-us 500 --lanes 4", 16);
    // Waking up late, at 1,400, must not delay the round that ends at 1,500.
    for (step, done) in [(499, 0), (1, 4), (900, 8), (100, 12), (499, 12), (1, 16)] {
        assert_eq!(answered(&mut driver, 16, step * US), done);
    }
    assert_eq!(driver.device.next_deadline(), None);
    assert_eq!(
        answered(&mut with_commands("--latency-us 500", 16), 16, 500 * US),
        16
    );
}

#[test]
fn a_shuffle_follows_its_seed() {
    let order = |line| {
        let mut driver = with_commands(line, 16);
        driver.wait(SHUFFLE_QUIET);
        let pd = |slot| ifc::get("alloc_pd_out", "pd", &driver.output(slot).unwrap()).unwrap();
        (0..16).map(pd).collect::<Vec<_>>()
    };
    assert!(order("").is_sorted() && !order("--shuffle 1").is_sorted());
    assert_eq!(order("--shuffle 1"), order("--shuffle 1"));
    assert_ne!(order("--shuffle 1"), order("--shuffle 2"));
}

#[test]
fn failures_are_counted_at_submission_and_have_no_effect() {
    let mut driver = with_commands("--shuffle 1 --fail alloc_pd:2 --fail 0x800:4:8", 5);
    driver.wait(SHUFFLE_QUIET);
    assert_eq!(
        [0, 1, 2, 3, 4].map(|slot| driver.output(slot).unwrap()[0]),
        [0, 1, 0, 8, 0]
    );
    assert_eq!(driver.device.verdict(), ["left: 3 PD (0x20, 0x21, 0x22)"]);
}

#[test]
fn mkeys_run_out_until_one_is_destroyed() {
    let mut driver = Driver::new("--max-mkeys 1");
    let create = create_mkey(&[("pd", driver.run(&input("ALLOC_PD", &[]), "pd"))]);
    let index = driver.run(&create, "mkey_index");
    assert_eq!(driver.status(&create.bytes), status::LIMIT);
    driver.run(&input("DESTROY_MKEY", &[("mkey_index", index)]), "status");
    assert_eq!(driver.status(&create.bytes), 0);
    assert!(driver.complaints().is_empty());
}

#[test]
fn a_stall_ends_on_time_or_never() {
    let mut driver = with_commands("--stall ALLOC_PD:3:10", 4);
    assert_eq!(answered(&mut driver, 4, 9_999 * US), 2);
    assert_eq!(answered(&mut driver, 4, US), 4);
    let mut driver = with_commands("--stall ALLOC_PD:3", 4);
    assert_eq!(answered(&mut driver, 4, Duration::from_secs(3600)), 2);
}

#[test]
fn a_fatal_error_lasts_until_the_driver_starts_again() {
    let mut driver = with_commands("--fatal ALLOC_PD:3 --timeout-ms 250", 4);
    assert_eq!(answered(&mut driver, 4, US), 2);
    assert_eq!(driver.read(register::QUEUE_LOW), 0x156);
    assert_eq!(driver.read(register::COMMAND_TIMEOUT), 250);
    driver.write(register::QUEUE_LOW, QUEUE, 4);
    assert_eq!(driver.read(register::QUEUE_LOW), 0x56);
    assert_eq!(driver.status(&input("ENABLE_HCA", &[]).bytes), 0);
    assert!(driver.device.verdict().is_empty());
}
