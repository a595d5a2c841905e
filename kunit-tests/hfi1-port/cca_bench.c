// SPDX-License-Identifier: GPL-2.0
/*
 * Times the reaction to a BECN, and the decay. Under QEMU's -icount a
 * nanosecond is an instruction.
 */

#include "packet.h"

#define CALLS 1000

/**
 * struct times - nanoseconds for CALLS calls, less the loop
 * @rising: of the ECN slow path, each of which raises the index
 * @saturated: of the same, at the limit
 * @logged: of the same, at the limit and above the threshold
 * @becn_floor: of nothing but the lock and a look at the timer
 * @decay: of the timer's callback, each of which lowers the index
 * @decay_floor: of nothing but the lock, the register write and the forwarding
 */
struct times {
	u64 rising;
	u64 saturated;
	u64 logged;
	u64 becn_floor;
	u64 decay;
	u64 decay_floor;
};

typedef bool (*becn_fn)(struct rvt_qp *qp, struct hfi1_packet *packet,
			bool prescan);
typedef enum hrtimer_restart (*tick_fn)(struct hrtimer *t);

static bool no_becn(struct rvt_qp *qp, struct hfi1_packet *packet, bool prescan)
{
	return false;
}

static bool becn_floor(struct rvt_qp *qp, struct hfi1_packet *packet,
		       bool prescan)
{
	struct hfi1_pportdata *ppd = packet->rcd->ppd;

	guard(spinlock_irqsave)(&ppd->cca_timer_lock);
	return hrtimer_is_queued(&ppd->cca_timer[0].hrtimer);
}

static enum hrtimer_restart no_tick(struct hrtimer *t)
{
	return HRTIMER_RESTART;
}

static enum hrtimer_restart tick_floor(struct hrtimer *t)
{
	struct cca_timer *timer = container_of(t, struct cca_timer, hrtimer);

	guard(spinlock)(&timer->ppd->cca_timer_lock);
	write_csr(timer->ppd->dd, SEND_STATIC_RATE_CONTROL, 0);
	hrtimer_forward(t, ktime_get(), 1024 * U16_MAX);
	return HRTIMER_RESTART;
}

static noinline u64 time_becns(becn_fn fn, struct hfi1_ram_arrival *a)
{
	u64 start = ktime_get_ns();
	int i;

	OPTIMIZER_HIDE_VAR(fn);
	for (i = 0; i < CALLS; i++)
		fn(&a->qp, &a->packet, a->prescan);
	return ktime_get_ns() - start;
}

static noinline u64 time_ticks(tick_fn fn, struct hrtimer *t)
{
	u64 start = ktime_get_ns();
	int i;

	OPTIMIZER_HIDE_VAR(fn);
	for (i = 0; i < CALLS; i++) {
		/* It has just expired, so forwarding it does the usual work. */
		hrtimer_set_expires(t, start);
		fn(t);
	}
	return ktime_get_ns() - start;
}

/* Fails unless the index of SL 0 shows that the calls did their work. */
static int measure(struct hfi1_ram_port *port, struct hfi1_ram_arrival *a,
		   struct times *times)
{
	struct hrtimer *t = &port->ppd.cca_timer[0].hrtimer;
	struct opa_congestion_setting_entry_shadow *setting;
	struct cc_state *state;
	u64 loop;

	guard(rcu)();
	guard(irqsave)();
	state = get_cc_state(&port->ppd);
	state->cct.ccti_limit = 1 + CALLS;
	setting = &state->cong_setting.entries[0];
	setting->ccti_min = 0;
	setting->trigger_threshold = 0;

	/* The first BECN starts the timer. */
	hfi1_process_ecn_slowpath(&a->qp, &a->packet, a->prescan);
	loop = time_becns(no_becn, a);
	times->rising = time_becns(hfi1_process_ecn_slowpath, a) - loop;
	if (hfi1_ram_port_ccti(port, 0) != state->cct.ccti_limit)
		return -EPROTO;
	times->saturated = time_becns(hfi1_process_ecn_slowpath, a) - loop;
	setting->trigger_threshold = 1;
	times->logged = time_becns(hfi1_process_ecn_slowpath, a) - loop;
	times->becn_floor = time_becns(becn_floor, a) - loop;

	hrtimer_try_to_cancel(t);
	loop = time_ticks(no_tick, t);
	times->decay = time_ticks(ACCESS_PRIVATE(t, function), t) - loop;
	times->decay_floor = time_ticks(tick_floor, t) - loop;
	return hfi1_ram_port_ccti(port, 0) == 1 ? 0 : -EPROTO;
}

/* The request is a packet with a BECN on SL 0. */
static int bench(struct hfi1_ram_port *port, const void *request, void *reply)
{
	struct hfi1_ram_arrival *a __free(kfree) = kzalloc_obj(*a);

	/* This turns interrupts off, where cca_timer_lock would then sleep. */
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return -EOPNOTSUPP;
	if (!a)
		return -ENOMEM;
	hfi1_ram_port_reset_cca(port);
	return hfi1_ram_arrive(port, request, a) ?: measure(port, a, reply);
}

const struct hfi1_ram_command hfi1_ram_cca_bench = {
	.name = "cca_bench",
	.request_size = sizeof(struct hfi1_ram_packet),
	.reply_size = sizeof(struct times),
	.run = bench,
};
