// SPDX-License-Identifier: GPL-2.0
/* The parts of struct mlx5_ib_dev that the Rust FRMR pool code needs. */

#include "../mlx5_ib.h"
#include "frmr.h"

struct mlx5_core_dev *mlx5r_glue_mdev(struct ib_device *device)
{
	return to_mdev(device)->mdev;
}

u32 mlx5r_glue_umr_pdn(struct ib_device *device)
{
	return to_mpd(to_mdev(device)->umrc.pd)->pdn;
}

u8 mlx5r_glue_next_mkey_variant(struct ib_device *device)
{
	return atomic_inc_return(&to_mdev(device)->mkey_var);
}

void mlx5r_glue_warn_mkey_lost(u32 mkey, int err)
{
	pr_warn_ratelimited("mlx5_ib: failed to destroy mkey %u: %d\n",
			    mkey, err);
}
