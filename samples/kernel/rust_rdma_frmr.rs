// SPDX-License-Identifier: GPL-2.0

//! Rust FRMR pool sample.
//!
//! Makes batches of handles on an adapter that runs out of them, and shows that a batch is all or
//! nothing. A driver has the same two methods in its [`kernel::rdma::frmr::Operations`].

use core::cell::Cell;
use kernel::{
    prelude::*,
    rdma::frmr::Handles, //
};

module! {
    type: RustRdmaFrmr,
    name: "rust_rdma_frmr",
    description: "Rust FRMR pool sample",
    license: "GPL",
}

/// An adapter that has four handles.
struct Adapter {
    taken: [Cell<bool>; 4],
}

impl Adapter {
    /// Stops at the first error. It keeps no count and undoes nothing: `handles` sees to both.
    fn create(&self, handles: &mut Handles<'_>) -> Result {
        let mut free = (0..).zip(&self.taken).filter(|(_, taken)| !taken.get());
        while handles.missing() > 0 {
            let (handle, taken) = free.next().ok_or(ENOMEM)?;
            handles.push(handle)?;
            taken.set(true);
        }
        Ok(())
    }

    fn destroy(&self, handles: &[u32]) {
        for (handle, taken) in (0..).zip(&self.taken) {
            if handles.contains(&handle) {
                taken.set(false);
            }
        }
    }

    /// Does what the registration of a driver does when `ib_core` asks for a batch.
    fn batch(&self, buffer: &mut [u32]) {
        let count = buffer.len();
        match Handles::fill(
            buffer,
            |handles| self.create(handles),
            |made| self.destroy(made),
        ) {
            Ok(()) => pr_info!("a batch of {count}: {buffer:?}\n"),
            Err(error) => pr_info!("a batch of {count}: error {}\n", error.to_errno()),
        }
    }
}

struct RustRdmaFrmr;

impl kernel::Module for RustRdmaFrmr {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let adapter = Adapter {
            taken: Default::default(),
        };
        adapter.batch(&mut [0; 2]);
        // This takes the other two, fails, and gives them back for the next batch.
        adapter.batch(&mut [0; 3]);
        adapter.batch(&mut [0; 2]);

        Ok(Self)
    }
}
