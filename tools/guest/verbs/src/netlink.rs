// SPDX-License-Identifier: GPL-2.0

//! The request behind `rdma resource set frmr_pools ... pinned`.
//!
//! Tests send it themselves where `rdma` will not do: to fail the allocations of that one system
//! call, and to pin hundreds of times on a kernel that is slow to start a program.

use std::fs::File;
use std::io::{Error, Read, Result, Write};
use std::os::fd::FromRawFd;

/// From `<rdma/rdma_netlink.h>`.
const FRMR_POOLS_SET: u16 = 5 << 10 | 30;
const DEV_INDEX: u16 = 1;
const KEY: u16 = 107 | libc::NLA_F_NESTED as u16;
const KEY_ATS: u16 = 108;
const KEY_ACCESS_FLAGS: u16 = 109;
const KEY_VENDOR_KEY: u16 = 110;
const KEY_NUM_DMA_BLOCKS: u16 = 111;
const PINNED_HANDLES: u16 = 116;

const HEADER: usize = size_of::<libc::nlmsghdr>();

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = value.len() as u16 + 4;
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// A pool's key, in the order that `rdma` writes it.
pub struct Key(pub u64, pub u64, pub u32, pub u8);

pub struct Netlink(File);

impl Netlink {
    pub fn open() -> Result<Self> {
        // SAFETY: No pointer is passed.
        match unsafe { libc::socket(libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_RDMA) } {
            -1 => Err(Error::last_os_error()),
            // SAFETY: The descriptor is new, and so ours.
            socket => Ok(Self(unsafe { File::from_raw_fd(socket) })),
        }
    }

    pub fn pin(&mut self, device: i32, key: Key, count: u32) -> Result<()> {
        let key = [
            attribute(KEY_VENDOR_KEY, &key.0.to_ne_bytes()),
            attribute(KEY_NUM_DMA_BLOCKS, &key.1.to_ne_bytes()),
            attribute(KEY_ACCESS_FLAGS, &key.2.to_ne_bytes()),
            attribute(KEY_ATS, &[key.3]),
        ];
        let body = [
            attribute(DEV_INDEX, &device.to_ne_bytes()),
            attribute(KEY, &key.concat()),
            attribute(PINNED_HANDLES, &count.to_ne_bytes()),
        ]
        .concat();
        let length = ((HEADER + body.len()) as u32).to_ne_bytes();
        let kind = FRMR_POOLS_SET.to_ne_bytes();
        let flags = ((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16).to_ne_bytes();
        self.0
            .write_all(&[&length[..], &kind, &flags, &[0; 8], &body].concat())?;

        // The answer is a header and an error number. The kernel drops what does not fit.
        let mut answer = [0; HEADER + 4];
        self.0.read_exact(&mut answer)?;
        let [.., a, b, c, d] = answer;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => Ok(()),
            error => Err(Error::from_raw_os_error(-error)),
        }
    }
}
