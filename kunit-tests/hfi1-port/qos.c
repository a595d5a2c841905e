// SPDX-License-Identifier: GPL-2.0
/*
 * Runs the driver's QoS set-up on a port made of RAM. chip.c includes this
 * file, as that code is static.
 */

#include "port.h"

/* The receive block, up to the end of the RSM map table. */
#define QOS_REGISTERS	((RCV_RSM_MAP_TABLE - RXE) / 8 + NUM_MAP_REGS)
#define QOS_UNWRITTEN	0xa4a4a4a4a4a4a4a4

/**
 * struct qos_request - the module's parameters, and the state that they meet
 * @vls: num_vls
 * @given: the number of values in @per_vl
 * @contexts: the number of kernel receive contexts, less the control context
 * @used: the entries of the map table that are already taken
 * @a_step: whether the chip is an A step
 * @per_vl: krcvqs
 */
struct qos_request {
	u32 vls;
	u32 given;
	u32 contexts;
	u32 used;
	u32 a_step;
	u32 per_vl[RXE_NUM_DATA_VL];
};

/**
 * struct qos_reply - all that the set-up leaves behind
 * @ns: the time that init_qos() took
 * @sized: the entries that the sizing of contexts sets aside
 * @used: the entries of the map table that are now taken
 * @qos_shift: dd->qos_shift
 * @registers: QOS_UNWRITTEN where there was no write
 */
struct qos_reply {
	u64 ns;
	u64 sized;
	u64 used;
	u64 qos_shift;
	u64 registers[QOS_REGISTERS];
};

/* Exchanges the module's parameters with those in @with. */
static void swap_qos_parameters(struct qos_request *with)
{
	int vl;

	swap(num_vls, with->vls);
	swap(krcvqsset, with->given);
	for (vl = 0; vl < RXE_NUM_DATA_VL; vl++)
		swap(krcvqs[vl], with->per_vl[vl]);
}

static int run_qos(struct hfi1_ram_port *port, const void *request, void *reply)
{
	static DEFINE_MUTEX(parameters_lock);
	struct qos_request in = *(const struct qos_request *)request;
	struct hfi1_devdata *dd = &port->dd;
	struct qos_reply *out = reply;
	struct rsm_map_table *rmt;
	u64 idle, start;
	int i;

	if (in.vls < HFI1_MIN_VLS_SUPPORTED || in.vls > HFI1_MAX_VLS_SUPPORTED ||
	    in.given > RXE_NUM_DATA_VL || in.used > NUM_MAP_ENTRIES)
		return -EINVAL;
	/* A real adapter would see the parameters change under it. */
	if (!xa_empty(&hfi1_dev_table))
		return -EBUSY;

	dd->revision = (u64)!in.a_step << (CCE_REVISION_CHIP_REV_MINOR_SHIFT + 4);
	dd->n_krcv_queues = in.contexts + 1;
	spin_lock_init(&dd->rcvctrl_lock);
	for (i = 0; i < QOS_REGISTERS; i++)
		write_csr(dd, RXE + 8 * i, QOS_UNWRITTEN);

	rmt = alloc_rsm_map_table(dd);
	if (!rmt)
		return -ENOMEM;
	rmt->used = in.used;

	scoped_guard(mutex, &parameters_lock) {
		swap_qos_parameters(&in);
		out->sized = qos_rmt_entries(in.contexts, NULL, NULL);
		idle = ktime_get_ns();
		start = ktime_get_ns();
		init_qos(dd, rmt);
		out->ns = ktime_get_ns() - start - (start - idle);
		swap_qos_parameters(&in);
	}
	complete_rsm_map_table(dd, rmt);

	out->used = rmt->used;
	out->qos_shift = dd->qos_shift;
	for (i = 0; i < QOS_REGISTERS; i++)
		out->registers[i] = read_csr(dd, RXE + 8 * i);
	kfree(rmt);
	return 0;
}

const struct hfi1_ram_command hfi1_ram_qos = {
	.name = "qos",
	.request_size = sizeof(struct qos_request),
	.reply_size = sizeof(struct qos_reply),
	.run = run_qos,
};
