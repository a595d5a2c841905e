// SPDX-License-Identifier: GPL-2.0

//! The global route header.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use super::addr::{
    Gid,
    Source, //
};
use crate::prelude::*;
use zerocopy::byteorder::big_endian;
use zerocopy_derive::Immutable;

/// The global route header.
///
/// # Examples
///
/// ```
/// use kernel::rdma::addr::{Gid, Source};
/// use kernel::rdma::grh::Grh;
///
/// let mut bytes = [0; 40];
/// bytes[..8].copy_from_slice(&[0x60, 0x31, 0x23, 0x45, 0, 24, 0x1b, 64]);
/// bytes[8..24].copy_from_slice(Gid::new(0xfe80 << 48, 7).as_bytes());
/// bytes[24..].copy_from_slice(Gid::new(0xff12 << 48, 1).as_bytes());
/// let request = Grh::read_from_bytes(&bytes).map_err(|_| EINVAL)?;
///
/// // The request went to a group, so the reply needs another source.
/// assert_eq!(Source::new(request.dgid()), None);
/// let own = Source::new(Gid::new(0xfe80 << 48, 1)).ok_or(EINVAL)?;
///
/// let reply = request.reply(own, 16);
/// assert_eq!(reply.as_bytes()[..8], [0x60, 0x31, 0x23, 0x45, 0, 16, 0x1b, 0xff]);
/// assert_eq!((reply.sgid(), reply.dgid()), (own.get(), request.sgid()));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Grh {
    version_class_flow: big_endian::U32,
    payload_len: big_endian::U16,
    next_header: u8,
    hop_limit: u8,
    sgid: Gid,
    dgid: Gid,
}

impl Grh {
    const NEXT_HEADER_BTH: u8 = 0x1b;

    /// Creates the header of a reply in the same traffic class and flow.
    ///
    /// `payload_len` counts the bytes that follow this header, with the ICRC.
    #[inline]
    pub fn reply(&self, sgid: Source<Gid>, payload_len: u16) -> Self {
        Self {
            version_class_flow: self.version_class_flow,
            payload_len: payload_len.into(),
            next_header: Self::NEXT_HEADER_BTH,
            hop_limit: u8::MAX,
            sgid: sgid.get(),
            dgid: self.sgid,
        }
    }

    /// Returns what the sender gave as its GID.
    #[inline]
    pub fn sgid(&self) -> Gid {
        self.sgid
    }

    /// Returns the destination.
    #[inline]
    pub fn dgid(&self) -> Gid {
        self.dgid
    }
}
