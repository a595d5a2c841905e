/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An hfi1 port made of RAM, on which the driver's own code runs without a chip.
 */

#ifndef _HFI1_TESTS_PORT_H
#define _HFI1_TESTS_PORT_H

#include "../hfi.h"

/* One for VL15, then two for each data VL, so that the QP's number matters. */
#define HFI1_RAM_SEND_CONTEXTS	(1 + 2 * HFI1_MAX_VLS_SUPPORTED)
#define HFI1_RAM_CCTI_LIMIT	127

/**
 * struct hfi1_ram_port - a device with one active port
 * @dd: the device, whose registers are plain memory
 * @ppd: its port
 * @rcd: its one receive context
 * @sc: its send contexts, which never run out of credits
 * @pdev: gives the driver's messages a name
 * @pages: the memory behind the registers and the PIO buffers
 * @reply: where a command's callbacks find its reply
 * @scratch: memory that a command keeps between requests, freed with the port
 *
 * The port runs at 100 Gb/s and has the GID fe80::11:7501:0:1. It maps SC n to
 * SL n, and to the VL of a chip after reset. Congestion control is on: a BECN
 * raises the index by one and is logged, and no timer lowers the index again.
 */
struct hfi1_ram_port {
	struct hfi1_devdata dd;
	struct hfi1_pportdata ppd;
	struct hfi1_ctxtdata rcd;
	struct send_context sc[HFI1_RAM_SEND_CONTEXTS];
	struct pci_dev pdev;
	struct page *pages;
	void *reply;
	void *scratch;
};

struct hfi1_ram_port *hfi1_ram_port_create(void);
void hfi1_ram_port_destroy(struct hfi1_ram_port *port);
u16 hfi1_ram_port_ccti(struct hfi1_ram_port *port, u8 sl);
void hfi1_ram_port_reset_cca(struct hfi1_ram_port *port);

/**
 * struct hfi1_ram_command - a file in debugfs, under hfi1_ram_port/
 * @name: the file's name
 * @request_size: the size of the records written to the file
 * @reply_size: the size of the records read back, one for each request
 * @run: serves a request. The reply starts as zeros. An error fails the write.
 *
 * Each open file has a new port of its own.
 */
struct hfi1_ram_command {
	const char *name;
	size_t request_size;
	size_t reply_size;
	int (*run)(struct hfi1_ram_port *port, const void *request,
		   void *reply);
};

extern const struct hfi1_ram_command hfi1_ram_replay;
extern const struct hfi1_ram_command hfi1_ram_ecn_bench;
extern const struct hfi1_ram_command hfi1_ram_cca;
extern const struct hfi1_ram_command hfi1_ram_cca_bench;
extern const struct hfi1_ram_command hfi1_ram_qos;

#endif /* _HFI1_TESTS_PORT_H */
