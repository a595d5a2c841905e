// SPDX-License-Identifier: GPL-2.0
/*
 * Puts a packet where the chip would, or where the receive path would.
 */

#include "../ipoib.h"
#include "../netdev.h"
#include "packet.h"

#define ENTRY_DWORDS	(HFI1_RAM_HEADER_MAX / 4 + 2)
#define BTH_BYTES	sizeof_field(struct ib_other_headers, bth)
#define DETH_BYTES	sizeof_field(struct ib_other_headers, u.ud.deth)

static u64 make_rhf(u64 type, bool sc4)
{
	return type << RHF_RCV_TYPE_SHIFT | (u64)sc4 << RHF_DC_INFO_SHIFT;
}

/* Finds the headers in the @len bytes at @rest, which follow the LRH. */
static int find_headers(struct hfi1_packet *packet, void *rest, size_t len,
			struct rvt_qp *qp)
{
	bool global;

	if (packet->etype == RHF_RCV_TYPE_BYPASS) {
		u8 l4 = hfi1_16B_get_l4(packet->hdr);

		if (l4 == OPA_16B_L4_FM) {
			if (len < sizeof(*packet->mgmt))
				return -EINVAL;
			packet->mgmt = rest;
			qp->ibqp.qp_num = hfi1_16B_get_dest_qpn(packet->mgmt);
			return 0;
		}
		global = l4 == OPA_16B_L4_IB_GLOBAL;
	} else {
		global = ib_get_lnh(packet->hdr) == HFI1_LRH_GRH;
	}

	if (global) {
		if (len < sizeof(*packet->grh))
			return -EINVAL;
		packet->grh = rest;
		rest += sizeof(*packet->grh);
		len -= sizeof(*packet->grh);
	}
	if (len < BTH_BYTES)
		return -EINVAL;
	packet->ohdr = rest;
	qp->ibqp.qp_num = ib_bth_get_qpn(packet->ohdr);

	switch (qp->ibqp.qp_type) {
	case IB_QPT_SMI:
	case IB_QPT_GSI:
	case IB_QPT_UD:
		if (ib_bth_get_opcode(packet->ohdr) != IB_OPCODE_CNP &&
		    len < BTH_BYTES + DETH_BYTES)
			return -EINVAL;
		return 0;
	default:
		return 0;
	}
}

/**
 * hfi1_ram_arrive - prepare a packet for the ECN slow path
 * @port: the port, which takes its LID from @from
 * @from: the packet
 * @to: is filled in
 *
 * Return: 0, or -EINVAL if a header is cut short.
 */
int hfi1_ram_arrive(struct hfi1_ram_port *port,
		    const struct hfi1_ram_packet *from,
		    struct hfi1_ram_arrival *to)
{
	size_t lrh = from->bypass ? LRH_16B_BYTES : LRH_9B_BYTES;
	struct hfi1_packet *packet = &to->packet;
	struct rvt_qp *qp = &to->qp;
	void *rest;

	if (from->len <= lrh || from->len > sizeof(from->hdr) || from->len % 4)
		return -EINVAL;

	port->ppd.lid = from->lid;
	memset(to, 0, sizeof(*to));
	to->prescan = from->prescan;

	spin_lock_init(&qp->r_lock);
	qp->ibqp.device = &port->dd.verbs_dev.rdi.ibdev;
	qp->ibqp.qp_type = from->qp_type;
	qp->port_num = 1;
	qp->state = IB_QPS_RTS;
	/* This matches no opcode; a CNP needs no match. */
	qp->allowed_ops = U8_MAX;
	qp->srate_mbps = from->srate;
	qp->remote_qpn = from->remote_qpn;
	qp->remote_ah_attr.type = RDMA_AH_ATTR_TYPE_OPA;
	rdma_ah_set_dlid(&qp->remote_ah_attr, from->remote_lid);

	packet->rcd = &port->rcd;
	packet->etype = from->bypass ? RHF_RCV_TYPE_BYPASS : RHF_RCV_TYPE_IB;
	packet->rhf = make_rhf(packet->etype, from->sc4);
	packet->hdr = to->headers + sizeof(to->headers) - from->len;
	memcpy(packet->hdr, from->hdr, from->len);
	rest = packet->hdr + lrh;
	if (from->bypass) {
		memcpy(to->lrh_16b, packet->hdr, lrh);
		memset(packet->hdr, 0, lrh);
		packet->hdr = to->lrh_16b;
	}
	return find_headers(packet, rest, from->len - lrh, qp);
}

/* What a receive context points to. */
struct ring {
	typeof_member(struct ctxt_eager_bufs, rcvtids[0]) tid;
	__le32 entries[3][ENTRY_DWORDS];
	u8 eager[HFI1_RAM_HEADER_MAX];
	struct hfi1_opcode_stats_perctx opstats;
	struct rvt_qp_ibdev qps;
	struct rvt_qp __rcu *qp_table[2];
	struct hfi1_netdev_rx netdev_rx;
};

