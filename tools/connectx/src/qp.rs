// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: their states, and the working of their two queues.

use crate::{
    cq::{syndrome, Completion, Kind},
    firmware::Firmware,
    ifc::Record,
    memory::{be, Memory},
    mkey::Span,
    refusal::{require, status, Refusal, Result},
    ring::Ring,
    wqe::{opcode, scatter_list, Wqe},
};

/// As in `MLX5_QPC_STATE_*`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Reset = 0,
    Init = 1,
    Rtr = 2,
    Rts = 3,
    Error = 6,
}

/// The fields that the way into each state sets.
const INTO_INIT: &[&str] = &[
    "primary_address_path.vhca_port_num",
    "q_key",
    "rre",
    "rwe",
    "rae",
];
const INTO_RTR: &[&str] = &[
    "remote_qpn",
    "primary_address_path.rlid",
    "mtu",
    "next_rcv_psn",
    "min_rnr_nak",
    "log_rra_max",
];
const INTO_RTS: &[&str] = &[
    "primary_address_path.ack_timeout",
    "next_send_psn",
    "retry_count",
    "rnr_retry",
    "log_sra_max",
];
/// Those that any transition may set, by their bit in `MLX5_QP_OPTPAR_*`.
const OPTIONAL: &[(u32, &str)] = &[(1, "rre"), (2, "rae"), (3, "rwe"), (5, "q_key")];

/// The receive queue lies first in the ring, and the send queue after it.
pub struct Qp {
    pub context: Record,
    pub state: State,
    ring: Ring,
    rq_entries: u64,
    rq_stride: u64,
    sq_blocks: u64,
    received: u16,
    sent: u16,
}

impl Qp {
    /// How many receive WQEs and send blocks the driver has posted and the model not yet taken.
    fn posted(&self, memory: &Memory) -> Result<(u64, u64)> {
        let record = memory.read(self.context.get("dbr_addr"), 8)?;
        let ahead = |counter, done: u16| be(counter).wrapping_sub(done.into()) & 0xffff;
        // A QP without one of the queues leaves that counter unset.
        let rq = if self.rq_entries == 0 {
            0
        } else {
            ahead(&record[..4], self.received)
        };
        let sq = if self.sq_blocks == 0 {
            0
        } else {
            ahead(&record[4..], self.sent)
        };
        let fits = rq <= self.rq_entries && sq <= self.sq_blocks;
        require!(
            fits,
            syndrome::LOCAL_QP_OP,
            "more is posted than its queue holds"
        );
        Ok((rq, sq))
    }

    fn next_send(&self, memory: &Memory) -> Result<Option<Wqe>> {
        let (_, posted) = self.posted(memory)?;
        if posted == 0 {
            return Ok(None);
        }
        let block = |n: u16| {
            let index = u64::from(self.sent.wrapping_add(n)) % self.sq_blocks;
            memory.read(
                self.ring
                    .address(self.rq_entries * self.rq_stride + index * 64),
                64,
            )
        };
        let mut wqe = Wqe(block(0)?);
        let whole = u64::from(wqe.blocks()) <= posted;
        require!(
            whole,
            syndrome::LOCAL_QP_OP,
            "a WQE runs past what is posted"
        );
        for n in 1..wqe.blocks() {
            wqe.0.extend(block(n)?);
        }
        Ok(Some(wqe))
    }

    /// The scatter list of the next receive WQE, which [`Firmware::finish_receive`] consumes.
    pub fn next_receive(&self, memory: &Memory) -> Result<Option<Vec<Span>>> {
        if self.posted(memory)?.0 == 0 {
            return Ok(None);
        }
        let offset = u64::from(self.received) % self.rq_entries * self.rq_stride;
        let wqe = memory.read(self.ring.address(offset), self.rq_stride as usize)?;
        Ok(Some(scatter_list(&wqe)))
    }
}

impl Firmware {
    pub fn create_qp(&mut self, input: &Record, out: &mut Record) -> Result {
        let qpc = input.part("qpc", "qpc");
        // The driver's UMR queue gets its PD only when it leaves the reset state.
        if qpc.is("pd") {
            self.pds.get(qpc.get("pd"))?;
        }
        let rq_entries = u64::from(!qpc.is("rq_type")) << qpc.get("log_rq_size");
        let rq_stride = 16 << qpc.get("log_rq_stride");
        let sq_blocks = u64::from(!qpc.is("no_sq")) << qpc.get("log_sq_size");
        let qp = Qp {
            ring: Ring::new(
                &qpc,
                input.tail("pas"),
                rq_entries * rq_stride + sq_blocks * 64,
            )?,
            context: qpc,
            state: State::Reset,
            rq_entries,
            rq_stride,
            sq_blocks,
            received: 0,
            sent: 0,
        };
        out.set("qpn", self.qps.insert(qp)?);
        Ok(())
    }

    pub fn query_qp(&mut self, input: &Record, out: &mut Record) -> Result {
        let qp = self.qps.get(input.get("qpn"))?;
        out.put("qpc", &qp.context.bytes);
        out.set("qpc.state", qp.state as u64);
        Ok(())
    }

