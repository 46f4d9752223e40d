// SPDX-License-Identifier: GPL-2.0

//! Spin or sleep: a side may spin only for as long as spinning has saved it CPU time.
//!
//! A spin that ends a wait saves the CPU time of a sleep and its wake-up, and costs its own length. The
//! difference goes into a balance, and spinning stops when that runs out.
//!
//! Two sides that both sleep keep each other waiting for whole wake-ups, and would never find that
//! spinning pays. So each sleep also earns a thirty-second of its cost, which now and then pays for a try.

/// One side's account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Spin {
    pub(crate) balance_ns: usize,
    pub(crate) is_on: bool,
}

/// The balance that starts a try, and the most that it may hold, in sleeps' worth.
const TRY_AT: usize = 8;
const MOST: usize = 64;

impl Spin {
    /// How long to spin, if a sleep costs `cost_ns`.
    ///
    /// Half of the balance, so that one long wait does not end a run of short ones.
    pub(crate) fn limit_ns(self, cost_ns: usize) -> usize {
        match self.is_on {
            true => cost_ns.max(self.balance_ns / 2),
            false => 0,
        }
    }

    fn with(balance_ns: usize, is_on: bool, cost_ns: usize) -> Self {
        Self {
            balance_ns: balance_ns.min(MOST * cost_ns),
            is_on: is_on && balance_ns >= cost_ns && cost_ns != 0,
        }
    }

    /// The account after a spin of `spun_ns`, in which what it waited for `came` or did not.
    pub(crate) fn after_spin(self, spun_ns: usize, came: bool, cost_ns: usize) -> Self {
        let earned = self.balance_ns + if came { cost_ns } else { 0 };
        Self::with(earned.saturating_sub(spun_ns), self.is_on, cost_ns)
    }

    /// The account after a sleep whose wake-up was sent `waited_ns` after the wait began.
    pub(crate) fn after_sleep(self, waited_ns: usize, cost_ns: usize) -> Self {
        let balance_ns = self.balance_ns + cost_ns / 32;
        let should_try = waited_ns < cost_ns || balance_ns >= TRY_AT * cost_ns;
        Self::with(balance_ns, self.is_on || should_try, cost_ns)
    }

    /// The estimate of a sleep's cost, after a call that woke the sleeper took `wake_ns`.
    ///
    /// The waker's work on another CPU's run queue stands in for the sleeper's. An interrupt in the
    /// midst of it must not count for much.
    pub(crate) fn cost_after(cost_ns: usize, wake_ns: usize) -> usize {
        match cost_ns {
            0 => wake_ns.min(10_000),
            _ => (7 * cost_ns + wake_ns.min(2 * cost_ns)).div_ceil(8),
        }
    }
}
