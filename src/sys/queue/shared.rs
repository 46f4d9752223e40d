// SPDX-License-Identifier: GPL-2.0

//! What the two ends of a queue share.

use crate::sys::{atomic::AtomicUsize, mm::SlotArray};
use core::cell::UnsafeCell;

/// Where each field starts in a [`State`].
pub(super) const TAIL: u32 = 0;
pub(super) const HEAD: u32 = 20;
pub(super) const MERGED: u32 = 40;
const FLAGS: u32 = 56;

/// The indices count up, and wrap at this mask.
pub(super) const INDEX: usize = 2 * MAX_SLOTS - 1;
pub(super) const MAX_MERGED: usize = u16::MAX as usize;

/// Set in a [`State`] if a new slot's `flags` may hold a count of bytes that the consumer has yet to add
/// to the `len` of the buffer before it.
pub(super) const MERGE_PENDING: usize = 1 << (MERGED - 1);

/// Just short of the wrap, so that every test crosses it.
const FIRST_INDEX: usize = INDEX - 3;

/// The most slots that a queue may have.
pub(crate) const MAX_SLOTS: usize = 1 << 18;

/// A queue at one instant: its tail, its head, the bytes merged into its last buffer, and its user's flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct State(pub(super) usize);

impl State {
    pub(super) const NEW: Self = Self((FIRST_INDEX << TAIL) | (FIRST_INDEX << HEAD));

    pub(super) fn tail(self) -> usize {
        (self.0 >> TAIL) & INDEX
    }

    pub(super) fn head(self) -> usize {
        (self.0 >> HEAD) & INDEX
    }

    pub(super) fn merged(self) -> usize {
        (self.0 >> MERGED) & MAX_MERGED
    }

    pub(super) fn with(self, field: u32, mask: usize, value: usize) -> Self {
        Self((self.0 & !(mask << field)) | ((value & mask) << field))
    }

    pub(super) fn with_flags(self, set: u8, clear: u8) -> Self {
        Self((self.0 & !(usize::from(clear) << FLAGS)) | (usize::from(set) << FLAGS))
    }

    /// How many slots are in use.
    pub(crate) fn used(self) -> usize {
        self.head().wrapping_sub(self.tail()) & INDEX
    }

    pub(crate) fn is_empty(self) -> bool {
        self.head() == self.tail()
    }

    /// Whether any of `flags` is set.
    pub(crate) fn has(self, flags: u8) -> bool {
        self.0 & (usize::from(flags) << FLAGS) != 0
    }
}

/// What both sides look at in every call, on a cache line of its own.
///
/// # Invariants
///
/// The slots of `array` from the state's tail up to its head are initialised. They are the
/// consumer's, and the others are the producer's.
///
/// `array` has `limit` slots, or has none and has never held a buffer. It is replaced under the
/// producer's lock, and under the consumer's too unless it had none.
#[repr(align(64))]
pub(super) struct Shared {
    state: AtomicUsize,
    pub(super) limit: AtomicUsize,
    pub(super) array: UnsafeCell<SlotArray>,
}

// SAFETY: By the invariant, each slot has one owner at a time, and a buffer is `Send`.
unsafe impl Sync for Shared {}

impl Shared {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            state: AtomicUsize::new(State::NEW.0),
            limit: AtomicUsize::new(limit),
            array: UnsafeCell::new(SlotArray::default()),
        }
    }

    #[inline(always)]
    pub(super) fn load(&self) -> State {
        State(self.state.load_acquire())
    }

    /// Replaces `old` by `new`, fully ordered. Says whether the state was still `old`.
    #[inline(always)]
    #[cfg_attr(test, track_caller)]
    pub(super) fn replace(&self, old: State, new: State) -> bool {
        self.state.cmpxchg(old.0, new.0)
    }

    /// Applies `change` atomically, starting from a `guess` of the state. Gives the old one and the new.
    #[inline(always)]
    #[cfg_attr(test, track_caller)]
    pub(super) fn update(
        &self,
        mut guess: State,
        change: impl Fn(State) -> State,
    ) -> (State, State) {
        while !self.replace(guess, change(guess)) {
            guess = self.load();
        }
        (guess, change(guess))
    }

    /// # Safety
    ///
    /// The caller must hold the producer's lock, or hold the consumer's and have seen a slot in use.
    /// The result must not outlast that lock, or a replacement of the array.
    #[inline(always)]
    pub(super) unsafe fn array(&self) -> &SlotArray {
        // SAFETY: By the caller's promise and the invariant, nobody replaces it meanwhile.
        unsafe { &*self.array.get() }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (state, array) = (self.load(), self.array.get_mut());
        for index in state.tail()..state.tail() + state.used() {
            // SAFETY: By the invariant it is initialised, and nobody else is left to use it.
            unsafe { array.slot(index).drop_in_place() };
        }
    }
}

/// What the consumer's lock guards.
///
/// # Invariants
///
/// `seen` was loaded with acquire ordering, and has the present tail. The buffers up to its head have
/// been lengthened by all that had been merged into them by then.
pub(super) struct Front<R> {
    pub(super) seen: State,
    pub(super) data: R,
}
