// SPDX-License-Identifier: GPL-2.0
/*
 * Loads and unloads representors through ib_rep.c, and looks at the ports that
 * they get. The same cases hold the C and the Rust to the same results.
 */

#include <kunit/test.h>
#include <linux/prandom.h>
#include "fake_lag.h"

#define SEEDED_LAGS 300

/* Adds a device. Any but the first makes a LAG with a shared FDB. */
static struct fake_dev *add_dev(int seq, bool mpesw, u16 vports, u16 uplink_index)
{
	struct fake_dev *dev = &fake->devs[fake->num_devs++];

	fake->shared_fdb = fake->num_devs > 1;
	dev->mdev.priv.eswitch = (void *)dev;
	dev->seq = seq;
	dev->mpesw = mpesw;
	dev->vports = vports;
	dev->uplink_index = uplink_index;
	for (int i = 0; i < FAKE_MAX_VPORTS; i++) {
		dev->reps[i].esw = (void *)dev;
		dev->reps[i].vport = i == uplink_index ? MLX5_VPORT_UPLINK : i;
		dev->reps[i].vport_index = i;
	}
	return dev;
}

static int load(struct mlx5_eswitch_rep *rep)
{
	return rep_ops.load(&to_fake(rep->esw)->mdev, rep);
}

/* Loads the reps of @dev as the E-Switch does: the uplink, then the rest. */
static void load_all(struct kunit *test, struct fake_dev *dev)
{
	KUNIT_ASSERT_EQ(test, load(&dev->reps[dev->uplink_index]), 0);
	for (int i = 0; i < dev->vports; i++) {
		if (i != dev->uplink_index)
			KUNIT_ASSERT_EQ_MSG(test, load(&dev->reps[i]), 0, "index %d", i);
	}
}

/* The IB port on which both the driver and ib_core have @rep, or 0. */
static int port_of(struct mlx5_eswitch_rep *rep)
{
	for (int port = 1; port <= fake->ibdev->num_ports; port++) {
		if (fake->ibdev->port[port - 1].rep == rep && fake->netdev[port] == rep)
			return port;
	}
	return 0;
}

static void one_device_test(struct kunit *test)
{
	struct fake_dev *dev = add_dev(0, false, 4, 3);

	for (int i = 3; i >= 0; i--)
		KUNIT_ASSERT_EQ(test, load(&dev->reps[i]), 0);
	rep_ops.unload(&dev->reps[1]);
	KUNIT_EXPECT_EQ(test, port_of(&dev->reps[1]), 0);
	KUNIT_ASSERT_EQ(test, load(&dev->reps[1]), 0);

	KUNIT_EXPECT_EQ(test, fake->ibdev->num_ports, 4);
	for (int i = 0; i < 4; i++)
		KUNIT_EXPECT_EQ(test, port_of(&dev->reps[i]), i + 1);
}

static void shared_fdb_test(struct kunit *test)
{
	struct fake_dev *master = add_dev(0, false, 4, 3);
	struct fake_dev *peer = add_dev(1, false, 4, 3);

	load_all(test, master);
	load_all(test, peer);
	KUNIT_EXPECT_EQ(test, fake->ibdev->num_ports, 7);
	KUNIT_EXPECT_EQ(test, port_of(&peer->reps[2]), 7);
	KUNIT_EXPECT_EQ(test, port_of(&peer->reps[3]), 0);
}

static void multiport_test(struct kunit *test)
{
	struct fake_dev *master = add_dev(0, true, 4, 3);
	struct fake_dev *peer = add_dev(1, true, 4, 3);

	load_all(test, master);
	load_all(test, peer);
	KUNIT_EXPECT_EQ(test, fake->ibdev->num_ports, 8);
	KUNIT_EXPECT_EQ(test, port_of(&peer->reps[3]), 8);

	rep_ops.unload(&peer->reps[3]);
	KUNIT_ASSERT_NOT_NULL(test, fake->ibdev);
	for (int slot = 0; slot < 7; slot++)
		KUNIT_EXPECT_EQ(test, port_of(&fake->devs[slot / 4].reps[slot % 4]), slot + 1);
	KUNIT_EXPECT_NULL(test, fake->ibdev->port[7].rep);
	KUNIT_EXPECT_NULL(test, fake->netdev[8]);
}

