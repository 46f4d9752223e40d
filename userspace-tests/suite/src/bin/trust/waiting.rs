// SPDX-License-Identifier: GPL-2.0

//! Faults of waiting: wake-ups that are lost, misdirected or sent to everyone, and calls that wait when they must not.

use std::os::{
    fd::{AsFd, AsRawFd},
    unix::net::UnixStream,
};

use nix::sys::{
    epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout},
    signal::SigSet,
};
use suite::{pipe::ioctl, prelude::*};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_killed_reader_passes_its_wake_up_on,
        a_killed_writer_passes_its_wake_up_on,
        a_killed_lender_lets_the_next_writer_in,
        one_byte_does_not_wake_every_reader,
        one_page_does_not_wake_every_writer,
        a_pipe_with_no_ring_is_writable,
        room_that_two_readers_make_together_reaches_a_poller,
        an_edge_follows_every_short_write,
        nowait_does_not_wait_behind_a_splice_from_a_silent_socket,
        a_nonblocking_call_does_not_wait_for_a_loan,
    );
    cases!(suite.on_each_route:
        a_small_writer_is_not_forgotten_behind_a_large_one,
        a_close_wakes_lenders_writers_and_pollers,
        no_epoll_edge_is_missed,
        no_sigio_is_missed,
    );
}

const ROUNDS: usize = 20;

/// Wakes the first of two waiters and kills it before it can run: it shares this processor, and has the lowest claim.
fn wake_and_kill_the_first(end: impl AsFd, wait: impl Fn(), wake: impl FnOnce()) -> Process {
    system::run_on(0);
    let first = Process::start(&[end.as_fd()], || {
        // SAFETY: The call only reads the parameter.
        unsafe {
            libc::sched_setscheduler(
                0,
                libc::SCHED_IDLE,
                &libc::sched_param { sched_priority: 0 },
            )
        };
        wait();
        nix::unistd::pause();
    });
    let waiting = || {
        let seen = counters(&end);
        seen.readers_waiting + seen.writers_waiting
    };
    wait_until("the first waits", || waiting() == 1);
    let second = Process::start(&[end.as_fd()], || {
        wait();
        nix::unistd::pause();
    });
    let second = second.asleep();
    wake();
    first.kill();
    second
}

fn a_killed_reader_passes_its_wake_up_on() {
    for _ in 0..ROUNDS {
        let (reader, mut writer) = Way::Pair.open();
        let second = wake_and_kill_the_first(
            &reader,
            || _ = read(&reader, &mut [0]),
            || writer.put_whole(1),
        );
        wait_until("someone has taken the byte", || reader.queued() == 0);
        second.kill();
    }
}

fn a_killed_writer_passes_its_wake_up_on() {
    Route::Ring.select();
    for _ in 0..ROUNDS {
        let (mut reader, mut writer) = Way::Pair.open();
        writer.resize(PAGE).unwrap();
        writer.put_whole(PAGE);
        let second = wake_and_kill_the_first(
            &writer,
            || _ = write(&writer, &[0; PAGE]),
            || reader.get_exactly(PAGE),
        );
        wait_until("someone has taken the room", || writer.queued() == PAGE);
        second.kill();
    }
}

fn a_killed_lender_lets_the_next_writer_in() {
    module::hold_loans();
    let (mut reader, mut writer) = Way::Pair.open();
    let first = Process::start(&[writer.as_fd()], || {
        _ = write(&writer, stream::at(0, LARGE))
    });
    reader.wait_for_loan();
    writer.position = CAPACITY;
    let second = writer.start_put(LARGE).asleep();
    first.kill();
    reader.get_exactly(CAPACITY + LARGE);
    assert_eq!(second.finish(), Ok(LARGE));
}

fn a_small_writer_is_not_forgotten_behind_a_large_one(_: Route) {
    let (reader, writer) = Way::Pair.open();
    writer.resize(CAPACITY).unwrap();
    let senders = [LARGE, 1, PAGE, LARGE, 100].map(|length| {
        let end = writer.duplicate();
        (
            length,
            Call::start(move || write(end, &vec![0; length])).asleep(),
        )
    });
    let mut left: usize = senders.iter().map(|(length, _)| length).sum();
    while left > 0 {
        left -= read(&reader, &mut [0; PAGE]).unwrap();
    }
    for (length, sender) in senders {
        assert_eq!(sender.finish(), Ok(length));
    }
}

