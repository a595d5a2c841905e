// SPDX-License-Identifier: GPL-2.0
/*
 * Drives the congestion control agent of a port made of RAM, a step at a time.
 * Tables, settings and the log go through mad.c, as a subnet manager's do.
 */

#include <linux/iopoll.h>
#include <linux/kthread.h>
#include <linux/prandom.h>

#include "port.h"

#define NO_WRITE	U64_MAX
#define STORM_SLS	4

enum op {
	/* The timers that these two start wait for OP_TICK. */
	OP_BECN,
	OP_TICK,
	OP_LINK,
	OP_SMP,
	/* These two let the timers run, until the last has stopped. */
	OP_LATE_BECN,
	OP_STORM,
	/* Takes away the table and the settings, as the driver's cleanup does. */
	OP_SHUT_DOWN,
};

struct becn {
	u32 rlid;
	u32 lqpn;
	u32 rqpn;
	u8 qp_type;
};

struct link {
	u32 max_len;
	u16 speed;
	u16 width;
};

/**
 * struct smp - a subnet management packet
 * @attr_mod: its attribute modifier
 * @attr_id: its attribute
 * @skip: the bytes of the answer to leave out of the reply
 * @method: its method
 * @data: the start of its data
 */
struct smp {
	__be32 attr_mod;
	__be16 attr_id;
	u16 skip;
	u8 method;
	u8 data[sizeof(struct opa_congestion_setting_attr)];
};

struct request {
	u16 op;
	u16 sl;
	union {
		struct becn becn;
		struct link link;
		struct smp smp;
		u32 storm_swaps;
	};
};

/**
 * struct reply - the port after a step
 * @gap: what the step wrote to the gap register, or NO_WRITE
 * @period: the bounds on the nanoseconds that it set a timer to, or zeros
 * @queued: a bit for each SL whose timer is queued
 * @ccti: each SL's index
 * @data: part of the answer to an SMP
 */
struct reply {
	u64 gap;
	s64 period[2];
	u64 queued;
	u16 ccti[OPA_MAX_SLS];
	u8 data[128];
};

static struct rvt_qp any_qp = { .ibqp.qp_type = IB_QPT_UD };

/* Hands the driver a CNP for @qp on @sc. */
static void send_becn(struct hfi1_pportdata *ppd, u8 sc, struct rvt_qp *qp)
{
	struct ib_header hdr = {
		.lrh[0] = cpu_to_be16((sc & 0xf) << 12 | HFI1_LRH_BTH),
		.u.oth.bth[0] = cpu_to_be32(IB_OPCODE_CNP << 24),
	};
	struct hfi1_packet packet = {
		.rcd = &container_of(ppd, struct hfi1_ram_port, ppd)->rcd,
		.etype = RHF_RCV_TYPE_IB,
		.rhf = (u64)RHF_RCV_TYPE_IB << RHF_RCV_TYPE_SHIFT |
		       (u64)(sc >> 4) << RHF_DC_INFO_SHIFT,
		.hdr = &hdr,
		.ohdr = &hdr.u.oth,
		.qp = qp,
		.sc = sc,
	};

	guard(rcu)();
	hfi1_cnp_rcv(&packet);
}

static int send_smp(struct hfi1_ram_port *port, const struct smp *smp,
		    struct reply *reply)
{
	struct opa_smp *mad __free(kfree) = kzalloc_objs(*mad, 2);
	struct ib_wc wc = { .slid = port->ppd.lid + 1 };
	u16 pkey_index;
	size_t size;
	int ret;

	if (!mad)
		return -ENOMEM;
	if (smp->skip > OPA_SMP_LID_DATA_SIZE - sizeof(reply->data))
		return -EINVAL;

	port->ppd.pkeys[2] = LIM_MGMT_P_KEY;
	mad->base_version = OPA_MGMT_BASE_VERSION;
	mad->mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED;
	mad->class_version = OPA_SM_CLASS_VERSION;
	mad->method = smp->method;
	mad->attr_id = smp->attr_id;
	mad->attr_mod = smp->attr_mod;
	memcpy(mad->route.lid.data, smp->data, sizeof(smp->data));
	ret = hfi1_process_mad(&port->dd.verbs_dev.rdi.ibdev, 0, 1, &wc, NULL,
			       (struct ib_mad *)&mad[0],
			       (struct ib_mad *)&mad[1], &size, &pkey_index);
	if (!(ret & IB_MAD_RESULT_REPLY) || mad[1].status)
		return -EPROTO;

