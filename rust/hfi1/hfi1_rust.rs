// SPDX-License-Identifier: GPL-2.0

//! The parts of `hfi1` that are written in Rust.
