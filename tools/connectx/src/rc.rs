// SPDX-License-Identifier: GPL-2.0

//! The reliable connection between two QPs of the one port.

use crate::{
    cq::{syndrome::*, Completion, Kind},
    firmware::Firmware,
    hca::LID,
    memory::be,
    mkey::{Pieces, Right, Span},
    qp::State,
    refusal::{require, Refusal, Result},
    wqe::{opcode::*, Wqe},
};
use std::time::Duration;

/// The time between two tries at a peer that is not ready. The QP's own timers are not modelled.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// As in `MLX5_QPC_ST_RC`.
const RC: u64 = 0;

impl Firmware {
    /// Moves the data of one request, and returns its length.
    pub fn transfer(&mut self, qpn: u64, wqe: &Wqe) -> Result<u64> {
        let qpc = &self.qps.get(qpn)?.context;
        let pd = qpc.get("pd");
        if qpc.get("st") != RC {
            return Err(Refusal::blameless(LOCAL_QP_OP));
        }
        // A request that waits must not have its payload read again at every try.
        if self.waiting.contains_key(&qpn) {
            let peer = self.peer(qpn)?;
            if matches!(
                wqe.opcode(),
                SEND | SEND_WITH_IMMEDIATE | WRITE_WITH_IMMEDIATE
            ) {
                self.receive_buffer(peer)?;
            }
        }
        match wqe.opcode() {
            SEND | SEND_WITH_IMMEDIATE => self.send(qpn, wqe, &self.payload(pd, wqe, 0)?),
            WRITE | WRITE_WITH_IMMEDIATE => self.write(qpn, wqe, &self.payload(pd, wqe, 16)?),
            READ => {
                let (spans, len) = wqe.spans(16)?;
                let source = self.remote(qpn, wqe.remote(len)?, Right::RemoteRead, "rre")?;
                let target = self.translate(&spans, pd, Right::LocalWrite, LOCAL_PROTECTION)?;
                self.memory
                    .scatter(&target, &self.memory.gather(&source)?)?;
                Ok(len)
            }
            FETCH_AND_ADD | COMPARE_AND_SWAP => self.atomic(qpn, pd, wqe),
            _ => Err(Refusal::violation(LOCAL_QP_OP, "unknown opcode")),
        }
    }

    fn payload(&self, pd: u64, wqe: &Wqe, at: usize) -> Result<Vec<u8>> {
        if let Some(data) = wqe.inline(at)? {
            return Ok(data.to_vec());
        }
        let pieces = self.translate(&wqe.spans(at)?.0, pd, Right::LocalRead, LOCAL_PROTECTION)?;
        self.memory.gather(&pieces)
    }

    /// The QP that answers `qpn`.
    fn peer(&self, qpn: u64) -> Result<u64> {
        let qpc = &self.qps.get(qpn)?.context;
        let peer = qpc.get("remote_qpn");
        let answers = self.qps.get(peer).is_ok_and(|peer| {
            matches!(peer.state, State::Rtr | State::Rts) && peer.context.get("remote_qpn") == qpn
        });
        let reached = answers && qpc.get("primary_address_path.rlid") == LID;
        reached
            .then_some(peer)
            .ok_or(Refusal::blameless(RETRY_EXCEEDED))
    }

    /// Where `span` lies, if the peer's QP has the flag `enable` and its key gives the `right`.
    fn remote(&self, qpn: u64, span: Span, right: Right, enable: &str) -> Result<Pieces> {
        let peer = &self.qps.get(self.peer(qpn)?)?.context;
        if !peer.is(enable) {
            return Err(Refusal::blameless(REMOTE_INVALID_REQUEST));
        }
        self.translate(&[span], peer.get("pd"), right, REMOTE_ACCESS)
    }

    fn receive_buffer(&self, peer: u64) -> Result<Vec<Span>> {
        let spans = self.qps.get(peer)?.next_receive(&self.memory)?;
        spans.ok_or(Refusal::blameless(RNR_RETRY_EXCEEDED))
    }

