// SPDX-License-Identifier: GPL-2.0

//! What a pipe knows of its readers, or of its writers.

use super::policy::Spin;
use crate::platform::{
    prelude::*, task, time, AtomicUsize, FasyncList, RelaxedAtomic, Sleep, WaitChannel, WaitQueue,
};

/// One of the two parts that an open file can play.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Reader,
    Writer,
}

impl Role {
    pub(super) fn other(self) -> Self {
        match self {
            Self::Reader => Self::Writer,
            Self::Writer => Self::Reader,
        }
    }
}

/// The other side looks at this in every call, and it seldom changes while neither sleeps.
#[pin_data]
pub(super) struct Side {
    /// How many files are open in this role.
    files: AtomicUsize,
    /// Those that sleep or poll.
    #[pin]
    pub(super) queue: WaitQueue,
    pub(super) fasync: FasyncList,
    /// How many sleeps have begun, and how many have ended.
    pub(super) sleeps: AtomicUsize,
    wakings: AtomicUsize,
    /// Where one of them last ran.
    cpu: RelaxedAtomic,
    /// Set while its wake-up is being put off for a batch.
    pub(super) is_owed: AtomicUsize,
    /// Set if it went quiet while it owed the other side a wake-up.
    pub(super) was_in_vain: RelaxedAtomic,
}

/// What a side often writes. It fills a cache line, so that this disturbs nobody.
#[derive(Default)]
pub(super) struct History {
    /// When the other side last woke this one from another CPU, and how long such a call takes.
    pub(super) woken_ns: RelaxedAtomic,
    pub(super) cost_ns: RelaxedAtomic,
    /// Its [`Spin`], packed.
    pub(super) spin: RelaxedAtomic,
    pub(super) spins: RelaxedAtomic,
    /// Set during a large copy.
    pub(super) is_copying: RelaxedAtomic,
    /// When it last made a call that could put off a wake-up.
    pub(super) called_ns: RelaxedAtomic,
    /// The value of `jiffies` since which someone has been asleep.
    asleep_since: RelaxedAtomic,
    /// The total of such spells, the present one aside.
    jiffies_asleep: RelaxedAtomic,
}

impl Side {
    pub(super) fn new(channel: WaitChannel) -> impl PinInit<Self> {
        pin_init!(Self {
            files: AtomicUsize::new(0),
            queue <- WaitQueue::new(channel),
            fasync: FasyncList::new(),
            sleeps: AtomicUsize::new(0),
            wakings: AtomicUsize::new(0),
            cpu: RelaxedAtomic::new(usize::MAX),
            is_owed: AtomicUsize::new(0),
            was_in_vain: RelaxedAtomic::new(0),
        })
    }

    /// How many files are open. If none is left, all that they did is visible.
    #[inline(always)]
    pub(super) fn files(&self) -> usize {
        self.files.load_acquire()
    }

    pub(super) fn attach(&self) {
        self.files.store(self.files.load() + 1);
    }

    pub(super) fn detach(&self) {
        self.files.store_release(self.files.load() - 1);
    }

    /// How many sleeps have ended.
    pub(super) fn wakings(&self) -> usize {
        self.wakings.load()
    }

    /// How many of the sleeps that have begun are not among `wakings`.
    pub(super) fn asleep_after(&self, wakings: usize) -> usize {
        (self.sleeps.load().wrapping_sub(wakings) as isize).max(0) as usize
    }

    /// How many calls are asleep, or have been woken and have yet to run.
    pub(super) fn asleep(&self) -> usize {
        self.asleep_after(self.wakings())
    }

    /// Records that this side runs here.
    pub(super) fn note_cpu(&self) {
        let cpu = task::cpu();
        if self.cpu.get() != cpu {
            self.cpu.set(cpu);
        }
    }

    /// Whether this side last ran on another CPU than the caller's.
    pub(super) fn is_cross_cpu(&self) -> bool {
        self.cpu.get() != task::cpu()
    }

    /// Calls `wake` for `queue`, and lets a sleeper on another CPU learn when, and at what cost.
    #[inline(always)]
    pub(super) fn wake(&self, history: &History, queue: &WaitQueue, wake: fn(&WaitQueue)) {
        if self.asleep() == 0 || !self.is_cross_cpu() {
            return wake(queue);
        }
        let start_ns = time::local_clock();
        history.woken_ns.set(start_ns);
        wake(queue);
        let wake_ns = time::local_clock().wrapping_sub(start_ns);
        let cost_ns = Spin::cost_after(history.cost_ns.get(), wake_ns);
        history.cost_ns.set(cost_ns);
    }

    /// Sleeps once on `queue`, and counts that.
    #[inline(always)]
    pub(super) fn sleep(
        &self,
        history: &History,
        queue: &WaitQueue,
        how: Sleep,
        ready: impl Fn() -> bool,
    ) -> Result {
        if self.sleeps.add_return(1).wrapping_sub(self.wakings()) == 1 {
            history.asleep_since.set(time::jiffies());
        }
        let result = queue.sleep(how, ready);
        if self.asleep_after(self.wakings.add_return(1)) == 0 {
            let spell = time::jiffies_since(history.asleep_since.get());
            history.jiffies_asleep.add(spell);
        }
        result
    }

    /// For how long in all someone has been asleep.
    pub(super) fn ms_asleep(&self, history: &History) -> usize {
        let ongoing = match self.asleep() {
            0 => 0,
            _ => time::jiffies_since(history.asleep_since.get()),
        };
        time::jiffies_to_msecs(history.jiffies_asleep.get().wrapping_add(ongoing))
    }
}