static void pf1_as_master_test(struct kunit *test)
{
	struct fake_dev *pf0 = add_dev(1, false, 4, 3);
	struct fake_dev *pf1 = add_dev(0, false, 4, 3);

	load_all(test, pf1);
	load_all(test, pf0);
	KUNIT_EXPECT_EQ(test, port_of(&pf0->reps[1]), 6);
}

static void lag_without_shared_fdb_test(struct kunit *test)
{
	struct fake_dev *dev;

	add_dev(0, false, 6, 5);
	dev = add_dev(1, false, 4, 3);
	fake->shared_fdb = false;

	load_all(test, dev);
	KUNIT_EXPECT_EQ(test, fake->ibdev->num_ports, 4);
	for (int i = 0; i < 4; i++)
		KUNIT_EXPECT_EQ(test, port_of(&dev->reps[i]), i + 1);
}

static void peer_without_a_sequence_test(struct kunit *test)
{
	struct fake_dev *master = add_dev(0, false, 4, 3);

	add_dev(-ENOENT, false, 4, 3);
	load_all(test, master);
	KUNIT_EXPECT_EQ(test, port_of(&master->reps[0]), 1);
}

static void unload_after_growth_test(struct kunit *test)
{
	struct fake_dev *master = add_dev(0, false, 4, 3);
	struct fake_dev *peer = add_dev(1, false, 4, 3);

	load_all(test, master);
	load_all(test, peer);
	master->vports++;

	rep_ops.unload(&peer->reps[0]);
	KUNIT_EXPECT_EQ(test, port_of(&peer->reps[0]), 0);
	KUNIT_EXPECT_EQ(test, port_of(&peer->reps[1]), 6);
}

static void vport_after_uplink_test(struct kunit *test)
{
	struct fake_dev *master = add_dev(0, false, 4, 3);
	struct fake_dev *peer = add_dev(1, false, 5, 3);

	load_all(test, master);
	load_all(test, peer);
	KUNIT_EXPECT_EQ(test, fake->ibdev->num_ports, 8);
	KUNIT_EXPECT_EQ(test, port_of(&peer->reps[4]), 8);
}

static void vport_after_uplink_three_devices_test(struct kunit *test)
{
	struct fake_dev *master = add_dev(0, false, 4, 3);
	struct fake_dev *second = add_dev(1, false, 5, 3);
	struct fake_dev *third = add_dev(2, false, 4, 3);

	load_all(test, master);
	load_all(test, third);
	load_all(test, second);
	KUNIT_EXPECT_EQ(test, port_of(&second->reps[4]), 8);
	KUNIT_EXPECT_EQ(test, port_of(&third->reps[0]), 9);
}

static void late_vport_test(struct kunit *test)
{
	struct fake_dev *master = add_dev(0, false, 4, 3);
	struct fake_dev *peer = add_dev(1, false, 4, 3);

	load_all(test, master);
	load_all(test, peer);

	/* An index that its own E-Switch has not counted. */
	KUNIT_ASSERT_EQ(test, load(&master->reps[4]), -ERANGE);
	peer->vports++;
	KUNIT_EXPECT_EQ(test, load(&peer->reps[4]), -ERANGE);
	master->vports++;
	KUNIT_EXPECT_EQ(test, load(&master->reps[4]), -EBUSY);
	KUNIT_EXPECT_EQ(test, port_of(&peer->reps[0]), 5);
}

static u32 below(struct rnd_state *rng, u32 limit)
{
	return prandom_u32_state(rng) % limit;
}

/* Up to MLX5_MAX_PORTS devices in any sequence; none, all or some are multiport. */
static void make_seeded_lag(struct rnd_state *rng, bool uplinks_last)
{
	u32 num_devs = 1 + below(rng, MLX5_MAX_PORTS);
	u32 mode = below(rng, 3);

	memset(fake, 0, sizeof(*fake));
	for (int n = 0; n < num_devs; n++) {
		u16 vports = 1 + below(rng, FAKE_MAX_VPORTS);
		u32 other = below(rng, n + 1);

		add_dev(n, mode < 2 ? mode : below(rng, 2), vports,
			uplinks_last ? vports - 1 : below(rng, vports));
		swap(fake->devs[n].seq, fake->devs[other].seq);
	}
}

