// SPDX-License-Identifier: GPL-2.0
/*
 * Builds a port out of RAM, with the driver's own set-up code wherever that
 * runs without a chip.
 */

#include <linux/vmalloc.h>

#include "port.h"

/* The registers, the PIO buffers, and their start-of-packet alias. */
#define BAR_PAGES (PFN_DOWN(TXE_PIO_SEND + TXE_PIO_SIZE / 2) + 1)

/*
 * Of those 48 MiB, only the first pages of the receive and send blocks are
 * ever read back. The rest is one page, mapped over and over.
 */
enum { PAGE_RXE, PAGE_TXE, PAGE_REST };
#define PAGES_ORDER 2

#define SHADOW_RING_SIZE 4

static int map_bar(struct hfi1_ram_port *port)
{
	struct hfi1_devdata *dd = &port->dd;
	struct page **map;
	int i;

	port->pages = alloc_pages(GFP_KERNEL | __GFP_ZERO, PAGES_ORDER);
	if (!port->pages)
		return -ENOMEM;

	map = kvmalloc_objs(*map, BAR_PAGES);
	if (!map)
		return -ENOMEM;
	for (i = 0; i < BAR_PAGES; i++)
		map[i] = port->pages + PAGE_REST;
	map[PFN_DOWN(RXE)] = port->pages + PAGE_RXE;
	map[PFN_DOWN(TXE)] = port->pages + PAGE_TXE;
	dd->kregbase1 = (u8 __force __iomem *)vmap(map, BAR_PAGES, VM_MAP,
						   PAGE_KERNEL);
	kvfree(map);
	if (!dd->kregbase1)
		return -ENOMEM;

	dd->base2_start = RCV_ARRAY;
	dd->kregbase2 = dd->kregbase1 + dd->base2_start;
	dd->piobase = dd->kregbase1 + TXE_PIO_SEND;
	dd->flags |= HFI1_PRESENT;
	return 0;
}

static int add_send_contexts(struct hfi1_ram_port *port)
{
	struct hfi1_devdata *dd = &port->dd;
	u8 per_vl[HFI1_MAX_VLS_SUPPORTED];
	int i;

	spin_lock_init(&dd->pio_map_lock);
	dd->pio_inline_send = pio_copy;
	dd->kernel_send_context = kzalloc_objs(*dd->kernel_send_context,
					       ARRAY_SIZE(port->sc));
	if (!dd->kernel_send_context)
		return -ENOMEM;

	for (i = 0; i < ARRAY_SIZE(port->sc); i++) {
		struct send_context *sc = &port->sc[i];

		sc->sr_size = SHADOW_RING_SIZE;
		sc->sr = kzalloc_objs(*sc->sr, sc->sr_size);
		sc->buffers_allocated = alloc_percpu(u32);
		if (!sc->sr || !sc->buffers_allocated)
			return -ENOMEM;

		spin_lock_init(&sc->alloc_lock);
		spin_lock_init(&sc->credit_ctrl_lock);
		sc->dd = dd;
		sc->sw_index = i;
		sc->flags = SCF_ENABLED;
		sc->base_addr = dd->piobase;
		sc->size = PAGE_SIZE;
		sc->credits = sc->size / PIO_BLOCK_SIZE;
		/* No chip returns credits, so they all come back in advance. */
		sc->alloc_free = LONG_MAX;
		dd->kernel_send_context[i] = sc;
	}
	dd->vld[15].sc = &port->sc[0];
	dd->vld[0].sc = &port->sc[1];

	memset(per_vl, 2, sizeof(per_vl));
	return pio_map_init(dd, 0, ARRAY_SIZE(per_vl), per_vl);
}

