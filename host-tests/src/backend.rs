// SPDX-License-Identifier: GPL-2.0

//! The back end of the module's `platform` for `loom`.
//!
//! `loom` runs a model's threads in turns on one real thread, so what they share without its
//! knowing can be thread-local.

mod buffer;
mod common;
mod copying;
mod page;
mod sync;
mod wait;
mod workers;

pub(crate) mod prelude;

pub(crate) use self::{buffer::*, common::*, copying::*, page::*, sync::*, wait::*, workers::*};

use crate::platform::Origin;
use loom::thread::ThreadId;
use std::cell::Cell;

/// What a model assumes of the machine.
#[derive(Clone, Copy, Default)]
pub(crate) struct World {
    /// The `mindirect` parameter.
    pub(crate) mindirect: usize,
    /// The `direct` parameter is `adaptive`, and not `always`.
    pub(crate) adaptive: bool,
    /// The `splice` parameter is `refer`.
    pub(crate) refers: bool,
    /// Each thread has a CPU of its own.
    pub(crate) cross_cpu: bool,
    /// How many more times a task that asks may spin.
    pub(crate) spins: usize,
    /// A timed sleep ends at once. Otherwise it never does, so a lost wake-up is a deadlock.
    pub(crate) timeouts: bool,
    /// The task whose sleeps end at once, as for a signal.
    pub(crate) signalled: Option<ThreadId>,
    /// A load may give any value that the orderings allow. Otherwise it gives the newest.
    pub(crate) stale_loads: bool,
    /// A second task has started.
    pub(crate) is_shared: bool,
    pub(crate) jiffies: usize,
}

impl World {
    pub(crate) fn change(change: impl FnOnce(&mut Self)) {
        let mut world = WORLD.get();
        change(&mut world);
        WORLD.set(world);
    }
}

thread_local! {
    pub(crate) static WORLD: Cell<World> = Cell::default();
}

pub(crate) mod params {
    pub(crate) fn mindirect() -> usize {
        super::WORLD.get().mindirect
    }

    pub(crate) fn is_adaptive() -> bool {
        super::WORLD.get().adaptive
    }

    pub(crate) fn splice_refers(_origin: super::Origin) -> bool {
        super::WORLD.get().refers
    }

    pub(crate) fn loan_ms() -> usize {
        10
    }

    pub(crate) fn batch_us() -> usize {
        1000
    }

    pub(crate) fn spin_ns() -> usize {
        200_000
    }

    pub(crate) fn max_size(_origin: super::Origin) -> usize {
        max_user_size()
    }

    pub(crate) fn max_user_size() -> usize {
        1 << 20
    }

    pub(crate) use max_user_size as max_user_pinned;
}

/// A jiffy is a millisecond.
pub(crate) mod time {
    use super::WORLD;

    pub(crate) fn jiffies() -> usize {
        WORLD.get().jiffies
    }

    pub(crate) fn jiffies_since(earlier: usize) -> usize {
        jiffies().saturating_sub(earlier)
    }

    pub(crate) fn local_clock() -> usize {
        jiffies() * 1_000_000
    }

    pub(crate) use std::convert::{identity as jiffies_to_msecs, identity as msecs_to_jiffies};
}

pub(crate) mod task {
    use super::{World, WORLD};
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    pub(crate) fn cpu() -> usize {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        match WORLD.get().cross_cpu {
            true => hasher.hash_one(loom::thread::current().id()) as usize,
            false => 0,
        }
    }

    pub(crate) fn may_spin() -> bool {
        let spins = WORLD.get().spins;
        World::change(|world| world.spins = spins.saturating_sub(1));
        spins != 0
    }

    /// No task sleeps anywhere but in the pipe, so every run of large calls is a stream.
    pub(crate) fn context_switches() -> [usize; 2] {
        [0, 0]
    }

    pub(crate) fn note_wait() {}

    pub(crate) fn signal_pending() -> bool {
        false
    }

    pub(crate) use loom::hint::spin_loop as cpu_relax;
    pub(crate) use {super::capabilities::*, signal_pending as fatal_signal_pending};
}
