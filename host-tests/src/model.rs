// SPDX-License-Identifier: GPL-2.0

//! The pipe under `loom`, which tries the orders in which threads can run and see each other's
//! stores. A lost wake-up is a deadlock, and a copy that nothing orders is a reported race.
//!
//! It does not try them all. Each model bounds its preemptions, and no load sees a store that has
//! yet to run. Nor does `loom` move a store ahead of another thread's plain load if the storing thread
//! has loaded that word since, as it has before every `cmpxchg`. So each model is searched twice: with
//! loads that give the newest value, which `loom` tries at every point, and with loads that may be stale.

mod batches;
mod handle;
pub(crate) mod history;
mod linux;
mod loans;
mod ordering;
mod pages;
mod slots;
mod waking;

use self::handle::{contents, expect_signal, Handle, BLOCKING, NONBLOCKING};
use crate::{
    backend::{
        memory::PAGE_SIZE, prelude::*, Iter, Label, Memory, World, BLOCK, LIVE_PAGES, WORLD,
    },
    pipe::{self, Mode, Role, SpliceOp},
};
use loom::thread::{self, JoinHandle};
use std::{cell::Cell, ops::Range, sync::Arc};

/// The blocks in a page.
pub(crate) const PAGE: usize = PAGE_SIZE / BLOCK;

/// A write of so many slots is published in more than one piece.
const TWO_PIECES: usize = (pipe::policy::PIECE_SLOTS + 1).next_power_of_two();

/// The blocks in such a write.
const LARGE: usize = TWO_PIECES * PAGE;

const STACK: usize = 1 << 15;

/// One CPU, and no loans.
fn plain() -> World {
    World::default()
}

/// Large writes come in pieces, and a reader that catches up spins for a while.
fn cross_cpu() -> World {
    World {
        cross_cpu: true,
        spins: 2,
        ..plain()
    }
}

/// A write of a page or more is lent, and waits for its reader for ever.
fn lending() -> World {
    World {
        mindirect: PAGE_SIZE,
        ..plain()
    }
}

/// The same, but it waits no time at all.
fn expiring() -> World {
    World {
        timeouts: true,
        ..lending()
    }
}

/// Checks `scenario` on a pipe of `slots`, with one reader and one writer attached.
///
/// `LOOM_MAX_PREEMPTIONS` overrides how often a run may switch away from a thread that could go on.
fn check(
    world: World,
    slots: usize,
    preemptions: usize,
    scenario: impl Fn(&Handle) + Send + Sync + 'static,
) {
    let scenario = Arc::new(scenario);
    for (stale_loads, preemptions) in [(true, preemptions.min(2)), (false, preemptions)] {
        let (mut builder, scenario) = (loom::model::Builder::new(), scenario.clone());
        builder.preemption_bound.get_or_insert(preemptions);
        builder.max_branches = 3000;
        builder.check(move || {
            WORLD.set(World {
                stale_loads,
                ..world
            });
            LIVE_PAGES.set(0);
            let scenario = scenario.clone();
            // A model's main thread has a small stack.
            let main = thread::Builder::new().stack_size(STACK);
            let main = main.spawn(move || scenario(&Handle::new(slots)));
            main.unwrap().join().unwrap();
            assert_eq!(LIVE_PAGES.get(), 0, "pages have leaked");
        });
    }
}

thread_local! {
    static IS_REACHED: Cell<bool> = Cell::default();
}

/// Notes whether this run has met the case that its model is about.
fn reach(is_reached: bool) {
    IS_REACHED.set(IS_REACHED.get() || is_reached);
}

/// Fails unless some run has, lest a change of policy leave a model with nothing to show.
fn assert_reached() {
    // A search that `host-tests/weaken` cuts short need not get there.
    let is_cut_short = std::env::var_os("LOOM_MAX_PERMUTATIONS").is_some();
    assert!(IS_REACHED.take() || is_cut_short, "no run has met the case");
}

fn labels(range: Range<Label>) -> Vec<Label> {
    range.collect()
}

#[track_caller]
fn assert_in_either_order(read: Vec<Label>, a: Range<Label>, b: Range<Label>) {
    let (a, b) = (labels(a), labels(b));
    let orders = [[&a[..], &b].concat(), [&b[..], &a].concat()];
    assert!(orders.contains(&read), "the writes are mixed: {read:?}");
}

fn join<T, const N: usize>(tasks: [JoinHandle<T>; N]) -> [T; N] {
    tasks.map(|task| task.join().unwrap())
}
