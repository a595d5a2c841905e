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
	cca->log.sl_map = ppd->threshold_cong_event_map;
	cca->log.count = &ppd->threshold_event_counter;
	cca->log.next = &ppd->cc_log_idx;
	cca->log.events = ppd->cc_events;
}

static void write_gap(struct hfi1_pportdata *ppd, s64 gap)
{
	if (gap >= 0)
		write_csr(ppd->dd, SEND_STATIC_RATE_CONTROL,
			  gap << SEND_STATIC_RATE_CONTROL_CSR_SRC_RELOAD_SHIFT);
}

/* Takes a BECN under the lock, and returns the new throttle of @sl. */
u32 hfi1_cca_raise(struct hfi1_cca *cca, u8 sl)
{
	struct hfi1_pportdata *ppd = ppd_from_cca(cca);
	struct hfi1_cca_step step;

	guard(spinlock_irqsave)(&ppd->cca_timer_lock);
	step = hfi1_rust_cca_becn(cca, sl, ppd->ibmaxlen,
				  ppd->link_speed_active,
				  ppd->link_width_active);
	if (unlikely(step.timer_ns >= 0))
		hrtimer_start(&ppd->cca_timer[sl].hrtimer,
			      ns_to_ktime(step.timer_ns),
			      HRTIMER_MODE_REL_PINNED);
	write_gap(ppd, step.gap);
	return cca->throttle[sl];
}

enum hrtimer_restart hfi1_cca_timer_fn(struct hrtimer *t)
{
	struct cca_timer *timer = container_of(t, struct cca_timer, hrtimer);
	struct hfi1_pportdata *ppd = timer->ppd;
	struct hfi1_cca_step step;

	guard(rcu)();
	guard(spinlock_irqsave)(&ppd->cca_timer_lock);
	step = hfi1_rust_cca_tick(&ppd->cca, timer->sl, ppd->ibmaxlen,
				  ppd->link_speed_active,
				  ppd->link_width_active);
	write_gap(ppd, step.gap);
	if (step.timer_ns < 0)
		return HRTIMER_NORESTART;
	hrtimer_forward_now(t, ns_to_ktime(step.timer_ns));
	return HRTIMER_RESTART;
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
