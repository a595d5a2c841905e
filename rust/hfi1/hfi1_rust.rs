// SPDX-License-Identifier: GPL-2.0

//! The parts of `hfi1` that are written in Rust.

mod boundary;
mod cnp;
mod ecn;
mod flow;
mod link;
mod packet;

#[cfg(CONFIG_INFINIBAND_HFI1_RUST_KUNIT_TEST)]
mod tests;