	memcpy(reply->data, mad[1].route.lid.data + smp->skip,
	       sizeof(reply->data));
	return 0;
}

/* Notes the period that @t was set to since @before, and puts off its expiry. */
static void hold(struct hrtimer *t, ktime_t before, struct reply *reply)
{
	reply->period[0] = ktime_sub(hrtimer_get_expires(t), ktime_get());
	reply->period[1] = ktime_sub(hrtimer_get_expires(t), before);
	hrtimer_start(t, KTIME_MAX / 2, HRTIMER_MODE_ABS);
}

static int step_becn(struct hfi1_pportdata *ppd, const struct request *in,
		     struct reply *reply)
{
	struct rvt_qp *qp __free(kfree) = kzalloc_obj(*qp);
	u8 sc = in->sl % OPA_MAX_SCS;
	ktime_t before;
	int sl;

	if (!qp)
		return -ENOMEM;
	qp->ibqp.qp_type = in->becn.qp_type;
	qp->ibqp.qp_num = in->becn.lqpn;
	qp->remote_qpn = in->becn.rqpn;
	qp->remote_ah_attr.type = RDMA_AH_ATTR_TYPE_OPA;
	rdma_ah_set_dlid(&qp->remote_ah_attr, in->becn.rlid);

	/* A new timer is pinned to this CPU, so it cannot fire meanwhile. */
	guard(irqsave)();
	before = ktime_get();
	ppd->ibport_data.sc_to_sl[sc] = in->sl;
	send_becn(ppd, sc, qp);
	ppd->ibport_data.sc_to_sl[sc] = sc;
	for (sl = 0; sl < OPA_MAX_SLS; sl++) {
		struct hrtimer *t = &ppd->cca_timer[sl].hrtimer;

		if (hrtimer_is_queued(t) &&
		    hrtimer_get_expires(t) != KTIME_MAX / 2)
			hold(t, before, reply);
	}
	return 0;
}

static void step_tick(struct hrtimer *t, struct reply *reply)
{
	ktime_t before;

	if (!hrtimer_cancel(t))
		return;

	guard(irqsave)();
	before = ktime_get();
	hrtimer_set_expires(t, before);
	if (ACCESS_PRIVATE(t, function)(t) == HRTIMER_RESTART)
		hold(t, before, reply);
}

static bool timers_stopped(struct hfi1_pportdata *ppd)
{
	int sl;

	for (sl = 0; sl < OPA_MAX_SLS; sl++)
		if (hrtimer_active(&ppd->cca_timer[sl].hrtimer))
			return false;
	return true;
}

static int settle(struct hfi1_pportdata *ppd)
{
	bool stopped;

	return read_poll_timeout(timers_stopped, stopped, stopped,
				 USEC_PER_MSEC, 60 * USEC_PER_SEC, false, ppd);
}

/* Does what another CPU may do between a callback's end and its timer's. */
static enum hrtimer_restart tick_then_becn(struct hrtimer *t)
{
	struct cca_timer *timer = container_of(t, struct cca_timer, hrtimer);
	struct hrtimer *other = &timer->ppd->cca_timer[timer->sl ^ 1].hrtimer;
	enum hrtimer_restart ret;

	ACCESS_PRIVATE(t, function) = ACCESS_PRIVATE(other, function);
	ret = ACCESS_PRIVATE(t, function)(t);
	send_becn(timer->ppd, timer->sl, &any_qp);
	return ret;
}

static int late_becn(struct hfi1_pportdata *ppd, u8 sl)
{
	hrtimer_update_function(&ppd->cca_timer[sl].hrtimer, tick_then_becn);
	send_becn(ppd, sl, &any_qp);
	return settle(ppd);
}

