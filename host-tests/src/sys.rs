// SPDX-License-Identifier: GPL-2.0

//! Stands for the module's `sys`, with `loom` underneath.
//!
//! `loom` runs a model's threads in turns on one real thread, so what they share without its
//! knowing can be thread-local.

mod memory;
mod sync;
mod trace;

pub(crate) use self::{memory::*, sync::*, trace::*};

use crate::prelude::*;
use std::cell::Cell;

/// What a model assumes of the machine.
#[derive(Clone, Copy, Default)]
pub(crate) struct World {
    /// The `mindirect` parameter. The `direct` parameter is `always`.
    pub(crate) mindirect: usize,
    /// Each thread has a CPU of its own.
    pub(crate) apart: bool,
    /// A timed sleep ends at once. Otherwise it never does, so a lost wake-up is a deadlock.
    pub(crate) timeouts: bool,
    pub(crate) tick: usize,
}

thread_local! {
    pub(crate) static WORLD: Cell<World> = Cell::default();
}

pub(crate) mod params {
    use crate::policy::Direct;

    pub(crate) fn mindirect() -> usize {
        super::WORLD.get().mindirect
    }

    pub(crate) fn direct() -> Direct {
        Direct::Always
    }

    pub(crate) fn loan_ms() -> usize {
        10
    }

    /// A spin only repeats loads that the sleep makes anyway.
    pub(crate) fn spin_ns() -> usize {
        0
    }

    pub(crate) fn max_size() -> usize {
        1 << 20
    }

    pub(crate) use max_size as max_user_pinned;
    pub(crate) use max_size as max_user_size;
}

/// A tick is a millisecond.
pub(crate) mod clock {
    use super::{World, WORLD};

    pub(crate) fn tick() -> usize {
        WORLD.get().tick
    }

    pub(crate) fn advance_to(tick: usize) {
        WORLD.set(World {
            tick,
            ..WORLD.get()
        });
    }

    pub(crate) fn ticks_since(earlier: usize) -> usize {
        tick().saturating_sub(earlier)
    }

    pub(crate) fn nanoseconds() -> usize {
        tick() * 1_000_000
    }

    pub(crate) use std::convert::{identity as ms_in, identity as ticks_in};
}

pub(crate) mod task {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    pub(crate) const IS_REAL_TIME: bool = false;

    pub(crate) fn id() -> usize {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(loom::thread::current().id())
            as usize
    }

    pub(crate) fn cpu() -> usize {
        if super::WORLD.get().apart {
            id()
        } else {
            0
        }
    }

    pub(crate) fn is_alone() -> bool {
        true
    }

    pub(crate) fn never() -> bool {
        false
    }

    pub(crate) use loom::hint::spin_loop as relax;
    pub(crate) use {
        never as is_dying, never as may_exceed_limits, never as may_spin, never as signal_pending,
    };
}

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Ring,
    Pinned,
}

/// Every pipe has a user of its own.
#[derive(Clone, Default)]
pub(crate) struct Usage(std::sync::Arc<[Hint; 2]>);

pub(crate) type Owner = Usage;

impl Usage {
    pub(crate) fn current() -> Result<Self> {
        Ok(Self::default())
    }

    pub(crate) fn add(&self, resource: Resource, bytes: usize) -> usize {
        self.0[resource as usize].add(bytes);
        self.0[resource as usize].get()
    }

    pub(crate) fn subtract(&self, resource: Resource, bytes: usize) {
        let total = &self.0[resource as usize];
        total.set(total.get() - bytes);
    }
}
