// SPDX-License-Identifier: GPL-2.0

//! Calls that wait: none is left asleep, and a write of up to the capacity stays whole.

use super::*;

#[test]
fn a_stream_longer_than_the_pipe_arrives_whole() {
    check(plain(), 2, 2, |pipe| {
        let writer = pipe.spawn(|pipe| {
            pipe.write(1..4);
            pipe.write(4..17);
        });
        assert_eq!(pipe.gather(16, |pipe| pipe.read(7)), labels(1..17));
        join([writer]);
    });
}

#[test]
fn reads_and_writes_in_pieces_stay_in_step() {
    check(cross_cpu(), TWO_PIECES, 1, |pipe| {
        let writer = pipe.spawn(|pipe| {
            pipe.write(0..LARGE);
            pipe.write(LARGE..2 * LARGE);
        });
        assert_eq!(pipe.read(LARGE), labels(0..LARGE));
        assert_eq!(pipe.read(LARGE), labels(LARGE..2 * LARGE));
        join([writer]);
    });
}

#[test]
fn the_end_of_the_stream_comes_after_its_last_byte() {
    check(plain(), 1, 3, |pipe| {
        pipe.write(1..2);
        let writer = pipe.spawn(|pipe| {
            pipe.write(2..3);
            pipe.close(Role::Writer);
        });
        let reads = std::iter::repeat_with(|| pipe.read(4)).take_while(|read| !read.is_empty());
        assert_eq!(Vec::from_iter(reads.flatten()), labels(1..3));
        join([writer]);
    });
}

#[test]
fn one_write_serves_two_readers() {
    check(plain(), 1, 2, |pipe| {
        let readers = [(); 2].map(|()| pipe.spawn(|pipe| pipe.read(1)));
        pipe.write(1..3);
        let mut read = join(readers).concat();
        read.sort();
        assert_eq!(read, labels(1..3));
    });
}

#[test]
fn one_read_serves_two_writers() {
    check(plain(), 2, 1, |pipe| {
        pipe.write(1..9);
        let writers = [9..13, 13..17].map(|labels| pipe.spawn(|pipe| pipe.write(labels)));
        thread::yield_now();
        assert_eq!(pipe.read(8), labels(1..9));
        join(writers);
        assert_in_either_order(pipe.read(8), 9..13, 13..17);
    });
}

#[test]
fn a_write_that_has_to_wait_stays_whole() {
    for other in [11..12, 11..19] {
        check(plain(), 2, 1, move |pipe| {
            pipe.write(20..24);
            let writers = [1..9, other.clone()].map(|labels| pipe.spawn(|pipe| pipe.write(labels)));
            let read = pipe.gather(12 + other.len(), |pipe| pipe.read(2 * PAGE));
            assert_in_either_order(read[PAGE..].to_vec(), 1..9, other.clone());
            join(writers);
        });
    }
}

#[test]
fn a_splice_does_not_cut_a_write_that_waits() {
    check(plain(), 2, 2, |pipe| {
        pipe.write(20..24);
        let writer = pipe.spawn(|pipe| pipe.write(1..9));
        thread::yield_now();
        assert_eq!(pipe.read(PAGE), labels(20..24));
        let count = pipe.splice_in(false, 9..10).unwrap_or(0);
        let read = pipe.gather(8 + count, |pipe| pipe.read(2 * PAGE));
        assert_in_either_order(read, 1..9, 9..9 + count);
        join([writer]);
    });
}

#[test]
fn a_signal_ends_a_reservation() {
    check(plain(), 2, 2, |pipe| {
        pipe.write(20..24);
        let stopped = pipe.spawn(|pipe| {
            expect_signal();
            pipe.write_as(BLOCKING, 1..9, 0).unwrap_or(0)
        });
        let writer = pipe.spawn(|pipe| pipe.write(9..13));
        assert_eq!(pipe.read(PAGE), labels(20..24));
        let [count] = join([stopped]);
        let read = pipe.gather(count + PAGE, |pipe| pipe.read(2 * PAGE));
        assert_in_either_order(read, 1..1 + count, 9..13);
        join([writer]);
        reach(count == PAGE);
    });
    assert_reached();
}

#[test]
fn a_busy_writer_gives_way_to_one_that_sleeps() {
    // With no preemption, the sleeper is woken but does not run.
    check(plain(), 2, 0, |pipe| {
        pipe.write(20..28);
        let sleeper = pipe.spawn(|pipe| pipe.write(1..5));
        thread::yield_now();
        let is_asleep = pipe.wait_queue(Role::Writer).is_active();
        pipe.read(PAGE);
        expect_signal();
        let count = pipe.write_as(BLOCKING, 5..13, 0);
        assert!(!is_asleep || count == Err(ERESTARTSYS));
        pipe.read(PAGE);
        join([sleeper]);
        reach(is_asleep);
    });
    assert_reached();
}

