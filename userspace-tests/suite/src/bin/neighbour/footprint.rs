// SPDX-License-Identifier: GPL-2.0

//! Memory follows use. The figures are bytes for each pipe, from a cgroup's `memory.current`.

use std::os::unix::net::{UnixDatagram, UnixStream};

use nix::fcntl::{FcntlArg, fcntl};
use suite::{cgroup::Cgroup, harness::require, prelude::*};

use crate::kind::{Confined, Kind, on_both};

/// By how much `memory.current` may be off on one processor: `MEMCG_CHARGE_BATCH`.
const BATCH: usize = 64 * PAGE;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        an_unused_pipe_takes_no_more_than_linuxs,
        a_first_write_takes_under_2_kib,
        a_pipe_in_light_use_takes_at_most_twice_linuxs,
        a_splice_that_waits_for_a_socket_keeps_no_buffer,
        a_splice_takes_all_that_a_socket_has,
    );
}

/// Enough that a [`BATCH`] hardly shows in the figure for one.
const MANY: usize = 5000;

/// Of each of [`MANY`] pipes that hold `unread` bytes.
fn footprint_among_many(kind: Kind, unread: usize) -> usize {
    require(
        "objects that no checker pads",
        !system::has_fault_injection(),
    );
    system::allow_open_files(2 * MANY + 100);
    system::run_on(0);
    let bytes = stream::at(0, unread);
    let open = || {
        let (reader, writer) = kind.open();
        assert_eq!(write(&writer, bytes), Ok(unread));
        (reader, writer)
    };
    let measure = |group: &Cgroup| {
        // The table of descriptors grows now, and the pipes need no other memory of this process.
        fcntl(std::io::stdin(), FcntlArg::F_DUPFD(2 * MANY as i32 + 50)).unwrap();
        kind.prove(open().0, |seen| (seen.ring_size == 0) == (unread == 0));
        let before = group.charged();
        (0..MANY).for_each(|_| std::mem::forget(open()));
        (group.charged() - before) / MANY
    };
    Confined::start(measure).finish()
}

fn an_unused_pipe_takes_no_more_than_linuxs() {
    let [linux, ours] = on_both(|kind| footprint_among_many(kind, 0));
    // Larger locks put the pipe in the allocator's next size.
    let locks = if system::is_real_time() {
        linux / 10
    } else {
        0
    };
    assert!(ours <= linux + locks + BATCH / MANY);
}

