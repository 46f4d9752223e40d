// SPDX-License-Identifier: GPL-2.0

//! What all of the soak's processes share.

use crate::{
    shared::{Atomics, Count},
    tally::Tally,
};

pub struct State {
    /// One of [`crate::flips::Phase::ALL`].
    pub takeover: Setting,
    /// One of [`crate::parameters::SPLICE`].
    pub splice: Setting,
    /// One of [`crate::parameters::RULES`].
    pub rules: Setting,
    pub tally: Tally,
    stopped: Count,
}

// SAFETY: It consists of counts.
unsafe impl Atomics for State {}

impl State {
    pub fn goes_on(&self) -> bool {
        self.stopped.get() == 0
    }

    pub fn stop(&self) {
        self.stopped.set(1);
    }
}

/// Which of its values a parameter has. One process changes it, and a seqlock tells the others what a call ran under.
pub struct Setting {
    /// Odd during a change.
    sequence: Count,
    index: Count,
}

impl Setting {
    pub fn change(&self, index: usize, change: impl FnOnce()) {
        self.sequence.add(1);
        change();
        self.index.set(index);
        self.sequence.add(1);
    }

    pub fn latest(&self) -> usize {
        self.index.get()
    }

    /// Also gives the value, if it held throughout the call.
    pub fn during<T>(&self, call: impl FnOnce() -> T) -> (T, Option<usize>) {
        let (sequence, index) = (self.sequence.get(), self.index.get());
        let result = call();
        let held = sequence & 1 == 0 && sequence == self.sequence.get();
        (result, held.then_some(index))
    }
}
