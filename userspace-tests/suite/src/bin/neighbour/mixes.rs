// SPDX-License-Identifier: GPL-2.0

//! Rivals compete for one end of a pipe, while a slow task serves the other. They take [turns](crate::turns), so each
//! mix has one outcome on each kind of pipe.
//!
//! The outcomes must be the same, but for two differences that are meant. A blocking write of up to the capacity stays
//! whole, and a read may take more than the capacity from a blocked writer. Each makes one rival's turn longer, and the
//! others may wait longer by just that much.

use std::sync::Mutex;

use fastrand::Rng;
use suite::prelude::*;

use crate::{
    kind::Kind,
    turns::{Peer, Role, Wait, settle, take_turns},
};

const SEEDS: u64 = 14;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        writers_of_up_to_a_page_get_linuxs_turns,
        larger_writes_cost_a_rival_at_most_one_turn_each,
        readers_get_linuxs_turns,
        loans_cost_a_rival_reader_at_most_one_turn_each,
    );
}

#[derive(Debug)]
pub struct Mix {
    pub role: Role,
    pub rivals: Vec<Peer>,
    /// The size of the slow task's calls. Before each, all rivals are asleep.
    pub step: usize,
}

#[derive(Debug)]
pub struct Outcome {
    /// The stream, as stretches: whose each was, and its length.
    turns: Vec<(usize, usize)>,
    sleeps: Vec<usize>,
}

impl Outcome {
    pub fn shares(&self) -> Vec<usize> {
        let mut shares = vec![0; self.sleeps.len()];
        self.turns
            .iter()
            .for_each(|&(rival, bytes)| shares[rival] += bytes);
        shares
    }

    /// For each rival, the most bytes in a row that were others'.
    fn longest_waits(&self) -> Vec<usize> {
        let longest = |rival| {
            let waits = self.turns.split(|turn| turn.0 == rival);
            waits
                .map(|turns| turns.iter().map(|turn| turn.1).sum())
                .max()
                .unwrap()
        };
        (0..self.sleeps.len()).map(longest).collect()
    }
}

impl Mix {
    fn random(seed: u64, role: Role, sizes: &[usize], steps: &[usize]) -> Self {
        let mut random = Rng::with_seed(seed);
        let (count, yields) = (random.usize(2..=3), random.bool());
        let rival = |_| Peer {
            size: sizes[random.usize(..sizes.len())],
            wait: Wait::Call,
            yields,
        };
        Self {
            role,
            rivals: (0..count).map(rival).collect(),
            step: steps[seed as usize % steps.len()],
        }
    }

    /// The most that a rival moves in one turn. One that does not yield also takes all that a step has made ready.
    fn turn(&self, rival: &Peer) -> usize {
        rival.size + if rival.yields { 0 } else { self.step }
    }

    /// One turn of each.
    fn round(&self) -> usize {
        self.rivals.iter().map(|rival| self.turn(rival)).sum()
    }

    fn run(&self, kind: Kind) -> Outcome {
        let ((mut reader, mut writer), role) = (kind.open(), self.role);
        // Several rounds, or a rival that is never served would not be late.
        let total = (3 * self.round()).max(16 * CAPACITY);
        let turns = Arc::new(Mutex::new(Vec::new()));
        if role == Role::Writer {
            // Or the first to start would have a head start.
            writer.put_whole(CAPACITY);
        }
        let start = |(index, rival): (usize, &Peer)| {
            let turns = Arc::clone(&turns);
            rival.start(&writer, role, index as u8, move |bytes| {
                turns
                    .lock()
                    .unwrap()
                    .extend((role == Role::Reader).then_some((index, bytes)));
            })
        };
        let rivals = Vec::from_iter(self.rivals.iter().enumerate().map(start));

        let (mut buffer, mut done) = (vec![0; self.step], 0);
        while done < total {
            done += match role {
                Role::Reader => write(&writer, &buffer).unwrap(),
                Role::Writer if reader.position < CAPACITY => reader
                    .get(self.step.min(CAPACITY - reader.position))
                    .map(|_| 0)
                    .unwrap(),
                Role::Writer => {
                    let count = read(&reader, &mut buffer[..self.step.min(total - done)]).unwrap();
                    let stretches = buffer[..count].chunk_by(u8::eq);
                    turns
                        .lock()
                        .unwrap()
                        .extend(stretches.map(|it| (it[0].into(), it.len())));
                    count
                }
            };
            settle();
        }
        kind.prove(&reader, |seen| seen.ring_bytes + seen.direct_bytes >= total);
        drop((reader, writer));
        settle();
        let sleeps = rivals.into_iter().map(Call::finish).collect();
        Outcome {
            turns: std::mem::take(&mut turns.lock().unwrap()),
            sleeps,
        }
    }