/// So the stream fits in `kmalloc`'s 1 KiB. The next size would waste as much again, and be zeroed too.
fn a_first_write_takes_under_2_kib() {
    require("locks of the usual size", !system::is_real_time());
    let [unused, used] = [0, 100].map(|unread| footprint_among_many(Kind::Bsdpipe, unread));
    assert!(used < unused + 2048, "from {unused} bytes to {used}");
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Use {
    /// A pipe of 1 MiB takes one burst, and then a byte twice a second.
    BurstThenTrickle,
    /// A pipe is filled, and read but for this many bytes.
    Unread(usize),
    // A pipe of 1 MiB gets 100 bytes from a `splice` that asks for 1 MiB.
    SpliceFromSocket,
    SpliceFromFile,
    SpliceFromPipe,
}

const PIPES: usize = 64;

/// Three seconds into the use.
fn footprint(kind: Kind, usage: Use, group: &Cgroup) -> usize {
    let (mut buffer, bytes) = (vec![1; MIB / 4], stream::at(0, 100));
    let (socket, peer) = UnixStream::pair().unwrap();
    let (file, (source, feeder)) = (stream_file(bytes.len()), kind.open());
    let before = group.charged();
    let pipes = [(); PIPES].map(|()| kind.open());
    for (reader, writer) in &pipes {
        if !matches!(usage, Use::Unread(_)) {
            kind.resize(writer, MIB).unwrap();
        }
        let mut pass = |written: usize, left: usize| {
            assert_eq!(write(writer, &buffer[..written]), Ok(written));
            assert_eq!(read(reader, &mut buffer[left..written]), Ok(written - left));
        };
        let splice_from = |from| assert_eq!(splice::splice(from, writer, MIB), Ok(bytes.len()));
        match usage {
            Use::BurstThenTrickle => pass(MIB / 4, 0),
            Use::Unread(left) => pass(CAPACITY, left),
            Use::SpliceFromSocket => {
                write(&peer, bytes).unwrap();
                splice_from(socket.as_fd());
            }
            Use::SpliceFromFile => {
                std::io::Seek::rewind(&mut &file).unwrap();
                splice_from(file.as_fd());
            }
            Use::SpliceFromPipe => {
                write(&feeder, bytes).unwrap();
                splice_from(source.as_fd());
            }
        }
    }
    for _ in 0..6 {
        for (reader, writer) in pipes.iter().filter(|_| usage == Use::BurstThenTrickle) {
            assert_eq!(
                (write(writer, &[1]), read(reader, &mut [0])),
                (Ok(1), Ok(1))
            );
        }
        thread::sleep(Duration::from_millis(500));
    }
    let charged = group.charged().saturating_sub(before);
    let seen = pipes.iter().filter_map(|(end, _)| kind.counters(end));
    let rings: usize = seen.map(|seen| seen.ring_size).sum();
    assert!(
        charged + BATCH >= rings,
        "{usage:?}: {charged} bytes are charged for rings of {rings}"
    );
    charged / PIPES
}

/// The uses share the wait.
fn a_pipe_in_light_use_takes_at_most_twice_linuxs() {
    use Use::*;
    system::run_on(0);
    let uses = [
        BurstThenTrickle,
        Unread(1),
        Unread(4 * PAGE),
        SpliceFromSocket,
        SpliceFromFile,
        SpliceFromPipe,
    ];
    let runs = uses.map(|usage| {
        let start = |kind| Confined::start(|group| footprint(kind, usage, group));
        (usage, Kind::BOTH.map(start))
    });
    let mut excessive = Vec::new();
    for (usage, runs) in runs {
        let [linux, ours] = runs.map(Confined::finish);
        println!("# {usage:?}: Linux {linux}, bsdpipe {ours}");
        excessive.extend((ours > 2 * linux + BATCH / PIPES).then_some(usage));
    }
    assert_eq!(excessive, []);
}

fn a_splice_that_waits_for_a_socket_keeps_no_buffer() {
    let ((mut reader, mut writer), (socket, peer)) =
        (Kind::Bsdpipe.open(), UnixStream::pair().unwrap());
    writer.put_whole(CAPACITY);
    reader.get_exactly(CAPACITY);
    let relay = Call::start(move || splice::splice_waiting(socket, writer, MIB)).asleep();
    wait_until("the buffer is freed", || counters(&reader).ring_size == 0);
    write(&peer, stream::at(CAPACITY, 100)).unwrap();
    assert_eq!(relay.finish(), Ok(100));
    assert_eq!(counters(&reader).ring_size, 256);
    reader.get_exactly(100);
}

/// Though it does not size the buffer by what was asked.
fn a_splice_takes_all_that_a_socket_has() {
    fn relay((socket, peer): (impl AsFd, impl AsFd), length: usize) {
        let (mut reader, writer) = Kind::Bsdpipe.open();
        writer.resize(MIB).unwrap();
        write(&peer, stream::at(0, length)).unwrap();
        assert_eq!(splice::splice(&socket, &writer, MIB), Ok(length));
        assert!(counters(&reader).ring_size <= 2 * length.max(PAGE));
        reader.get_exactly(length);
    }
    for length in [100, PAGE, 2 * PAGE, 50_000] {
        relay(UnixStream::pair().unwrap(), length);
        relay(UnixDatagram::pair().unwrap(), length);
    }
}
