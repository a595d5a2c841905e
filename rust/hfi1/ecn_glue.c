// SPDX-License-Identifier: GPL-2.0
/*
 * The driver's ECN entry points, which hand Rust what it needs of the port, and
 * the PIO send that Rust calls back.
 */

#include "../hfi.h"
#include "../qp.h"
#include "../trace.h"
#include "ecn.h"

static_assert(RHF_RCV_TYPE_BYPASS == 4 && RHF_DC_INFO_SHIFT == 27,
	      "boundary/ecn.rs has these values");
static_assert(PBC_DC_INFO == 1 << 30 && PBC_PACKET_BYPASS == 1 << 28 &&
	      PBC_INSERT_BYPASS_ICRC == 1 << 24 && PBC_LENGTH_DWS_SMASK == 0xfff,
	      "cnp.rs has these values");

bool hfi1_process_ecn_slowpath(struct rvt_qp *qp, struct hfi1_packet *pkt,
			       bool prescan)
{
	struct hfi1_pportdata *ppd = pkt->rcd->ppd;

	return hfi1_rust_ecn(qp, pkt, &ppd->cca, ppd->ibport_data.sc_to_sl,
			     ppd->lid, prescan);
}

void hfi1_cnp_rcv(struct hfi1_packet *packet)
{
	struct hfi1_pportdata *ppd = packet->rcd->ppd;
	struct hfi1_ibport *ibp = &ppd->ibport_data;

	if (!hfi1_rust_cnp_rcv(packet->qp, packet, &ppd->cca, ibp->sc_to_sl))
		ibp->rvp.n_pkt_drops++;
}

bool hfi1_early_cnp_rcv(struct rvt_qp *qp, struct hfi1_packet *packet)
{
	struct hfi1_pportdata *ppd = packet->rcd->ppd;

	/* rcv_hdrerr() sets packet->grh only when there is a GRH. */
	if (ib_get_lnh(packet->hdr) != HFI1_LRH_GRH)
		packet->grh = NULL;
	return hfi1_rust_early_cnp_rcv(qp, packet, &ppd->cca,
				       ppd->ibport_data.sc_to_sl);
}

u64 hfi1_ecn_gid_prefix(struct hfi1_cca *cca)
{
	return be64_to_cpu(ppd_from_cca(cca)->ibport_data.rvp.gid_prefix);
}

u64 hfi1_ecn_guid(struct hfi1_cca *cca)
{
	return ppd_from_cca(cca)->guids[HFI1_PORT_GUID_INDEX];
}

/* The tracepoint wants a whole header, which Rust has no need to build. */
static void trace_reply(struct hfi1_devdata *dd, u8 sc5,
			const struct hfi1_ecn_reply *reply)
{
	struct hfi1_opa_header opah = {
		.hdr_type = reply->pbc & PBC_PACKET_BYPASS ? HFI1_PKT_TYPE_16B :
							     HFI1_PKT_TYPE_9B,
	};

	memcpy(&opah.opah, reply->hdr,
	       min(reply->dwords * sizeof(u32), sizeof(opah.opah)));
	trace_pio_output_ibhdr(dd, &opah, sc5);
}

/*
 * The allocation disables preemption and the copy enables it, so the two stay
 * in one function. @plain is a constant: there is no static rate and no tracer.
 */
static __always_inline void send(struct rvt_qp *qp, u32 sc5,
				 const struct hfi1_ecn_reply *reply, bool plain)
{
	struct hfi1_devdata *dd = dd_from_ibdev(qp->ibqp.device);
	u8 vl = sc_to_vlt(dd, sc5 % OPA_MAX_SCS);
	struct send_context *sc = qp_vl_to_send_context(dd, qp, vl);
	u32 dwords = reply->pbc & PBC_LENGTH_DWS_SMASK;
	struct pio_buf *pbuf;
	u64 pbc;

	if (unlikely(!sc))
		return;
	pbuf = sc_buffer_alloc(sc, dwords, NULL, NULL);
	if (unlikely(!pbuf || IS_ERR(pbuf)))
		return;

	dd = pbuf->sc->dd;
	if (plain) {
		pbc = create_full_rate_pbc(reply->pbc, vl, 0);
	} else {
		pbc = create_pbc(&dd->pport[qp->port_num - 1], reply->pbc,
				 qp->srate_mbps, vl, dwords);
		if (trace_pio_output_ibhdr_enabled())
			trace_reply(dd, sc5, reply);
	}
	dd->pio_inline_send(dd, pbuf, pbc, reply->hdr, reply->dwords);
}

static noinline void send_paced_or_traced(struct rvt_qp *qp, u32 sc5,
					  const struct hfi1_ecn_reply *reply)
{
	send(qp, sc5, reply, false);
}

void hfi1_ecn_send(struct rvt_qp *qp, u32 sc5,
		   const struct hfi1_ecn_reply *reply)
{
	if (trace_pio_output_ibhdr_enabled() || unlikely(qp->srate_mbps > 0))
		send_paced_or_traced(qp, sc5, reply);
	else
		send(qp, sc5, reply, true);
}
