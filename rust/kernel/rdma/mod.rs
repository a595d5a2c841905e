// SPDX-License-Identifier: GPL-2.0

//! RDMA: InfiniBand and its relatives.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

pub mod access;
pub mod addr;
pub mod bth;
pub mod device;
pub mod frmr;
pub mod grh;
pub mod lrh;
