// SPDX-License-Identifier: GPL-2.0

//! The reading end of a queue.

use super::{Front, Shared, State, INDEX, TAIL};
use crate::sys::{Guard, PipeBuffer, SlotArray};
use core::{
    mem,
    ops::{Deref, DerefMut},
};

/// The reader whose turn it is. It empties buffers, and then frees their slots at once.
///
/// # Invariants
///
/// `guard` is the consumer's lock of `shared`. `passed` is at most the number of slots that it has seen
/// in use, and those at the tail hold nothing that needs dropping.
pub(crate) struct Consumer<'a, R> {
    shared: &'a Shared,
    guard: Guard<'a, Front<R>>,
    passed: usize,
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

    /// Looks again, to find what has been published or joined.
    #[inline(always)]
    pub(crate) fn refresh(&mut self) -> State {
        let now = self.shared.load();
        let old = mem::replace(&mut self.guard.seen, now);
        let (mut index, mut known, mut follows_one) = (old.head(), old.joined(), !old.is_empty());
        loop {
            let is_end = index & INDEX == now.head();
            let joined = match is_end {
                true => now.joined(),
                // SAFETY: It lies before the new head.
                false => unsafe { self.slot(index) }.take_joined_before(),
            };
            if follows_one && joined != known {
                // SAFETY: It was the last in use at the old head, or has been published since.
                unsafe { self.slot(index.wrapping_sub(1)) }.lengthen(joined.wrapping_sub(known));
            }
            if is_end {
                return now;
            }
            (index, known, follows_one) = (index + 1, 0, true);
        }
    }

    /// The first buffer that has bytes. Releases the empty ones before it.
    #[inline(always)]
    pub(crate) fn first(&mut self) -> Option<&mut PipeBuffer> {
        let seen = self.state();
        while self.passed < seen.used() {
            // SAFETY: It is in use, and `self` is borrowed exclusively.
            let buffer = unsafe { self.slot(seen.tail() + self.passed) };
            if buffer.len() != 0 {
                return Some(buffer);
            }
            // A write may yet join the last.
            if self.passed + 1 == seen.used() {
                break;
            }
            *buffer = PipeBuffer::default();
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
            let freed = if is_drained { old.used() } else { self.passed };
            if freed == 0 {
                return Some(old);
            }
            let (last, new) = (
                old.tail() + freed - 1,
                old.with(TAIL, INDEX, old.tail() + freed),
            );
            // Once it is freed, the slot is the producer's. Until then, the buffer may be needed.
            // SAFETY: It is in use, and `self` is borrowed exclusively.
            let buffer = mem::take(unsafe { self.slot(last) });
            if self.shared.replace(old, new) {
                (self.guard.seen, self.passed) = (new, 0);
                return Some(old);
            }
            // SAFETY: It is still in use.
            *unsafe { self.slot(last) } = buffer;
            self.refresh();
            if wants_more {
                return None;
            }
        }
    }

    /// Lets `drain` work on the array itself, given the index of the first of [`Self::covering`].
    ///
    /// # Safety
    ///
    /// There must be such a buffer. `drain` must touch only slots that are in use, and leave them
    /// initialised.
    pub(in crate::sys) unsafe fn drain_in_place<T>(
        &mut self,
        drain: impl FnOnce(&SlotArray, usize) -> T,
    ) -> T {
        // SAFETY: This holds the consumer's lock, and by the caller's promise has seen a slot in use.
        let array = unsafe { self.shared.array() };
        drain(array, self.state().tail() + self.passed)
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
