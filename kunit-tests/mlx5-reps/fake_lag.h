/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A LAG of E-Switches made of memory, and the driver's own ib_rep.c compiled
 * on top of it. What that file asks of mlx5_core and ib_core is answered here.
 */

#ifndef MLX5_IB_FAKE_LAG_H
#define MLX5_IB_FAKE_LAG_H

/* The driver has these too, so our copies need other names. */
#define create_flow_rule_vport_sq	rep_test_create_flow_rule_vport_sq
#define mlx5_ib_get_rep_netdev		rep_test_get_rep_netdev
#define mlx5_ib_rep_find		rep_test_find
#define mlx5_ib_rep_in_slot		rep_test_in_slot
#define mlx5_ib_rep_num_ports		rep_test_num_ports
#define mlx5_ib_rep_place		rep_test_place
#define mlx5r_rep_cleanup		rep_test_cleanup
#define mlx5r_rep_init			rep_test_init

#include <kunit/test-bug.h>
#include <linux/mlx5/lag.h>
#include <linux/mlx5/vport.h>
#include "../ib_rep.h"

#define FAKE_MAX_VPORTS	12
#define FAKE_MAX_PORTS	(MLX5_MAX_PORTS * FAKE_MAX_VPORTS)

struct fake_dev {
	struct mlx5_core_dev mdev;
	int seq;		/* 0 is the master */
	bool mpesw;
	u16 vports;
	u16 uplink_index;
	struct mlx5_eswitch_rep reps[FAKE_MAX_VPORTS];
};

static struct fake_lag {
	struct fake_dev devs[MLX5_MAX_PORTS];
	int num_devs;
	bool shared_fdb;
	/* The rest is what the driver has made. */
	struct mlx5_ib_dev *ibdev;
	void *netdev[FAKE_MAX_PORTS + 1];	/* by IB port */
	bool demux_rule[FAKE_MAX_PORTS + 1];	/* by slot */
} *fake;

/* An E-Switch is its device, and a netdev its rep: the driver reads neither. */
static struct fake_dev *to_fake(const void *mdev_or_esw)
{
	return (struct fake_dev *)mdev_or_esw;
}

static struct mlx5_eswitch_rep *fake_rep(void *esw, u16 vport)
{
	struct fake_dev *dev = to_fake(esw);

	return &dev->reps[vport == MLX5_VPORT_UPLINK ? dev->uplink_index : vport];
}

static struct mlx5_core_dev *fake_next_peer(struct mlx5_core_dev *dev, int *i)
{
	if (*i < fake->num_devs && dev == &fake->devs[*i].mdev)
		(*i)++;
	return *i < fake->num_devs ? &fake->devs[(*i)++].mdev : NULL;
}

static int fake_demux_rule_add(struct mlx5_core_dev *dev, u16 vport, int slot)
{
	fake->demux_rule[slot] = true;
	return 0;
}

static void fake_demux_rule_del(struct mlx5_core_dev *dev, int slot)
{
	fake->demux_rule[slot] = false;
}

static int fake_set_netdev(struct ib_device *ibdev, void *netdev, u32 port)
{
	if (!rdma_is_port_valid(ibdev, port)) {
		kunit_fail_current_test("port %u of %u", port, ibdev->phys_port_cnt);
		return -EINVAL;
	}
	fake->netdev[port] = netdev;
	return 0;
}

static int fake_add(struct mlx5_ib_dev *ibdev, const struct mlx5_ib_profile *profile)
{
	fake->ibdev = ibdev;
	return 0;
}

static void fake_remove(void)
{
	if (fake->ibdev)
		kfree(fake->ibdev->port);
	kfree(fake->ibdev);
	fake->ibdev = NULL;
}

#undef MLX5_CAP_FLOWTABLE_RDMA_TRANSPORT_TX
#undef MODULE_DEVICE_TABLE
#undef ib_alloc_device_with_net
#undef kzalloc_objs

/* With a port to spare, a write past the end fails the case and harms nothing. */
#define kzalloc_objs(port, count)	kcalloc((count) + 1, sizeof(port), GFP_KERNEL)

#define MLX5_CAP_FLOWTABLE_RDMA_TRANSPORT_TX(...)	0
#define MODULE_DEVICE_TABLE(...)
#define __mlx5_ib_add					fake_add
#define __mlx5_ib_remove(...)				fake_remove()
#define ib_alloc_device_with_net(...)			kzalloc_obj(struct mlx5_ib_dev)
#define ib_dealloc_device				kfree
#define ib_device_set_netdev				fake_set_netdev
#define mlx5_eswitch_get_core_dev(esw)			(&to_fake(esw)->mdev)
#define mlx5_eswitch_get_proto_dev(esw, vport, ...)	((void *)fake_rep(esw, vport))
#define mlx5_eswitch_get_total_vports(dev)		(to_fake(dev)->vports)
#define mlx5_eswitch_register_vport_reps_nested(esw, ...)	((void)(esw))
#define mlx5_eswitch_unregister_vport_reps_nested(esw, ...)	((void)(esw))
#define mlx5_eswitch_uplink_get_proto_dev(...)		(fake->ibdev)
#define mlx5_eswitch_vport_rep				fake_rep
#define mlx5_lag_demux_rule_add				fake_demux_rule_add
#define mlx5_lag_demux_rule_del				fake_demux_rule_del
#define mlx5_lag_get_dev_seq(dev)			(to_fake(dev)->seq)
#define mlx5_lag_get_next_peer_mdev			fake_next_peer
#define mlx5_lag_is_master(dev)				(to_fake(dev)->seq == 0)
#define mlx5_lag_is_mpesw(dev)				(to_fake(dev)->mpesw)
#define mlx5_lag_is_shared_fdb(...)			(fake->shared_fdb)

#include "../ib_rep.c"
#ifdef CONFIG_MLX5_INFINIBAND_RUST
#include "../rust/rep_glue.c"
#endif

#endif /* MLX5_IB_FAKE_LAG_H */
