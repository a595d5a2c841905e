// SPDX-License-Identifier: GPL-2.0

//! Steps for the congestion control agent. `kunit-tests/hfi1-port/cca.c` is the other end.

use super::{port::exchange, Qp};
use crate::vm::Vm;
use anyhow::{ensure, Result};
use std::ops::RangeInclusive;

pub const SLS: usize = 32;
pub const TABLE_LEN: usize = 1984;

const REQUEST_SIZE: usize = 212;
const REPLY_SIZE: usize = 224;
/// The part of an SMP's answer that fits a reply.
const WINDOW: usize = 128;

const GET: u8 = 1;
const SET: u8 = 2;
const CONGESTION_LOG: u16 = 0x8f;
const CONGESTION_SETTING: u16 = 0x90;
const CONGESTION_TABLE: u16 = 0x91;

const LOG_HEADER: usize = 12;
const LOG_EVENT: usize = 16;
const LOG_SIZE: usize = LOG_HEADER + 96 * LOG_EVENT;

/// The subnet manager's settings for one SL.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub increase: u8,
    pub timer: u16,
    pub threshold: u8,
    pub minimum: u8,
}

/// The flow that a BECN complains of.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub rlid: u32,
    pub lqpn: u32,
    pub rqpn: u32,
    pub qp: Qp,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// A CNP on an SL. The timer that it starts waits for a `Tick`.
    Becn(u8, Flow),
    /// The expiry of an SL's timer, if that is queued.
    Tick(u8),
    /// `ibmaxlen`, `link_speed_active` and `link_width_active`.
    Link(u32, u16, u16),
    Table(Vec<u16>),
    Settings(Box<[Setting; SLS]>),
    ReadLog,
    /// A BECN, and another as the timer's callback returns. Waits for the timer to stop.
    LateBecn(u8),
    /// BECNs on SLs 0 to 3 from every CPU, during so many table swaps. Waits likewise.
    Storm(u32),
    /// Leaves the port without a table and settings.
    ShutDown,
}

fn request(op: u16, sl: u8, body: &[&[u8]]) -> Vec<u8> {
    let mut bytes = [op, sl.into()].map(u16::to_le_bytes).concat();
    bytes.extend(body.concat());
    bytes.resize(REQUEST_SIZE, 0);
    bytes
}

fn smp(method: u8, attribute: u16, modifier: usize, skip: usize, data: &[u8]) -> Vec<u8> {
    let modifier = (modifier as u32).to_be_bytes();
    let (attribute, skip) = (attribute.to_be_bytes(), (skip as u16).to_le_bytes());
    request(3, 0, &[&modifier, &attribute, &skip, &[method], data])
}

impl Step {
    fn requests(&self) -> Vec<Vec<u8>> {
        match self {
            Self::Becn(sl, flow) => {
                let words = [flow.rlid, flow.lqpn, flow.rqpn].map(u32::to_le_bytes);
                vec![request(0, *sl, &[&words.concat(), &[flow.qp as u8]])]
            }
            Self::Tick(sl) => vec![request(1, *sl, &[])],
            Self::Link(max_len, speed, width) => {
                let halves = [*speed, *width].map(u16::to_le_bytes).concat();
                vec![request(2, 0, &[&max_len.to_le_bytes(), &halves])]
            }
            Self::Table(entries) => {
                let block = |(n, entries): (usize, &[u16])| {
                    let limit = (64 * n + entries.len() - 1) as u16;
                    let words = [&limit].into_iter().chain(entries);
                    let data: Vec<_> = words.flat_map(|word| word.to_be_bytes()).collect();
                    smp(SET, CONGESTION_TABLE, (1 << 24) | n, 0, &data)
                };
                entries.chunks(64).enumerate().map(block).collect()
            }
            Self::Settings(settings) => {
                // Every SL is in the control map.
                let mut data = vec![0xff, 0xff, 0xff, 0xff, 0, 0];
                for sl in settings.iter() {
                    let [high, low] = sl.timer.to_be_bytes();
                    data.extend([sl.increase, 0, high, low, sl.threshold, sl.minimum]);
                }
                vec![smp(SET, CONGESTION_SETTING, 0, 0, &data)]
            }
            Self::ReadLog => (0..LOG_SIZE)
                .step_by(WINDOW)
                .map(|skip| smp(GET, CONGESTION_LOG, 0, skip, &[]))
                .collect(),
            Self::LateBecn(sl) => vec![request(4, *sl, &[])],
            Self::Storm(swaps) => vec![request(5, 0, &[&swaps.to_le_bytes()])],
            Self::ShutDown => vec![request(6, 0, &[])],
        }
    }
}

