/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What C and Rust share of the QoS receive-side map.
 */

#ifndef _HFI1_RUST_QOS_H
#define _HFI1_RUST_QOS_H

#include <linux/types.h>

/**
 * struct hfi1_qos_queues - the kernel receive queues that the user asked for
 * @per_vl: the number of queues for each VL, from VL 0
 * @given: the length of @per_vl
 * @vls: the number of data VLs
 * @contexts: the number of kernel receive contexts, less the control context
 */
struct hfi1_qos_queues {
	const u32 *per_vl;
	u32 given;
	u32 vls;
	u32 contexts;
};

/**
 * struct hfi1_qos_rule - how the chip indexes the map
 * @entries: the number of entries taken, or 0 for no QoS
 * @sc_width: the number of bits taken from the SC
 * @qpn_width: the number of bits taken from the QPN, from bit 1 up
 * @qos_shift: rdmavt allocates QPNs 1 << @qos_shift apart
 */
struct hfi1_qos_rule {
	u32 entries;
	u8 sc_width;
	u8 qpn_width;
	u8 qos_shift;
};

/* In Rust. */
u32 hfi1_rust_qos_entries(const struct hfi1_qos_queues *queues);
struct hfi1_qos_rule hfi1_rust_qos_map(const struct hfi1_qos_queues *queues,
				       u8 first_context, u8 *table, size_t size,
				       size_t used);

#endif /* _HFI1_RUST_QOS_H */
