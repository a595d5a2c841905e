// SPDX-License-Identifier: GPL-2.0

//! The parts of `hfi1` that are written in Rust.

mod boundary;
mod cca;
mod cnp;
mod cong_log;
mod ecn;
mod flow;
mod gap;
mod link;
mod packet;
mod qos;

#[cfg(CONFIG_INFINIBAND_HFI1_RUST_KUNIT_TEST)]
mod tests;
