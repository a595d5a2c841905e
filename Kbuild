# SPDX-License-Identifier: GPL-2.0
#
# Builds the sample modules against a patched kernel:
#
#   make -C <kernel> M=<a copy of this directory> modules
#
# Use a copy, because Kbuild's `make clean` would also sweep build/.

obj-m += samples/kernel/rust_rdma.o
obj-m += samples/kernel/rust_rdma_frmr.o
