// SPDX-License-Identifier: GPL-2.0

//! A strict model of a ConnectX adapter with one InfiniBand port.
//!
//! [`serve`] offers it to QEMU over vfio-user, and [`ifc`] decodes the commands in its log.
//! `Documentation/model.rst` says what it does and what it refuses.

mod cmdq;
mod cq;
mod device;
mod eq;
mod firmware;
mod hca;
pub mod ifc;
mod log;
mod memory;
mod mkey;
mod options;
mod pci;
mod qp;
mod rc;
mod refusal;
mod ring;
mod schedule;
mod server;
mod table;
#[cfg(test)]
mod tests;
mod umr;
mod wqe;

pub use options::Options;
pub use server::serve;
