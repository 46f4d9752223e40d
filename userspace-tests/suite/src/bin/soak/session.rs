// SPDX-License-Identifier: GPL-2.0

//! The life of a chain of pipes: writers, relays and a reader, what disturbs them, and the check that nothing was lost.

use std::os::fd::BorrowedFd;

use fastrand::Rng;
use nix::sys::wait::WaitStatus::{Exited, Signaled};
use suite::{prelude::*, tagged::WRITERS};

use crate::{
    fuse::{self, Mount},
    hang::{self, STALL, Watchdog},
    pipes::{FOLDER, Origin, Pipe},
    progress::Progress,
    relay::{Relay, Stage},
    shared::Shared,
    traffic::{self, Sender},
    worker::Worker,
};

/// About the most that a session with relays moves, since their files keep it all.
const RELAYED: usize = 16 * MIB;

#[derive(Debug)]
pub struct Plan {
    pub origins: Vec<Origin>,
    /// One between each pipe and the next.
    pub relays: Vec<Relay>,
    /// Whether any call needs the hooks.
    pub splices: bool,
    /// Whether it has the mark of `bsdpipe run --bulk`.
    pub is_bulk: bool,
    /// The longest that the writers go on, unless the machine is slow.
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Writer(usize),
    Relay(Relay),
    Daemon(Relay),
    Reader,
}

pub struct Session<'a> {
    plan: Plan,
    worker: &'a Worker<'a>,
    pipes: Vec<Pipe>,
    /// The reader is last. One that was killed is gone.
    processes: Vec<(Role, Process)>,
    mounts: Vec<Mount>,
    killed: [bool; WRITERS],
    progress: Shared<Progress>,
}

impl<'a> Session<'a> {
    pub fn start(plan: Plan, worker: &'a Worker, random: &mut Rng) -> Self {
        let open = match plan.splices {
            true => Pipe::open_for_splicing,
            false => Pipe::open,
        };
        let origins = plan.origins.iter().enumerate();
        let ends = Vec::from_iter(origins.map(|(place, &origin)| open(origin, worker, place)));
        let mut session = Self {
            plan,
            worker,
            pipes: Vec::new(),
            processes: Vec::new(),
            mounts: Vec::new(),
            killed: [false; WRITERS],
            progress: Shared::new(),
        };
        for (place, pair) in ends.windows(2).enumerate() {
            session.start_relay(place, &pair[0].0, &pair[1], random.fork());
        }
        session.start_writers(&ends[0].1, random);
        session.start_reader(ends[ends.len() - 1].0.end.as_fd(), random.fork());
        session.pipes = ends.into_iter().map(|(pipe, _)| pipe).collect();
        session.progress.begin();
        session
    }

    fn start_relay(&mut self, place: usize, from: &Pipe, to: &(Pipe, Writer), random: Rng) {
        let relay = self.plan.relays[place];
        let folder = format!("{FOLDER}/fuse-{}-{place}", self.worker.number);
        let (mount, daemon) = match relay {
            Relay::Splicefs => Some(Mount::splicefs(folder)),
            Relay::Overlayfs => Some(Mount::overlay(folder)),
            _ => None,
        }
        .unzip();
        let stage = Stage::new(relay, from, to, &self.progress, self.worker.state);
        for process in stage.start(mount.as_ref(), random) {
            self.processes.push((Role::Relay(relay), process));
        }
        self.processes
            .extend(daemon.map(|daemon| (Role::Daemon(relay), daemon)));
        self.mounts.extend(mount);
    }

    fn start_writers(&mut self, writer: &Writer, random: &mut Rng) {
        let count = match random.bool() {
            true => 1,
            false => random.usize(2..=WRITERS),
        };
        for number in 0..count {
            let sender = Sender {
                number,
                budget: match self.plan.relays.len() {
                    0 => usize::MAX,
                    _ => RELAYED / count,
                },
                splices: self.plan.splices,
                progress: &self.progress,
            };
            // An open file of its own, for flags of its own.
            let (end, random) = (writer.reopen(OFlag::O_WRONLY).unwrap(), random.fork());
            let send = || sender.send(end.duplicate().into(), random);
            let process = self.progress.fork("a writer", &[end.as_fd()], send);
            self.processes.push((Role::Writer(number), process));
        }
    }

    fn start_reader(&mut self, end: BorrowedFd<'_>, random: Rng) {
        let receive = || traffic::receive(end, &self.progress, random);
        let process = self.progress.fork("the reader", &[end], receive);
        self.processes.push((Role::Reader, process));
    }

    fn reader(&self) -> &Process {
        &self.processes[self.processes.len() - 1].1
    }

