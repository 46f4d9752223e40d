// SPDX-License-Identifier: GPL-2.0

//! A steady stream puts off wake-ups, and nothing else does.
//!
//! The threads take [turns](crate::turns). So once they have settled, one that is asleep with work to do has had its
//! wake-up put off. The deadline is set so far off that it does not hide that.

use suite::prelude::*;

use crate::{
    kind::Kind,
    turns::{Peer, Role, Wait, settle, take_turns},
};

const DEADLINE: Duration = Duration::from_secs(1);
/// Several times as many calls as make a stream.
const CALLS: usize = 1000;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_stream_seldom_wakes_its_reader,
        a_stream_seldom_wakes_its_writer,
        the_tail_of_a_stream_comes_by_the_deadline,
        closing_wakes_at_once,
        blocking_on_a_full_pipe_wakes_at_once,
        emptying_the_pipe_wakes_at_once,
        a_shorter_write_wakes_at_once,
        small_calls_wake_at_once,
        unloading_finds_no_timer_running,
        tokens_and_lines_are_not_put_off,
        a_trickle_is_not_put_off,
        requests_are_not_put_off,
        a_very_large_request_is_soon_no_longer_put_off,
        a_request_that_never_slept_is_soon_no_longer_put_off,
    );
}

fn begin() {
    module::set("batch_us", DEADLINE.as_micros());
    take_turns();
}

/// A pipe that this thread drives, and a peer that waits at its other end.
struct Stream {
    end: File,
    peer: Call<usize>,
    role: Role,
    /// The bytes that this thread has moved, and those that the peer has since it first slept.
    ours: usize,
    peers: Arc<AtomicUsize>,
    buffer: Vec<u8>,
}

impl Stream {
    /// The `role` is the peer's.
    fn new(role: Role, wait: Wait) -> Self {
        let ((reader, writer), peers) = (Kind::Bsdpipe.open(), Arc::new(AtomicUsize::new(0)));
        let (end, size) = match role {
            Role::Reader => (writer.duplicate(), CAPACITY),
            Role::Writer => (reader.duplicate(), PAGE),
        };
        let count = Arc::clone(&peers);
        let peer = Peer::new(size, wait).start(&end, role, 0, move |bytes| {
            count.fetch_add(bytes, Ordering::Relaxed);
        });
        peers.store(0, Ordering::Relaxed);
        Self {
            end,
            peer,
            role,
            ours: 0,
            peers,
            buffer: vec![1; CAPACITY],
        }
    }

    /// One that has just had a wake-up put off, after calls of `size`.
    fn owing(role: Role, wait: Wait, size: usize) -> Self {
        let mut stream = Self::new(role, wait);
        let is_put_off = (0..CALLS).any(|_| !stream.wakes(size));
        assert!(is_put_off, "no wake-up was put off: {role:?}, {wait:?}");
        stream
    }

    /// Makes one call, and says whether the peer then catches up.
    fn wakes(&mut self, size: usize) -> bool {
        let result = match self.role {
            Role::Reader => write(&self.end, &self.buffer[..size]),
            Role::Writer => read(&self.end, &mut self.buffer[..size]),
        };
        self.ours += result.unwrap();
        self.has_caught_up()
    }

    fn has_caught_up(&self) -> bool {
        settle();
        self.peers.load(Ordering::Relaxed) == self.ours
    }

    /// Closes the pipe, which must end the peer at once. Gives the number of its sleeps.
    fn close(self) -> usize {
        assert!(counters(&self.end).ring_bytes > 0);
        drop(self.end);
        settle();
        assert!(self.peer.is_done(), "closing has not woken the peer");
        if self.role == Role::Reader {
            assert_eq!(self.peers.load(Ordering::Relaxed), self.ours);
        }
        self.peer.join()
    }
}

fn each_peer() -> impl Iterator<Item = (Role, Wait)> {
    [Role::Reader, Role::Writer]
        .into_iter()
        .flat_map(|role| Wait::ALL.map(|wait| (role, wait)))
}

fn a_stream_seldom_wakes(role: Role) {
    take_turns();
    for wait in Wait::ALL {
        let [(put_off, unbatched), (_, batched)] = [0, DEADLINE.as_micros()].map(|batch_us| {
            module::set("batch_us", batch_us);
            let mut stream = Stream::new(role, wait);
            (
                (0..CALLS).filter(|_| !stream.wakes(PAGE)).count(),
                stream.close(),
            )
        });
        println!("# {role:?}, {wait:?}: {batched} wake-ups, and {unbatched} with batch_us=0");
        assert_eq!(put_off, 0, "with batch_us=0");
        assert!(unbatched >= CALLS && batched <= CALLS / 3);
    }
}

fn a_stream_seldom_wakes_its_reader() {
    a_stream_seldom_wakes(Role::Reader);
}

fn a_stream_seldom_wakes_its_writer() {
    a_stream_seldom_wakes(Role::Writer);
}

fn the_tail_of_a_stream_comes_by_the_deadline() {
    begin();
    let streams =
        Vec::from_iter(each_peer().map(|(role, wait)| (Stream::owing(role, wait, PAGE), wait)));
    // A processor's timers run in order, so however late this ends, the pipes' have run before.
    thread::sleep(DEADLINE);
    for (stream, wait) in &streams {
        assert!(stream.has_caught_up(), "{:?}, {wait:?}", stream.role);
    }
}