    fn send(&mut self, qpn: u64, wqe: &Wqe, data: &[u8]) -> Result<u64> {
        let peer = self.peer(qpn)?;
        let (mut spans, mut left) = (self.receive_buffer(peer)?, data.len() as u64);
        // Only the bytes that arrive are checked against the receiver's keys.
        for span in &mut spans {
            span.len = span.len.min(left);
            left -= span.len;
        }
        if left > 0 {
            self.fail_receive(peer, LOCAL_LENGTH)?;
            return Err(Refusal::blameless(REMOTE_INVALID_REQUEST));
        }
        let pd = self.qps.get(peer)?.context.get("pd");
        match self.translate(&spans, pd, Right::LocalWrite, REMOTE_OP) {
            Ok(target) => self.memory.scatter(&target, data)?,
            Err(refusal) => return self.fail_receive(peer, LOCAL_PROTECTION).and(Err(refusal)),
        }
        let kind = if wqe.opcode() == SEND {
            Kind::Send
        } else {
            Kind::SendWithImmediate
        };
        self.deliver(peer, kind, wqe, data)
    }

    fn write(&mut self, qpn: u64, wqe: &Wqe, data: &[u8]) -> Result<u64> {
        let len = data.len() as u64;
        let target = self.remote(qpn, wqe.remote(len)?, Right::RemoteWrite, "rwe")?;
        if wqe.opcode() == WRITE {
            return self.memory.scatter(&target, data).map(|()| len);
        }
        let peer = self.peer(qpn)?;
        self.receive_buffer(peer)?;
        self.memory.scatter(&target, data)?;
        self.deliver(peer, Kind::WriteWithImmediate, wqe, data)
    }

    fn deliver(&mut self, peer: u64, kind: Kind, wqe: &Wqe, data: &[u8]) -> Result<u64> {
        let (bytes, immediate) = (data.len() as u64, wqe.immediate());
        self.finish_receive(
            peer,
            Completion {
                kind,
                bytes,
                immediate,
                ..Completion::default()
            },
        )?;
        Ok(bytes)
    }

    /// The operands are big-endian, but memory and the result are in the guest's byte order.
    fn atomic(&mut self, qpn: u64, pd: u64, wqe: &Wqe) -> Result<u64> {
        let (span, operands, (spans, len)) = (wqe.remote(8)?, wqe.segment(16, 16)?, wqe.spans(32)?);
        require!(len >= 8, LOCAL_LENGTH, "there is no room for its result");
        if span.address % 8 != 0 {
            return Err(Refusal::blameless(REMOTE_INVALID_REQUEST));
        }
        let word = self.remote(qpn, span, Right::Atomic, "rae")?;
        let result = self.translate(&spans, pd, Right::LocalWrite, LOCAL_PROTECTION)?;
        let old = be(&self.memory.gather(&word)?).swap_bytes();
        let new = match wqe.opcode() {
            FETCH_AND_ADD => old.wrapping_add(be(&operands[..8])),
            _ if old == be(&operands[8..]) => be(&operands[..8]),
            _ => old,
        };
        self.memory.scatter(&word, &new.to_le_bytes())?;
        self.memory.scatter(&result, &old.to_le_bytes())?;
        Ok(8)
    }

    /// An error that the responder found stops the responder too.
    pub fn fail_responder(&mut self, qpn: u64, syndrome: u8) -> Result {
        match (syndrome, self.peer(qpn)) {
            (REMOTE_INVALID_REQUEST | REMOTE_ACCESS | REMOTE_OP, Ok(peer)) => self.fail_qp(peer),
            _ => Ok(()),
        }
    }

    /// Whether a request that met `syndrome` stays on its queue, for [`Self::retry`].
    pub fn will_retry(&mut self, qpn: u64, syndrome: u8) -> Result<bool> {
        let qpc = &self.qps.get(qpn)?.context;
        let limit = match (syndrome, qpc.get("rnr_retry")) {
            (RNR_RETRY_EXCEEDED, 7) => u64::MAX,
            (RNR_RETRY_EXCEEDED, limit) => limit,
            (RETRY_EXCEEDED, _) => qpc.get("retry_count"),
            _ => return Ok(false),
        };
        Ok(*self.waiting.entry(qpn).or_insert(0) < limit)
    }

    /// Tries the waiting QPs again. Posting a receive rings no doorbell, so this runs on a timer.
    pub fn retry(&mut self) {
        for (qpn, tries) in std::mem::take(&mut self.waiting) {
            if self.qps.get(qpn).is_ok_and(|qp| qp.state == State::Rts) {
                self.waiting.insert(qpn, tries + 1);
                if let Err(refusal) = self.send_doorbell(qpn) {
                    self.waiting.remove(&qpn);
                    self.complaints.refuse("a retry", refusal);
                }
            }
        }
    }
}