static void put_entry(struct ring *ring, int n, u64 rhf, const u8 *hdr,
		      size_t len)
{
	u64 offset = (HFI1_RAM_HEADER_MAX - len) / 4;

	rhf |= offset << RHF_HDRQ_OFFSET_SHIFT | (n + 1) << RHF_RCV_SEQ_SHIFT;
	memcpy(&ring->entries[n][offset], hdr, len);
	put_unaligned_le64(rhf, &ring->entries[n][ENTRY_DWORDS - 2]);
}

/*
 * The packet is second in the ring. The first entry, which the driver drops in
 * silence, has another type and SC bit, so that a stale RHF shows.
 */
static void fill_ring(struct ring *ring, const struct hfi1_ram_packet *from)
{
	static const u8 nothing[LRH_9B_BYTES];
	u64 rhf = make_rhf(RHF_RCV_TYPE_IB, from->sc4);
	size_t len = from->len;

	if (from->bypass) {
		rhf = make_rhf(RHF_RCV_TYPE_BYPASS, from->sc4);
		len = LRH_16B_BYTES;
		memcpy(ring->eager, from->hdr + len, from->len - len);
	} else if (from->via == HFI1_RAM_VIA_ERROR) {
		rhf = make_rhf(RHF_RCV_TYPE_ERROR, from->sc4) |
		      (u64)RHF_RTE_ERROR_OP_CODE_ERR << RHF_RCV_TYPE_ERR_SHIFT;
	}
	put_entry(ring, 0, make_rhf(RHF_RCV_TYPE_ERROR, !from->sc4), nothing,
		  sizeof(nothing));
	put_entry(ring, 1, rhf | RHF_USE_EGR_BFR_SMASK, from->hdr, len);
}

/* With a length of 0 in its RHF, the packet ends after IPoIB's ECN work. */
static int receive_ipoib(struct hfi1_ram_port *port, struct ring *ring,
			 u32 qpn, struct rvt_qp *qp)
{
	struct xarray *devices = &ring->netdev_rx.dev_tbl;
	struct net_device *dev;
	int ret;

	dev = alloc_netdev_dummy(sizeof(struct hfi1_ipoib_rdma_netdev));
	if (!dev)
		return -ENOMEM;
	hfi1_ipoib_priv(dev)->qp = qp;

	xa_init(devices);
	ret = xa_insert(devices, qpn, dev, GFP_KERNEL);
	if (!ret) {
		port->dd.netdev_rx = &ring->netdev_rx;
		port->rcd.rhf_rcv_function_map = netdev_rhf_rcv_functions;
		local_bh_disable();
		handle_receive_interrupt_napi_fp(&port->rcd, NAPI_POLL_WEIGHT);
		local_bh_enable();
	}
	xa_destroy(devices);
	free_netdev(dev);
	return ret;
}

/**
 * hfi1_ram_receive - run a receive handler over a ring that holds one packet
 * @port: the port
 * @from: the packet, which hfi1_ram_arrive() has accepted
 * @qp: the QP that hfi1_ram_arrive() made for it
 *
 * Return: 0 or -ENOMEM.
 */
int hfi1_ram_receive(struct hfi1_ram_port *port,
		     const struct hfi1_ram_packet *from, struct rvt_qp *qp)
{
	struct ring *ring __free(kfree) = kzalloc_obj(*ring);
	struct hfi1_ctxtdata *rcd = &port->rcd;
	u32 qpn = qp->ibqp.qp_num;
	int i;

	if (!ring)
		return -ENOMEM;
	if (from->qp_type == HFI1_RAM_NO_QP)
		qp = NULL;

	for (i = 0; i < ARRAY_SIZE(ring->qp_table); i++) {
		RCU_INIT_POINTER(ring->qp_table[i], qp);
		RCU_INIT_POINTER(port->ppd.ibport_data.rvp.qp[i], qp);
	}
	ring->qps.qp_table = ring->qp_table;
	ring->qps.qp_table_bits = ilog2(ARRAY_SIZE(ring->qp_table));
	port->dd.verbs_dev.rdi.qp_dev = &ring->qps;
	port->ppd.cc_prescan = from->prescan;

	fill_ring(ring, from);
	ring->tid.addr = ring->eager;
	rcd->egrbufs.rcvtids = &ring->tid;
	rcd->opstats = &ring->opstats;
	rcd->rcvhdrq = ring->entries;
	rcd->rcvhdrq_cnt = ARRAY_SIZE(ring->entries);
	rcd->rcvhdrqentsize = ENTRY_DWORDS;
	rcd->rhf_offset = ENTRY_DWORDS - 2;
	rcd->head = 0;
	rcd->seq_cnt = 1;

	if (from->via == HFI1_RAM_VIA_IPOIB)
		return receive_ipoib(port, ring, qpn, qp);

	rcd->rhf_rcv_function_map = normal_rhf_rcv_functions;
	handle_receive_interrupt_nodma_rtail(rcd, 0);
	return 0;
}
