// SPDX-License-Identifier: GPL-2.0

//! A snapshot of the processes that `/proc` shows, and of the pipes that they hold.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::{Duration, Instant};
use std::{io, iter, process};

use bsdpipe::Counters;

use crate::proc::{self, Directory, Fd, Io, Pid};

#[derive(Clone, Copy)]
pub enum Scope {
    Machine,
    /// The pipelines in which this process, or a descendant, is a stage.
    Job(Pid),
    /// This process and its descendants alone. No other process's descriptors are read.
    Tree(Pid),
}

/// Whose pipe it is.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The module's.
    Bsdpipe,
    /// The kernel's own.
    Linux,
}

/// What tells one pipe from another.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
#[expect(missing_docs, reason = "the names say it")]
pub enum PipeKey {
    Bsdpipe { id: u64 },
    Linux { device: u64, inode: u64 },
}

/// It indexes arrays of two.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Side {
    Write,
    Read,
}

pub const SIDES: [Side; 2] = [Side::Write, Side::Read];

pub struct Snapshot {
    pub started: Instant,
    pub processes: BTreeMap<Pid, Process>,
    pub pipes: BTreeMap<PipeKey, PipeState>,
}

#[derive(Clone, Default)]
pub struct Process {
    pub name: String,
    pub command: String,
    pub parent: Pid,
    /// Tells the process from an earlier one with the same id.
    pub start_time: u64,
    pub is_stopped: bool,
    pub is_running: bool,
    /// Whether the scope names it, or one of its ancestors.
    pub is_chosen: bool,
    pub cpu_time: Duration,
    /// When `cpu_time` was read, after the start of the snapshot. A scan of many pipes is slow.
    pub delay: Duration,
    pub io: Io,
    /// A descriptor that is open both ways is two ends.
    pub ends: Vec<End>,
    /// Besides pipes and the three standard descriptors.
    pub has_other_files: bool,
}

#[derive(Clone, Copy)]
pub struct End {
    pub fd: Fd,
    pub pipe: PipeKey,
    pub side: Side,
    pub closes_on_exec: bool,
}

#[derive(Clone)]
pub struct PipeState {
    pub taken: Instant,
    pub inode: u64,
    pub path: Option<String>,
    /// Linux's pipes have none.
    pub counters: Option<Counters>,
}

impl PipeKey {
    /// Whose pipe it is.
    pub fn kind(self) -> Kind {
        match self {
            Self::Bsdpipe { .. } => Kind::Bsdpipe,
            Self::Linux { .. } => Kind::Linux,
        }
    }
}

impl Side {
    /// Standard output or input.
    pub fn standard(self) -> Fd {
        1 - self as Fd
    }

    pub fn opposite(self) -> Self {
        match self {
            Self::Write => Self::Read,
            Self::Read => Self::Write,
        }
    }
}

impl Snapshot {
    pub fn empty(started: Instant) -> Self {
        Self {
            started,
            processes: BTreeMap::new(),
            pipes: BTreeMap::new(),
        }
    }

    /// What cannot have changed since `previous` is copied from it.
    pub fn take(scope: Scope, previous: &Self) -> io::Result<Self> {
        let mut snapshot = Self::empty(Instant::now());
        let own_pid = process::id();
        let mut unread = Vec::new();
        for pid in proc::pids()?.into_iter().filter(|&pid| pid != own_pid) {
            let earlier = previous.processes.get(&pid);
            if let Some(process) = earlier.and_then(|it| snapshot.copy(pid, it, scope, previous)) {
                snapshot.processes.insert(pid, process);
            } else if let Some(process) = identify(pid, earlier) {
                snapshot.processes.insert(pid, process);
                unread.push(pid);
            }
        }
        for pid in unread {
            snapshot.fill_in(pid, scope);
        }
        // The pipe that takes the report, and those that the watcher made, are not its subject.
        for own in own_ends().filter(|end| end.fd == 1 || end.closes_on_exec) {
            snapshot.pipes.remove(&own.pipe);
            for process in snapshot.processes.values_mut() {
                process.ends.retain(|end| end.pipe != own.pipe);
            }
        }
        Ok(snapshot)
    }

    /// A process that has not run has the same descriptors, which saves most of a scan.
    fn copy(
        &mut self,
        pid: Pid,
        earlier: &Process,
        scope: Scope,
        previous: &Self,
    ) -> Option<Process> {
        let is_ignored = matches!(scope, Scope::Tree(_)) && !earlier.is_chosen;
        if !is_ignored && proc::cpu_time(pid)? != earlier.cpu_time {
            return None;
        }
        let delay = self.started.elapsed();
        for end in &earlier.ends {
            if let Entry::Vacant(entry) = self.pipes.entry(end.pipe) {
                let mut state = previous.pipes.get(&end.pipe)?.clone();
                if state.counters.is_some() {
                    state.counters = Some(end.counters(&Directory::of(pid)?)?);
                }
                state.taken = Instant::now();
                entry.insert(state);
            }
        }
        Some(Process {
            delay,
            ..earlier.clone()
        })
    }

