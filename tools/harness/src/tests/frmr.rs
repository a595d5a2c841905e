// SPDX-License-Identifier: GPL-2.0

//! mlx5's FRMR pools, on the ConnectX model.

mod differential;
mod failures;
mod faults;
mod soak;
mod values;

use super::Test;
use crate::kernel::Impl;
use crate::vm::Boot;
use anyhow::Result;
use connectx::ifc;

pub const TESTS: &[Test] = &[
    Test::Guest {
        name: "frmr",
        boot,
        cases: &[
            ("create-mkey", values::create_mkey),
            ("tph", values::tph),
            ("rereg", values::rereg),
            ("m3-impossible-size", faults::impossible_size),
            ("m4-umr-limit", faults::umr_limit),
            ("m5-wide-steering-tag", faults::wide_steering_tag),
            ("m6-no-keys", faults::no_keys),
            ("reload", values::reload),
        ],
    },
    Test::Host("frmr-differential", differential::run),
    Test::Many("frmr-failures", failures::run),
    Test::Host("soak-frmr/late-firmware", soak::late_firmware),
    Test::Host("soak-frmr/dead-firmware", soak::dead_firmware),
    Test::Host("soak-frmr/fatal-error", soak::fatal_error),
    Test::Host("soak-frmr/killed-and-unbound", soak::killed_and_unbound),
    Test::Host("soak-frmr/four-cpus", soak::four_cpus),
    Test::Host("soak-frmr/reloads", soak::reloads),
    Test::Host("soak-frmr/million-keys", soak::million_keys),
];

/// Where `kunit-tests/mlx5/mlx5_ib_hooks.c` has its parameters.
const HOOKS: &str = "/sys/module/mlx5_ib_hooks/parameters";

/// `mr_client`'s answers for some error numbers.
const EIO: &str = "error 5";
const ENOMEM: &str = "error 12";
const EINVAL: &str = "error 22";
const EOPNOTSUPP: &str = "error 95";

fn boot() -> Boot<'static> {
    Boot {
        modules: &["ib_uverbs", "mlx5_ib", "mlx5_ib_hooks"],
        ..Boot::debug()
    }
}

/// A guest whose model has `options`, for a test of the Rust alone.
fn rust_with(options: &str) -> Boot<'_> {
    Boot {
        imp: Impl::Rust,
        nic: Some(options),
        ..boot()
    }
}

/// The `mr_client` line that changes a capability.
fn set_cap(name: &str, value: bool) -> Result<String> {
    let bit = ifc::field("cmd_hca_cap", name)?.offset;
    Ok(format!("write {HOOKS}/cap {bit}={}", u8::from(value)))
}

/// The `mr_client` line that gives later hints a steering tag index.
fn set_st_index(index: u16) -> String {
    format!("write {HOOKS}/st_index {index}")
}
