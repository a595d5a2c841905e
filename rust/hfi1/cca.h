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
	u16 highest;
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
 * @log: the threshold log
 * @throttle: each SL's index in bits 15:0, and whether its timer is armed
 * @census: a summary of @throttle
 *
 * The pointers lead into the port that holds the agent, and never change after
 * hfi1_cca_init(). The rest starts as zeros, and only Rust changes it, under
 * the port's cca_timer_lock.
 */
struct hfi1_cca {
	struct cc_state __rcu **state;
	struct hfi1_cca_log log;
	u32 throttle[OPA_MAX_SLS];
	struct hfi1_cca_census census;
};

/**
 * struct hfi1_cca_step - what C is to do after a BECN or a tick
 * @gap: the value for the gap register, or -1 for no write
 * @timer_ns: the time to the SL's next tick, or -1 to set no timer
 */
struct hfi1_cca_step {
	s64 gap;
	s64 timer_ns;
};

/* In C. */
void hfi1_cca_init(struct hfi1_pportdata *ppd);
u32 hfi1_cca_raise(struct hfi1_cca *cca, u8 sl);
enum hrtimer_restart hfi1_cca_timer_fn(struct hrtimer *t);
unsigned long hfi1_cca_lock_log(struct hfi1_cca *cca);
void hfi1_cca_unlock_log(struct hfi1_cca *cca, unsigned long flags);

/* In Rust. The caller holds the RCU read lock and cca_timer_lock. */
struct hfi1_cca_step hfi1_rust_cca_becn(struct hfi1_cca *cca, u8 sl,
					u32 max_len, u16 speed, u16 width);
struct hfi1_cca_step hfi1_rust_cca_tick(struct hfi1_cca *cca, u8 sl,
					u32 max_len, u16 speed, u16 width);

#endif /* _HFI1_RUST_CCA_H */
