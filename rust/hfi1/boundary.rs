// SPDX-License-Identifier: GPL-2.0

//! Where C calls Rust and Rust calls C. All of the crate's `unsafe` is here.

mod cca;
mod ecn;
mod qos;
