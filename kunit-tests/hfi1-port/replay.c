// SPDX-License-Identifier: GPL-2.0
/*
 * Feeds a packet to the driver, and reports all that the driver did about it.
 */

#include "packet.h"

/**
 * struct outcome - the reply to a &struct hfi1_ram_packet
 * @pbc: the PBC of the last CNP
 * @raised: one bit for each SL whose index rose
 * @remote_lid: of the last BECN, as the threshold log has it
 * @local_qpn: likewise
 * @remote_qpn: likewise
 * @sl: likewise
 * @service: likewise
 * @becns: the number of BECNs that were counted
 * @pending: what the slow path returned, if it was called directly
 * @dropped: the rise in the port's count of dropped packets
 * @cnps: the number of CNPs that were sent
 * @context: the send context of the last
 * @cnp_len: the number of bytes in @cnp
 * @cnp: the header that was given to PIO
 */
struct outcome {
	u64 pbc;
	u32 raised;
	u32 remote_lid;
	u32 local_qpn;
	u32 remote_qpn;
	u8 sl;
	u8 service;
	u8 becns;
	u8 pending;
	u8 dropped;
	u8 cnps;
	u8 context;
	u8 cnp_len;
	u8 cnp[72];
};

static void record_cnp(struct hfi1_devdata *dd, struct pio_buf *pbuf, u64 pbc,
		       const void *from, size_t dwords)
{
	struct outcome *out = container_of(dd, struct hfi1_ram_port, dd)->reply;

	out->cnps++;
	out->pbc = pbc;
	out->context = pbuf->sc->sw_index;
	if (!WARN_ON(dwords * 4 > sizeof(out->cnp))) {
		out->cnp_len = dwords * 4;
		memcpy(out->cnp, from, out->cnp_len);
	}
	pio_copy(dd, pbuf, pbc, from, dwords);
}

static void record_becn(struct hfi1_pportdata *ppd, struct outcome *out)
{
	struct opa_hfi1_cong_log_event_internal *event;

	out->becns = ppd->threshold_event_counter;
	if (!out->becns)
		return;

	event = &ppd->cc_events[out->becns - 1];
	out->remote_lid = event->rlid;
	out->local_qpn = event->lqpn;
	out->remote_qpn = event->rqpn;
	out->sl = event->sl;
	out->service = event->svc_type;
}

static int feed(struct hfi1_ram_port *port, const struct hfi1_ram_packet *in,
		struct outcome *out)
{
	struct hfi1_ram_arrival *a;
	int ret;

	/* One for all packets: under KASAN, an allocation costs more than they do. */
	if (!port->scratch)
		port->scratch = kmalloc_obj(*a);
	a = port->scratch;
	if (!a)
		return -ENOMEM;

	ret = hfi1_ram_arrive(port, in, a);
	if (ret)
		return ret;
	if (in->via != HFI1_RAM_VIA_SLOWPATH)
		return hfi1_ram_receive(port, in, &a->qp);

	guard(rcu)();
	out->pending = hfi1_process_ecn_slowpath(&a->qp, &a->packet, a->prescan);
	return 0;
}

static int replay(struct hfi1_ram_port *port, const void *request, void *reply)
{
	struct hfi1_ibport *ibp = &port->ppd.ibport_data;
	const struct hfi1_ram_packet *in = request;
	struct outcome *out = reply;
	u16 before[OPA_MAX_SLS];
	bool full = false;
	int ret, sl;

	if (in->sc >= OPA_MAX_SCS || in->via > HFI1_RAM_VIA_IPOIB)
		return -EINVAL;

	port->reply = out;
	port->dd.pio_inline_send = record_cnp;
	port->ppd.threshold_event_counter = 0;
	port->ppd.cc_log_idx = 0;
	ibp->rvp.n_pkt_drops = 0;
	for (sl = 0; sl < OPA_MAX_SLS; sl++)
		before[sl] = hfi1_ram_port_ccti(port, sl);

	ibp->sc_to_sl[in->sc] = in->sl;
	ret = feed(port, in, out);
	ibp->sc_to_sl[in->sc] = in->sc;

	out->dropped = ibp->rvp.n_pkt_drops;
	record_becn(&port->ppd, out);
	for (sl = 0; sl < OPA_MAX_SLS; sl++) {
		u16 ccti = hfi1_ram_port_ccti(port, sl);

		if (ccti > before[sl])
			out->raised |= BIT(sl);
		full |= ccti == HFI1_RAM_CCTI_LIMIT;
	}
	/* Below the limit, one packet cannot tell that another came first. */
	if (full)
		hfi1_ram_port_reset_cca(port);
	return ret;
}

const struct hfi1_ram_command hfi1_ram_replay = {
	.name = "replay",
	.request_size = sizeof(struct hfi1_ram_packet),
	.reply_size = sizeof(struct outcome),
	.run = replay,
};
