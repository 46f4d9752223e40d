// SPDX-License-Identifier: GPL-2.0

//! Makes bursts of calls on one pipe from several threads, and demands that some order of the calls explains them.
//!
//! A seed gives a [`script`]. Its [`run`] records when each call started and ended, and what it gave: a history.
//! [`order`] then searches for an order, within those times, in which the [`model`] of Linux's slots gives the same.

mod caller;
mod model;
mod order;
mod record;
mod run;
mod script;

use order::Rules;
use record::{Call, History, Record};
use script::Script;
use suite::prelude::*;

use crate::{
    buffer::Memory,
    kind::{Access, Kind, Tuning},
};

/// How many consecutive seeds share their [`Tuning`], and so can run together.
const BATCH: u64 = 100;

/// A run of this many histories or more must have calls that overlap.
fn usual_count() -> u64 {
    1000 / u64::from(system::slowdown())
}

#[derive(Clone, Copy, clap::Args)]
#[group(id = "history_options")]
pub struct Options {
    /// How many seeds each case of concurrent calls runs
    #[arg(long, default_value_t = usual_count(), overrides_with = "histories")]
    histories: u64,
    /// How many times it runs each, since the threads meet differently every time
    #[arg(long, default_value_t = 1)]
    repeat: u64,
}

pub fn add_cases(suite: &mut Suite, access: Access, first_seed: u64, options: Options) {
    suite.time_limit = Duration::from_secs(300 + options.histories * options.repeat / 20);
    // The kinds differ in how they are opened and in their first capacity, and a script sets its own.
    let kinds = Kind::all(access).into_iter();
    for kind in kinds.filter(|kind| kind.way == Way::Pair && !kind.is_bulk) {
        let name = format!(
            "{}::histories_have_an_order/{}",
            access.prefix(),
            kind.name()
        );
        let case = name.clone();
        suite.once(&name, move || check(kind, &case, first_seed, options));
    }
    let name = format!("{}::a_half_seen_write_has_no_order", access.prefix());
    suite.once(&name, a_half_seen_write_has_no_order);
}

fn check(kind: Kind, case: &str, first_seed: u64, options: Options) {
    let cpus = thread::available_parallelism().unwrap().get();
    require("a second processor", cpus > 1);
    let source = Memory::of_stream();
    kind.select(&source);
    let runner = run::Runner::new(kind, &source, cpus);
    let (mut histories, mut overlaps) = (0, 0);
    let must_overlap = options.histories >= usual_count();

    // A host that never runs two processors at once gives few overlaps, so the run may go on to further seeds.
    let (end, extra) = (first_seed + options.histories, 20 * usual_count());
    let seeds = Vec::from_iter(first_seed..end + extra);
    for batch in seeds.chunk_by(|&a, &b| a / BATCH == b / BATCH && b != end) {
        if batch[0] >= end && (overlaps > 0 || !must_overlap) {
            break;
        }
        let tuning = Tuning::choose(&mut fastrand::Rng::with_seed(batch[0] / BATCH));
        tuning.apply();
        let rules = Rules {
            resize_tears_polls: kind.is_linux(),
            has_direct_writes: !kind.is_linux() && tuning.mindirect > 0,
        };
        let scripts = batch.iter().map(|&seed| Script::new(seed));
        let mut scripts =
            Vec::from_iter(scripts.flat_map(|script| vec![script; options.repeat as usize]));
        scripts.sort_by_key(|script| script.threads.len());
        let groups = scripts.chunk_by(|a, b| a.threads.len() == b.threads.len());
        for scripts in groups.flat_map(|group| group.chunks(BATCH as usize)) {
            for (script, history) in scripts.iter().zip(runner.run(scripts)) {
                histories += 1;
                overlaps += history.overlaps(cpus);
                if let Err(report) = order::check(&history, rules) {
                    let (seed, command) = (script.seed, kind.access.command());
                    panic!(
                        "{report}seed {seed} failed, with {tuning:?}; to try it again: \
                         {command} --seed {seed} --histories 1 --repeat 2000 {case}"
                    );
                }
            }
        }
    }
    println!("# {case}: {overlaps} pairs of calls overlapped in {histories} histories");
    assert!(overlaps > 0 || !must_overlap, "no calls overlapped");
}

/// The search must be able to say no.
fn a_half_seen_write_has_no_order() {
    let has_order = |queued, start| {
        let record = |call, start, end, count| Record {
            call,
            start,
            end,
            result: Ok(count),
            bytes: Vec::new(),
        };
        let history = History {
            is_blocking: false,
            writers: 1,
            lanes: vec![
                vec![record(Call::Write(0, 2 * PAGE), 1, 4, 2 * PAGE)],
                vec![record(Call::Fionread, start, start + 1, queued)],
            ],
        };
        order::check(&history, Rules::default()).is_ok()
    };
    let counts = [0, PAGE, 2 * PAGE];
    assert_eq!(
        counts.map(|queued| has_order(queued, 2)),
        [true, false, true],
        "during the write"
    );
    assert_eq!(
        counts.map(|queued| has_order(queued, 5)),
        [false, false, true],
        "after it"
    );
}
