// SPDX-License-Identifier: GPL-2.0

//! The parts of `mlx5_ib` that are written in Rust.
