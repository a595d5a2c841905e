// SPDX-License-Identifier: GPL-2.0

//! The KUnit suites of `mlx5_ib`'s Rust code.

mod fake_nic;
mod ifc;
mod mkey;
mod pipeline;
mod pool_key;
#[cfg(CONFIG_MLX5_ESWITCH)]
mod rep;
