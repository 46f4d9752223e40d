// SPDX-License-Identifier: GPL-2.0

//! What a pipe that takeover made takes beside Linux's, at each fill, by a cgroup's `memory.current`.

use std::os::unix::net::UnixStream;

use abi::{BSDPIPE_PER_BULK, BSDPIPE_PER_LAUNCHED, BSDPIPE_PER_LINUX};
use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl};
use suite::{
    cgroup::Cgroup,
    prelude::*,
    takeover::{Maker, maker, marked},
};

use crate::kind::{Confined, Kind};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_pipe_takes_at_most_15_percent_more_than_linuxs,
        a_pipe_of_spliced_pages_takes_at_most_1500_bytes_more_than_linuxs,
        a_bulk_pipe_takes_at_most_15_percent_more_than_linuxs_of_that_size,
    );
}

/// What the pipes of one measurement take at least, so that a page more or less hardly shows.
const MEASURED: usize = 1024 * PAGE;
const MOST_PIPES: usize = MEASURED / 1024;

/// What `pipe` gives, with a default capacity or with 1 MiB.
fn open(kind: Kind, capacity: usize) -> (OwnedFd, OwnedFd) {
    let marks = match kind {
        Kind::Linux => BSDPIPE_PER_LINUX,
        Kind::Bsdpipe if capacity == CAPACITY => BSDPIPE_PER_LAUNCHED,
        Kind::Bsdpipe => BSDPIPE_PER_LAUNCHED | BSDPIPE_PER_BULK,
    };
    let ends = marked(marks, nix::unistd::pipe).unwrap();
    if kind == Kind::Linux && capacity != CAPACITY {
        kind.resize(&ends.0, capacity).unwrap();
    }
    assert_eq!(Kind::Linux.size(&ends.0), capacity);
    ends
}

fn prove(kind: Kind, end: impl AsFd) {
    let expected = if kind == Kind::Linux {
        Maker::Linux
    } else {
        Maker::Takeover
    };
    assert_eq!(maker(end), expected);
}

#[derive(Clone, Copy, Debug)]
enum Fill {
    /// So many writes of this size.
    Written(usize, usize),
    /// One write of the first size, of which the second stays unread.
    Left(usize, usize),
    /// 100 bytes, by a `splice` that asks for 1 MiB.
    FromSocket,
    FromFile,
    FromPipe,
}

/// The bytes that each of many pipes takes.
fn footprint(kind: Kind, capacity: usize, fill: Fill, group: &Cgroup) -> usize {
    let (mut buffer, (socket, peer)) = (vec![1; capacity], UnixStream::pair().unwrap());
    let (file, (source, feeder)) = (stream_file(100), open(kind, CAPACITY));
    let mut make = || {
        let (reader, writer) = open(kind, capacity);
        let put = |end: &dyn AsFd, size| assert_eq!(write(end, stream::at(0, size)), Ok(size));
        let splice = |from: &dyn AsFd, offset| {
            let moved = nix::fcntl::splice(from, offset, &writer, None, MIB, SpliceFFlags::empty());
            assert_eq!(moved, Ok(100));
        };
        let mut start = 0;
        match fill {
            Fill::Written(count, size) => (0..count).for_each(|_| put(&writer, size)),
            Fill::Left(size, left) => {
                put(&writer, size);
                assert_eq!(read(&reader, &mut buffer[left..size]), Ok(size - left));
            }
            Fill::FromSocket => {
                put(&peer, 100);
                splice(&socket, None);
            }
            Fill::FromFile => splice(&file, Some(&mut start)),
            Fill::FromPipe => {
                put(&feeder, 100);
                splice(&source, None);
            }
        }
        (reader, writer)
    };
    // The table of descriptors grows now, and the pipes need no other memory of this process.
    fcntl(
        std::io::stdin(),
        FcntlArg::F_DUPFD(2 * MOST_PIPES as i32 + 50),
    )
    .unwrap();
    prove(kind, make().0);
    // A processor charges 64 pages ahead, so the counter is exact only from one of its steps to another.
    let mut make_until_a_step = |at_least: usize| {
        (0..at_least).for_each(|_| std::mem::forget(make()));
        let (start, mut count) = (group.charged(), at_least);
        while group.charged() <= start {
            std::mem::forget(make());
            count += 1;
        }
        (count, group.charged())
    };
    let (_, before) = make_until_a_step(0);
    let (mut count, mut after) = (0, before);
    while after < before + MEASURED || count < 16 {
        let rest = (before + MEASURED).saturating_sub(after);
        let (more, charged) = make_until_a_step(count * rest / (after - before).max(1));
        (count, after) = (count + more, charged);
    }
    (after - before) / count
}

/// `most` gives the bound from what Linux's pipe takes.
fn compare(capacity: usize, fills: &[Fill], most: fn(usize) -> usize) {
    let is_padded = system::has_fault_injection() || system::is_real_time();
    require("objects and locks of the usual size", !is_padded);
    module::set("takeover", "launched");
    // Or the later ones would not be bulk pipes.
    module::set("max_user_size", isize::MAX);
    system::allow_open_files(2 * MOST_PIPES + 100);
    system::run_on(0);
    let is_excessive = |&&fill: &&Fill| {
        let measure =
            |kind| Confined::start(|group| footprint(kind, capacity, fill, group)).finish();
        let [linux, ours] = Kind::BOTH.map(measure);
        println!(
            "# {fill:?}: Linux {linux}, bsdpipe {ours}, {:.2}x",
            ours as f64 / linux as f64
        );
        ours > most(linux)
    };
    let excessive = Vec::from_iter(fills.iter().filter(is_excessive));
    assert!(excessive.is_empty(), "{excessive:?}");
}

fn a_pipe_takes_at_most_15_percent_more_than_linuxs() {
    use Fill::*;
    let fills = [
        Written(0, 0),
        Written(1, 1),
        Written(1, PAGE + 1),
        Written(7, PAGE / 2 + 1),
        Written(1, 33_000),
        Written(1, CAPACITY),
        Left(100, 0),
        Left(CAPACITY, 0),
        Left(CAPACITY, 100),
        FromPipe,
    ];
    compare(CAPACITY, &fills, |linux| linux * 115 / 100);
}

/// The pages are not the pipe's, so this compares only the structures.
fn a_pipe_of_spliced_pages_takes_at_most_1500_bytes_more_than_linuxs() {
    let fills = [Fill::FromSocket, Fill::FromFile];
    for capacity in [CAPACITY, MIB] {
        compare(capacity, &fills, |linux| linux + 1500);
    }
}

fn a_bulk_pipe_takes_at_most_15_percent_more_than_linuxs_of_that_size() {
    use Fill::*;
    let fills = [
        Written(0, 0),
        Written(1, 1),
        Written(1, 33_000),
        Written(1, MIB),
        Left(MIB / 4, 0),
        Left(MIB / 4, 100),
        FromSocket,
    ];
    compare(MIB, &fills, |linux| linux * 115 / 100);
}