/* Sends bursts, with pauses in which a timer may reach its last tick. */
static int storm_thread(void *ppd)
{
	struct rnd_state seed;
	u32 random;
	int i;

	prandom_seed_state(&seed, raw_smp_processor_id());
	while (!kthread_should_stop()) {
		random = prandom_u32_state(&seed);
		for (i = 0; i <= random % 16; i++)
			send_becn(ppd, (random >> 8) % STORM_SLS, &any_qp);
		fsleep(20 + (random >> 16) % 2048);
	}
	return 0;
}

/* Swaps tables of 2 to 16 entries, reads the log and changes the link. */
static int manage(struct hfi1_ram_port *port, u32 round, struct reply *reply)
{
	const struct smp table = {
		.attr_mod = cpu_to_be32(1 << OPA_AM_NBLK_SHIFT),
		.attr_id = OPA_ATTRIB_ID_CONGESTION_CONTROL_TABLE,
		.method = IB_MGMT_METHOD_SET,
		.data = { 0, 1 + round % 15 },
	};
	static const struct smp log = {
		.attr_id = OPA_ATTRIB_ID_HFI_CONGESTION_LOG,
		.method = IB_MGMT_METHOD_GET,
	};

	port->ppd.link_width_active = BIT(round % 4);
	return send_smp(port, &log, reply) ?: send_smp(port, &table, reply);
}

static int storm(struct hfi1_ram_port *port, u32 swaps, struct reply *reply)
{
	struct task_struct **threads __free(kfree) =
		kzalloc_objs(*threads, nr_cpu_ids);
	int cpu, ret = 0;
	u32 round;

	if (!threads)
		return -ENOMEM;

	for_each_online_cpu(cpu) {
		threads[cpu] = kthread_run_on_cpu(storm_thread, &port->ppd, cpu,
						  "hfi1_becn/%u");
		ret = ret ?: PTR_ERR_OR_ZERO(threads[cpu]);
	}
	for (round = 0; round < swaps && !ret; round++) {
		ret = manage(port, round, reply);
		fsleep(500);
	}
	for (cpu = 0; cpu < nr_cpu_ids; cpu++)
		if (!IS_ERR_OR_NULL(threads[cpu]))
			kthread_stop(threads[cpu]);
	return ret ?: settle(&port->ppd);
}

static int step(struct hfi1_ram_port *port, const struct request *in,
		struct reply *reply)
{
	struct hfi1_pportdata *ppd = &port->ppd;

	/* Only a BECN can name an SL that does not exist. */
	if (in->sl > (in->op == OP_BECN ? U8_MAX : OPA_MAX_SLS - 1))
		return -EINVAL;

	switch (in->op) {
	case OP_BECN:
		return step_becn(ppd, in, reply);
	case OP_TICK:
		step_tick(&ppd->cca_timer[in->sl].hrtimer, reply);
		return 0;
	case OP_LINK:
		ppd->ibmaxlen = in->link.max_len;
		ppd->link_speed_active = in->link.speed;
		ppd->link_width_active = in->link.width;
		return 0;
	case OP_SMP:
		return send_smp(port, &in->smp, reply);
	case OP_LATE_BECN:
		return late_becn(ppd, in->sl);
	case OP_STORM:
		return storm(port, in->storm_swaps, reply);
	case OP_SHUT_DOWN:
		/* No timer runs, and the caller has the port to itself. */
		kfree(rcu_replace_pointer(ppd->cc_state, NULL, true));
		return 0;
	default:
		return -EINVAL;
	}
}

static int run(struct hfi1_ram_port *port, const void *request, void *reply)
{
	struct reply *out = reply;
	int sl, ret;

	/* This turns interrupts off, where cca_timer_lock would then sleep. */
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return -EOPNOTSUPP;

	write_csr(&port->dd, SEND_STATIC_RATE_CONTROL, NO_WRITE);
	ret = step(port, request, out);
	out->gap = read_csr(&port->dd, SEND_STATIC_RATE_CONTROL);
	for (sl = 0; sl < OPA_MAX_SLS; sl++) {
		out->ccti[sl] = hfi1_ram_port_ccti(port, sl);
		if (hrtimer_is_queued(&port->ppd.cca_timer[sl].hrtimer))
			out->queued |= BIT(sl);
	}
	return ret;
}

const struct hfi1_ram_command hfi1_ram_cca = {
	.name = "cca",
	.request_size = sizeof(struct request),
	.reply_size = sizeof(struct reply),
	.run = run,
};
