// SPDX-License-Identifier: GPL-2.0

//! What the adapter says about itself and its port.

use crate::{
    firmware::Firmware,
    ifc::Record,
    options::Options,
    refusal::{status, Refusal, Result},
};

pub const LID: u64 = 1;
pub const LOG_MAX_MESSAGE: u64 = 30;
const GUID: u64 = 0x0200_0000_0000_0001;
const SUBNET_PREFIX: u64 = 0xfe80 << 48;

const CAPABILITIES: &[(&str, u64)] = &[
    // One InfiniBand port, whose attributes are read by command rather than by MAD.
    ("num_ports", 1),
    ("ib_virt", 1),
    // No XRC traffic is carried, but mlx5_ib of Linux 7.3.4 refuses an adapter without this.
    ("xrc", 1),
    // What shapes a pool key.
    ("ats", 1),
    ("mkey_pcie_tph", 1),
    ("relaxed_ordering_write", 1),
    ("umr_extended_translation_offset", 1),
    // The data path.
    ("rc", 1),
    ("atomic", 1),
    ("log_max_msg", LOG_MAX_MESSAGE),
    ("log_max_ra_req_qp", 4),
    ("log_max_ra_res_qp", 4),
    ("max_wqe_sz_rq", 512),
    ("max_wqe_sz_sq", 1024),
    // Sizes.
    ("log_bf_reg_size", 9),
    ("log_max_cq", 24),
    ("log_max_cq_sz", 22),
    ("log_max_eq", 6),
    ("log_max_eq_sz", 22),
    ("log_max_klm_list_size", 16),
    ("log_max_mkey", 24),
    ("log_max_pd", 24),
    ("log_max_qp", 18),
    ("log_max_qp_sz", 15),
    ("log_max_srq_sz", 15),
    ("log_pg_sz", 12),
];

pub fn capabilities(options: &Options) -> Record {
    let mut general = Record::zeroed("cmd_hca_cap").with(CAPABILITIES);
    for (name, value) in &options.cap {
        general.set(name, *value);
    }
    general
}

impl Firmware {
    pub fn query_hca_cap(&mut self, input: &Record, out: &mut Record) -> Result {
        // As in `enum mlx5_cap_type`. The low bit asks for current or maximum, which are the same.
        let capabilities = match input.get("op_mod") >> 1 {
            0 => self.capabilities.clone(),
            // Compare-and-swap and fetch-and-add on 8 bytes, in the host's byte order.
            3 => Record::zeroed("atomic_caps").with(&[
                ("atomic_operations", 0b11),
                ("atomic_size_qp", 8),
                ("atomic_req_8B_endianness_mode", 1),
                ("supported_atomic_req_8B_endianness_mode_1", 1),
            ]),
            _ => return Ok(()),
        };
        out.put("capability", &capabilities.bytes);
        Ok(())
    }

    pub fn access_register(&mut self, input: &Record, out: &mut Record) -> Result {
        // As in `MLX5_REG_*`.
        let register = match input.get("register_id") {
            0x5003 => Record::zeroed("pmtu_reg").with(&[("max_mtu", 4096), ("oper_mtu", 4096)]),
            // Four lanes of EDR.
            0x5004 => {
                Record::zeroed("ptys_reg").with(&[("ib_link_width_oper", 4), ("ib_proto_oper", 32)])
            }
            0x500f => Record::zeroed("pvlc_reg").with(&[("vl_hw_cap", 4)]),
            // The node's description and the host's byte order, which change nothing here.
            0x6001 | 0x7004 => return Ok(()),
            // Read only under `--timeout-ms`: have a fatal error noticed soon as well.
            0xc00e => Record::zeroed("dtor_reg").with(&[("health_poll_to.to_value", 100)]),
            other => {
                return Err(Refusal::violation(
                    status::BAD_PARAM,
                    format!("unknown register {other:#x}"),
                ))
            }
        };
        out.put("register_data", &register.bytes);
        Ok(())
    }

    pub fn query_issi(&mut self, _: &Record, out: &mut Record) -> Result {
        out.set("supported_issi_dw0", 1 << 1);
        Ok(())
    }

    pub fn query_port(&mut self, _: &Record, out: &mut Record) -> Result {
        const LINK_UP: u64 = 5;
        const ACTIVE: u64 = 4;
        let port = Record::zeroed("hca_vport_context").with(&[
            ("port_physical_state", LINK_UP),
            ("port_state", ACTIVE),
            ("vport_state", ACTIVE),
            ("system_image_guid", GUID),
            ("node_guid", GUID),
            ("port_guid", GUID),
            ("lid", LID),
            ("sm_lid", LID),
        ]);
        out.put("hca_vport_context", &port.bytes);
        Ok(())
    }

    pub fn query_gid(&mut self, input: &Record, out: &mut Record) -> Result {
        out.set("gids_num", 1);
        if !input.is("gid_index") {
            out.put(
                "gid",
                [SUBNET_PREFIX, GUID].map(u64::to_be_bytes).as_flattened(),
            );
        }
        Ok(())
    }

    pub fn query_pkey(&mut self, input: &Record, out: &mut Record) -> Result {
        if !input.is("pkey_index") {
            out.put(
                "pkey",
                &Record::zeroed("pkey").with(&[("pkey", 0xffff)]).bytes,
            );
        }
        Ok(())
    }
}
