// SPDX-License-Identifier: GPL-2.0

//! RDMA: InfiniBand and its relatives.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

pub mod access;
pub mod device;
pub mod frmr;
