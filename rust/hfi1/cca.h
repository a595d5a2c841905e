/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What C and Rust share of a port's congestion control agent (CCA).
 */

#ifndef _HFI1_RUST_CCA_H
#define _HFI1_RUST_CCA_H

#include <linux/hrtimer_types.h>
#include <linux/types.h>

struct hfi1_devdata;
struct hfi1_pportdata;

#include "../mad.h"

/**
 * struct hfi1_cca_census - how the indices of a port's SLs are spread
 * @highest: the highest index
 * @sls_at: for each index above 0, the number of SLs that are at it. Its length
 *	is CC_TABLE_SHADOW_MAX, rounded up to a power of two.
 */
struct hfi1_cca_census {
	u32 highest;
	u8 sls_at[2048];
};

/**
 * struct hfi1_cca_log - where the port keeps its threshold log for mad.c
 * @sl_map: one bit for each SL that has been logged
 * @count: the number of events
 * @next: the element of @events that is written next
 * @events: a ring of OPA_CONG_LOG_ELEMS
 *
 * The port's cc_log_lock protects all four.
 */
struct hfi1_cca_log {
	u8 *sl_map;
	u16 *count;
	int *next;
	struct opa_hfi1_cong_log_event_internal *events;
};

/**
 * struct hfi1_cca - a port's congestion control agent
 * @state: the subnet manager's table and settings
 * @max_len: the length of the port's largest packet
 * @speed: the link's active speed
 * @width: the link's active width
 * @log: the threshold log
 * @throttle: each SL's index in bits 10:0, and whether its timer is armed
 * @census: a summary of @throttle
 *
 * The pointers lead into the port that holds the agent, and never change after
 * hfi1_cca_init(). The rest starts as zeros, and only Rust changes it, under
 * the port's cca_timer_lock.
 */
struct hfi1_cca {
	struct cc_state __rcu **state;
	const u32 *max_len;
	const u16 *speed;
	const u16 *width;
	struct hfi1_cca_log log;
	u32 throttle[OPA_MAX_SLS];
	struct hfi1_cca_census census;
};

/* In C. */
void hfi1_cca_init(struct hfi1_pportdata *ppd);
void hfi1_cca_write_gap(struct hfi1_cca *cca, u64 gap);
void hfi1_cca_start_timer(struct hfi1_cca *cca, u8 sl, u32 ns);
enum hrtimer_restart hfi1_cca_timer_fn(struct hrtimer *t);
unsigned long hfi1_cca_lock(struct hfi1_cca *cca);
void hfi1_cca_unlock(struct hfi1_cca *cca, unsigned long flags);
unsigned long hfi1_cca_lock_log(struct hfi1_cca *cca);
void hfi1_cca_unlock_log(struct hfi1_cca *cca, unsigned long flags);

/* In Rust. The caller holds the RCU read lock and cca_timer_lock. */
s64 hfi1_rust_cca_tick(struct hfi1_cca *cca, u8 sl);

#endif /* _HFI1_RUST_CCA_H */
