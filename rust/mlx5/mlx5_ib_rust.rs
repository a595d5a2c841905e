// SPDX-License-Identifier: GPL-2.0

//! The parts of `mlx5_ib` that are written in Rust.

mod boundary;
#[allow(dead_code, unused_imports, unused_macros)]
mod ifc;
#[cfg(CONFIG_MLX5_ESWITCH)]
mod rep;

#[cfg(CONFIG_MLX5_INFINIBAND_RUST_KUNIT_TEST)]
mod tests;
