/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A packet on its way into a port made of RAM.
 */

#ifndef _HFI1_TESTS_PACKET_H
#define _HFI1_TESTS_PACKET_H

#include "port.h"

/* What an entry of the receive ring holds beside its RHF. */
#define HFI1_RAM_HEADER_MAX	120
#define HFI1_RAM_NO_QP		0xff

/* Where the packet enters the driver. */
enum hfi1_ram_via {
	HFI1_RAM_VIA_SLOWPATH,	/* hfi1_process_ecn_slowpath() itself */
	HFI1_RAM_VIA_RECEIVE,	/* a kernel context's interrupt handler */
	HFI1_RAM_VIA_ERROR,	/* the same, as an early chip's opcode error */
	HFI1_RAM_VIA_IPOIB,	/* an IPoIB context's NAPI handler */
};

/**
 * struct hfi1_ram_packet - a packet, with the state that it meets
 * @lid: the port's LID
 * @remote_lid: the QP's peer
 * @remote_qpn: the peer's QP
 * @srate: the QP's static rate in Mb/s, or 0
 * @via: an &enum hfi1_ram_via
 * @qp_type: an &enum ib_qp_type, or HFI1_RAM_NO_QP
 * @bypass: whether the format is 16B
 * @prescan: whether the caller is the prescan, or the port's prescan is on
 * @sc4: the RHF's fifth SC bit
 * @sc: an SC that the port maps to @sl instead of to its own number
 * @sl: see @sc
 * @len: the number of bytes in @hdr
 * @hdr: the headers, from the LRH on
 */
struct hfi1_ram_packet {
	u32 lid;
	u32 remote_lid;
	u32 remote_qpn;
	u32 srate;
	u8 via;
	u8 qp_type;
	u8 bypass;
	u8 prescan;
	u8 sc4;
	u8 sc;
	u8 sl;
	u8 len;
	u8 hdr[HFI1_RAM_HEADER_MAX];
};

/**
 * struct hfi1_ram_arrival - a packet as the receive path gives it to the ECN code
 * @qp: its QP, which takes CNPs and no other opcode
 * @packet: with only those members set that the prescan sets
 * @prescan: whether the caller is the prescan
 * @lrh_16b: the 16B header, which the chip puts in another buffer than the rest
 * @headers: holds the rest at its end, so that KASAN sees a read beyond it
 */
struct hfi1_ram_arrival {
	struct rvt_qp qp;
	struct hfi1_packet packet;
	bool prescan;
	u8 lrh_16b[LRH_16B_BYTES];
	u8 headers[L1_CACHE_ALIGN(HFI1_RAM_HEADER_MAX)] ____cacheline_aligned;
};

int hfi1_ram_arrive(struct hfi1_ram_port *port,
		    const struct hfi1_ram_packet *from,
		    struct hfi1_ram_arrival *to);
int hfi1_ram_receive(struct hfi1_ram_port *port,
		     const struct hfi1_ram_packet *from, struct rvt_qp *qp);

#endif /* _HFI1_TESTS_PACKET_H */