    /// The writers stop after `time`, if not before.
    pub fn run(mut self, time: Duration, random: &mut Rng) {
        let (start, mut watchdog) = (Instant::now(), Watchdog::new());
        while !self.progress.is_cut()
            && !self
                .reader()
                .ends_within(Duration::from_millis(random.u64(0..20)))
        {
            self.worker.pulse.add(1);
            assert!(
                watchdog.still_for(self.progress.total_received()) < STALL,
                "stalled: {}{}",
                self.describe(),
                hang::stacks()
            );
            if start.elapsed() > time && !self.progress.is_late() {
                self.progress.call_time();
                // Through a pipe of one page, the rest would take very long on a slow kernel.
                self.pipes.iter().for_each(|pipe| pipe.resize(LARGE));
            }
            self.disturb(random);
        }
        self.finish();
    }

    fn disturb(&mut self, random: &mut Rng) {
        let pipe = random.choice(&self.pipes).unwrap();
        let mut index = random.usize(..self.processes.len());
        if self.processes[index].1.ends_within(Duration::ZERO) {
            index = self.processes.len() - 1;
        }
        let (role, target) = &self.processes[index];
        match (random.u16(0..1000), role) {
            // A daemon has no handler.
            (0..500, Role::Daemon(_)) => {}
            (0..500, _) => target.signal(Signal::SIGUSR1),
            (500..700, _) => {
                target.signal(Signal::SIGSTOP);
                thread::sleep(Duration::from_millis(random.u64(0..30)));
                target.signal(Signal::SIGCONT);
            }
            (700..760, _) if !self.progress.is_late() => pipe.resize(PAGE << random.u32(0..9)),
            (760..770, Role::Writer(_)) | (760..763, _) => self.kill(index),
            _ => _ = (pipe.end.queued(), pipe.end.events(), pipe.counters()),
        }
    }

    /// Any but a writer cuts the chain. The others must then all end by themselves, and what arrives must be right.
    fn kill(&mut self, index: usize) {
        let (role, process) = self.processes.remove(index);
        if !matches!(role, Role::Writer(_)) {
            self.progress.cut();
        }
        process.signal(Signal::SIGKILL);
        // It may have just ended by itself, but not by failing.
        match (hang::wait(process), role) {
            (Signaled(_, Signal::SIGKILL, _), Role::Writer(number)) => self.killed[number] = true,
            (Signaled(_, Signal::SIGKILL, _) | Exited(_, 0), _) => {}
            (status, _) => panic!("{role:?} failed: {status:?}, in {}", self.describe()),
        }
        self.worker.state.tally.kills.add(1);
    }

    fn finish(mut self) {
        let (tally, description) = (&self.worker.state.tally, self.describe());
        let seen = Vec::from_iter(self.pipes.iter().map(Pipe::counters));
        for (pipe, &seen) in self.pipes.iter().zip(&seen) {
            tally.add_pipe(pipe.origin, seen);
        }
        for (&relay, seen) in self.plan.relays.iter().zip(seen.windows(2)) {
            tally.add_relay(relay, seen[0], seen[1]);
        }
        // The last goes first, since a close of Linux's pipe waits for a splice that is stuck on the next.
        self.pipes.drain(..).rev().for_each(drop);

        let (daemons, others): (Vec<_>, _) = self
            .processes
            .drain(..)
            .partition(|(role, _)| matches!(role, Role::Daemon(_)));
        let reap = |(role, process): (Role, Process)| {
            let status = hang::wait(process);
            assert!(
                matches!(status, Exited(_, 0)),
                "{role:?} failed: {status:?}, in {description}"
            );
            self.worker.pulse.add(1);
        };
        others.into_iter().for_each(reap);
        for (role, daemon) in &daemons {
            if let Role::Daemon(relay) = role {
                fuse::counters_of(daemon).for_each(|seen| tally.add_daemon_pipe(*relay, seen));
            }
        }
        self.mounts.iter().for_each(Mount::unmount);
        daemons.into_iter().for_each(reap);
        self.mounts.drain(..).for_each(Mount::remove);

        if self.progress.is_cut() {
            return tally.cuts.add(1);
        }
        for (number, killed) in self.killed.into_iter().enumerate() {
            let Progress { sent, received, .. } = &*self.progress;
            let (sent, received) = (sent[number].get(), received[number].get());
            // A killed writer never learns the count of its last call.
            assert!(
                received == sent || (killed && received > sent),
                "{sent} bytes were sent and {received} came, in {description}"
            );
        }
        for seen in seen.into_iter().flatten() {
            assert_eq!(
                seen.ring_bytes + seen.direct_bytes,
                self.progress.total_received(),
                "a pipe's counters are wrong, in {description}"
            );
        }
    }

    fn describe(&self) -> String {
        let ids = self.processes.iter();
        let ids = Vec::from_iter(ids.map(|(role, process)| (role, process.id().as_raw())));
        let mut text = format!("{:?}\n{ids:?}\n", self.plan);
        for pipe in &self.pipes {
            text += &format!("{:?} by {:?}: ", pipe.origin, pipe.maker);
            text += &format!("{:?}\n", pipe.counters());
        }
        text
    }
}