    pub fn modify_qp(&mut self, input: &Record, from: State, to: State) -> Result {
        let qp = self.qps.get_mut(input.get("qpn"))?;
        // The QP may have failed without the driver knowing, so this is no fault of the driver's.
        if qp.state == State::Error {
            return Err(Refusal::blameless(status::BAD_QP_STATE));
        }
        require!(
            qp.state == from,
            status::BAD_QP_STATE,
            "the QP is in {:?}",
            qp.state
        );
        let (new, mask) = (input.part("qpc", "qpc"), input.get("opt_param_mask"));
        if !qp.context.is("pd") {
            self.pds.get(new.get("pd"))?;
            qp.context.copy(&new, &["pd"]);
        }
        let required = match from {
            _ if from == to => &[],
            State::Reset => INTO_INIT,
            State::Init => INTO_RTR,
            _ => INTO_RTS,
        };
        qp.context.copy(&new, required);
        for (_, field) in OPTIONAL.iter().filter(|(bit, _)| mask >> bit & 1 == 1) {
            qp.context.copy(&new, &[field]);
        }
        qp.state = to;
        Ok(())
    }

    pub fn reset_qp(&mut self, qpn: u64) -> Result {
        let qp = self.qps.get_mut(qpn)?;
        (qp.state, qp.received, qp.sent) = (State::Reset, 0, 0);
        Ok(())
    }

    /// Puts a QP into its error state, and flushes both its queues.
    pub fn fail_qp(&mut self, qpn: u64) -> Result {
        self.qps.get_mut(qpn)?.state = State::Error;
        let (receives, blocks) = self.qps.get(qpn)?.posted(&self.memory)?;
        for _ in 0..blocks {
            if let Some(wqe) = self.qps.get(qpn)?.next_send(&self.memory)? {
                self.finish_send(qpn, &wqe, Err(syndrome::FLUSHED))?;
            }
        }
        (0..receives).try_for_each(|_| self.fail_receive(qpn, syndrome::FLUSHED))
    }

    /// Works through a send queue, until it is empty or has to wait for a receiver.
    pub fn send_doorbell(&mut self, qpn: u64) -> Result {
        let qp = self.qps.get(qpn)?;
        let (state, (_, blocks)) = (qp.state, qp.posted(&self.memory)?);
        if state == State::Error {
            return self.fail_qp(qpn);
        }
        require!(
            state == State::Rts,
            status::BAD_QP_STATE,
            "QP {qpn:#x} is in {state:?}"
        );
        for _ in 0..blocks {
            let Some(wqe) = self.qps.get(qpn)?.next_send(&self.memory)? else {
                break;
            };
            match self.work(qpn, &wqe) {
                Ok(bytes) => self.finish_send(qpn, &wqe, Ok(bytes))?,
                Err(refusal) if self.will_retry(qpn, refusal.code)? => break,
                Err(refusal) => {
                    let what = match wqe.opcode() {
                        opcode::UMR => "a UMR".into(),
                        other => format!("a WQE with opcode {other:#x}"),
                    };
                    let code = self.complaints.refuse(&what, refusal);
                    self.finish_send(qpn, &wqe, Err(code))?;
                    self.fail_responder(qpn, code)?;
                    return self.fail_qp(qpn);
                }
            }
        }
        Ok(())
    }

    /// Carries out one request, and returns the number of bytes that it moved.
    fn work(&mut self, qpn: u64, wqe: &Wqe) -> Result<u64> {
        let qp = self.qps.get(qpn)?;
        let in_place = wqe.qpn() == qpn && wqe.index() == qp.sent;
        require!(
            in_place,
            syndrome::LOCAL_QP_OP,
            "it is not WQE {} of QP {qpn:#x}",
            qp.sent
        );
        match wqe.opcode() {
            opcode::NOP => Ok(0),
            opcode::UMR => self.umr(qp.context.get("pd"), wqe).map(|()| 0),
            _ => self.transfer(qpn, wqe),
        }
    }

    fn finish_send(&mut self, qpn: u64, wqe: &Wqe, result: std::result::Result<u64, u8>) -> Result {
        self.waiting.remove(&qpn);
        let qp = self.qps.get_mut(qpn)?;
        let completion = Completion {
            kind: if result.is_ok() {
                Kind::Request
            } else {
                Kind::RequestError
            },
            qpn,
            wqe_opcode: wqe.opcode(),
            wqe_counter: qp.sent,
            bytes: result.unwrap_or(0),
            immediate: 0,
            syndrome: result.err().unwrap_or(0),
        };
        qp.sent = qp.sent.wrapping_add(wqe.blocks());
        if result.is_ok() && !wqe.signalled() {
            return Ok(());
        }
        let cqn = qp.context.get("cqn_snd");
        self.complete(cqn, completion)
    }

    pub fn finish_receive(&mut self, qpn: u64, completion: Completion) -> Result {
        let qp = self.qps.get_mut(qpn)?;
        let (cqn, wqe_counter) = (qp.context.get("cqn_rcv"), qp.received);
        qp.received = qp.received.wrapping_add(1);
        self.complete(
            cqn,
            Completion {
                qpn,
                wqe_counter,
                ..completion
            },
        )
    }

    pub fn fail_receive(&mut self, qpn: u64, syndrome: u8) -> Result {
        let kind = Kind::ResponseError;
        self.finish_receive(
            qpn,
            Completion {
                kind,
                syndrome,
                ..Completion::default()
            },
        )
    }
}
