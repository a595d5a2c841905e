// SPDX-License-Identifier: GPL-2.0

//! The adapter's objects, and the table of the commands that it serves.

use crate::{
    cq::Cq,
    eq::Eq,
    hca,
    ifc::{self, Record},
    memory::Memory,
    mkey::Mkey,
    options::Options,
    pci::BAR_SIZE,
    qp::{Qp, State::*},
    refusal::{require, status, Complaints, Refusal, Result},
    table::Table,
};
use std::{collections::BTreeMap, sync::LazyLock};

/// The pages of the BAR below this one hold the init segment and the MSI-X table.
pub const FIRST_UAR: u64 = 16;

pub struct Firmware {
    pub options: Options,
    /// The `cmd_hca_cap`.
    pub capabilities: Record,
    pub memory: Memory,
    pub complaints: Complaints,
    /// The MSI-X vectors to raise, one bit each.
    pub interrupts: u64,
    /// The QPs whose peer was not ready, and how often each has tried again.
    pub waiting: BTreeMap<u64, u64>,
    pub uars: Table<()>,
    pub pds: Table<()>,
    pub counters: Table<()>,
    pub rmps: Table<()>,
    pub xrcds: Table<()>,
    pub xrc_srqs: Table<()>,
    pub eqs: Table<Eq>,
    pub cqs: Table<Cq>,
    pub qps: Table<Qp>,
    pub mkeys: Table<Mkey>,
}

impl Firmware {
    pub fn new(options: Options) -> Self {
        // No kind starts at 0 or where another does, so that a forgotten or swapped number shows.
        Self {
            capabilities: hca::capabilities(&options),
            options,
            memory: Memory::default(),
            complaints: Complaints::default(),
            interrupts: 0,
            waiting: BTreeMap::new(),
            uars: Table::new("UAR", FIRST_UAR..BAR_SIZE / 4096),
            pds: Table::new("PD", 0x20..1 << 24),
            counters: Table::new("counter set", 1..1 << 8),
            // The driver keeps these two kinds in one table.
            rmps: Table::new("RMP", 0x40..1 << 23),
            xrc_srqs: Table::new("XRC SRQ", 1 << 23..1 << 24),
            xrcds: Table::new("XRC domain", 0x30..1 << 24),
            eqs: Table::new("EQ", 4..1 << 8),
            cqs: Table::new("CQ", 0x60..1 << 24),
            qps: Table::new("QP", 0x80..1 << 24),
            mkeys: Table::new("mkey", 0x100..1 << 24),
        }
    }

    /// Destroys every object, and describes those that there were.
    pub fn clear(&mut self) -> Vec<String> {
        self.waiting.clear();
        let left = [
            self.mkeys.clear(),
            self.qps.clear(),
            self.cqs.clear(),
            self.eqs.clear(),
            self.rmps.clear(),
            self.xrc_srqs.clear(),
            self.xrcds.clear(),
            self.counters.clear(),
            self.pds.clear(),
            self.uars.clear(),
        ];
        left.into_iter().flatten().collect()
    }

    /// Carries out a command, and returns its output.
    pub fn execute(&mut self, opcode: u16, input: &[u8], out_len: usize) -> Result<Vec<u8>> {
        let command = Command::find(opcode);
        let command =
            command.ok_or_else(|| Refusal::violation(status::BAD_OP, "unknown opcode"))?;
        let input = Record::new(&command.input, input).ok_or_else(|| {
            Refusal::violation(
                status::BAD_INPUT_LENGTH,
                format!("{} bytes are too few", input.len()),
            )
        })?;
        let mut out = Record::zeroed(&command.output);
        require!(
            out_len >= out.bytes.len(),
            status::BAD_OUTPUT_LENGTH,
            "{out_len} bytes are too few for its output"
        );
        (command.handler)(self, &input, &mut out)?;
        Ok(out.bytes)
    }
}

type Handler = fn(&mut Firmware, &Record, &mut Record) -> Result;

/// For the commands whose whole answer is success and zeros.
const ACCEPT: Handler = |_, _, _| Ok(());

