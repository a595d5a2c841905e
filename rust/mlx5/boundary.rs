// SPDX-License-Identifier: GPL-2.0

//! Where C calls Rust and Rust calls C. All of the crate's `unsafe` code is here.

#[cfg(CONFIG_MLX5_ESWITCH)]
mod rep;

mod nic;
mod pools;
mod window;
