// SPDX-License-Identifier: GPL-2.0

//! The flow that a BECN complains of, as the threshold log records it.

use kernel::rdma::addr::{
    Lid,
    Qpn, //
};

/// The transport of a flow, as the log encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Service {
    Rc = 0,
    Uc = 1,
    Ud = 3,
}

/// The two ends of a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flow {
    pub(crate) remote_lid: Lid,
    pub(crate) local_qpn: Qpn,
    pub(crate) remote_qpn: Qpn,
    pub(crate) service: Service,
}
