// SPDX-License-Identifier: GPL-2.0

//! The two kinds of pipe, and ways to measure both alike.

use std::fmt::Debug;

use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::resource::{UsageWho, getrusage},
};
use suite::{cgroup::Cgroup, counters::Counters, memory::READ_WRITE, prelude::*};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Linux,
    Bsdpipe,
}

impl Kind {
    pub const BOTH: [Self; 2] = [Self::Linux, Self::Bsdpipe];

    pub fn open(self) -> (Reader, Writer) {
        match self {
            Self::Linux => pipe::linux_pipe(),
            Self::Bsdpipe => Way::Pair.open(),
        }
    }

    pub fn resize(self, end: impl AsFd, size: usize) -> nix::Result<usize> {
        match self {
            Self::Linux => fcntl(end, FcntlArg::F_SETPIPE_SZ(size as i32)).map(|n| n as usize),
            Self::Bsdpipe => end.resize(size),
        }
    }

    pub fn size(self, end: impl AsFd) -> usize {
        match self {
            Self::Linux => fcntl(end, FcntlArg::F_GETPIPE_SZ).unwrap() as usize,
            Self::Bsdpipe => end.size().unwrap(),
        }
    }

    pub fn counters(self, end: impl AsFd) -> Option<Counters> {
        (self == Self::Bsdpipe).then(|| counters(end))
    }

    /// Checks by a bsdpipe's counters that it took the path under test.
    #[track_caller]
    pub fn prove(self, end: impl AsFd, took_the_path: impl FnOnce(Counters) -> bool) {
        if let Some(seen) = self.counters(end) {
            assert!(took_the_path(seen), "{seen:?}");
        }
    }
}

/// Measures Linux's pipe and then bsdpipe.
pub fn on_both<T: Debug>(measure: impl FnMut(Kind) -> T) -> [T; 2] {
    let figures = Kind::BOTH.map(measure);
    println!("# Linux {:?}, bsdpipe {:?}", figures[0], figures[1]);
    figures
}

/// How often this thread goes to sleep during `call`.
pub fn sleeps_in(call: impl FnOnce()) -> usize {
    let count = || {
        let usage = getrusage(UsageWho::RUSAGE_THREAD).unwrap();
        usage.voluntary_context_switches() as usize
    };
    let before = count();
    call();
    count() - before
}

/// A process that measures something, alone in a cgroup.
pub struct Confined {
    group: Cgroup,
    process: Process,
    figure: Mapping,
}

impl Confined {
    pub fn start(measure: impl FnOnce(&Cgroup) -> usize) -> Self {
        let group = Cgroup::create();
        let figure = Mapping::new(PAGE, READ_WRITE, libc::MAP_SHARED, None);
        figure.store(0, &[0]);
        let process = Process::start(&[], || {
            // One huge page would outweigh what is measured.
            nix::sys::prctl::set_thp_disable(true).unwrap();
            group.enter();
            figure.store(0, &measure(&group).to_ne_bytes());
        });
        Self {
            group,
            process,
            figure,
        }
    }

    /// Fails if the cgroup ran out of memory.
    #[track_caller]
    pub fn finish(self) -> usize {
        let (succeeded, peak) = (self.process.succeeds(), self.group.peak());
        assert_eq!(self.group.events("oom"), 0, "out of memory at {peak} bytes");
        assert!(succeeded, "the confined process failed");
        usize::from_ne_bytes(self.figure.load(0..size_of::<usize>()).try_into().unwrap())
    }
}
