# SPDX-License-Identifier: GPL-2.0

define HELP
make run                   set up, build, boot, and show both drivers at work
make test [FILTER=glob]    every test and linter, on the debug kernel
make kunit [FILTER=glob]   the KUnit suites alone, drivers built in
make vm [CMD='...']        a shell in the guest, or one command
make replay IN=file        feed packets to hfi1's ECN path [PCAP=file]
make bench [FILTER=glob]   Rust beside C: a table, and build/bench.json
make lint                  the linters alone
make soak [FILTER=glob]    the long tests
make mutants [FILTER=glob] put the historic bugs back, and see each caught
make matrix [FILTER=glob]  other options, compilers and architectures
make series [SIGNOFF=1]    the patches as three series of mails, in build/series
make check-series          build and lint after each patch [FILTER=glob]
make apply TREE=dir        put the series on your own kernel tree
make edit-patches          open patches/ as commits in build/patches
make save-patches          write those commits back to patches/
make dist                  a source tarball in build/
make clean                 empty build/, but for build/patches

Variables: IMPL=rust|c|stock DEBUG=1 NIC='options' KERNEL_SRC=dir CONFIG=file
ACCEL=kvm TIMEOUT=seconds. See Documentation/building.rst.
endef

COMMANDS := run test kunit vm replay bench lint soak mutants matrix \
	series check-series apply edit-patches save-patches

# What the user typed reaches the harness as typed: make expands none of it.
TEXT := CMD FILTER IN PCAP TREE NIC KERNEL_SRC CONFIG QEMU GUEST_ROOT BINDGEN RUST_BIN DEBIAN_MIRROR
$(foreach name,$(TEXT),$(eval override export $(name) := $$(value $(name))))
MAKEOVERRIDES :=

.PHONY: help $(COMMANDS) dist clean
.NOTPARALLEL:

help:
	@: $(info $(HELP))

$(COMMANDS):
	@tools/bootstrap.sh $@

dist:
	@mkdir -p build
	git --git-dir=.git archive --prefix=rust-rdma/ -o build/rust-rdma.tar.gz HEAD

# build/patches may hold edits that are not saved yet.
clean:
	rm -rf $(filter-out build/patches,$(wildcard build/*))
