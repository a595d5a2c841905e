/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What C and Rust share of the ECN path.
 */

#ifndef _HFI1_RUST_ECN_H
#define _HFI1_RUST_ECN_H

#include <rdma/rdmavt_qp.h>

#include "../rx_packet.h"

struct hfi1_cca;

/**
 * struct hfi1_ecn_reply - a packet that is all headers
 * @pbc: the PBC's flags and length
 * @dwords: the length of @hdr
 * @hdr: the headers
 */
struct hfi1_ecn_reply {
	u32 pbc;
	u32 dwords;
	u8 hdr[];
} __packed;

/* In Rust. The caller holds the RCU read lock. @cca stands for the port. */
bool hfi1_rust_ecn(struct rvt_qp *qp, const struct hfi1_packet *packet,
		   struct hfi1_cca *cca, const u8 *sc_to_sl, u32 lid,
		   bool prescan);
bool hfi1_rust_cnp_rcv(struct rvt_qp *qp, const struct hfi1_packet *packet,
		       struct hfi1_cca *cca, const u8 *sc_to_sl);
bool hfi1_rust_early_cnp_rcv(struct rvt_qp *qp,
			     const struct hfi1_packet *packet,
			     struct hfi1_cca *cca, const u8 *sc_to_sl);

/* In C. */
u64 hfi1_ecn_gid_prefix(struct hfi1_cca *cca);
u64 hfi1_ecn_guid(struct hfi1_cca *cca);
void hfi1_ecn_send(struct rvt_qp *qp, u32 sc5,
		   const struct hfi1_ecn_reply *reply);

#endif /* _HFI1_RUST_ECN_H */
