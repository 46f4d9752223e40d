// SPDX-License-Identifier: GPL-2.0

//! The ring's pages: none is filled again, or lost, while something still needs it.

use super::*;
use crate::backend::{is_watched, reclaim};

#[test]
fn a_page_is_filled_again_only_after_it_was_read() {
    check(plain(), 2, 3, |pipe| {
        pipe.write(1..9);
        let reader = pipe.spawn(|pipe| assert_eq!(pipe.read(8), labels(1..9)));
        let writer = pipe.spawn(|pipe| pipe.write(9..13));
        join([reader, writer]);
        reach(LIVE_PAGES.get() == 2);
        assert_eq!(pipe.read(8), labels(9..13));
    });
    assert_reached();
}

#[test]
fn a_page_is_filled_again_only_after_a_socket_has_sent_it() {
    check(plain(), 1, 3, |pipe| {
        pipe.write(1..5);
        let socket = pipe.spawn(|pipe| {
            let sent = pipe.splice_out(true, PAGE).unwrap();
            thread::yield_now();
            assert_eq!(contents(sent), [labels(1..5)]);
        });
        let writer = pipe.spawn(|pipe| pipe.write(5..9));
        join([socket, writer]);
        assert_eq!(pipe.read(PAGE), labels(5..9));
    });
}

#[test]
fn a_ring_shrinks_under_both_sides() {
    const SLOTS: usize = 4;
    check(plain(), SLOTS, 1, |pipe| {
        let mut rounds = 0..1000;
        while !is_watched() || LIVE_PAGES.get() < SLOTS {
            rounds.next().expect("a stream does not keep its pages");
            pipe.write(0..SLOTS * PAGE);
            pipe.read(SLOTS * PAGE);
        }
        pipe.write(1..6);
        let worker = pipe.spawn(|_| reclaim());
        let writer = pipe.spawn(|pipe| pipe.write(6..11));
        assert_eq!(pipe.gather(10, |pipe| pipe.read(10)), labels(1..11));
        join([worker, writer]);
        reach(LIVE_PAGES.get() < SLOTS);
    });
    assert_reached();
}