fn a_close_wakes_lenders_writers_and_pollers(route: Route) {
    let (reader, mut writer) = Way::Pair.open();
    let first = writer.start_put(LARGE).asleep();
    assert_eq!(counters(&reader).lent > 0, route == Route::Direct);
    let others = [LARGE, 1, LARGE, PAGE].map(|length| writer.start_put(length).asleep());
    let pollers = [(); 2].map(|()| {
        let epoll = watch(&writer, EpollFlags::EPOLLOUT | EpollFlags::EPOLLEXCLUSIVE);
        Call::start(move || next_event(&epoll)).asleep()
    });
    drop(reader);
    assert_eq!(first.finish(), Ok(CAPACITY));
    assert_eq!(others.map(Call::finish), [Err(Errno::EPIPE); 4]);
    assert_eq!(pollers.map(Call::finish), [EpollFlags::EPOLLERR; 2]);
}

fn watch(end: impl AsFd, events: EpollFlags) -> Epoll {
    let epoll = Epoll::new(EpollCreateFlags::empty()).unwrap();
    epoll.add(end, EpollEvent::new(events, 0)).unwrap();
    epoll
}

fn next_event(epoll: &Epoll) -> EpollFlags {
    let mut events = [EpollEvent::empty()];
    assert_eq!(epoll.wait(&mut events, EpollTimeout::NONE), Ok(1));
    events[0].events()
}

/// Reads without blocking, and only when told to. The writer waits for each of its writes to be read, so that a later
/// one cannot make up for a missed notice.
fn read_when_told(
    route: Route,
    mut reader: Reader,
    mut writer: Writer,
    wait_for_notice: impl Fn(),
) {
    let (mut receipts, mut receipt) = Way::Pair.open();
    let lengths = || {
        [1, PAGE, 1, 2 * PAGE, 7, LARGE]
            .into_iter()
            .cycle()
            .take(600)
    };
    let sender = Call::start(move || {
        for length in lengths() {
            writer.put_whole(length);
            receipts.get_exactly(1);
        }
    });
    for length in lengths() {
        let end = reader.position + length;
        while reader.position < end {
            wait_for_notice();
            while reader.get(CAPACITY) != Err(Errno::EAGAIN) {}
        }
        receipt.put_whole(1);
    }
    sender.finish();
    route.prove(&reader, reader.position);
}

fn no_epoll_edge_is_missed(route: Route) {
    let (reader, writer) = Way::Pair.open();
    reader.set_flags(OFlag::O_NONBLOCK);
    let epoll = watch(&reader, EpollFlags::EPOLLIN | EpollFlags::EPOLLET);
    read_when_told(route, reader, writer, || _ = next_event(&epoll));
}

fn no_sigio_is_missed(route: Route) {
    let (reader, writer) = Way::Pair.open();
    let sigio = SigSet::from(Signal::SIGIO);
    sigio.thread_block().unwrap();
    // SAFETY: The call takes no pointer.
    Errno::result(unsafe {
        libc::fcntl(
            reader.as_fd().as_raw_fd(),
            libc::F_SETOWN,
            std::process::id(),
        )
    })
    .unwrap();
    reader.set_flags(OFlag::O_NONBLOCK | OFlag::O_ASYNC);
    read_when_told(route, reader, writer, || _ = sigio.wait());
}

/// Has a crowd wait in a loop, lets one go on at a time, and checks that the others slept through it.
fn check_no_stampede(end: impl AsFd, wait: fn(&std::fs::File), mut let_one_go_on: impl FnMut()) {
    const CROWD: usize = 100;
    const TURNS: usize = 100;
    let crowd = [(); CROWD].map(|()| {
        let end = end.duplicate();
        Call::start(move || {
            loop {
                wait(&end);
            }
        })
        .asleep()
    });
    let sleeps = || crowd.iter().map(Call::<()>::sleep_count).sum::<usize>();
    let before = sleeps();
    (0..TURNS).for_each(|_| let_one_go_on());
    let wake_ups = sleeps() - before;
    assert!(
        wake_ups <= 4 * TURNS,
        "{wake_ups} wake-ups for {TURNS} turns"
    );
}

fn one_byte_does_not_wake_every_reader() {
    let (reader, mut writer) = Way::Pair.open();
    check_no_stampede(
        &reader,
        |end| _ = read(end, &mut [0]),
        || {
            writer.put_whole(1);
            wait_until("the byte is taken", || writer.queued() == 0);
        },
    );
    // The crowd would spin on an end of file.
    std::mem::forget(writer);
}

