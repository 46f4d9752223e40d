// SPDX-License-Identifier: GPL-2.0

//! One pipe's figures, as the report gives them.

use bsdpipe::Counters;
use serde::Serialize;

use crate::estimate;
use crate::flow::{self, Flow};
use crate::proc::Pid;
use crate::scan::{Kind, PipeKey, Side};

/// The capacity of a bulk pipe.
const BULK_CAPACITY: u64 = 1 << 20;
/// Two sides that each wait this much of the time are taking turns.
const TURN_SHARE: f64 = 0.25;
/// A slower pipe than this, in bytes a second, carries messages and not a stream.
const STREAM_RATE: f64 = 1e6;

/// A pipe or FIFO. Shares run from 0 to 1, and `None` is what cannot be known.
#[derive(Clone, Serialize)]
pub struct Pipe {
    /// Linux's pipes have only their users, their waits and perhaps a rate.
    pub kind: Kind,
    /// The module's number for it.
    pub id: Option<u64>,
    /// As `ls -i` and `/proc/PID/fd` show it.
    pub inode: u64,
    /// The name of a FIFO or a device.
    pub path: Option<String>,
    /// Those that use the writing end, which others may hold too.
    pub writers: Vec<Pid>,
    /// The same for the reading end.
    pub readers: Vec<Pid>,
    /// True also if the writer is a process that this user cannot see.
    pub has_writer: Option<bool>,
    /// The same for the reader.
    pub has_reader: Option<bool>,
    /// Delivered since the pipe was made.
    pub bytes: Option<u64>,
    /// Delivered while it was watched.
    pub bytes_per_second: Option<f64>,
    /// That rate is from its users' counts of all their reads and writes.
    pub estimated: bool,
    /// Bytes, when it was last seen.
    pub queued: Option<u64>,
    /// Bytes.
    pub capacity: Option<u64>,
    /// `queued` as a share of `capacity`.
    pub fill: Option<f64>,
    /// `None` also if nothing moved.
    pub direct_share: Option<f64>,
    /// The time that a writer waited for room, in `poll` too.
    pub writer_wait_share: Option<f64>,
    /// The time that a reader waited for data, in `poll` too.
    pub reader_wait_share: Option<f64>,
    /// Since data last moved.
    pub idle_seconds: Option<f64>,
    /// As they were last seen.
    #[serde(skip)]
    pub counters: Option<Counters>,
    /// As [`Recorder`](crate::Recorder) names it.
    #[serde(skip)]
    pub key: PipeKey,
}

impl Pipe {
    pub(crate) fn new(flow: &Flow<'_>) -> Self {
        let (activity, state) = (flow.pipe, &flow.pipe.state);
        let counters = state.counters;
        // The bytes of an open loan count as queued, and can take a share past 1.
        let share = |part: u64, whole: u64| (part as f64 / whole.max(1) as f64).min(1.0);
        let is_open = |side, files: Option<u64>| match files {
            Some(files) => Some(files > 0),
            None => (!flow.users(side).is_empty()).then_some(true),
        };
        let counted = counters.map(|_| activity.bytes as f64 / activity.seconds);
        let bytes_per_second = counted.or_else(|| estimate::rate(flow));
        Self {
            kind: flow.key.kind(),
            id: counters.map(|it| it.id),
            inode: state.inode,
            path: state.path.clone(),
            writers: flow.users(Side::Write).to_vec(),
            readers: flow.users(Side::Read).to_vec(),
            has_writer: is_open(Side::Write, counters.map(|it| it.writers)),
            has_reader: is_open(Side::Read, counters.map(|it| it.readers)),
            bytes: counters.map(|it| it.delivered_bytes()),
            bytes_per_second,
            estimated: counted.is_none() && bytes_per_second.is_some(),
            queued: counters.map(|it| it.queued),
            capacity: counters.map(|it| it.capacity),
            fill: counters.map(|it| share(it.queued, it.capacity)),
            direct_share: (activity.bytes > 0)
                .then(|| share(activity.direct_bytes, activity.bytes)),
            writer_wait_share: flow.wait_share(Side::Write),
            reader_wait_share: flow.wait_share(Side::Read),
            idle_seconds: counters.map(|it| it.idle_ms as f64 / 1e3),
            counters,
            key: flow.key,
        }
    }

    /// Whether its stream comes in bursts that it cannot hold, and a bulk pipe would hold more of.
    pub fn is_too_small(&self) -> bool {
        let waits = [self.writer_wait_share, self.reader_wait_share];
        self.capacity
            .is_some_and(|capacity| capacity < BULK_CAPACITY)
            && self.counters.is_some_and(|counters| counters.bulk == 0)
            && self.bytes_per_second >= Some(STREAM_RATE)
            && waits.iter().all(|&share| share >= Some(TURN_SHARE))
            && !self.is_loop()
    }

    pub(crate) fn is_loop(&self) -> bool {
        flow::overlap(&self.writers, &self.readers)
    }

    pub(crate) fn is_to_itself(&self) -> bool {
        self.writers.len() == 1 && self.writers == self.readers
    }

    /// The writers and the readers.
    pub fn sides(&self) -> [&[Pid]; 2] {
        [&self.writers, &self.readers]
    }

    pub(crate) fn users(&self) -> impl Iterator<Item = Pid> {
        self.writers.iter().chain(&self.readers).copied()
    }
}
