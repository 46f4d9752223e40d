// SPDX-License-Identifier: GPL-2.0

//! What one process did over some time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Instant;

use crate::proc::Pid;
use crate::sample::{States, Tally};
use crate::scan::{End, PipeKey, Process, Side, Snapshot};
use crate::wait::Wait;

#[derive(Clone, Default)]
pub struct ProcessActivity {
    /// As it was last seen.
    pub process: Process,
    /// The time that the rest covers. It is 0 for a process that only one scan has seen.
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// Through any file, by side.
    pub bytes: [u64; 2],
    pub states: States,
    pub waits: BTreeMap<(PipeKey, Side), Waits>,
    /// The first and the last scan that saw it.
    pub seen: Option<RangeInclusive<Instant>>,
    /// Like workers are one of these: how many ran at once, and all their ids.
    pub workers: usize,
    pub pids: Vec<Pid>,
    /// The share of the workers that held an end.
    pub parts: BTreeMap<(PipeKey, Side), f64>,
}

/// Numbers of samples.
#[derive(Clone, Copy, Default)]
pub struct Waits {
    pub certain: u32,
    pub possible: u32,
}

impl ProcessActivity {
    pub fn new(pid: Pid, before: &Snapshot, after: &Snapshot, tally: &Tally) -> Self {
        let now = &after.processes[&pid];
        let then = before
            .processes
            .get(&pid)
            .filter(|then| then.start_time == now.start_time);
        let mut activity = Self {
            process: now.clone(),
            bytes: now.io.bytes,
            seen: Some(after.started..=after.started),
            workers: 1,
            pids: vec![pid],
            ..Self::default()
        };
        let Some(then) = then else { return activity };

        activity.seconds =
            ((after.started + now.delay) - (before.started + then.delay)).as_secs_f64();
        activity.cpu_seconds = now.cpu_time.saturating_sub(then.cpu_time).as_secs_f64();
        activity.bytes =
            [0, 1].map(|side| activity.bytes[side].saturating_sub(then.io.bytes[side]));
        activity.states = tally.states.get(&pid).copied().unwrap_or_default();
        for (wait, count) in tally.waits.get(&pid).into_iter().flatten() {
            activity.add_wait(wait, *count);
        }
        activity
    }

    fn add_wait(&mut self, wait: &Wait, count: u32) {
        let ends = &self.process.ends;
        let ends = match wait.fd {
            // They are in order of descriptor.
            Some(fd) => {
                &ends[ends.partition_point(|end| end.fd < fd)
                    ..ends.partition_point(|end| end.fd <= fd)]
            }
            None => ends,
        };
        let fits = |end: &&End| end.side == wait.side && (end.fd != 2 || wait.fd.is_some());
        let pipes = BTreeSet::from_iter(ends.iter().filter(fits).map(|end| end.pipe));
        for &pipe in &pipes {
            let waits = self.waits.entry((pipe, wait.side)).or_default();
            if wait.is_certain && pipes.len() == 1 {
                waits.certain += count;
            } else {
                waits.possible += count;
            }
        }
    }

    /// Adds the stretch that came next.
    pub fn extend(&mut self, mut later: Self) {
        if self.process.start_time == later.process.start_time {
            later.add(self);
            if later.process.ends.is_empty() {
                // It is exiting, and these are read only while it holds a pipe.
                later.process.command = std::mem::take(&mut self.process.command);
                later.process.io = self.process.io;
            }
        }
        *self = later;
    }

    pub fn add(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.cpu_seconds += other.cpu_seconds;
        self.bytes = [0, 1].map(|side| self.bytes[side] + other.bytes[side]);
        self.states += other.states;
        for (&end, waits) in &other.waits {
            let sum = self.waits.entry(end).or_default();
            sum.certain += waits.certain;
            sum.possible += waits.possible;
        }
        if let (Some(own), Some(other)) = (&mut self.seen, &other.seen) {
            *own = *own.start().min(other.start())..=*own.end().max(other.end());
        }
    }

    /// Whether it does more than wake now and then.
    pub fn is_working(&self) -> bool {
        let [running, advanced] = [self.states.running, self.states.advanced];
        match self.cpu_share() {
            Some(cpu) => {
                cpu > 0.05 || self.states.share(running) > 0.25 || self.states.share(advanced) > 0.5
            }
            None => self.process.is_running,
        }
    }

    /// 1 is one CPU.
    pub fn cpu_share(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.cpu_seconds / self.seconds)
    }

    pub fn is_mostly_on_children(&self) -> bool {
        self.states.share(self.states.on_children) > 0.5
    }
}
