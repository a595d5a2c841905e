// SPDX-License-Identifier: GPL-2.0

//! The KUnit suites of `mlx5_ib`'s Rust code.

mod ifc;
#[cfg(CONFIG_MLX5_ESWITCH)]
mod rep;