fn closing_wakes_at_once() {
    begin();
    each_peer().for_each(|(role, wait)| _ = Stream::owing(role, wait, PAGE).close());
}

fn blocking_on_a_full_pipe_wakes_at_once() {
    begin();
    for wait in Wait::ALL {
        let stream = Stream::owing(Role::Reader, wait, PAGE);
        let end = stream.end.duplicate();
        let sender = Call::start(move || write(end, stream::at(0, CAPACITY)));
        settle();
        assert!(sender.is_done(), "{wait:?}");
        assert_eq!(sender.join(), Ok(CAPACITY));
    }
}

fn emptying_the_pipe_wakes_at_once() {
    begin();
    for wait in Wait::ALL {
        assert!(
            Stream::owing(Role::Writer, wait, PAGE).wakes(CAPACITY),
            "{wait:?}"
        );
    }
}

fn a_shorter_write_wakes_at_once() {
    begin();
    for wait in Wait::ALL {
        for size in [100, PAGE] {
            assert!(
                Stream::owing(Role::Reader, wait, 2 * PAGE).wakes(size),
                "{wait:?}, {size}"
            );
        }
    }
}

fn small_calls_wake_at_once() {
    begin();
    for (role, wait) in each_peer() {
        let mut stream = Stream::owing(role, wait, PAGE);
        // A page in all, since a read wakes no writer until it frees a slot.
        (1..16).for_each(|_| _ = stream.wakes(PAGE / 16));
        assert!(stream.wakes(PAGE / 16), "{role:?}, {wait:?}");
    }
}

fn unloading_finds_no_timer_running() {
    begin();
    let streams = [Role::Reader, Role::Writer].map(|role| Stream::owing(role, Wait::Call, PAGE));
    streams.into_iter().for_each(|stream| _ = stream.close());
    module::unload_when_free();
    // A timer that was left would run in this time, and the kernel would report the fault.
    thread::sleep(DEADLINE);
}

fn tokens_and_lines_are_not_put_off() {
    begin();
    for wait in Wait::ALL {
        for size in [1, 100] {
            let mut stream = Stream::new(Role::Reader, wait);
            assert!(
                (0..CALLS / 2).all(|_| stream.wakes(size)),
                "{wait:?}, {size}"
            );
            stream.close();
        }
    }
}

/// Its calls are large, and far closer together than the deadline. But its task sleeps between them.
fn a_trickle_is_not_put_off() {
    begin();
    let mut streams = Vec::from_iter(each_peer().map(|(role, wait)| Stream::new(role, wait)));
    for _ in 0..CALLS / 4 {
        assert!(streams.iter_mut().all(|stream| stream.wakes(PAGE)));
        thread::sleep(Duration::from_millis(1));
    }
    streams.into_iter().for_each(|stream| _ = stream.close());
}

/// A client sends requests of so many `writes` of a page, and reads a byte in answer to each. Gives the rounds in which
/// both it and the server were asleep. If it `yields`, the server runs as soon as it is woken.
fn late_rounds(writes: usize, rounds: usize, yields: bool) -> Vec<usize> {
    let ((mut requests, mut client), (mut answers, mut server)) =
        (Kind::Bsdpipe.open(), Kind::Bsdpipe.open());
    let done = AtomicUsize::new(0);
    let round = || done.load(Ordering::Relaxed);
    let late = thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..rounds {
                requests.get_exactly(writes * PAGE);
                server.put_whole(1);
            }
        });
        scope.spawn(|| {
            for _ in 0..rounds {
                (0..writes).for_each(|_| client.put_whole(PAGE));
                if yields {
                    thread::yield_now();
                }
                answers.get_exactly(1);
                done.fetch_add(1, Ordering::Relaxed);
            }
        });
        Vec::from_iter(std::iter::from_fn(|| {
            settle();
            let late = Some(round()).filter(|&round| round < rounds)?;
            wait_until("the deadline ends the round", || round() > late);
            Some(late)
        }))
    });
    assert_eq!(counters(&requests).ring_bytes, rounds * writes * PAGE);
    late
}

/// So many writes fill the pipe `times` over, and leave a tail that is too short for a batch.
const fn filling(times: usize) -> usize {
    times * CAPACITY / PAGE + 3
}

fn requests_are_not_put_off() {
    begin();
    for writes in [1, filling(0), filling(1), filling(6)] {
        assert_eq!(
            late_rounds(writes, CALLS / writes, false),
            [],
            "{writes} writes"
        );
    }
}

/// At first it cannot be told from a stream.
fn a_very_large_request_is_soon_no_longer_put_off() {
    begin();
    let late = late_rounds(filling(12), 10, false);
    println!("# late rounds: {late:?}");
    assert!(late.iter().all(|&round| round < 3));
}

/// Nor can requests whose answers are always there in time, until the first is put off.
fn a_request_that_never_slept_is_soon_no_longer_put_off() {
    begin();
    let late = late_rounds(1, CALLS / 2, true);
    println!("# late rounds: {late:?}");
    assert!(late.len() < 3);
}
