// SPDX-License-Identifier: GPL-2.0

//! What a pipe counts, for `fdinfo`. Nothing depends on these, and a race may lose a count.

use crate::platform::{time, RelaxedAtomic};

/// What the writers count. It fills a cache line, which the readers never touch.
#[derive(Default)]
pub(super) struct Input {
    /// The bytes that splices have brought with no copy.
    pub(super) referred: RelaxedAtomic,
    pub(super) loans: RelaxedAtomic,
    pub(super) recalls: RelaxedAtomic,
    pub(super) waits: Waits,
}

/// What the readers count, in bytes, likewise.
#[derive(Default)]
pub(super) struct Output {
    pub(super) from_slots: RelaxedAtomic,
    pub(super) from_loans: RelaxedAtomic,
    /// The bytes that splices have taken with no copy.
    pub(super) passed: RelaxedAtomic,
    pub(super) waits: Waits,
}

/// How one side has waited.
#[derive(Default)]
pub(super) struct Waits {
    pub(super) spins: RelaxedAtomic,
    pub(super) spin_ns: RelaxedAtomic,
    /// Its spins that took the place of a sleep, and its calls that deferred a wake-up.
    pub(super) wakeups_saved: RelaxedAtomic,
    /// The value of `jiffies` since which at least one of its calls has been asleep.
    pub(super) asleep_since: RelaxedAtomic,
    /// The total of such spells, the present one aside.
    pub(super) jiffies_asleep: RelaxedAtomic,
}

impl Waits {
    /// For how long in all at least one call has been asleep, given whether one `is_asleep` now.
    pub(super) fn ms_asleep(&self, is_asleep: bool) -> usize {
        let ongoing = match is_asleep {
            true => time::jiffies_since(self.asleep_since.get()),
            false => 0,
        };
        time::jiffies_to_msecs(self.jiffies_asleep.get().wrapping_add(ongoing))
    }
}
