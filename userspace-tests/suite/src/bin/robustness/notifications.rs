// SPDX-License-Identifier: GPL-2.0

//! Faults of notifications: epoll edges and `SIGIO` that never come.

use nix::sys::{
    epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout},
    signal::SigSet,
};
use suite::prelude::*;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        room_that_two_readers_make_together_reaches_a_poller,
        an_edge_follows_every_short_write,
        a_level_triggered_poller_is_woken_only_by_the_first_write,
        an_exclusive_poller_hears_of_what_a_blocked_reader_left,
        epoll_tells_of_the_rest_of_a_loan,
        sigio_tells_of_the_rest_of_a_loan,
    );
    cases!(suite.on_each_route: no_epoll_edge_is_missed, no_sigio_is_missed);
}

pub fn watch(end: impl AsFd, events: EpollFlags) -> Epoll {
    let epoll = Epoll::new(EpollCreateFlags::empty()).unwrap();
    epoll.add(end, EpollEvent::new(events, 0)).unwrap();
    epoll
}

pub fn next_event(epoll: &Epoll) -> EpollFlags {
    let mut events = [EpollEvent::empty()];
    assert_eq!(epoll.wait(&mut events, EpollTimeout::NONE), Ok(1));
    events[0].events()
}

/// Reads without blocking, and only when told to. The writer waits for each of its writes to be read, so that a later
/// one cannot make up for a missed notification.
fn read_when_told(route: Route, notifications: Notifications) {
    let (mut reader, mut writer) = Way::Pair.open();
    let wait_for_notification = notifications(&reader);
    let (mut acks, mut ack) = Way::Pair.open();
    let lengths = || {
        [1, PAGE, 1, 2 * PAGE, 7, LARGE]
            .into_iter()
            .cycle()
            .take(600)
    };
    let sender = Call::start(move || {
        for length in lengths() {
            writer.put_whole(length);
            acks.get_exactly(1);
        }
    });
    for length in lengths() {
        let end = reader.position + length;
        while reader.position < end {
            wait_for_notification();
            while reader.get(CAPACITY) != Err(Errno::EAGAIN) {}
        }
        ack.put_whole(1);
    }
    sender.finish();
    route.prove(&reader, reader.position);
}

/// An edge-triggered `epoll` on a level-triggered one shows each wake-up of that.
fn a_level_triggered_poller_is_woken_only_by_the_first_write() {
    let (mut reader, mut writer) = Way::Pair.open();
    let inner = watch(&reader, EpollFlags::EPOLLIN);
    let outer = watch(&inner.0, EpollFlags::EPOLLIN | EpollFlags::EPOLLET);
    let mut write_wakes = || {
        writer.put_whole(1);
        outer.wait(&mut [EpollEvent::empty()], EpollTimeout::ZERO) == Ok(1)
    };
    assert_eq!([write_wakes(), write_wakes()], [true, false]);
    reader.get_exactly(2);
    assert_eq!([write_wakes(), write_wakes()], [true, false]);

    let mut edges = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0);
    inner.modify(&reader, &mut edges).unwrap();
    assert_eq!([write_wakes(), write_wakes()], [true, true]);
}

fn an_exclusive_poller_hears_of_what_a_blocked_reader_left() {
    let (reader, mut writer) = Way::Pair.open();
    let blocked = Process::start(&[reader.as_fd()], || {
        _ = read(&reader, &mut [0]);
        nix::unistd::pause();
    });
    wait_until("it waits", || counters(&reader).readers_waiting == 1);
    let epoll = watch(&reader, EpollFlags::EPOLLIN | EpollFlags::EPOLLEXCLUSIVE);
    writer.put_whole(2);
    assert_eq!(next_event(&epoll), EpollFlags::EPOLLIN);
    assert_eq!(reader.queued(), 1);
    blocked.kill();
}

/// Each of these makes the reader non-blocking, and gives a function that waits until it is told of data.
type Notifications = fn(&Reader) -> Box<dyn Fn()>;

fn epoll_edges(reader: &Reader) -> Box<dyn Fn()> {
    reader.set_flags(OFlag::O_NONBLOCK);
    let epoll = watch(reader, EpollFlags::EPOLLIN | EpollFlags::EPOLLET);
    Box::new(move || _ = next_event(&epoll))
}

fn sigios(reader: &Reader) -> Box<dyn Fn()> {
    let sigio = SigSet::from(Signal::SIGIO);
    sigio.thread_block().unwrap();
    reader.claim_sigio();
    reader.set_flags(OFlag::O_NONBLOCK | OFlag::O_ASYNC);
    Box::new(move || _ = sigio.wait())
}

fn no_epoll_edge_is_missed(route: Route) {
    read_when_told(route, epoll_edges);
}

fn no_sigio_is_missed(route: Route) {
    read_when_told(route, sigios);
}

/// One read of the capacity, or of what `FIONREAD` shows, empties Linux's pipe. So a program may then wait to be told.
fn read_once_each_time(notifications: Notifications) {
    const LENGTH: usize = 2 * CAPACITY + PAGE;
    module::hold_loans();
    for asks in [false, true] {
        let (mut reader, mut writer) = Way::Pair.open();
        let wait_for_notification = notifications(&reader);
        let sender = writer.start_put(LENGTH).asleep();
        while reader.position < LENGTH {
            wait_for_notification();
            let length = if asks { reader.queued() } else { CAPACITY };
            assert!(matches!(reader.get(length), Ok(_) | Err(Errno::EAGAIN)));
        }
        assert_eq!(sender.finish(), Ok(LENGTH));
        let seen = counters(&reader);
        assert!(seen.loans > 0 && (seen.recalls > 0) == asks, "{seen:?}");
    }
}

fn epoll_tells_of_the_rest_of_a_loan() {
    read_once_each_time(epoll_edges);
}

fn sigio_tells_of_the_rest_of_a_loan() {
    read_once_each_time(sigios);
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
