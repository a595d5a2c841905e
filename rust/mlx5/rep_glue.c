// SPDX-License-Identifier: GPL-2.0
/* Collects the LAG's shape for the Rust map of representors to IB ports. */

#include <linux/mlx5/lag.h>
#include <linux/mlx5/vport.h>
#include "../ib_rep.h"
#include "rep.h"

static struct mlx5_ib_rep_eswitch describe_eswitch(struct mlx5_core_dev *dev,
						   bool shared_fdb)
{
	return (struct mlx5_ib_rep_eswitch){
		.seq = shared_fdb ? mlx5_lag_get_dev_seq(dev) : 0,
		.vports = mlx5_eswitch_get_total_vports(dev),
		.shared_fdb = shared_fdb,
		.master = shared_fdb && mlx5_lag_is_master(dev),
		.mpesw = shared_fdb && mlx5_lag_is_mpesw(dev),
	};
}

/* The LAG is walked only with a shared FDB: without, its members come and go. */
static struct mlx5_ib_rep_lag describe_lag(struct mlx5_core_dev *dev)
{
	struct mlx5_ib_rep_lag lag = {
		.own = describe_eswitch(dev, mlx5_lag_is_shared_fdb(dev)),
	};
	struct mlx5_core_dev *peer;
	int i, n = 0;

	if (!lag.own.shared_fdb)
		return lag;

	mlx5_lag_for_each_peer_mdev(dev, peer, i) {
		if (WARN_ON_ONCE(n == ARRAY_SIZE(lag.peers)))
			break;
		lag.peers[n++] = describe_eswitch(peer, true);
	}
	return lag;
}

const struct mlx5_eswitch_rep *
mlx5_ib_rep_in_slot(const struct mlx5_ib_dev *ibdev, u32 slot)
{
	return ibdev->port[slot].rep;
}

u32 mlx5_ib_rep_num_ports(struct mlx5_core_dev *dev)
{
	struct mlx5_ib_rep_lag lag = describe_lag(dev);

	return mlx5_ib_rust_rep_num_ports(&lag);
}

int mlx5_ib_rep_place(struct mlx5_ib_dev *ibdev, struct mlx5_core_dev *dev,
		      struct mlx5_eswitch_rep *rep,
		      struct mlx5_ib_rep_port *port)
{
	struct mlx5_ib_rep_lag lag = describe_lag(dev);
	struct mlx5_eswitch_rep *uplink;

	uplink = mlx5_eswitch_vport_rep(rep->esw, MLX5_VPORT_UPLINK);
	return mlx5_ib_rust_rep_place(ibdev, ibdev->num_ports, &lag,
				      rep->vport_index, uplink->vport_index,
				      &port->slot, &port->number);
}

int mlx5_ib_rep_find(struct mlx5_ib_dev *ibdev, struct mlx5_eswitch_rep *rep,
		     struct mlx5_ib_rep_port *port)
{
	return mlx5_ib_rust_rep_find(ibdev, ibdev->num_ports, rep,
				     rep->vport_index, &port->slot,
				     &port->number);
}
