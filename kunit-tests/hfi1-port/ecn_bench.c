// SPDX-License-Identifier: GPL-2.0
/*
 * Times the ECN slow path. Under QEMU's -icount a nanosecond is an instruction.
 */

#include "packet.h"

#define PACKETS	256
#define PASSES	8

/**
 * struct request - what to time
 * @header_dwords: for the floor, the length of a CNP's header, or 0
 * @pio_dwords: and that of its PIO buffer
 * @packets: one pass
 */
struct request {
	u32 header_dwords;
	u32 pio_dwords;
	struct hfi1_ram_packet packets[PACKETS];
};

/**
 * struct times - nanoseconds for one pass, less the loop
 * @slowpath: through hfi1_process_ecn_slowpath()
 * @floor: through nothing but the allocation and copy of a PIO buffer
 */
struct times {
	u64 slowpath;
	u64 floor;
};

typedef bool (*entry_point)(struct rvt_qp *qp, struct hfi1_packet *packet,
			    bool prescan);

static bool nothing(struct rvt_qp *qp, struct hfi1_packet *packet, bool prescan)
{
	return false;
}

/* The slow path reads neither packet->hlen nor packet->tlen. */
static bool pio_only(struct rvt_qp *qp, struct hfi1_packet *packet,
		     bool prescan)
{
	static const struct hfi1_opa_header header;
	struct hfi1_devdata *dd = packet->rcd->dd;
	struct pio_buf *pbuf;

	pbuf = sc_buffer_alloc(dd->vld[0].sc, packet->tlen, NULL, NULL);
	if (!IS_ERR_OR_NULL(pbuf))
		dd->pio_inline_send(dd, pbuf, 0, &header, packet->hlen);
	return false;
}

/*
 * Returns the time of the quickest pass. That leaves out interrupts, and the
 * first pass, which starts the SLs' timers.
 */
static noinline u64 time_pass(entry_point entry, struct hfi1_ram_arrival *all)
{
	struct hfi1_ram_arrival *a;
	u64 start, best = U64_MAX;
	int pass;

	OPTIMIZER_HIDE_VAR(entry);
	guard(rcu)();
	for (pass = 0; pass < PASSES; pass++) {
		start = ktime_get_ns();
		for (a = all; a < all + PACKETS; a++)
			entry(&a->qp, &a->packet, a->prescan);
		best = min(best, ktime_get_ns() - start);
	}
	return best;
}

/* Odd SLs are at the limit after one BECN, and even ones go on rising. */
static void set_congestion(struct hfi1_ram_port *port)
{
	struct opa_congestion_setting_attr_shadow *setting;
	int sl;

	hfi1_ram_port_reset_cca(port);
	/* No timer runs, and the caller has the port to itself. */
	setting = &rcu_dereference_protected(port->ppd.cc_state,
					     true)->cong_setting;
	for (sl = 0; sl < OPA_MAX_SLS; sl++) {
		setting->entries[sl].trigger_threshold = 0;
		if (sl % 2)
			setting->entries[sl].ccti_increase = HFI1_RAM_CCTI_LIMIT;
	}
}

static int bench(struct hfi1_ram_port *port, const void *request, void *reply)
{
	const struct request *in = request;
	struct hfi1_ram_arrival *all;
	struct times *times = reply;
	int i, ret = 0;
	u64 loop;

	if (in->header_dwords > sizeof(struct hfi1_opa_header) / 4 ||
	    in->pio_dwords > PAGE_SIZE / 4)
		return -EINVAL;

	all = kvzalloc_objs(*all, PACKETS);
	if (!all)
		return -ENOMEM;
	for (i = 0; i < PACKETS && !ret; i++) {
		ret = hfi1_ram_arrive(port, &in->packets[i], &all[i]);
		all[i].packet.hlen = in->header_dwords;
		all[i].packet.tlen = in->pio_dwords;
	}

	if (!ret) {
		set_congestion(port);
		loop = time_pass(nothing, all);
		times->slowpath = time_pass(hfi1_process_ecn_slowpath, all) -
				  loop;
		if (in->header_dwords)
			times->floor = time_pass(pio_only, all) - loop;
	}

	kvfree(all);
	return ret;
}

const struct hfi1_ram_command hfi1_ram_ecn_bench = {
	.name = "ecn_bench",
	.request_size = sizeof(struct request),
	.reply_size = sizeof(struct times),
	.run = bench,
};
