/* SPDX-License-Identifier: GPL-2.0 */
/* All that bindgen sees of mlx5_ib. */

#ifndef MLX5_IB_RUST_H
#define MLX5_IB_RUST_H

#include <linux/mlx5/driver.h>

#include "frmr.h"
#include "rep.h"

#endif /* MLX5_IB_RUST_H */