fn one_page_does_not_wake_every_writer() {
    let (reader, writer) = Way::Pair.open();
    writer.resize(PAGE).unwrap();
    check_no_stampede(
        &writer,
        |end| _ = write(end, &[0; PAGE]),
        || {
            assert_eq!(read(&reader, &mut [0; PAGE]), Ok(PAGE));
            wait_until("the room is taken", || reader.queued() == PAGE);
        },
    );
    // The crowd would spin on a broken pipe.
    std::mem::forget(reader);
}

fn a_pipe_with_no_ring_is_writable() {
    let (mut reader, mut writer) = Way::Pair.open();
    for _ in 0..2 {
        wait_until("the pipe has no ring", || counters(&writer).ring_size == 0);
        assert_eq!(
            next_event(&watch(&writer, EpollFlags::EPOLLOUT)),
            EpollFlags::EPOLLOUT
        );
        writer.position += writer
            .write_nowait(stream::at(writer.position, LARGE))
            .unwrap();
        assert_eq!(reader.get(LARGE), Ok(CAPACITY));
    }
}

fn a_nonblocking_call_does_not_wait_for_a_loan() {
    module::hold_loans();
    for (lent, expected) in [(LARGE, Err(Errno::EAGAIN)), (LENDABLE, Ok(100))] {
        let (mut reader, mut writer) = Way::Pair.open();
        let second = writer.reopen(OFlag::O_WRONLY | OFlag::O_NONBLOCK).unwrap();
        let sender = writer.start_put(lent);
        reader.wait_for_loan();
        assert_eq!(
            Call::start(move || write(second, stream::at(lent, 100))).finish(),
            expected
        );
        drop(writer);
        assert_eq!(reader.drain(), lent + expected.unwrap_or(0));
        assert_eq!(sender.finish(), Ok(lent));
    }
}

/// Neither reader frees a page by itself, so whichever comes second must see that the two have.
fn room_that_two_readers_make_together_reaches_a_poller() {
    let (reader, writer) = Way::Pair.open();
    writer.resize(PAGE).unwrap();
    let readers = [0, 1].map(|cpu| {
        let end = reader.duplicate();
        Call::start(move || {
            system::run_on(cpu);
            while read(&end, &mut [0; PAGE / 2]) == Ok(PAGE / 2) {}
        })
    });
    let epoll = watch(&writer, EpollFlags::EPOLLOUT);
    for _ in 0..3000 {
        assert_eq!(write(&writer, &[0; PAGE]), Ok(PAGE));
        assert_eq!(next_event(&epoll), EpollFlags::EPOLLOUT);
    }
    drop(writer);
    readers.into_iter().for_each(Call::finish);
}

/// Many programs take a short count, like `EAGAIN`, to mean that an edge will come.
fn an_edge_follows_every_short_write() {
    let (reader, mut writer) = Way::Pair.open();
    writer.resize(CAPACITY).unwrap();
    writer.set_flags(OFlag::O_NONBLOCK);
    system::run_on(0);
    let receiver = reader.start_draining();
    system::run_on(1);
    let epoll = watch(&writer, EpollFlags::EPOLLOUT | EpollFlags::EPOLLET);
    let mut short_writes = 0;
    while short_writes < 1000 {
        if writer.put(LARGE) != Ok(LARGE) {
            short_writes += 1;
            assert_eq!(next_event(&epoll), EpollFlags::EPOLLOUT);
        }
    }
    let sent = writer.position;
    drop(writer);
    assert_eq!(receiver.finish(), sent);
}

fn nowait_does_not_wait_behind_a_splice_from_a_silent_socket() {
    let (mut reader, writer) = Way::Pair.open();
    let (socket, peer) = UnixStream::pair().unwrap();
    let end = writer.duplicate();
    let mover = Call::start(move || {
        let (fd_in, fd_out) = (socket.as_raw_fd(), end.as_raw_fd());
        let arguments = abi::bsdpipe_splice {
            fd_in,
            fd_out,
            len: 100,
            ..Default::default()
        };
        // SAFETY: With no offsets the call writes to no memory.
        unsafe { ioctl(&end, abi::BSDPIPE_SPLICE, &raw const arguments as usize) }
    })
    .asleep();
    assert_eq!(
        Call::start(move || writer.write_nowait(&[0])).finish(),
        Err(Errno::EAGAIN)
    );
    write(peer, stream::at(0, 100)).unwrap();
    assert_eq!((mover.finish(), reader.drain()), (Ok(100), 100));
}