const HANDLERS: &[(&str, Handler)] = &[
    ("ENABLE_HCA", ACCEPT),
    ("DISABLE_HCA", ACCEPT),
    ("INIT_HCA", ACCEPT),
    ("TEARDOWN_HCA", ACCEPT),
    ("QUERY_ISSI", Firmware::query_issi),
    ("SET_ISSI", ACCEPT),
    ("QUERY_PAGES", ACCEPT),
    ("QUERY_HCA_CAP", Firmware::query_hca_cap),
    ("SET_HCA_CAP", ACCEPT),
    ("QUERY_ADAPTER", ACCEPT),
    ("ACCESS_REG", Firmware::access_register),
    ("QUERY_HCA_VPORT_CONTEXT", Firmware::query_port),
    ("QUERY_HCA_VPORT_GID", Firmware::query_gid),
    ("QUERY_HCA_VPORT_PKEY", Firmware::query_pkey),
    ("QUERY_VPORT_COUNTER", ACCEPT),
    ("MAD_IFC", ACCEPT),
    ("ALLOC_UAR", |f, _, out| allocate(&mut f.uars, out, "uar")),
    ("DEALLOC_UAR", |f, input, _| f.uars.remove(input.get("uar"))),
    ("ALLOC_PD", |f, _, out| allocate(&mut f.pds, out, "pd")),
    ("DEALLOC_PD", |f, input, _| f.pds.remove(input.get("pd"))),
    ("ALLOC_Q_COUNTER", |f, _, out| {
        allocate(&mut f.counters, out, "counter_set_id")
    }),
    ("QUERY_Q_COUNTER", ACCEPT),
    ("DEALLOC_Q_COUNTER", |f, input, _| {
        f.counters.remove(input.get("counter_set_id"))
    }),
    ("CREATE_RMP", |f, _, out| allocate(&mut f.rmps, out, "rmpn")),
    ("DESTROY_RMP", |f, input, _| {
        f.rmps.remove(input.get("rmpn"))
    }),
    ("ALLOC_XRCD", |f, _, out| {
        allocate(&mut f.xrcds, out, "xrcd")
    }),
    ("DEALLOC_XRCD", |f, input, _| {
        f.xrcds.remove(input.get("xrcd"))
    }),
    ("CREATE_XRC_SRQ", |f, _, out| {
        allocate(&mut f.xrc_srqs, out, "xrc_srqn")
    }),
    ("DESTROY_XRC_SRQ", |f, input, _| {
        f.xrc_srqs.remove(input.get("xrc_srqn"))
    }),
    ("CREATE_EQ", Firmware::create_eq),
    ("DESTROY_EQ", |f, input, _| {
        f.eqs.remove(input.get("eq_number"))
    }),
    ("CREATE_CQ", Firmware::create_cq),
    ("DESTROY_CQ", |f, input, _| f.cqs.remove(input.get("cqn"))),
    ("CREATE_MKEY", Firmware::create_mkey),
    ("DESTROY_MKEY", Firmware::destroy_mkey),
    ("CREATE_QP", Firmware::create_qp),
    ("QUERY_QP", Firmware::query_qp),
    ("RST2INIT_QP", |f, input, _| f.modify_qp(input, Reset, Init)),
    ("INIT2INIT_QP", |f, input, _| f.modify_qp(input, Init, Init)),
    ("INIT2RTR_QP", |f, input, _| f.modify_qp(input, Init, Rtr)),
    ("RTR2RTS_QP", |f, input, _| f.modify_qp(input, Rtr, Rts)),
    ("RTS2RTS_QP", |f, input, _| f.modify_qp(input, Rts, Rts)),
    ("2ERR_QP", |f, input, _| f.fail_qp(input.get("qpn"))),
    ("2RST_QP", |f, input, _| f.reset_qp(input.get("qpn"))),
    ("DESTROY_QP", |f, input, _| f.qps.remove(input.get("qpn"))),
];

fn allocate(table: &mut Table<()>, out: &mut Record, field: &str) -> Result {
    out.set(field, table.insert(())?);
    Ok(())
}

/// A command that the model serves, with the names of its layouts.
pub struct Command {
    pub name: &'static str,
    pub input: String,
    pub output: String,
    handler: Handler,
}

pub static COMMANDS: LazyLock<BTreeMap<u16, Command>> = LazyLock::new(|| {
    let command = |&(name, handler): &(&'static str, Handler)| {
        let stem = match name {
            "ACCESS_REG" => "access_register".into(),
            "2ERR_QP" => "qp_2err".into(),
            "2RST_QP" => "qp_2rst".into(),
            _ => name.to_lowercase(),
        };
        let (input, output) = (format!("{stem}_in"), format!("{stem}_out"));
        (
            ifc::opcode(name).expect(name),
            Command {
                name,
                input,
                output,
                handler,
            },
        )
    };
    HANDLERS.iter().map(command).collect()
});

impl Command {
    pub fn find(opcode: u16) -> Option<&'static Self> {
        COMMANDS.get(&opcode)
    }
}
