// SPDX-License-Identifier: GPL-2.0

//! All that the pipe needs of its surroundings.
//!
//! A back end fills this in each build: [`linux`] in the module, `loom` in the host's tests, and host
//! threads in `make bench-native`. The first lists the items, and the others mimic them. They promise
//! no more than the kernel does:
//!
//! - Atomics have the orderings of the kernel's memory model. Only statistics and the policy may depend
//!   on a `RelaxedAtomic`.
//! - Any allocation may fail, a sleep may end early, and a parameter may change between two looks.
//! - A copy may fall short, or block for any time in a page fault. Copies that overlap give wrong
//!   bytes, and nothing worse.
//! - The clocks wrap, and two CPUs may disagree on `local_clock`.

mod event;
#[cfg(MODULE)]
mod linux;

#[cfg(MODULE)]
pub(crate) use self::linux::*;
#[cfg(not(MODULE))]
pub(crate) use crate::backend::*;

pub(crate) use self::event::{Awaited, Event, HowPages, WhyRecall, WhyRing};

/// How a pipe came to be, on which some parameters depend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A program asked the module for it.
    Explicit,
    /// It stands in for a pipe of Linux's, and follows Linux's settings.
    Takeover,
}