#[test]
fn a_writer_that_has_given_way_gets_its_turn() {
    check(plain(), 1, 1, |pipe| {
        pipe.write(20..24);
        // Like a splice whose source has ended, it leaves the room unused.
        let sleeper = pipe.spawn(|pipe| pipe::wait_for_room(pipe, true));
        thread::yield_now();
        pipe.read(PAGE);
        let busy = pipe.spawn(|pipe| pipe.write_as(BLOCKING, 1..9, 0));
        pipe.poll(Role::Reader);
        pipe.close(Role::Reader);
        assert_eq!(join([busy]), [Ok(PAGE)]);
        assert!(matches!(join([sleeper]), [Ok(()) | Err(EPIPE)]));
    });
}

#[test]
fn a_close_wakes_every_writer() {
    check(plain(), 2, 2, |pipe| {
        pipe.write(20..24);
        let write = |labels| pipe.spawn(|pipe| pipe.write_as(BLOCKING, labels, 0));
        let writers = [1..9, 9..17].map(write);
        pipe.close(Role::Reader);
        let results = join(writers);
        assert!(results.contains(&Err(EPIPE)));
        assert!(results.iter().all(|it| [Ok(PAGE), Err(EPIPE)].contains(it)));
    });
}

#[test]
fn a_larger_capacity_wakes_a_writer() {
    check(plain(), 1, 3, |pipe| {
        pipe.write(1..5);
        let writer = pipe.spawn(|pipe| pipe.write(5..9));
        let resizer = pipe.spawn(|pipe| _ = pipe.set_capacity(2 * PAGE_SIZE).unwrap());
        join([writer, resizer]);
        assert_eq!(pipe.read(8), labels(1..9));
    });
}

#[test]
fn splices_wake_each_other() {
    check(plain(), 1, 2, |pipe| {
        let writer = pipe.spawn(|pipe| [1..5, 5..9].map(|labels| pipe.splice_in(true, labels)));
        let send = |pipe: &Handle| contents(pipe.splice_out(true, 8).unwrap()).concat();
        assert_eq!(pipe.gather(8, send), labels(1..9));
        assert_eq!(join([writer]), [[Ok(PAGE); 2]]);
    });
}

#[test]
fn a_splice_between_two_pipes_wakes_both() {
    check(plain(), 1, 1, |pipe| {
        let [from, to] = pipe.with_another(1);
        from.write(1..5);
        let writer = from.spawn(|pipe| pipe.write(5..9));
        let reader = to.spawn(|pipe| assert_eq!(pipe.read(8), labels(1..5)));
        assert_eq!(from.move_to(&to, true, 8, SpliceOp::Splice), Ok(PAGE));
        join([writer, reader]);
    });
}

#[test]
fn a_poller_hears_of_a_write_that_follows_its_own_read() {
    for len in [1, PAGE, PAGE + 1] {
        check(plain(), 2, 3, move |pipe| {
            pipe.write(1..2);
            let writer = pipe.spawn(move |pipe| pipe.write(2..2 + len));
            assert_eq!(pipe.read(1), [1]);
            pipe.poll(Role::Reader);
            join([writer]);
        });
    }
}

#[test]
fn a_poller_hears_of_room_that_a_reservation_had_hidden() {
    check(plain(), 2, 2, |pipe| {
        pipe.write(1..5);
        let writer = pipe.spawn(|pipe| pipe.write(5..13));
        let reader = pipe.spawn(|pipe| {
            assert_eq!(pipe.gather(8, |pipe| pipe.read(PAGE)), labels(1..9));
        });
        pipe.poll(Role::Writer);
        join([writer, reader]);
    });
}

/// On Linux it leaves the pipe full, so a program with `EPOLLET` may wait for the next read.
#[test]
fn a_call_that_takes_all_of_the_room_is_followed_by_an_edge() {
    let fills: [fn(&Handle) -> Result<usize>; 3] = [
        |pipe| pipe.write_as(NONBLOCKING, 0..LARGE, 0),
        |pipe| pipe.write_as(NONBLOCKING, 0..2 * LARGE, 0),
        |pipe| pipe.splice_in(false, 0..2 * LARGE),
    ];
    for (fill, queued) in fills.into_iter().flat_map(|it| [(it, 0), (it, PAGE)]) {
        check(cross_cpu(), TWO_PIECES, 1, move |pipe| {
            pipe.write(0..queued);
            let epoll = pipe.wait_queue(Role::Writer).epoll();
            let writer = pipe.spawn(fill);
            pipe.read(PAGE);
            let [count] = join([writer]);
            // If the read came first, the pipe is full now.
            assert!(
                epoll.wakes().get() != 0 || !pipe.is_writable(),
                "no edge after {count:?}"
            );
        });
    }
}
