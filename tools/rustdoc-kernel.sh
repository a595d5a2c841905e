#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# rustdoc for the kernel crate alone. The kernel's `make rustdoc` starts afresh
# each time, and spends most of it on crates that no patch changes.
case " $* " in
*" --crate-name kernel "* | *" --test "*) exec rustdoc "$@" ;;
esac
