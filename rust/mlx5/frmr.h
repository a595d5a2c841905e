/* SPDX-License-Identifier: GPL-2.0 */
/* What mr.c and the Rust FRMR pool code see of each other. */

#ifndef _MLX5_IB_RUST_FRMR_H
#define _MLX5_IB_RUST_FRMR_H

#include <linux/types.h>

struct ib_device;
struct ib_frmr_key;
struct mlx5_core_dev;

/* In boundary/pools.rs */
int mlx5r_rust_frmr_pools_init(struct ib_device *device);
void mlx5r_rust_frmr_pools_cleanup(struct ib_device *device);
int mlx5r_rust_frmr_key(struct ib_device *device, struct ib_frmr_key *key,
			size_t num_dma_blocks, int access_flags, bool ksm,
			bool ats, u16 st_index, u8 ph);
bool mlx5r_rust_frmr_key_is_ksm(const struct ib_frmr_key *key);
bool mlx5r_rust_frmr_key_has_tph(const struct ib_frmr_key *key);

/* In frmr_glue.c */
struct mlx5_core_dev *mlx5r_glue_mdev(struct ib_device *device);
u32 mlx5r_glue_umr_pdn(struct ib_device *device);
u8 mlx5r_glue_next_mkey_variant(struct ib_device *device);
void mlx5r_glue_warn_mkey_lost(u32 mkey, int err);

/* In window_glue.c */
void **mlx5r_glue_cmd_window(struct ib_device *device);

#endif /* _MLX5_IB_RUST_FRMR_H */
