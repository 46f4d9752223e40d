// SPDX-License-Identifier: GPL-2.0

//! The writing end of a queue.

use super::{
    consumer::Consumer,
    shared::{Shared, State, HEAD, INDEX, MAX_MERGED, MAX_SLOTS, MERGED, MERGE_PENDING},
};
use crate::sys::{
    mm::{PipeBuffer, SlotArray},
    prelude::*,
    sync::Guard,
};
use core::{
    ops::{Deref, DerefMut},
    ptr,
};

/// The writer whose turn it is. It *stages* buffers behind the head, and then publishes them at once.
///
/// # Invariants
///
/// `guard` is the producer's lock of `shared`. `seen` was loaded with acquire ordering, and has the
/// present head. The `staged` slots from there are initialised, and were free in `seen`.
pub(crate) struct Producer<'a, W> {
    shared: &'a Shared,
    guard: Guard<'a, W>,
    seen: State,
    staged: usize,
}

impl<'a, W> Producer<'a, W> {
    #[inline(always)]
    pub(super) fn new(shared: &'a Shared, guard: Guard<'a, W>) -> Self {
        Self {
            shared,
            guard,
            seen: shared.load(),
            staged: 0,
        }
    }

    #[inline(always)]
    fn array(&self) -> &SlotArray {
        // SAFETY: This holds the producer's lock, and a replacement borrows it exclusively.
        unsafe { self.shared.array() }
    }

    /// Allocates the slots, if that is yet to be done. Until then there is no room.
    #[inline(always)]
    pub(crate) fn prepare(&mut self) -> Result {
        if self.array().len() == 0 {
            let array = new_array(self.shared.limit.load())?;
            // SAFETY: It has never held a buffer, so no consumer looks at it.
            unsafe { *self.shared.array.get() = array };
        }
        Ok(())
    }

    /// The state when it last looked, or changed it.
    pub(crate) fn state(&self) -> State {
        self.seen
    }

    /// Looks again, to find the room that reads have made.
    pub(crate) fn refresh(&mut self) {
        self.seen = self.shared.load();
    }

    /// How many more buffers it may stage.
    #[inline(always)]
    pub(crate) fn room(&self) -> usize {
        self.array()
            .len()
            .wrapping_sub(self.seen.used().wrapping_add(self.staged))
    }

    pub(crate) fn staged(&self) -> usize {
        self.staged
    }

    /// Stages `buffer`, or drops it if there is no room.
    #[inline(always)]
    pub(crate) fn push(&mut self, buffer: PipeBuffer) {
        if self.room() != 0 {
            // SAFETY: That slot is free, and so is the producer's.
            unsafe { self.array().slot(self.next_index()).write(buffer) };
            self.staged = self.staged.wrapping_add(1);
        }
    }

    /// The buffer that was staged as number `index`.
    #[inline(always)]
    pub(crate) fn staged_mut(&mut self, index: usize) -> Option<&mut PipeBuffer> {
        // SAFETY: By the invariant it is initialised, and the producer's.
        (index < self.staged).then(|| unsafe { &mut *self.array().slot(self.seen.head() + index) })
    }

    /// Drops all but the first `count` of the staged buffers.
    #[inline(always)]
    pub(crate) fn truncate(&mut self, count: usize) {
        while self.staged > count {
            self.staged -= 1;
            // SAFETY: It was staged, and no longer is.
            unsafe { self.array().slot(self.next_index()).drop_in_place() };
        }
    }

    /// Hands the staged buffers to the consumer and changes the flags, fully ordered. Gives the old state.
    #[inline(always)]
    pub(crate) fn publish(&mut self, set: u8, clear: u8) -> State {
        let (staged, merged) = (self.staged, self.seen.merged());
        // Only the producer changes these fields, so the same bits change in any state that it meets.
        let (mut gone, mut new) = (0, 0);
        if let Some(first) = self.staged_mut(0) {
            if merged != 0 {
                first.set_merged_before(merged);
                new = MERGE_PENDING;
            }
            gone = (MAX_MERGED << MERGED) | (INDEX << HEAD);
            new |= (self.seen.head().wrapping_add(staged) & INDEX) << HEAD;
        }
        let change = |state: State| State(state.0 & !gone | new).with_flags(set, clear);
        let (old, new) = self.shared.update(self.seen, change);
        (self.seen, self.staged) = (new, 0);
        old
    }

    /// Lengthens the last published buffer by `len` and sets flags, fully ordered.
    ///
    /// Fails if the consumer has freed that buffer.
    #[inline(always)]
    pub(crate) fn merge(&mut self, len: usize, set: u8) -> bool {
        while !self.seen.is_empty() {
            let merged = self.seen.merged().wrapping_add(len);
            let new = self.seen.with(MERGED, MAX_MERGED, merged);
            if self.shared.replace(self.seen, new.with_flags(set, 0)) {
                self.seen = new.with_flags(set, 0);
                return true;
            }
            self.refresh();
        }
        false
    }

    /// Gives the queue `limit` slots, a power of two. Fails with `EBUSY` if more are in use.
    pub(crate) fn resize<R>(&mut self, consumer: &mut Consumer<'_, R>, limit: usize) -> Result {
        if !ptr::eq(self.shared, consumer.shared()) {
            return Err(EINVAL);
        }
        self.refresh();
        let (tail, used) = (self.seen.tail(), self.seen.used() + self.staged);
        if used > limit {
            return Err(EBUSY);
        }
        let array = new_array(limit)?;
        for index in tail..tail + used {
            // SAFETY: With both locks, all slots are ours. The old array is freed without its buffers.
            unsafe { array.slot(index).write(self.array().slot(index).read()) };
        }
        // SAFETY: Both locks are held, and both of their holders are borrowed exclusively.
        unsafe { *self.shared.array.get() = array };
        self.shared.limit.store(limit);
        Ok(())
    }

    fn next_index(&self) -> usize {
        self.seen.head().wrapping_add(self.staged)
    }

    /// Lets `fill` stage buffers in the array itself, given the index of the first and the room.
    ///
    /// # Safety
    ///
    /// `fill` must touch only those slots, and give the number that it has initialised, from the first.
    pub(in crate::sys) unsafe fn stage_in_place(
        &mut self,
        fill: impl FnOnce(&SlotArray, usize, usize) -> usize,
    ) {
        self.staged += fill(self.array(), self.next_index(), self.room());
    }
}

#[inline(never)]
fn new_array(limit: usize) -> Result<SlotArray> {
    match limit.is_power_of_two() && limit <= MAX_SLOTS {
        true => SlotArray::new(limit),
        false => Err(ENOMEM),
    }
}

impl<W> Deref for Producer<'_, W> {
    type Target = W;

    fn deref(&self) -> &W {
        &self.guard
    }
}

impl<W> DerefMut for Producer<'_, W> {
    fn deref_mut(&mut self) -> &mut W {
        &mut self.guard
    }
}

impl<W> Drop for Producer<'_, W> {
    #[inline(always)]
    fn drop(&mut self) {
        self.truncate(0);
    }
}
