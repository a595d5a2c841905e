// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    firmware::Firmware,
    ifc::Record,
    memory::{be, put_be},
    refusal::{require, status, Result},
    ring::{backlog, Ring},
};

/// Why a work request failed, as in `MLX5_CQE_SYNDROME_*`.
pub mod syndrome {
    pub const LOCAL_LENGTH: u8 = 0x01;
    pub const LOCAL_QP_OP: u8 = 0x02;
    pub const LOCAL_PROTECTION: u8 = 0x04;
    pub const FLUSHED: u8 = 0x05;
    pub const BIND: u8 = 0x06;
    pub const REMOTE_INVALID_REQUEST: u8 = 0x12;
    pub const REMOTE_ACCESS: u8 = 0x13;
    pub const REMOTE_OP: u8 = 0x14;
    pub const RETRY_EXCEEDED: u8 = 0x15;
    pub const RNR_RETRY_EXCEEDED: u8 = 0x16;
}

/// What completed, as in `MLX5_CQE_*`.
#[derive(Clone, Copy, Default)]
pub enum Kind {
    #[default]
    Request = 0,
    WriteWithImmediate = 1,
    Send = 2,
    SendWithImmediate = 3,
    RequestError = 13,
    ResponseError = 14,
}

/// The parts of `struct mlx5_cqe64` and `struct mlx5_err_cqe` that the model fills.
#[derive(Default)]
pub struct Completion {
    pub kind: Kind,
    pub qpn: u64,
    pub wqe_opcode: u8,
    pub wqe_counter: u16,
    pub bytes: u64,
    pub immediate: u64,
    pub syndrome: u8,
}

pub struct Cq {
    ring: Ring,
    log_size: u64,
    stride: u64,
    eqn: u64,
    doorbell_record: u64,
    producer: u64,
    armed: bool,
}

impl Firmware {
    pub fn create_cq(&mut self, input: &Record, out: &mut Record) -> Result {
        let cqc = input.part("cq_context", "cqc");
        let (log_size, eqn) = (cqc.get("log_cq_size"), cqc.get("c_eqn_or_apu_element"));
        let stride = if cqc.is("cqe_sz") { 128 } else { 64 };
        self.eqs.get(eqn)?;
        let cq = Cq {
            ring: Ring::new(&cqc, input.tail("pas"), stride << log_size)?,
            log_size,
            stride,
            eqn,
            doorbell_record: cqc.get("dbr_addr"),
            producer: 0,
            armed: false,
        };
        out.set("cqn", self.cqs.insert(cq)?);
        Ok(())
    }

    /// Asks for an event at the next completion, or at once if one is waiting.
    pub fn cq_doorbell(&mut self, value: u64) -> Result {
        let cqn = value & 0xff_ffff;
        let cq = self.cqs.get_mut(cqn)?;
        cq.armed = true;
        if backlog(cq.producer, value >> 32) != 0 {
            self.notify(cqn)?;
        }
        Ok(())
    }

    pub fn complete(&mut self, cqn: u64, completion: Completion) -> Result {
        let cq = self.cqs.get_mut(cqn)?;
        let (size, consumer) = (
            1 << cq.log_size,
            be(&self.memory.read(cq.doorbell_record, 4)?),
        );
        require!(
            backlog(cq.producer, consumer) < size,
            status::LIMIT,
            "CQ {cqn:#x} overflows"
        );
        let mut cqe = [0; 64];
        put_be(&mut cqe[36..40], completion.immediate);
        put_be(&mut cqe[44..48], completion.bytes);
        cqe[55] = completion.syndrome;
        cqe[56] = completion.wqe_opcode;
        put_be(&mut cqe[57..60], completion.qpn);
        put_be(&mut cqe[60..62], completion.wqe_counter.into());
        cqe[63] = (completion.kind as u8) << 4 | u8::from(cq.producer & size != 0);
        // A 128-byte entry ends with the 64-byte one.
        let end = (cq.producer % size + 1) * cq.stride;
        self.memory.publish(cq.ring.address(end - 64), &cqe)?;
        cq.producer += 1;
        self.notify(cqn)
    }

    fn notify(&mut self, cqn: u64) -> Result {
        let cq = self.cqs.get_mut(cqn)?;
        if !std::mem::take(&mut cq.armed) {
            return Ok(());
        }
        let eqn = cq.eqn;
        self.completion_event(eqn, cqn)
    }
}
