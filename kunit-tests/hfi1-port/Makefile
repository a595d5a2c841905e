# SPDX-License-Identifier: GPL-2.0
#
# Included by hfi1's Makefile: the driver exports nothing, so this links into it.

hfi1-y += tests/port.o
hfi1-y += tests/commands.o
hfi1-y += tests/packet.o
hfi1-y += tests/replay.o
hfi1-y += tests/ecn_bench.o
hfi1-y += tests/cca.o
hfi1-y += tests/cca_bench.o