/// The threshold log as the subnet manager gets it, less the times.
#[derive(Debug, PartialEq)]
pub struct Log {
    pub count: u16,
    pub sl_map: u32,
    /// In hex: the local QPN, the remote QPN, the SL with the service type, and the remote LID.
    pub events: Vec<String>,
}

/// The port after a step.
#[derive(Debug, PartialEq)]
pub struct State {
    /// What the step wrote to the gap register.
    pub gap: Option<u64>,
    /// A bit for each SL whose timer is queued.
    pub queued: u64,
    pub ccti: [u16; SLS],
    pub log: Option<Log>,
}

/// A [`State`], and what depends on the guest's clock.
#[derive(Debug)]
pub struct Outcome {
    pub state: State,
    /// Bounds on the nanoseconds that the step set a timer to.
    pub period: Option<RangeInclusive<i64>>,
    /// With a log: how long ago each event was, in units of 1.024 us.
    pub ages: Vec<u32>,
}

fn bytes<const N: usize>(from: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|i| from[at + i])
}

fn parse_log(data: &[u8]) -> (Log, Vec<u32>) {
    let now = u32::from_be_bytes(bytes(data, 4));
    let events = data[LOG_HEADER..LOG_SIZE].chunks(LOG_EVENT);
    let events = events.filter(|event| *event != [0; LOG_EVENT]);
    let (events, ages) = events
        .map(|event| {
            let time = u32::from_be_bytes(bytes(event, 12));
            (hex::encode(&event[..12]), now.wrapping_sub(time))
        })
        .unzip();
    let log = Log {
        count: u16::from_be_bytes(bytes(data, 2)),
        sl_map: u32::from_le_bytes(bytes(data, 8)),
        events,
    };
    (log, ages)
}

fn outcome(step: &Step, replies: &[u8]) -> Outcome {
    let (log, ages) = matches!(step, Step::ReadLog)
        .then(|| {
            let windows = replies.chunks(REPLY_SIZE);
            let windows = windows.map(|reply| &reply[REPLY_SIZE - WINDOW..]);
            parse_log(&windows.collect::<Vec<_>>().concat())
        })
        .unzip();
    let last = &replies[replies.len() - REPLY_SIZE..];
    let [least, most] = [8, 16].map(|at| i64::from_le_bytes(bytes(last, at)));
    Outcome {
        state: State {
            gap: Some(u64::from_le_bytes(bytes(last, 0))).filter(|&gap| gap != u64::MAX),
            queued: u64::from_le_bytes(bytes(last, 24)),
            ccti: std::array::from_fn(|sl| u16::from_le_bytes(bytes(last, 32 + 2 * sl))),
            log,
        },
        period: ((least, most) != (0, 0)).then_some(least..=most),
        ages: ages.unwrap_or_default(),
    }
}

/// Takes a new port through `steps`.
pub fn run(vm: &mut Vm, steps: &[Step]) -> Result<Vec<Outcome>> {
    let requests: Vec<_> = steps.iter().map(Step::requests).collect();
    let all = requests.concat();
    let replies = exchange(vm, "cca", &all.concat())?;
    ensure!(
        replies.len() == all.len() * REPLY_SIZE,
        "replies are missing"
    );

    let mut rest = replies.as_slice();
    let outcomes = steps.iter().zip(requests).map(|(step, requests)| {
        let (own, others) = rest.split_at(requests.len() * REPLY_SIZE);
        rest = others;
        outcome(step, own)
    });
    Ok(outcomes.collect())
}
