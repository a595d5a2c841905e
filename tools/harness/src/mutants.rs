// SPDX-License-Identifier: GPL-2.0

//! `make mutants`: puts the historic bugs back, one at a time.
//!
//! A bug that the types refuse appears as the C had it, and again if it can be forced past them.

use crate::kernel::{self, Edit, Flavor, Impl, Kbuild};
use crate::vm::Boot;
use crate::{kunit, patches, tests, tree};
use anyhow::{bail, ensure, Result};
use Caught::{Compiler, Test};

enum Caught {
    /// The object, and a piece of rustc's error for it.
    Compiler(&'static str, &'static str),
    /// A KUnit case.
    Test(&'static str),
}

const MLX5: &str = "drivers/infiniband/hw/mlx5/rust/mlx5_ib_rust.o";
const HFI1: &str = "drivers/infiniband/hw/hfi1/rust/hfi1_rust.o";

const HINT: Edit = Edit {
    file: "drivers/infiniband/hw/mlx5/rust/pool_key.rs",
    old: "Self::zeroed()\n            .with_ph(swap_ph(ph))",
    new: "",
};
const SOURCE: Edit = Edit {
    file: "drivers/infiniband/hw/hfi1/rust/link.rs",
    old: "Source::new(match qp {\n            QpType::Ud => port.to_9b()?,",
    new: "",
};
const LID: Edit = Edit {
    file: "drivers/infiniband/hw/hfi1/rust/link.rs",
    old: "        lid.to_9b()\n",
    new: "",
};
const PKEY: Edit = Edit {
    file: "drivers/infiniband/hw/hfi1/rust/cnp.rs",
    old: "pub(crate) pkey: PKey,",
    new: "",
};
const PORT: Edit = Edit {
    file: "drivers/infiniband/hw/mlx5/rust/rep.rs",
    old: "self.port(lag.slot(vport)?)",
    new: "",
};
const ROLLBACK: Edit = Edit {
    file: "rust/kernel/rdma/frmr.rs",
    old: "get_mut(..handles.made)",
    new: "",
};

const fn mutant(place: Edit, new: &'static str, caught: Caught) -> (Edit, Caught) {
    (Edit { new, ..place }, caught)
}

const MUTANTS: &[(&str, (Edit, Caught))] = &[
    (
        "hint-not-shifted",
        mutant(
            HINT,
            "(Self::zeroed() | swap_ph(ph) & 0xff_0000)",
            Compiler(MLX5, "no implementation for `KernelKey | u8`"),
        ),
    ),
    (
        "hint-not-shifted-forced",
        mutant(
            HINT,
            "Self::from(u64::from(swap_ph(ph)) & 0xff_0000)",
            Test("mlx5_rust_pool_key.hint_lies_above_the_index"),
        ),
    ),
    (
        "multicast-source",
        mutant(
            SOURCE,
            "Some(match qp {\nQpType::Ud => self.dlid(),",
            Compiler(HFI1, "expected `Source<Lid9B>`, found `Lid9B`"),
        ),
    ),
    (
        "multicast-source-forced",
        mutant(
            SOURCE,
            "Source::new(match qp {\nQpType::Ud => port.to_9b().map(|_| self.dlid())?,",
            Test("hfi1_rust_ecn.no_cnp_comes_from_a_multicast_lid"),
        ),
    ),
    (
        "lid-in-16-bits",
        mutant(
            LID,
            "Some(Lid9B::new(lid.get()))",
            Compiler(HFI1, "expected `u16`, found `u32`"),
        ),
    ),
    (
        "lid-in-16-bits-forced",
        mutant(
            LID,
            "Some(Lid9B::new(lid.get() as u16))",
            Test("hfi1_rust_ecn.no_cnp_goes_to_a_truncated_lid"),
        ),
    ),
    (
        "pkey-in-32-bits",
        mutant(
            PKEY,
            "pub(crate) pkey: u32,",
            Compiler(HFI1, "expected `PKey`, found `u32`"),
        ),
    ),
    (
        "counter-for-a-port",
        mutant(
            PORT,
            "(0..self.count).filter_map(|slot| self.port(slot))\
             .find(|&port| lag.slot(vport).is_ok() && (self.holder)(port).is_none())",
            Test("mlx5_ib_reps.one_device_test"),
        ),
    ),
    (
        "rollback-off-by-one",
        mutant(
            ROLLBACK,
            "get_mut(1..handles.made)",
            Test("mlx5_rust_mkey.third_of_three_fails"),
        ),
    ),
];

fn check(name: &str, (edit, caught): &'static (Edit, Caught)) -> Result<String> {
    let flavor = Flavor::Mutant(edit);
    match *caught {
        Compiler(object, error) => {
            let kbuild = Kbuild::configure(flavor, Impl::Rust)?;
            let output = kbuild.make()?.arg(object).output()?;
            let log = String::from_utf8_lossy(&output.stderr);
            ensure!(!output.status.success(), "it compiles");
            ensure!(log.contains(error), "rustc does not say '{error}':\n{log}");
            Ok(format!("does not compile: {error}"))
        }
        Test(case) => {
            let boot = Boot {
                flavor,
                ..Boot::debug()
            };
            match &kunit::run(boot, case, name)?[..] {
                [(_, Err(error))] if error.to_string().starts_with("FAIL") => {
                    Ok(format!("fails {case}"))
                }
                verdicts => bail!("the test gives {verdicts:?}"),
            }
        }
    }
}

pub fn run(filter: &str) -> Result<()> {
    tests::each(MUTANTS, filter, check)
}

/// Whether each mutant still finds its place in the code.
pub fn all_apply() -> Result<()> {
    let _lock = kernel::lock()?;
    let tree = tree::update(patches::Set::All)?;
    for (_, (edit, _)) in MUTANTS {
        edit.applied(&tree)?;
    }
    Ok(())
}
