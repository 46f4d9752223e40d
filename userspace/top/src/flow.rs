// SPDX-License-Identifier: GPL-2.0

//! A pipe with its users, and how long each of them waited on it.

use crate::activity::{Activity, PipeActivity};
use crate::holders;
use crate::proc::Pid;
use crate::process::ProcessActivity;
use crate::scan::{PipeKey, SIDES, Side};

/// The fill tells less than the waits do, and counts for this much of the time that they leave.
const FILL_WEIGHT: f64 = 0.5;

pub struct Flow<'a> {
    pub key: PipeKey,
    pub pipe: &'a PipeActivity,
    activity: &'a Activity,
    users: [Vec<Pid>; 2],
    /// The share of the time that some user of each side certainly waited.
    certain: [f64; 2],
}

/// Both are sorted.
pub fn overlap(writers: &[Pid], readers: &[Pid]) -> bool {
    writers.iter().any(|pid| readers.binary_search(pid).is_ok())
}

impl<'a> Flow<'a> {
    pub fn new(key: PipeKey, activity: &'a Activity) -> Self {
        let pipe = &activity.pipes[&key];
        let users = pipe
            .claims
            .each_ref()
            .map(|claims| holders::users(claims, |pid| activity.parent(pid)));
        let mut flow = Self {
            key,
            pipe,
            activity,
            users,
            certain: [0.0; 2],
        };
        flow.certain = SIDES.map(|side| {
            let shares = flow
                .users(side)
                .iter()
                .map(|&pid| flow.sampled(pid, side).0);
            shares.fold(flow.counted(side), f64::max)
        });
        flow
    }

    pub fn users(&self, side: Side) -> &[Pid] {
        &self.users[side as usize]
    }

    pub fn processes(&self, side: Side) -> impl ExactSizeIterator<Item = &ProcessActivity> {
        let users = self.users(side).iter();
        users.map(|pid| &self.activity.processes[pid])
    }

    /// The share of a stage that uses this pipe: less than 1 only for workers.
    pub fn part_of(&self, pid: Pid, side: Side) -> f64 {
        let parts = &self.activity.processes[&pid].parts;
        *parts.get(&(self.key, side)).unwrap_or(&1.0)
    }

    /// Linux's pipes count nothing, so there it is whether both sides ran, and the writer wrote.
    pub fn has_moved(&self) -> bool {
        let took_part = |it: &ProcessActivity, side| {
            // One that has hardly ever written may be using `splice`.
            let may_have_written = it.bytes[0] > 0 || it.process.io.bytes[0] < 4096;
            let ran = it.cpu_seconds > 0.0 || it.seconds == 0.0;
            ran && (side == Side::Read || may_have_written)
        };
        match self.pipe.state.counters {
            Some(_) => self.pipe.bytes > 0,
            None => SIDES.into_iter().all(|side| {
                self.users(side).is_empty() || self.processes(side).any(|it| took_part(it, side))
            }),
        }
    }

    /// A jobserver, or a process's pipe to itself, carries no stream.
    pub fn is_loop(&self) -> bool {
        overlap(self.users(Side::Write), self.users(Side::Read))
    }

    /// The share of the time that one user waited on this pipe.
    pub fn wait_share_of(&self, pid: Pid, side: Side) -> f64 {
        let (mut certain, possible) = self.sampled(pid, side);
        if self.users(side).len() == 1 {
            certain = certain.max(self.counted(side));
        }
        // Nobody waits for data in a pipe that has some, or for room in one that is empty.
        let by_fill = self
            .pipe
            .fills
            .empty_share()
            .map_or(1.0, |empty| match side {
                Side::Read => empty,
                Side::Write => 1.0 - empty,
            });
        let by_other_side = 1.0 - self.certain[side.opposite() as usize];
        // The module's count may include the same waits, so these do not add up.
        certain.max(
            (self.sampled(pid, side).0 + possible)
                .min(by_fill)
                .min(by_other_side),
        )
    }

    /// The same for whichever user waited most.
    pub fn wait_share(&self, side: Side) -> Option<f64> {
        let is_sampled = |pid: &&Pid| self.activity.processes[pid].states.total > 0;
        let shares = self.users(side).iter().filter(is_sampled);
        let counted = self.pipe.state.counters.map(|_| self.counted(side));
        shares
            .map(|&pid| self.wait_share_of(pid, side))
            .chain(counted)
            .reduce(f64::max)
    }

    /// From 1, if the pipe was always full, to -1, if its reader always starved.
    pub fn pressure(&self) -> f64 {
        let [writer, reader] = SIDES.map(|side| self.wait_share(side).unwrap_or(0.0));
        // A side that spins, or naps between tries, is never seen waiting. With nothing moving,
        // though, an empty pipe may simply be unused.
        let fill = self
            .pipe
            .fills
            .mean()
            .filter(|&fill| self.pipe.bytes > 0 || fill >= 0.5);
        let level = fill.map_or(0.0, |fill| 2.0 * fill - 1.0);
        writer - reader + (1.0 - writer.max(reader)) * FILL_WEIGHT * level
    }

    /// Whether nothing came through, while its readers got on with other work: a channel for
    /// commands, or an input that nobody uses. Waiting on it holds nothing back.
    pub fn is_side_channel(&self) -> bool {
        let of = |side| self.processes(side);
        let is_silent = match self.pipe.state.counters {
            Some(_) => self.pipe.bytes == 0,
            None => {
                of(Side::Write).len() > 0
                    && of(Side::Write).all(|it| it.seconds > 0.0 && it.cpu_seconds == 0.0)
            }
        };
        let is_busy = of(Side::Read).any(|reader| {
            let works = reader.bytes[Side::Read as usize] > 0 || reader.cpu_share() > Some(0.25);
            works && reader.states.share(reader.states.advanced) > 0.25
        });
        is_silent && is_busy && self.wait_share(Side::Read) > Some(0.9)
    }

    /// The shares of samples in which a process certainly waited, and possibly did.
    fn sampled(&self, pid: Pid, side: Side) -> (f64, f64) {
        let process = &self.activity.processes[&pid];
        let waits = process
            .waits
            .get(&(self.key, side))
            .copied()
            .unwrap_or_default();
        let share = |count| process.states.share(count).min(1.0);
        (share(waits.certain), share(waits.possible))
    }

    /// By the module, which is exact but knows nothing of `poll`.
    fn counted(&self, side: Side) -> f64 {
        (self.pipe.seconds_asleep[side as usize] / self.pipe.seconds).min(1.0)
    }
}
