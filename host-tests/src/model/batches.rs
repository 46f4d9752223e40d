// SPDX-License-Identifier: GPL-2.0

//! A wake-up that is put off is always delivered, even if the timer is just stopping.

use super::*;
use crate::backend::Timer;

const SLOTS: usize = 8;

/// Streams until the timer runs.
fn start_batching(pipe: &Handle) {
    let (_epoll, mut rounds) = (pipe.wait_queue(Role::Reader).epoll(), 0..100_000);
    while !Timer::is_pending() {
        rounds.next().expect("a stream is not batched");
        pipe.write(0..PAGE);
        pipe.read(PAGE);
    }
}

/// One tick, after a pause that makes the stream look quiet or none.
fn tick(pause_ms: usize) {
    World::change(|world| world.jiffies += pause_ms);
    Timer::expire();
}

/// Lets the timer run out, as it must when nothing flows.
fn run_out() {
    (0..100).for_each(|_| tick(10));
    assert!(!Timer::is_pending());
}

#[test]
fn a_reader_gets_its_wake_up() {
    for pause_ms in [0, 10] {
        check(plain(), SLOTS, 1, move |pipe| {
            start_batching(pipe);
            let reader = pipe.spawn(|pipe| pipe.read(PAGE));
            let writer = pipe.spawn(|pipe| pipe.write(1..5));
            join([pipe.spawn(move |_| tick(pause_ms)), writer]);
            reach(pipe.is_readable() && pipe.wait_queue(Role::Reader).is_active());
            run_out();
            assert_eq!(join([reader]), [labels(1..5)]);
        });
    }
    assert_reached();
}

#[test]
fn a_writer_gets_its_wake_up() {
    // The longer write is half done when it sleeps.
    for (pause_ms, pages) in [(0, 1), (10, 2)] {
        check(plain(), SLOTS, 1, move |pipe| {
            start_batching(pipe);
            pipe.write(0..(SLOTS + 1 - pages) * PAGE);
            let writer = pipe.spawn(move |pipe| pipe.write(0..pages * PAGE));
            let reader = pipe.spawn(|pipe| drop(pipe.read(PAGE)));
            join([pipe.spawn(move |_| tick(pause_ms)), reader]);
            reach(pipe.is_writable() && pipe.wait_queue(Role::Writer).is_active());
            run_out();
            join([writer]);
            assert_eq!(pipe.queued(), Ok(SLOTS * PAGE_SIZE));
        });
    }
    assert_reached();
}

#[test]
fn a_small_write_or_a_full_pipe_ends_a_batch_with_no_tick() {
    for more in [1, (SLOTS - 1) * PAGE] {
        check(plain(), SLOTS, 2, move |pipe| {
            start_batching(pipe);
            let reader = pipe.spawn(|pipe| pipe.read(PAGE));
            pipe.write(1..5);
            pipe.write(5..5 + more);
            assert_eq!(join([reader]), [labels(1..5)]);
        });
    }
}

/// `epoll` looks once for each wake-up, and need not pass a barrier first.
#[test]
fn a_tick_shows_a_poller_the_write_that_counted_on_it() {
    // After a pause it is the last tick.
    for (is_deferred, pause_ms) in [(false, 10), (true, 10), (true, 0)] {
        check(plain(), SLOTS, 2, move |pipe| {
            start_batching(pipe);
            let epoll = pipe.wait_queue(Role::Reader).epoll();
            if is_deferred {
                pipe.write(0..PAGE);
                pipe.read(PAGE);
            }
            let writer = pipe.spawn(|pipe| pipe.write(1..5));
            let wakes = epoll.wakes();
            let poller = pipe.spawn(move |pipe| {
                tick(pause_ms);
                let wakes = wakes.get();
                pipe.wait_queue(Role::Reader).collect_wakes();
                (wakes, pipe.is_readable())
            });
            let ([()], [(wakes, has_seen)]) = (join([writer]), join([poller]));
            run_out();
            assert!(has_seen || epoll.wakes().get() > wakes);
        });
    }
}
