/* SPDX-License-Identifier: GPL-2.0 */
/* What passes between C and the Rust map of representors to IB ports. */

#ifndef MLX5_IB_RUST_REP_H
#define MLX5_IB_RUST_REP_H

#include <linux/mlx5/driver.h>

struct mlx5_eswitch_rep;
struct mlx5_ib_dev;

/**
 * struct mlx5_ib_rep_eswitch - the E-Switch of one device
 * @seq: the device's place in its LAG's sequence
 * @vports: the number of vports, the uplink among them
 * @shared_fdb: the device shares an FDB with its peers
 * @master: the device is its LAG's master
 * @mpesw: the device is a port of a multiport E-Switch
 */
struct mlx5_ib_rep_eswitch {
	int seq;
	u16 vports;
	bool shared_fdb;
	bool master;
	bool mpesw;
};

/**
 * struct mlx5_ib_rep_lag - the E-Switches behind one IB device
 * @own: the E-Switch whose representor is loading
 * @peers: the others; the entries to spare have no vports
 */
struct mlx5_ib_rep_lag {
	struct mlx5_ib_rep_eswitch own;
	struct mlx5_ib_rep_eswitch peers[MLX5_MAX_PORTS - 1];
};

/* In Rust. */
u32 mlx5_ib_rust_rep_num_ports(const struct mlx5_ib_rep_lag *lag);
int mlx5_ib_rust_rep_place(const struct mlx5_ib_dev *ibdev, u32 num_ports,
			   const struct mlx5_ib_rep_lag *lag, u16 vport_index,
			   u16 uplink_index, u32 *slot, u32 *number);
int mlx5_ib_rust_rep_find(const struct mlx5_ib_dev *ibdev, u32 num_ports,
			  const struct mlx5_eswitch_rep *rep, u16 vport_index,
			  u32 *slot, u32 *number);

/* In C. */
const struct mlx5_eswitch_rep *
mlx5_ib_rep_in_slot(const struct mlx5_ib_dev *ibdev, u32 slot);

#endif /* MLX5_IB_RUST_REP_H */
