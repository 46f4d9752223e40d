// SPDX-License-Identifier: GPL-2.0

//! Made-up snapshots, two seconds apart, and the samples between them, for the tests.

use std::time::{Duration, Instant};

use bsdpipe::Counters;

use crate::activity::Activity;
use crate::proc::{Fd, Pid};
use crate::report::Report;
use crate::sample::{States, Tally};
use crate::scan::{End, PipeKey, PipeState, Process, SIDES, Side, Snapshot};
use crate::wait::Wait;

const SAMPLES: u32 = 100;

/// What a pipe did in the interval.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub moved: u64,
    pub queued: u64,
    /// The share of the time, by side.
    pub waits: [f64; 2],
    pub seen: Seen,
    pub has_writer: bool,
    pub is_linux: bool,
}

/// How the waits show.
#[derive(Clone, Copy, PartialEq)]
pub enum Seen {
    Counted,
    /// For the side's first holder.
    Sampled,
    Never,
}

pub const SILENT: Traffic = Traffic {
    moved: 0,
    queued: 0,
    waits: [0.0; 2],
    seen: Seen::Sampled,
    has_writer: true,
    is_linux: false,
};
pub const FULL: Traffic = Traffic {
    moved: 4_000_000,
    queued: 65_536,
    waits: [0.9, 0.0],
    ..SILENT
};
pub const EMPTY: Traffic = Traffic {
    moved: 4_000_000,
    waits: [0.0, 0.9],
    ..SILENT
};
pub const LINUX: Traffic = Traffic {
    is_linux: true,
    ..FULL
};

pub struct Fixture {
    before: Snapshot,
    after: Snapshot,
    tally: Tally,
    /// Process, pipe, side and number of samples.
    waits: Vec<(Pid, PipeKey, Side, u32)>,
}

impl Fixture {
    /// Each pipe is its writers, its readers and its traffic. Each process is named `pN`, and has
    /// its first input and output on the standard descriptors.
    pub fn of(pipes: &[(&[Pid], &[Pid], Traffic)]) -> Self {
        let now = Instant::now();
        let [before, after] = [now, now + Duration::from_secs(2)].map(Snapshot::empty);
        let empty = Self {
            before,
            after,
            tally: Tally::default(),
            waits: Vec::new(),
        };
        pipes.iter().fold(empty, Self::with_pipe)
    }

    fn with_pipe(mut self, &(writers, readers, traffic): &(&[Pid], &[Pid], Traffic)) -> Self {
        let id = self.after.pipes.len() as u64;
        let pipe = match traffic.is_linux {
            true => PipeKey::Linux {
                device: 0,
                inode: id,
            },
            false => PipeKey::Bsdpipe { id },
        };
        for (snapshot, counters) in [&mut self.before, &mut self.after]
            .into_iter()
            .zip(traffic.counters(id))
        {
            let counters = (!traffic.is_linux).then_some(counters);
            snapshot.pipes.insert(
                pipe,
                PipeState {
                    taken: snapshot.started,
                    inode: id,
                    path: None,
                    counters,
                },
            );
        }
        for (side, holders) in SIDES.into_iter().zip([writers, readers]) {
            holders.iter().for_each(|&pid| self.hold(pid, pipe, side));
            if let (Some(&pid), true) = (holders.first(), traffic.is_linux && traffic.moved > 0) {
                self =
                    (self.ran(pid)).change(pid, |it| it.io.bytes[side as usize] += traffic.moved);
            }
            let count = (traffic.waits[side as usize] * f64::from(SAMPLES)) as u32;
            if let (Some(&pid), Seen::Sampled, 1..) = (holders.first(), traffic.seen, count) {
                self.waits.push((pid, pipe, side, count));
            }
        }
        self
    }

