// SPDX-License-Identifier: GPL-2.0

//! The reading end of a queue.

use super::shared::{Front, Shared, State, INDEX, MERGE_PENDING, TAIL};
use crate::sys::{
    mm::{PipeBuffer, SlotArray},
    sync::Guard,
};
use core::{
    mem::{self, ManuallyDrop},
    ops::{Deref, DerefMut, Range},
    ptr,
};

/// The reader whose turn it is. It empties buffers, and then frees their slots at once.
///
/// # Invariants
///
/// `guard` is the consumer's lock of `shared`. `passed` is at most the number of slots that it has seen
/// in use, and those at the tail hold nothing that needs dropping.
// In this order, a `Result` keeps its error in `passed`, and does not split a pointer in two for it.
#[repr(C)]
pub(crate) struct Consumer<'a, R> {
    shared: &'a Shared,
    passed: usize,
    guard: Guard<'a, Front<R>>,
}

impl<'a, R> Consumer<'a, R> {
    #[inline(always)]
    pub(super) fn new(shared: &'a Shared, guard: Guard<'a, Front<R>>) -> Self {
        let mut this = Self {
            shared,
            guard,
            passed: 0,
        };
        this.refresh();
        this
    }

    pub(super) fn shared(&self) -> &Shared {
        self.shared
    }

    /// The state when it last looked, or changed it.
    pub(crate) fn state(&self) -> State {
        self.guard.seen
    }

    /// # Safety
    ///
    /// This consumer must have seen the slot in use, and not have freed it. The result must be the
    /// only reference to it, and not outlast the consumer's next call.
    #[inline(always)]
    unsafe fn slot<'b>(&self, index: usize) -> &'b mut PipeBuffer {
        // SAFETY: By the caller's promise it is initialised, and the consumer's.
        unsafe { &mut *self.shared.array().slot(index) }
    }

    /// Looks again, to find what has been published or merged.
    #[inline(always)]
    pub(crate) fn refresh(&mut self) -> State {
        let now = self.shared.load();
        let old = mem::replace(&mut self.guard.seen, now);
        let known = if now.head() == old.head() {
            old.merged()
        } else {
            0
        };
        if now.0 & MERGE_PENDING != 0 {
            self.add_pending_merges(old, now);
        }
        if now.merged() != known {
            // SAFETY: Bytes have been merged into it since this consumer last freed a slot.
            let last = unsafe { self.slot(now.head().wrapping_sub(1)) };
            last.lengthen(now.merged().wrapping_sub(known));
        }
        now
    }

    /// Lengthens each buffer by the count that the next carries, for the slots that are new since `old`.
    #[inline(never)]
    fn add_pending_merges(&self, old: State, now: State) {
        let (mut known, mut follows_one) = (old.merged(), !old.is_empty());
        for index in old.head()..old.head() + now.used() - old.used() {
            // SAFETY: It lies before the new head.
            let merged = unsafe { self.slot(index) }.take_merged_before();
            if follows_one && merged != known {
                // SAFETY: It was the last in use at the old head, or has been published since.
                unsafe { self.slot(index.wrapping_sub(1)) }.lengthen(merged.wrapping_sub(known));
            }
            (known, follows_one) = (0, true);
        }
    }

    /// The first buffer that has bytes. Releases the empty ones before it.
    #[inline(always)]
    pub(crate) fn first(&mut self) -> Option<&mut PipeBuffer> {
        let seen = self.state();
        while self.passed < seen.used() {
            // SAFETY: It is in use, and `self` is borrowed exclusively.
            let buffer = unsafe { self.slot(seen.tail().wrapping_add(self.passed)) };
            if buffer.len() != 0 {
                return Some(buffer);
            }
            // A write may yet be merged into the last.
            if self.passed + 1 == seen.used() {
                break;
            }
            buffer.release();
            self.passed += 1;
        }
        None
    }

    /// The buffers that hold the next `len` bytes, or all if there are fewer. Some may be empty.
    pub(crate) fn covering(&mut self, mut len: usize) -> impl Iterator<Item = &mut PipeBuffer> {
        let (this, seen) = (&*self, self.state());
        (self.passed..seen.used()).map_while(move |index| {
            // SAFETY: Each is in use and comes once, and `self` is borrowed exclusively.
            let buffer = (len != 0).then(|| unsafe { this.slot(seen.tail() + index) })?;
            len = len.saturating_sub(buffer.len());
            Some(buffer)
        })
    }

    /// Frees the empty slots at the front, fully ordered if there are any. Gives the old state.
    ///
    /// A call that `wants_more` must take all that was published before this instant. So it fails if
    /// the state has changed, and then has looked again.
    #[inline(always)]
    pub(crate) fn commit(&mut self, wants_more: bool) -> Option<State> {
        loop {
            let (old, is_drained) = (self.state(), self.first().is_none());
            let count = if is_drained { old.used() } else { self.passed };
            // SAFETY: All but the last of those have been passed.
            if count == 0 || unsafe { self.free(count) } {
                return Some(old);
            }
            if wants_more {
                return None;
            }
        }
    }

    /// Frees the slot of [`Self::first`] and those before it, fully ordered. If the state has changed,
    /// it fails and looks again.
    #[inline(always)]
    pub(crate) fn commit_first(&mut self) -> bool {
        // SAFETY: All but the last of those have been passed, and that one is in use.
        self.passed < self.state().used() && unsafe { self.free(self.passed + 1) }
    }

    /// # Safety
    ///
    /// `count` must be `passed` or one more, not be 0, and be at most the slots that it has seen in use.
    #[inline(always)]
    unsafe fn free(&mut self, count: usize) -> bool {
        let old = self.state();
        let tail = old.tail().wrapping_add(count);
        let new = State(old.with(TAIL, INDEX, tail).0 & !MERGE_PENDING);
        // Once it is freed, the slot is the producer's. Until then, the buffer may be needed.
        // SAFETY: It is in use, and `self` is borrowed exclusively. Only one of the two copies is released.
        let mut last = ManuallyDrop::new(unsafe { ptr::read(self.slot(tail.wrapping_sub(1))) });
        if self.shared.replace(old, new) {
            (self.guard.seen, self.passed) = (new, 0);
            last.release();
            return true;
        }
        self.refresh();
        false
    }

    /// Lets `drain` work on the array itself, given the indices of the buffers that it has yet to release.
    /// It gives how many at the front it has released, which must be fewer than all.
    ///
    /// # Safety
    ///
    /// `drain` must touch only those slots, and leave them initialised. Those that it counts must hold
    /// nothing.
    pub(in crate::sys) unsafe fn drain_in_place(
        &mut self,
        drain: impl FnOnce(&SlotArray, Range<usize>) -> usize,
    ) {
        let (tail, used) = (self.state().tail(), self.state().used());
        if self.passed < used {
            // SAFETY: This holds the consumer's lock, and has seen a slot in use.
            let array = unsafe { self.shared.array() };
            self.passed += drain(array, tail + self.passed..tail + used);
        }
    }
}

impl<R> Deref for Consumer<'_, R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.guard.data
    }
}

impl<R> DerefMut for Consumer<'_, R> {
    fn deref_mut(&mut self) -> &mut R {
        &mut self.guard.data
    }
}
