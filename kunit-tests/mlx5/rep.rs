// SPDX-License-Identifier: GPL-2.0

//! The port map at limits that `tests/rep_test.c` cannot reach through `ib_rep.c`.

use kernel::prelude::*;

use crate::rep::{
    ESwitch,
    Lag,
    Port,
    PortTable,
    Role,
    Vport, //
};

/// The last of eight devices that have `vports` each.
fn last_of_eight(role: Role, vports: u16) -> Lag<7> {
    let eswitch = |seq| ESwitch {
        seq,
        vports,
        role: if seq == 0 { Role::Owner } else { role },
    };

    Lag {
        own: eswitch(7),
        peers: [6, 5, 4, 3, 2, 1, 0].map(eswitch),
    }
}

/// Places a vport in an empty table of the LAG's size.
fn place(lag: &Lag<7>, index: u16, uplink_index: u16) -> Result<(u32, u32)> {
    let table = PortTable {
        count: lag.port_count(),
        holder: |_: Port| None::<()>,
    };
    let vport = Vport {
        index,
        uplink_index,
    };

    table
        .place(lag, vport)
        .map(|port| (port.slot(), port.number()))
}

#[kunit_tests(mlx5_rust_rep)]
mod suite {
    use super::*;

    #[test]
    fn largest_lag_does_not_wrap() {
        let lag = last_of_eight(Role::MultiportPeer, u16::MAX);

        assert_eq!(lag.port_count(), 524_280);
        assert_eq!(place(&lag, u16::MAX - 1, 0), Ok((524_279, 524_280)));
    }

    #[test]
    fn eswitches_without_vports_have_no_ports() {
        let lag = last_of_eight(Role::Peer, 0);

        assert_eq!(lag.port_count(), 0);
        assert_eq!(place(&lag, 0, 0), Err(ERANGE));
    }

    #[test]
    fn peers_uplink_has_no_port() {
        assert_eq!(place(&last_of_eight(Role::Peer, 4), 3, 3), Err(ENOENT));
    }

    #[test]
    fn find_stays_within_the_table() {
        let table = PortTable {
            count: 4,
            holder: |port: Port| Some(port.slot()),
        };

        assert_eq!(table.find(2, 9).map(Port::number), Some(3));
        assert!(table.find(9, 9).is_none());
    }
}
