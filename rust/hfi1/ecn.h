/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What C and Rust share of the ECN path.
 */

#ifndef _HFI1_RUST_ECN_H
#define _HFI1_RUST_ECN_H

#include <rdma/rdmavt_qp.h>

#include "../rx_packet.h"

struct hfi1_pportdata;

/* In Rust. The caller holds the RCU read lock. */
bool hfi1_rust_ecn(struct rvt_qp *qp, const struct hfi1_packet *packet,
		   struct hfi1_pportdata *ppd, const u8 *sc_to_sl, u32 lid,
		   bool prescan);
bool hfi1_rust_cnp_rcv(struct rvt_qp *qp, const struct hfi1_packet *packet,
		       struct hfi1_pportdata *ppd, const u8 *sc_to_sl);
bool hfi1_rust_early_cnp_rcv(struct rvt_qp *qp,
			     const struct hfi1_packet *packet,
			     struct hfi1_pportdata *ppd, const u8 *sc_to_sl);

/* In C. */
u64 hfi1_ecn_gid_prefix(struct hfi1_pportdata *ppd);
u64 hfi1_ecn_guid(struct hfi1_pportdata *ppd);
void hfi1_ecn_send(struct rvt_qp *qp, u32 sc5, u32 pbc, const void *hdr,
		   size_t hdr_dwords);
void process_becn(struct hfi1_pportdata *ppd, u8 sl, u32 rlid, u32 lqpn,
		  u32 rqpn, u8 svc_type);

#endif /* _HFI1_RUST_ECN_H */
