// SPDX-License-Identifier: GPL-2.0

//! KUnit suites.

mod ecn;
