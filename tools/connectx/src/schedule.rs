// SPDX-License-Identifier: GPL-2.0

//! When each command finishes: latency, lanes, shuffling and stalls.

use crate::options::Options;
use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// Shuffling needs several commands in hand, so it holds them until none has come for this long.
pub const SHUFFLE_QUIET: Duration = Duration::from_millis(4);

pub struct Schedule<T> {
    latency: Duration,
    lanes: usize,
    shuffle: Option<fastrand::Rng>,
    /// The jobs in hand with their deadlines, which never decrease.
    jobs: VecDeque<(Instant, T)>,
    /// Nothing starts before this.
    resume: Instant,
    last_arrival: Instant,
}

impl<T> Schedule<T> {
    pub fn new(options: &Options, now: Instant) -> Self {
        Self {
            latency: Duration::from_micros(options.latency_us.into()),
            lanes: options.lanes.map_or(usize::MAX, |lanes| lanes as usize),
            shuffle: options.shuffle.map(fastrand::Rng::with_seed),
            jobs: VecDeque::new(),
            resume: now,
            last_arrival: now,
        }
    }

    /// A job starts at the deadline of the one before it in its lane, not when that one is taken,
    /// so a late wake-up delays nothing that is queued behind it.
    pub fn add(&mut self, job: T, now: Instant) {
        let ahead = self.jobs.len().checked_sub(self.lanes);
        let lane_free = ahead.map_or(now, |ahead| self.jobs[ahead].0);
        self.jobs
            .push_back((now.max(lane_free).max(self.resume) + self.latency, job));
        self.last_arrival = now;
    }

    /// Holds back the jobs that are added from now on.
    pub fn stall(&mut self, until: Instant) {
        self.resume = self.resume.max(until);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let (deadline, _) = *self.jobs.front()?;
        Some(match self.shuffle {
            Some(_) => deadline.max(self.last_arrival + SHUFFLE_QUIET),
            None => deadline,
        })
    }

    pub fn take_due(&mut self, now: Instant) -> Vec<T> {
        let mut due = Vec::new();
        while self.next_deadline().is_some_and(|deadline| deadline <= now) {
            due.extend(self.jobs.pop_front().map(|(_, job)| job));
        }
        if let Some(rng) = &mut self.shuffle {
            rng.shuffle(&mut due);
        }
        due
    }
}