static int init_link(struct hfi1_ram_port *port)
{
	struct hfi1_pportdata *ppd = &port->ppd;
	struct hfi1_ibport *ibp = &ppd->ibport_data;
	u8 *sc2vl = (u8 *)port->dd.sc2vl;
	struct cc_state *cc_state;
	int i;

	hfi1_init_pportdata(&port->pdev, ppd, &port->dd, 0, 1);
	ppd->link_speed_active = OPA_LINK_SPEED_25G;
	ppd->link_width_active = OPA_LINK_WIDTH_4X;
	ppd->current_egress_rate = active_egress_rate(ppd);
	ppd->ibmaxlen = 4224;
	ppd->guids[HFI1_PORT_GUID_INDEX] = 0x0011750100000001;
	ibp->rvp.gid_prefix = IB_DEFAULT_GID_PREFIX;
	spin_lock_init(&ibp->rvp.lock);

	seqlock_init(&port->dd.sc2vl_lock);
	for (i = 0; i < OPA_MAX_SCS; i++) {
		ibp->sc_to_sl[i] = i;
		sc2vl[i] = i < HFI1_MAX_VLS_SUPPORTED || i == 15 ? i : 0;
	}

	/* Nothing else sees the port yet. */
	cc_state = rcu_dereference_protected(ppd->cc_state, true);
	if (!cc_state)
		return -ENOMEM;
	cc_state->cct.ccti_limit = HFI1_RAM_CCTI_LIMIT;
	for (i = 0; i <= HFI1_RAM_CCTI_LIMIT; i++)
		cc_state->cct.entries[i].entry = i;
	for (i = 0; i < OPA_MAX_SLS; i++) {
		cc_state->cong_setting.entries[i].ccti_increase = 1;
		cc_state->cong_setting.entries[i].trigger_threshold = 1;
		cc_state->cong_setting.entries[i].ccti_timer = U16_MAX;
		/* A timer lowers only an index that is above its minimum. */
		cc_state->cong_setting.entries[i].ccti_min = U8_MAX;
	}
	return 0;
}

/* Returns a new port, or NULL if memory has run out. */
struct hfi1_ram_port *hfi1_ram_port_create(void)
{
	struct hfi1_ram_port *port = kvzalloc_obj(*port);
	struct hfi1_devdata *dd;

	if (!port)
		return NULL;

	dd = &port->dd;
	port->pdev.dev.init_name = "ram";
	dd->pcidev = &port->pdev;
	dd->verbs_dev.rdi.ibdev.dev.init_name = "hfi1_ram";
	dd->pport = &port->ppd;
	dd->num_pports = 1;

	port->rcd.dd = dd;
	port->rcd.ppd = &port->ppd;
	port->rcd.ctxt = HFI1_CTRL_CTXT + 1;
	INIT_LIST_HEAD(&port->rcd.qp_wait_list);
	dd->rcd = kmalloc_obj(*dd->rcd);
	if (dd->rcd)
		dd->rcd[0] = &port->rcd;

	/* The link comes first, as destruction cancels its timers. */
	if (init_link(port) || !dd->rcd || map_bar(port) ||
	    add_send_contexts(port)) {
		hfi1_ram_port_destroy(port);
		return NULL;
	}
	return port;
}

void hfi1_ram_port_destroy(struct hfi1_ram_port *port)
{
	int i;

	hfi1_ram_port_reset_cca(port);
	kfree(rcu_dereference_protected(port->ppd.cc_state, true));
	free_pio_map(&port->dd);
	for (i = 0; i < ARRAY_SIZE(port->sc); i++) {
		kfree(port->sc[i].sr);
		free_percpu(port->sc[i].buffers_allocated);
	}
	vunmap((void __force *)port->dd.kregbase1);
	if (port->pages)
		__free_pages(port->pages, PAGES_ORDER);
	kfree(port->scratch);
	kfree(port->dd.rcd);
	kvfree(port);
}

/* Returns the congestion control table index of @sl. */
u16 hfi1_ram_port_ccti(struct hfi1_ram_port *port, u8 sl)
{
#ifdef CONFIG_INFINIBAND_HFI1_RUST
	return lower_16_bits(READ_ONCE(port->ppd.cca.throttle[sl]));
#else
	return port->ppd.cca_timer[sl].ccti;
#endif
}

/* Stops every SL's timer, and takes its index back to 0. */
void hfi1_ram_port_reset_cca(struct hfi1_ram_port *port)
{
	int sl;

	for (sl = 0; sl < OPA_MAX_SLS; sl++)
		hrtimer_cancel(&port->ppd.cca_timer[sl].hrtimer);
#ifdef CONFIG_INFINIBAND_HFI1_RUST
	hfi1_cca_init(&port->ppd);
#else
	for (sl = 0; sl < OPA_MAX_SLS; sl++)
		memset_startat(&port->ppd.cca_timer[sl], 0, ccti);
#endif
}
