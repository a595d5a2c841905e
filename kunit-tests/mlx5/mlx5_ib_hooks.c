// SPDX-License-Identifier: GPL-2.0
/*
 * Test only: gives mlx5_ib the inputs that user space cannot.
 *
 * mlx5_ib itself is not changed, so this reaches its C as well as its Rust.
 * It serves one device, and takes no lock against its removal.
 */

#include <linux/module.h>
#include "../../dmah.h"
#include "../../../../core/frmr_pools.h"

static struct ib_device *device;
static typeof(device->ops.reg_user_mr) driver_reg_user_mr;

/* A real steering tag needs a root port with TPH, and an ACPI _DSM. */
static ushort st_index;
module_param(st_index, ushort, 0600);
MODULE_PARM_DESC(st_index, "Steering tag index to add to each DMA handle");

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				 u64 iova, int access, struct ib_dmah *dmah,
				 struct ib_udata *udata)
{
	struct mlx5_ib_dmah tagged;

	if (dmah && st_index) {
		tagged.ibdmah = *dmah;
		tagged.ibdmah.valid_fields |= BIT(IB_DMAH_CPU_ID_EXISTS);
		tagged.st_index = st_index;
		dmah = &tagged.ibdmah;
	}
	return driver_reg_user_mr(pd, start, length, iova, access, dmah, udata);
}

/* ib_core never asks for no keys. */
static int create_none(char *buffer, const struct kernel_param *kp)
{
	struct ib_frmr_key key = { .num_dma_blocks = 1 };
	u32 handle;
	int err;

	if (!device || !device->frmr_pools)
		return -ENODEV;

	err = device->frmr_pools->pool_ops->create_frmrs(device, &key, &handle, 0);
	return sysfs_emit(buffer, "%#x\n", err);
}

static const struct kernel_param_ops create_none_ops = { .get = create_none };
module_param_cb(create_none, &create_none_ops, NULL, 0400);
MODULE_PARM_DESC(create_none, "The result of creating 0 keys");

/* The driver takes its capabilities to be constant, so the device must be idle. */
static int set_cap(const char *text, const struct kernel_param *kp)
{
	unsigned int bit, value;
	u8 *caps;

	if (!device)
		return -ENODEV;
	if (sscanf(text, "%u=%u", &bit, &value) != 2 || value > 1 ||
	    bit >= MLX5_ST_SZ_BYTES(cmd_hca_cap) * 8)
		return -EINVAL;

	caps = (u8 *)to_mdev(device)->mdev->caps.hca[MLX5_CAP_GENERAL]->cur;
	caps[bit / 8] &= ~(0x80 >> bit % 8);
	caps[bit / 8] |= value << (7 - bit % 8);
	return 0;
}

static const struct kernel_param_ops cap_ops = { .set = set_cap };
module_param_cb(cap, &cap_ops, NULL, 0200);
MODULE_PARM_DESC(cap, "BIT=VALUE: change the driver's copy of cmd_hca_cap");

static int add(struct ib_device *new)
{
	if (device || new->ops.driver_id != RDMA_DRIVER_MLX5)
		return -EOPNOTSUPP;

	device = new;
	driver_reg_user_mr = device->ops.reg_user_mr;
	device->ops.reg_user_mr = reg_user_mr;
	return 0;
}

static void remove(struct ib_device *old, void *data)
{
	old->ops.reg_user_mr = driver_reg_user_mr;
	device = NULL;
}

static struct ib_client client = {
	.name = "mlx5_ib_hooks",
	.add = add,
	.remove = remove,
};

module_driver(client, ib_register_client, ib_unregister_client);

MODULE_DESCRIPTION("Test hooks for mlx5_ib");
MODULE_LICENSE("GPL");
