// SPDX-License-Identifier: GPL-2.0

//! The IB port of each E-Switch representor.
//!
//! One IB device stands for all E-Switches that share an FDB. Each has a run of ports, in the order
//! of the LAG's device sequence, and within its run the vports keep the order of their indices. A
//! port thus follows from the LAG's shape alone, and not from what has loaded before.

use core::cmp::Ordering;

use kernel::prelude::*;

/// The part that an E-Switch plays in its IB device.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The LAG's master, or a device on its own.
    Owner,
    /// A peer whose uplink is represented by the owner's.
    Peer,
    /// A peer in a multiport E-Switch, whose uplink has a port of its own.
    MultiportPeer,
}

impl Role {
    /// The role of a device with these properties.
    pub(crate) fn new(shared_fdb: bool, master: bool, multiport: bool) -> Self {
        if master || !shared_fdb {
            Self::Owner
        } else if multiport {
            Self::MultiportPeer
        } else {
            Self::Peer
        }
    }
}

/// The E-Switch of one device.
#[derive(Clone, Copy)]
pub(crate) struct ESwitch {
    /// The device's place in the LAG's sequence.
    pub(crate) seq: i32,
    /// The number of vports, the uplink among them.
    pub(crate) vports: u16,
    pub(crate) role: Role,
}

impl ESwitch {
    /// The length of this E-Switch's run of ports.
    fn ports(&self) -> u32 {
        self.vports
            .saturating_sub((self.role == Role::Peer).into())
            .into()
    }

    /// The place of `vport` in that run.
    fn place(&self, vport: Vport) -> Result<u32> {
        if vport.index >= self.vports {
            return Err(ERANGE);
        }
        let index = u32::from(vport.index);

        match (self.role, vport.index.cmp(&vport.uplink_index)) {
            (Role::Peer, Ordering::Equal) => Err(ENOENT),
            // Adjacent vports come after the uplink, and close its gap.
            (Role::Peer, Ordering::Greater) => Ok(index - 1),
            _ => Ok(index),
        }
    }
}

/// A vport of an E-Switch.
#[derive(Clone, Copy)]
pub(crate) struct Vport {
    /// Its vport index, which is not its vport number.
    pub(crate) index: u16,
    /// The vport index of the same E-Switch's uplink.
    pub(crate) uplink_index: u16,
}

/// The E-Switches behind one IB device, as one of them sees them.
pub(crate) struct Lag<const PEERS: usize> {
    pub(crate) own: ESwitch,
    /// In any order. An entry without vports counts for nothing.
    pub(crate) peers: [ESwitch; PEERS],
}

impl<const PEERS: usize> Lag<PEERS> {
    /// The number of ports that the IB device needs.
    pub(crate) fn port_count(&self) -> u32 {
        const_assert!(PEERS < 1 << 16, "a sum of ports could overflow");

        self.own.ports() + self.peers.iter().map(ESwitch::ports).sum::<u32>()
    }

    /// The slot of `vport`, which belongs to `self.own`.
    fn slot(&self, vport: Vport) -> Result<u32> {
        // Nothing precedes the owner, not even a peer that is leaving and has an errno for `seq`.
        let precedes = |peer: &&ESwitch| self.own.role != Role::Owner && peer.seq < self.own.seq;
        let earlier = self.peers.iter().filter(precedes);

        Ok(earlier.map(ESwitch::ports).sum::<u32>() + self.own.place(vport)?)
    }
}

/// A port of an IB device.
///
/// # Invariants
///
/// `slot` is less than the [`PortTable::count`] of the table that gave out the port.
#[derive(Clone, Copy)]
pub(crate) struct Port {
    slot: u32,
}

impl Port {
    /// The index into the driver's array of ports, from 0.
    pub(crate) fn slot(self) -> u32 {
        self.slot
    }

    /// The port's number in the verbs, from 1.
    pub(crate) fn number(self) -> u32 {
        // No overflow, by the type invariant.
        self.slot + 1
    }
}

/// The ports of an IB device, and the representor that holds each.
pub(crate) struct PortTable<F> {
    /// The number of ports, which was fixed when the device was made.
    pub(crate) count: u32,
    /// Tells who holds a port. It is given this table's ports only.
    pub(crate) holder: F,
}

impl<R: PartialEq, F: Fn(Port) -> Option<R>> PortTable<F> {
    fn port(&self, slot: u32) -> Option<Port> {
        // INVARIANT: Checked here.
        (slot < self.count).then_some(Port { slot })
    }

    /// The port for a representor that is loading.
    ///
    /// An E-Switch can gain vports after the IB device was made. The port may then lie past the
    /// end ([`ERANGE`]) or be another's ([`EBUSY`]). A [`Role::Peer`]'s uplink has none
    /// ([`ENOENT`]).
    pub(crate) fn place<const PEERS: usize>(&self, lag: &Lag<PEERS>, vport: Vport) -> Result<Port> {
        let port = self.port(lag.slot(vport)?).ok_or(ERANGE)?;

        match (self.holder)(port) {
            Some(_) => Err(EBUSY),
            None => Ok(port),
        }
    }

    /// The port that `rep` holds.
    ///
    /// It is looked up and not worked out again, because the LAG may have changed since the load.
    /// The owner's representors are at their vport index, so that is tried first.
    pub(crate) fn find(&self, rep: R, vport_index: u16) -> Option<Port> {
        let held = |slot| {
            self.port(slot)
                .filter(|&port| (self.holder)(port).as_ref() == Some(&rep))
        };

        held(vport_index.into()).or_else(|| (0..self.count).find_map(held))
    }
}
