// SPDX-License-Identifier: GPL-2.0

//! What one task may conclude from another's stores, on a processor that reorders them.
//!
//! In `loom`, any two full barriers order all that lies around them. So these models are short, and
//! let the task that draws the conclusion get there without a sleep or a wake-up.

use super::*;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};

type Writing = fn(&Handle, Range<Label>);

const SPLICE_IN: Writing = |pipe, labels| assert!(pipe.splice_in(true, labels).is_ok());

impl Handle {
    /// Runs both at once. In the first run `act` ends before `look` begins, which may then see any
    /// of its stores and miss any other, unless something orders them.
    fn race(
        &self,
        act: impl FnOnce(&Self) + Send + 'static,
        look: impl FnOnce(&Self) + Send + 'static,
    ) {
        join([self.spawn(act), self.spawn(look)]);
    }
}

#[test]
fn a_close_by_another_task_comes_after_the_last_byte() {
    check(plain(), 1, 2, |pipe| {
        let writer = pipe.spawn(|pipe| pipe.write(1..2));
        let reader = pipe.spawn(|pipe| pipe.read(4));
        join([writer]);
        pipe.close(Role::Writer);
        assert_eq!(join([reader]), [[1]]);
    });
}

#[test]
fn a_recall_never_hides_data() {
    check(expiring(), 1, 3, |pipe| {
        pipe.race(
            |pipe| pipe.write(1..5),
            |pipe| assert_ne!([pipe.is_readable(), pipe.is_readable()], [true, false]),
        );
    });
}

/// Programs set a flag, and write to a pipe only to end another thread's `poll`.
#[test]
fn a_poller_sees_what_the_writer_did_before() {
    let ways: [(World, Writing); 3] = [
        (plain(), Handle::write),
        (expiring(), Handle::write),
        (plain(), SPLICE_IN),
    ];
    for (world, write) in ways {
        check(world, 1, 2, move |pipe| {
            let flag = Arc::new(AtomicBool::new(false));
            let same_flag = flag.clone();
            pipe.race(
                move |pipe| {
                    flag.store(true, Relaxed);
                    write(pipe, 1..5);
                },
                move |pipe| assert!(!pipe.is_readable() || same_flag.load(Relaxed)),
            );
        });
    }
}

#[test]
fn a_new_edge_poller_sees_a_write_or_hears_of_it() {
    check(plain(), 2, 2, |pipe| {
        pipe.write(1..5);
        let epoll = pipe.wait_queue(Role::Reader).epoll();
        let writer = pipe.spawn(|pipe| pipe.write(5..9));
        pipe.set_poll_usage();
        let has_seen = !pipe.is_writable();
        join([writer]);
        assert!(has_seen || epoll.wakes().get() != 0);
    });
}
