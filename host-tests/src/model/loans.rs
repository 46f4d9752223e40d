// SPDX-License-Identifier: GPL-2.0

//! Loans. Every write reuses its buffer on return, so a late look at a loan is a reported race.

use super::*;

#[test]
fn a_loan_follows_the_slots() {
    check(lending(), 2, 2, |pipe| {
        let writer = pipe.spawn(|pipe| {
            pipe.write(1..4);
            pipe.write(4..10);
        });
        assert_eq!(pipe.gather(9, |pipe| pipe.read(5)), labels(1..10));
        join([writer]);
        reach(pipe.counter("direct_bytes") == 6 * BLOCK);
    });
    assert_reached();
}

#[test]
fn a_recall_races_with_the_reader() {
    check(expiring(), 2, 2, |pipe| {
        let writer = pipe.spawn(|pipe| pipe.write(1..10));
        assert_eq!(pipe.gather(9, |pipe| pipe.read(6)), labels(1..10));
        join([writer]);
        reach(pipe.counter("direct_bytes") != 0 && pipe.counter("recalls") != 0);
    });
    assert_reached();
}

#[test]
fn a_second_loan_stays_behind_the_first() {
    check(expiring(), 2, 2, |pipe| {
        let writer = pipe.spawn(|pipe| {
            pipe.write(1..5);
            pipe.write(5..9);
        });
        assert_eq!(pipe.gather(8, |pipe| pipe.read(8)), labels(1..9));
        join([writer]);
    });
}

#[test]
fn a_lender_returns_once_the_rest_of_its_write_fits() {
    let world = World {
        adaptive: true,
        ..lending()
    };
    check(world, 2, 3, |pipe| {
        // The rule looks at the size of the last read.
        assert_eq!(pipe.read_as(false, 4 * PAGE, 0), Err(EAGAIN));
        let writer = pipe.spawn(|pipe| pipe.write(1..17));
        // With no yield, after which `loom` would never let the reader miss that the lender sleeps.
        let reader = pipe.spawn(|pipe| pipe.gather(9, |pipe| pipe.read(9)));
        let ([first], [()]) = (join([reader]), join([writer]));
        let rest = pipe.gather(16 - first.len(), |pipe| pipe.read(16));
        assert_eq!([first, rest].concat(), labels(1..17));
        reach(pipe.counter("direct_bytes") != 0 && pipe.counter("recalls") != 0);
    });
    assert_reached();
}

#[test]
fn what_a_loan_has_shown_stays() {
    check(expiring(), 1, 3, |pipe| {
        let writer = pipe.spawn(|pipe| pipe.write(1..5));
        pipe.poll(Role::Reader);
        assert!(pipe.is_readable());
        assert_eq!(pipe.queued(), Ok(PAGE_SIZE));
        join([writer]);
    });
}

#[test]
fn another_writer_does_not_wait_behind_a_loan() {
    let writes: [fn(&Handle) -> Result<usize>; 2] = [
        |pipe| pipe.write_as(NONBLOCKING, 5..6, 0),
        |pipe| pipe.splice_in(false, 5..6),
    ];
    for write in writes {
        check(lending(), 2, 3, move |pipe| {
            let lender = pipe.spawn(|pipe| pipe.write(1..5));
            pipe.poll(Role::Reader);
            assert_eq!(write(pipe), Ok(1));
            join([lender]);
            assert_eq!(pipe.read(8), labels(1..6));
        });
    }
}

#[test]
fn two_lenders_do_not_mix() {
    check(lending(), 2, 1, |pipe| {
        let lenders = [1..9, 9..17].map(|labels| pipe.spawn(|pipe| pipe.write(labels)));
        assert_in_either_order(pipe.gather(16, |pipe| pipe.read(8)), 1..9, 9..17);
        join(lenders);
    });
}

#[test]
fn a_splice_recalls_a_loan() {
    check(lending(), 1, 2, |pipe| {
        let writer = pipe.spawn(|pipe| pipe.write(1..9));
        let send = |pipe: &Handle| contents(pipe.splice_out(true, 8).unwrap()).concat();
        assert_eq!(pipe.gather(8, send), labels(1..9));
        join([writer]);
    });
}

#[test]
fn a_close_ends_a_loan() {
    check(lending(), 1, 3, |pipe| {
        let writer = pipe.spawn(|pipe| pipe.write_as(BLOCKING, 1..13, 0));
        assert_eq!(pipe.read(PAGE), labels(1..5));
        pipe.close(Role::Reader);
        assert_eq!(join([writer]), [Ok(2 * PAGE)]);
    });
}

#[test]
fn an_interrupted_lender_counts_just_what_arrives() {
    check(lending(), 1, 3, |pipe| {
        let writer = pipe.spawn(|pipe| {
            expect_signal();
            pipe.write_as(BLOCKING, 1..13, 0).unwrap()
        });
        let mut read = pipe.read(6);
        let [count] = join([writer]);
        read.extend(pipe.read_as(false, 12, 0).unwrap_or_default());
        assert_eq!(read, labels(1..1 + count));
        reach(pipe.counter("direct_bytes") != 0 && count < 12);
    });
    assert_reached();
}

#[test]
fn a_reader_takes_its_page_faults_outside_the_loan() {
    for world in [lending(), expiring()] {
        check(world, 1, 2, |pipe| {
            let writer = pipe.spawn(|pipe| pipe.write(1..5));
            let buffer = Memory::zeroed(PAGE_SIZE);
            let count = pipe::read(pipe, &mut Iter::absent(&buffer), true);
            assert_eq!((count, buffer.labels()), (Ok(PAGE_SIZE), labels(1..5)));
            join([writer]);
            reach(pipe.counter("direct_bytes") != 0);
        });
        assert_reached();
    }
}

#[test]
fn a_bad_destination_takes_nothing_from_a_loan() {
    check(lending(), 1, 3, |pipe| {
        let writer = pipe.spawn(|pipe| pipe.write(1..5));
        assert_eq!(pipe.read_as(true, 1, 3), Err(EFAULT));
        join([writer]);
        assert_eq!(pipe.read(PAGE), labels(1..5));
    });
}

#[test]
fn a_poller_hears_of_room_that_a_loan_had_hidden() {
    check(lending(), 1, 2, |pipe| {
        let writer = pipe.spawn(|pipe| pipe.write(1..5));
        let reader = pipe.spawn(|pipe| assert_eq!(pipe.read(PAGE), labels(1..5)));
        pipe.poll(Role::Writer);
        join([writer, reader]);
    });
}
