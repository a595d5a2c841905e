// SPDX-License-Identifier: GPL-2.0
/* Where a device keeps its window of commands in flight. */

#include "../mlx5_ib.h"
#include "frmr.h"

void **mlx5r_glue_cmd_window(struct ib_device *device)
{
	return &to_mdev(device)->rust_cmd_window;
}