/*
 * Lists the reps that have a port, in the order of their ports: by device
 * sequence, then by vport index. Returns how many there are.
 */
static int list_reps(struct mlx5_eswitch_rep **reps)
{
	int count = 0;

	for (int seq = 0; seq < fake->num_devs; seq++) {
		struct fake_dev *dev = fake->devs;

		while (dev->seq != seq)
			dev++;
		for (int i = 0; i < dev->vports; i++) {
			if (i != dev->uplink_index || seq == 0 || dev->mpesw)
				reps[count++] = &dev->reps[i];
		}
	}
	return count;
}

static void toggle(struct kunit *test, struct mlx5_eswitch_rep *rep, bool *loaded)
{
	if (*loaded)
		rep_ops.unload(rep);
	else
		KUNIT_ASSERT_EQ(test, load(rep), 0);
	*loaded = !*loaded;
}

/*
 * Loads and unloads at random. After each step, every port must hold its own
 * rep if that is loaded and nothing if it is not. So no two reps share a port,
 * the order does not matter, and an unload undoes its load alone.
 */
static void check_seeded_lag(struct kunit *test, u64 seed, bool uplinks_last)
{
	static struct mlx5_eswitch_rep *reps[FAKE_MAX_PORTS];
	bool loaded[FAKE_MAX_PORTS] = {};
	struct fake_dev *master;
	struct rnd_state rng;
	int count, uplink;

	prandom_seed_state(&rng, seed);
	make_seeded_lag(&rng, uplinks_last);
	count = list_reps(reps);
	master = to_fake(reps[0]->esw);
	uplink = master->uplink_index;

	toggle(test, reps[uplink], &loaded[uplink]);
	KUNIT_ASSERT_EQ_MSG(test, fake->ibdev->num_ports, count, "seed %llu", seed);

	for (int step = 0; step < 2 * count; step++) {
		int pick = below(&rng, count);

		/* The master's uplink is the IB device's life. */
		if (pick != uplink)
			toggle(test, reps[pick], &loaded[pick]);

		for (int slot = 0; slot < count; slot++) {
			void *rep = loaded[slot] ? reps[slot] : NULL;

			if (fake->ibdev->port[slot].rep != rep || fake->netdev[slot + 1] != rep ||
			    fake->demux_rule[slot] != (rep && slot >= master->vports))
				KUNIT_FAIL_AND_ABORT(test, "seed %llu: slot %d", seed, slot);
		}
	}

	toggle(test, reps[uplink], &loaded[uplink]);
	KUNIT_ASSERT_NULL(test, fake->ibdev);
}

static void seeded_uplinks_last_test(struct kunit *test)
{
	for (u64 seed = 0; seed < SEEDED_LAGS; seed++)
		check_seeded_lag(test, seed, true);
}

static void seeded_uplinks_anywhere_test(struct kunit *test)
{
	for (u64 seed = 0; seed < SEEDED_LAGS; seed++)
		check_seeded_lag(test, seed, false);
}

static int rep_case_init(struct kunit *test)
{
	fake = kvzalloc_obj(*fake);
	return fake ? 0 : -ENOMEM;
}

static void rep_case_exit(struct kunit *test)
{
	if (fake)
		fake_remove();
	kvfree(fake);
}

static struct kunit_case rep_cases[] = {
	KUNIT_CASE(one_device_test),
	KUNIT_CASE(shared_fdb_test),
	KUNIT_CASE(multiport_test),
	KUNIT_CASE(pf1_as_master_test),
	KUNIT_CASE(lag_without_shared_fdb_test),
	KUNIT_CASE(peer_without_a_sequence_test),
	KUNIT_CASE(unload_after_growth_test),
	KUNIT_CASE(seeded_uplinks_last_test),
	KUNIT_CASE(vport_after_uplink_three_devices_test),
	KUNIT_CASE(vport_after_uplink_test),
	KUNIT_CASE(late_vport_test),
	KUNIT_CASE(seeded_uplinks_anywhere_test),
	{}
};

static struct kunit_suite rep_suite = {
	.name = "mlx5_ib_reps",
	.init = rep_case_init,
	.exit = rep_case_exit,
	.test_cases = rep_cases,
};

kunit_test_suite(rep_suite);
