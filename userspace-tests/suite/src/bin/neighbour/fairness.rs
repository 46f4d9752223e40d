// SPDX-License-Identifier: GPL-2.0

//! The [mixes](crate::mixes) in which a pipe is most likely to starve someone.

use suite::prelude::*;

use crate::{
    kind::on_both,
    mixes::{Mix, Outcome},
    turns::{Peer, Role, Wait, settle, take_turns},
};

const SMALL: usize = 100;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        small_writes_do_not_starve_a_writer_of_pages,
        whole_writes_do_not_starve_a_writer_of_lines,
        retries_do_not_starve_a_writer_that_waits,
        a_busy_writer_gives_way_to_one_that_sleeps,
    );
    cases!(suite.on_each_route: large_reads_do_not_starve_a_reader_of_lines);
}

#[track_caller]
fn assert_served(outcome: &Outcome, rival: usize) {
    assert!(outcome.shares()[rival] > 0, "rival {rival} is starved");
}

fn small_writes_do_not_starve_a_writer_of_pages() {
    take_turns();
    for wait in Wait::ALL {
        let rivals = vec![Peer::new(SMALL, Wait::Call), Peer::new(PAGE, wait)];
        let mix = Mix {
            role: Role::Writer,
            rivals,
            step: 512,
        };
        assert_served(&mix.assert_same_turns(), 1);
    }
}

fn whole_writes_do_not_starve_a_writer_of_lines() {
    take_turns();
    for wait in Wait::ALL {
        for (step, yields) in [(PAGE, false), (3 * PAGE, true)] {
            let rivals = [(CAPACITY, Wait::Call), (SMALL, wait)].map(|(size, wait)| Peer {
                size,
                wait,
                yields,
            });
            let mix = Mix {
                role: Role::Writer,
                rivals: rivals.into(),
                step,
            };
            assert_served(&mix.assert_one_turn_each(), 1);
        }
    }
}

fn large_reads_do_not_starve_a_reader_of_lines(route: Route) {
    take_turns();
    let rivals = [SMALL, LARGE].map(|size| Peer {
        size,
        wait: Wait::Call,
        yields: true,
    });
    let mix = Mix {
        role: Role::Reader,
        rivals: rivals.into(),
        step: LARGE,
    };
    let outcome = match route {
        Route::Ring => mix.assert_same_turns(),
        Route::Direct => mix.assert_one_turn_each(),
    };
    (0..2).for_each(|rival| assert_served(&outcome, rival));
}

/// The rival never waits, and takes whatever room is left after each read.
fn retries_do_not_starve_a_writer_that_waits() {
    take_turns();
    for wait in Wait::ALL {
        let [linux, ours] = on_both(|kind| {
            let (reader, mut writer) = kind.open();
            writer.set_flags(OFlag::O_NONBLOCK);
            writer.put_whole(CAPACITY);
            let (pages, mut retried) = (Arc::new(AtomicUsize::new(0)), 0);
            let count = Arc::clone(&pages);
            let peer = Peer::new(PAGE, wait).start(&writer, Role::Writer, 0, move |_| {
                count.fetch_add(1, Ordering::Relaxed);
            });
            for turn in 0..64 {
                assert_eq!(read(&reader, &mut [0; PAGE / 2]), Ok(PAGE / 2));
                // Every other slot is the rival's, since it comes before the woken writer has run.
                if turn % 4 == 1 {
                    settle();
                }
                retried += std::iter::from_fn(|| writer.put(SMALL).ok()).count();
                settle();
            }
            kind.prove(&reader, |seen| seen.ring_bytes == 32 * PAGE);
            drop(reader);
            peer.finish();
            [pages.load(Ordering::Relaxed), retried]
        });
        assert!(ours == linux && !ours.contains(&0), "{wait:?}");
    }
}

/// Else it could begin one whole write after another, and keep the sleeper out for ever.
fn a_busy_writer_gives_way_to_one_that_sleeps() {
    take_turns();
    let (mut reader, mut writer) = Way::Pair.open();
    writer.put_whole(CAPACITY);
    let sleeper = writer.start_put(SMALL).asleep();
    // The sleeper is woken, but cannot run until the next write blocks. The stream shows whose bytes came first.
    reader.get_exactly(PAGE);
    let receiver = thread::spawn(move || reader.drain());
    writer.put_whole(CAPACITY);
    assert_eq!(sleeper.finish(), Ok(SMALL));
    assert!(counters(&writer).ring_bytes >= CAPACITY);
    drop(writer);
    assert_eq!(receiver.join().unwrap(), 2 * CAPACITY + SMALL);
}