    fn fill_in(&mut self, pid: Pid, scope: Scope) -> Option<()> {
        let is_chosen = match scope {
            Scope::Machine => true,
            Scope::Job(root) | Scope::Tree(root) => {
                let parent = |pid| Some(self.processes.get(&pid)?.parent);
                let was_chosen = |pid| self.processes.get(&pid).is_some_and(|it| it.is_chosen);
                let mut line = iter::once(pid).chain(ancestors(pid, parent));
                line.any(|pid| pid == root || was_chosen(pid))
            }
        };
        if !is_chosen && matches!(scope, Scope::Tree(_)) {
            return None;
        }
        let process = self.processes.get_mut(&pid)?;
        process.is_chosen = is_chosen;
        // First, so that the next scan notices whatever the process does during this one.
        process.cpu_time = proc::cpu_time(pid)?;
        process.delay = self.started.elapsed();
        let directory = Directory::of(pid)?;
        for fd in directory.numbers("fd") {
            if let Some((ends, state)) = read_descriptor(&directory, fd) {
                self.pipes.entry(ends[0].pipe).or_insert(state);
                process.ends.extend(ends);
            } else {
                process.has_other_files |= fd > 2;
            }
        }
        if !process.ends.is_empty() {
            process.command = directory.command().unwrap_or_else(|| process.name.clone());
            process.io = directory.io();
        }
        Some(())
    }
}

/// One for each descriptor of a pipe that this process has.
pub fn own_ends() -> impl Iterator<Item = End> {
    Directory::of(process::id()).into_iter().flat_map(|own| {
        let descriptors = own.numbers("fd").into_iter();
        descriptors.filter_map(move |fd| Some(read_descriptor(&own, fd)?.0[0]))
    })
}

impl End {
    /// `None` for Linux's pipe, or if the descriptor now names something else.
    pub fn counters(&self, holder: &Directory) -> Option<Counters> {
        let PipeKey::Bsdpipe { id } = self.pipe else {
            return None;
        };
        let counters = Counters::parse(&holder.text(&format!("fdinfo/{}", self.fd))?);
        counters.filter(|counters| counters.id == id)
    }
}

/// The parent, its parent and so on.
pub fn ancestors(pid: Pid, parent: impl Fn(Pid) -> Option<Pid>) -> impl Iterator<Item = Pid> {
    // An id reused during a scan could make a loop.
    const MAX_DEPTH: usize = 256;
    iter::successors(parent(pid), move |&pid| parent(pid)).take(MAX_DEPTH)
}

fn identify(pid: Pid, earlier: Option<&Process>) -> Option<Process> {
    let stat = Directory::of(pid)?.stat()?;
    Some(Process {
        // An orphan stays in its job.
        is_chosen: earlier.is_some_and(|it| it.is_chosen && it.start_time == stat.start_time),
        name: stat.name,
        parent: stat.parent,
        start_time: stat.start_time,
        is_stopped: stat.is_stopped,
        is_running: stat.is_running,
        ..Process::default()
    })
}

/// One end or two, if the descriptor is a pipe's.
fn read_descriptor(directory: &Directory, fd: Fd) -> Option<(Vec<End>, PipeState)> {
    let target = directory.target(fd)?;
    let fdinfo = directory.text(&format!("fdinfo/{fd}"))?;
    let flags = i32::from_str_radix(proc::value(&fdinfo, "flags")?, 8).ok()?;
    let counters = Counters::parse(&fdinfo);
    let pipe = match counters {
        Some(counters) => PipeKey::Bsdpipe { id: counters.id },
        None if target.is_device || flags & libc::O_PATH != 0 => return None,
        None => PipeKey::Linux {
            device: target.device,
            inode: target.inode,
        },
    };
    let sides: &[Side] = match flags & libc::O_ACCMODE {
        libc::O_RDONLY => &[Side::Read],
        libc::O_WRONLY => &[Side::Write],
        _ => &SIDES,
    };
    let closes_on_exec = flags & libc::O_CLOEXEC != 0;
    let ends = sides.iter().map(|&side| End {
        fd,
        pipe,
        side,
        closes_on_exec,
    });
    let state = PipeState {
        taken: Instant::now(),
        inode: target.inode,
        path: target.path,
        counters,
    };
    Some((ends.collect(), state))
}
