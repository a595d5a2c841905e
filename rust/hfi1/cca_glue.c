// SPDX-License-Identifier: GPL-2.0
/*
 * The parts of the congestion control agent that need hfi.h, or the kernel's
 * inline functions.
 */

#include "../hfi.h"

void hfi1_cca_init(struct hfi1_pportdata *ppd)
{
	struct hfi1_cca *cca = &ppd->cca;

	/* Rust takes these lengths on trust. */
	BUILD_BUG_ON(ARRAY_SIZE(ppd->threshold_cong_event_map) != 4);
	BUILD_BUG_ON(ARRAY_SIZE(ppd->cc_events) != OPA_CONG_LOG_ELEMS);

	memset(cca, 0, sizeof(*cca));
	cca->state = &ppd->cc_state;
	cca->max_len = &ppd->ibmaxlen;
	cca->speed = &ppd->link_speed_active;
	cca->width = &ppd->link_width_active;
	cca->log.sl_map = ppd->threshold_cong_event_map;
	cca->log.count = &ppd->threshold_event_counter;
	cca->log.next = &ppd->cc_log_idx;
	cca->log.events = ppd->cc_events;
}

void hfi1_cca_write_gap(struct hfi1_cca *cca, u64 gap)
{
	write_csr(ppd_from_cca(cca)->dd, SEND_STATIC_RATE_CONTROL,
		  gap << SEND_STATIC_RATE_CONTROL_CSR_SRC_RELOAD_SHIFT);
}

void hfi1_cca_start_timer(struct hfi1_cca *cca, u8 sl, u32 ns)
{
	hrtimer_start(&ppd_from_cca(cca)->cca_timer[sl].hrtimer,
		      ns_to_ktime(ns), HRTIMER_MODE_REL_PINNED);
}

/* Interrupts are off already, unless PREEMPT_RT has made the lock sleep. */
enum hrtimer_restart hfi1_cca_timer_fn(struct hrtimer *t)
{
	struct cca_timer *timer = container_of(t, struct cca_timer, hrtimer);
	struct hfi1_pportdata *ppd = timer->ppd;
	s64 ns;

	guard(rcu)();
	guard(spinlock)(&ppd->cca_timer_lock);
	ns = hfi1_rust_cca_tick(&ppd->cca, timer->sl);
	if (unlikely(ns < 0))
		return HRTIMER_NORESTART;
	/* The timer's clock is CLOCK_MONOTONIC. */
	hrtimer_forward(t, ktime_get(), ns_to_ktime(ns));
	return HRTIMER_RESTART;
}

unsigned long hfi1_cca_lock(struct hfi1_cca *cca)
	__acquires(&ppd_from_cca(cca)->cca_timer_lock)
{
	unsigned long flags;

	spin_lock_irqsave(&ppd_from_cca(cca)->cca_timer_lock, flags);
	return flags;
}

void hfi1_cca_unlock(struct hfi1_cca *cca, unsigned long flags)
	__releases(&ppd_from_cca(cca)->cca_timer_lock)
{
	spin_unlock_irqrestore(&ppd_from_cca(cca)->cca_timer_lock, flags);
}

unsigned long hfi1_cca_lock_log(struct hfi1_cca *cca)
	__acquires(&ppd_from_cca(cca)->cc_log_lock)
{
	unsigned long flags;

	spin_lock_irqsave(&ppd_from_cca(cca)->cc_log_lock, flags);
	return flags;
}

void hfi1_cca_unlock_log(struct hfi1_cca *cca, unsigned long flags)
	__releases(&ppd_from_cca(cca)->cc_log_lock)
{
	spin_unlock_irqrestore(&ppd_from_cca(cca)->cc_log_lock, flags);
}