    /// Linux's outcome, and bsdpipe's.
    fn run_on_both(&self) -> [Outcome; 2] {
        // These two are deadlines, and so would let the host's speed decide.
        module::set("batch_us", 0);
        module::set("loan_ms", 10_000);
        Kind::BOTH.map(|kind| self.run(kind))
    }

    fn describe(&self, outcomes: &[Outcome; 2]) -> String {
        let [linux, ours] = outcomes.each_ref().map(|it| {
            format!(
                "shares {:?}, longest waits {:?}, sleeps {:?}",
                it.shares(),
                it.longest_waits(),
                it.sleeps
            )
        });
        format!("{self:?}\n  Linux:   {linux}\n  bsdpipe: {ours}")
    }

    /// Every byte goes to, or comes from, the same rival as on Linux, and none sleeps more often.
    pub fn assert_same_turns(&self) -> Outcome {
        let outcomes = self.run_on_both();
        let [linux, ours] = &outcomes;
        let mut sleeps = ours.sleeps.iter().zip(&linux.sleeps);
        let is_same = ours.turns == linux.turns && sleeps.all(|(ours, linux)| ours <= linux);
        assert!(is_same, "{}", self.describe(&outcomes));
        let [_, ours] = outcomes;
        ours
    }

    /// No rival waits longer than on Linux by more than one turn of each of the others, and none starves unless it does there.
    pub fn assert_one_turn_each(&self) -> Outcome {
        let outcomes = self.run_on_both();
        let [linux, ours] = outcomes.each_ref().map(Outcome::longest_waits);
        let [linux_shares, our_shares] = outcomes.each_ref().map(Outcome::shares);
        for (index, rival) in self.rivals.iter().enumerate() {
            let most = linux[index] + self.round() - self.turn(rival);
            let is_starved = our_shares[index] == 0 && linux_shares[index] > 0;
            assert!(
                ours[index] <= most && !is_starved,
                "{}",
                self.describe(&outcomes)
            );
        }
        let [_, ours] = outcomes;
        ours
    }
}

// Parts of a page, so that larger pages do not mean more calls.
const TINY: usize = PAGE / 20 - 4;
const SMALL: usize = PAGE / 4 - 24;
const SIZES: [usize; 7] = [TINY, SMALL, PAGE, PAGE + 904, 4 * PAGE, CAPACITY, LARGE];

fn writers_of_up_to_a_page_get_linuxs_turns() {
    take_turns();
    for seed in 0..SEEDS {
        Mix::random(seed, Role::Writer, &[TINY, SMALL, PAGE - 1, PAGE], &SIZES).assert_same_turns();
    }
}

fn larger_writes_cost_a_rival_at_most_one_turn_each() {
    take_turns();
    for seed in 0..2 * SEEDS {
        let mut mix = Mix::random(seed, Role::Writer, &SIZES, &SIZES);
        // Else the first to be woken takes the room that it has just woken the next for, and Linux starves someone too.
        mix.rivals
            .iter_mut()
            .for_each(|rival| rival.yields |= mix.step > PAGE);
        mix.assert_one_turn_each();
    }
}

fn readers_get_linuxs_turns() {
    Route::Ring.select();
    take_turns();
    for seed in 0..SEEDS {
        Mix::random(seed, Role::Reader, &SIZES, &SIZES).assert_same_turns();
    }
}

fn loans_cost_a_rival_reader_at_most_one_turn_each() {
    Route::Direct.select();
    take_turns();
    for seed in 0..SEEDS {
        Mix::random(seed, Role::Reader, &SIZES, &[CAPACITY, LARGE]).assert_one_turn_each();
    }
}
