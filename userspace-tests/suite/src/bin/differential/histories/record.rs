// SPDX-License-Identifier: GPL-2.0

//! What is recorded of concurrent calls.

use std::fmt;

/// A call that gives bytes has their position in the stream, and then their length. One that takes bytes has a length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Write(usize, usize),
    VmspliceIn(usize, usize),
    Read(usize),
    VmspliceOut(usize),
    /// Into an empty Linux pipe that has room for it all.
    SpliceOut(usize),
    /// Into an empty Linux pipe of one slot.
    SpliceOneSlot,
    Fionread,
    /// Gives 1 for `POLLIN`.
    PollIn,
    /// Gives 1 for `POLLOUT`.
    PollOut,
    SetSize(usize),
    OpenWriter,
    CloseWriter,
}

#[derive(Clone)]
pub struct Record {
    pub call: Call,
    /// The times are tickets from one counter, taken just before the call and just after it.
    pub start: usize,
    pub end: usize,
    pub result: nix::Result<usize>,
    /// What the call took out of the pipe.
    pub bytes: Vec<u8>,
}

impl Record {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub fn changed_nothing(&self) -> bool {
        matches!(self.call, Call::Fionread | Call::PollIn | Call::PollOut) || self.result.is_err()
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} = {:?}", self.call, self.result)
    }
}

#[derive(Clone)]
pub struct History {
    /// Whether `read` and `write` may wait. No splice does.
    pub is_blocking: bool,
    /// How many writing ends are open at first.
    pub writers: usize,
    /// Each thread's calls. Thread 0 prepares the pipe before the others start, and probes it once they have ended.
    pub lanes: Vec<Vec<Record>>,
}

/// The processor of a thread other than thread 0.
pub fn cpu_of(thread: usize, cpus: usize) -> usize {
    (thread - 1) % cpus
}

impl History {
    /// Every call with its thread, by the time of its start.
    pub fn calls(&self) -> Vec<(usize, &Record)> {
        let lanes = self.lanes.iter().enumerate();
        let mut calls = Vec::from_iter(
            lanes.flat_map(|(thread, lane)| lane.iter().map(move |call| (thread, call))),
        );
        calls.sort_by_key(|(_, call)| call.start);
        calls
    }

    /// How many pairs of calls were under way at once on different processors. A call that may sleep proves nothing.
    pub fn overlaps(&self, cpus: usize) -> usize {
        let mut calls = self.calls();
        calls.retain(|&(thread, _)| thread > 0 && !self.is_blocking);
        let pairs = calls.iter().flat_map(|a| calls.iter().map(move |b| (a, b)));
        pairs
            .filter(|(a, b)| cpu_of(a.0, cpus) < cpu_of(b.0, cpus) && a.1.overlaps(b.1))
            .count()
    }

    pub fn without(&self, is_left_out: impl Fn(&Record) -> bool) -> Self {
        let mut history = self.clone();
        for lane in &mut history.lanes {
            lane.retain(|call| !is_left_out(call));
        }
        history
    }
}