    fn hold(&mut self, pid: Pid, pipe: PipeKey, side: Side) {
        let new = || Process {
            name: format!("p{pid}"),
            command: format!("/bin/p{pid}"),
            is_chosen: true,
            ..Process::default()
        };
        self.before.processes.entry(pid).or_insert_with(new);
        self.tally.states.insert(
            pid,
            States {
                total: SAMPLES,
                ..States::default()
            },
        );
        let ends = &mut self.after.processes.entry(pid).or_insert_with(new).ends;
        let is_first = ends.iter().all(|end| end.side != side);
        let fd = if is_first {
            side.standard()
        } else {
            10 + ends.len() as Fd
        };
        ends.push(End {
            fd,
            pipe,
            side,
            closes_on_exec: false,
        });
    }

    pub fn child(self, pid: Pid, parent: Pid) -> Self {
        self.change(pid, |process| process.parent = parent)
    }

    pub fn ran(self, pid: Pid) -> Self {
        self.change(pid, |process| process.cpu_time += Duration::from_millis(1))
    }

    /// On one and a half CPUs.
    pub fn computed(mut self, pid: Pid) -> Self {
        self.tally.states.get_mut(&pid).unwrap().advanced = SAMPLES;
        self.change(pid, |process| {
            process.cpu_time += Duration::from_secs(3);
            process.is_running = true;
        })
    }

    pub fn wrote(self, pid: Pid) -> Self {
        self.ran(pid)
            .change(pid, |process| process.io.bytes[0] += 1)
    }

    pub fn supervised(mut self, pid: Pid) -> Self {
        self.tally.states.get_mut(&pid).unwrap().on_children = SAMPLES;
        self
    }

    /// On files that are not known.
    pub fn polled(mut self, pid: Pid) -> Self {
        let waits = SIDES.map(|side| {
            (
                Wait {
                    fd: None,
                    side,
                    is_certain: false,
                },
                SAMPLES,
            )
        });
        self.tally.waits.insert(pid, waits.into());
        self
    }

    pub fn started(self, pid: Pid) -> Self {
        self.change(pid, |process| process.start_time += 1)
    }

    /// Puts the process's first end on these descriptors instead.
    pub fn moved(self, pid: Pid, fds: &[Fd]) -> Self {
        self.change(pid, |process| {
            let end = process.ends.remove(0);
            process.ends.extend(fds.iter().map(|&fd| End { fd, ..end }));
        })
    }

    pub fn command(self, pid: Pid, command: &str) -> Self {
        self.change(pid, |process| {
            (process.name, process.command) = (command.into(), command.into())
        })
    }

    pub fn activity(mut self) -> Activity {
        for process in self.after.processes.values_mut() {
            process.ends.sort_by_key(|end| end.fd);
        }
        for (pid, pipe, side, count) in self.waits {
            let mut ends = self.after.processes[&pid].ends.iter();
            let fd = ends
                .find(|end| (end.pipe, end.side) == (pipe, side))
                .map(|end| end.fd);
            self.tally.waits.entry(pid).or_default().insert(
                Wait {
                    fd,
                    side,
                    is_certain: true,
                },
                count,
            );
        }
        Activity::between(&self.before, &self.after, &self.tally)
    }

    pub fn report(self) -> Report {
        Report::of(&self.activity())
    }

    pub fn change(mut self, pid: Pid, change: impl FnOnce(&mut Process)) -> Self {
        change(self.after.processes.get_mut(&pid).unwrap());
        self
    }
}

impl Traffic {
    /// Before and after.
    fn counters(self, id: u64) -> [Counters; 2] {
        let mut then = Counters::default();
        (then.id, then.ring_bytes, then.direct_bytes, then.capacity) = (id, 7000, 9000, 65_536);
        (then.write_wait_ms, then.read_wait_ms) = (5000, 3000);
        (then.readers, then.writers) = (1, self.has_writer.into());

        let mut now = then;
        now.ring_bytes += self.moved / 4 * 3;
        now.direct_bytes += self.moved / 4;
        now.queued = self.queued;
        if self.seen == Seen::Counted {
            now.write_wait_ms += (self.waits[0] * 2000.0) as u64;
            now.read_wait_ms += (self.waits[1] * 2000.0) as u64;
        }
        [then, now]
    }
}
