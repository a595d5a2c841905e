// SPDX-License-Identifier: GPL-2.0

//! KUnit suites.

mod cca;
mod ecn;
mod qos;
mod random;
