// SPDX-License-Identifier: GPL-2.0

//! What a pipe knows of its readers, or of its writers.

use super::hints::LastCpu;
use crate::{
    pipe::counters::Waits,
    platform::{prelude::*, time, AtomicUsize, FasyncList, Sleep, WaitChannel, WaitQueue},
};

/// One of the two parts that an open file can play.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Reader,
    Writer,
}

impl Role {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Reader => Self::Writer,
            Self::Writer => Self::Reader,
        }
    }
}

/// The other side looks at this in every call, and it seldom changes while neither sleeps.
#[pin_data]
pub(crate) struct Side {
    /// How many files are open in this role.
    files: AtomicUsize,
    /// Those that sleep or poll.
    #[pin]
    pub(crate) queue: WaitQueue,
    pub(crate) fasync: FasyncList,
    /// How many sleeps have begun, and how many have ended.
    pub(crate) sleeps: AtomicUsize,
    sleeps_ended: AtomicUsize,
    pub(crate) cpu: LastCpu,
    /// Set while the other side is deferring this one's wake-up.
    pub(crate) is_deferred: AtomicUsize,
}

impl Side {
    pub(crate) fn new(channel: WaitChannel) -> impl PinInit<Self> {
        pin_init!(Self {
            files: AtomicUsize::new(0),
            queue <- WaitQueue::new(channel),
            fasync: FasyncList::new(),
            sleeps: AtomicUsize::new(0),
            sleeps_ended: AtomicUsize::new(0),
            cpu: LastCpu::unknown(),
            is_deferred: AtomicUsize::new(0),
        })
    }

    /// How many files are open. If none is left, all that they did is visible.
    #[inline(always)]
    pub(crate) fn files(&self) -> usize {
        self.files.load_acquire()
    }

    pub(crate) fn attach(&self) {
        self.files.store(self.files.load() + 1);
    }

    pub(crate) fn detach(&self) {
        self.files.store_release(self.files.load() - 1);
    }

    /// How many sleeps have ended.
    pub(crate) fn sleeps_ended(&self) -> usize {
        self.sleeps_ended.load()
    }

    /// How many of the sleeps that have begun are not among `sleeps_ended`.
    pub(crate) fn asleep_after(&self, sleeps_ended: usize) -> usize {
        (self.sleeps.load().wrapping_sub(sleeps_ended) as isize).max(0) as usize
    }

    /// How many calls are asleep, or have been woken and have yet to run.
    pub(crate) fn asleep(&self) -> usize {
        self.asleep_after(self.sleeps_ended())
    }

    /// Sleeps once on `queue`, and counts that.
    #[inline(always)]
    pub(crate) fn sleep(
        &self,
        waits: &Waits,
        queue: &WaitQueue,
        how: Sleep,
        ready: impl Fn() -> bool,
    ) -> Result {
        if self
            .sleeps
            .add_return_relaxed(1)
            .wrapping_sub(self.sleeps_ended())
            == 1
        {
            waits.asleep_since.set(time::jiffies());
        }
        let result = queue.sleep(how, ready);
        if self.asleep_after(self.sleeps_ended.add_return_relaxed(1)) == 0 {
            let spell = time::jiffies_since(waits.asleep_since.get());
            waits.jiffies_asleep.add(spell);
        }
        result
    }
}
