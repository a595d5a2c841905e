// SPDX-License-Identifier: GPL-2.0

//! The parts of `mlx5_ib` that are written in Rust.

mod boundary;
mod ifc;
mod mkey;
mod nic;
mod pipeline;
mod pool_key;
#[cfg(CONFIG_MLX5_ESWITCH)]
mod rep;

#[cfg(CONFIG_MLX5_INFINIBAND_RUST_KUNIT_TEST)]
mod tests;
