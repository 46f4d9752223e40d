// SPDX-License-Identifier: GPL-2.0

//! All that one side tells the other for the sake of speed.
//!
//! A hint may be stale, or be lost in a race. That can make a call slower, and never changes its result.
//! Each is an input to one of the decisions in `policy.rs`:
//!
//! | Decision | Goes by |
//! |---|---|
//! | Ring or direct | The readers' [`LastCpu`] and `read_size` |
//! | Spin or sleep | The other side's [`LastCpu`] and `is_copying`; this side's `spin_*`, `woken_ns` and `sleep_cost_ns` |
//! | Wake now or defer | This side's `called_ns` and `went_quiet`; the other's `sleep_cost_ns` |

use crate::{
    pipe::policy::Spin,
    platform::{task, RelaxedAtomic},
};

/// The hints about one side that change often. They fill a cache line, so that this disturbs nobody.
#[derive(Default)]
pub(crate) struct Hints {
    /// How much the last read asked for; 0 after a splice.
    pub(crate) read_size: RelaxedAtomic,
    /// Set while this side is in a large copy.
    pub(crate) is_copying: RelaxedAtomic,
    /// The `local_clock` at which the other side last woke this one from another CPU.
    pub(crate) woken_ns: RelaxedAtomic,
    /// A moving average of the time that the waker spends in `__wake_up`, used as the cost of a sleep.
    pub(crate) sleep_cost_ns: RelaxedAtomic,
    /// This side's [`Spin`].
    spin_balance_ns: RelaxedAtomic,
    spin_is_on: RelaxedAtomic,
    /// The `local_clock` of this side's last call that could defer a wake-up.
    pub(super) called_ns: RelaxedAtomic,
    /// Set if it then stopped calling, and left that wake-up to the timer.
    pub(super) went_quiet: RelaxedAtomic,
}

impl Hints {
    pub(crate) fn spin(&self) -> Spin {
        Spin {
            balance_ns: self.spin_balance_ns.get(),
            is_on: self.spin_is_on.get() != 0,
        }
    }

    pub(crate) fn set_spin(&self, spin: Spin) {
        self.spin_balance_ns.set(spin.balance_ns);
        self.spin_is_on.set(spin.is_on.into());
    }
}

/// Where a side last ran. It seldom changes, so it is kept apart from the [`Hints`].
pub(crate) struct LastCpu(RelaxedAtomic);

impl LastCpu {
    pub(super) fn unknown() -> Self {
        Self(RelaxedAtomic::new(usize::MAX))
    }

    /// Records the caller's CPU.
    pub(crate) fn update(&self) {
        self.0.set_if_changed(task::cpu());
    }

    /// Whether it is another CPU than the caller's.
    pub(crate) fn is_remote(&self) -> bool {
        self.0.get() != task::cpu()
    }
}
