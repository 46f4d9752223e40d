// SPDX-License-Identifier: GPL-2.0

//! A queue of pipe buffers that one writer and one reader use at the same time.
//!
//! Writers take turns as the [`Producer`], and readers as the [`Consumer`], under separate locks. All
//! that the two share is one word, the [`State`]. Each makes its work visible by one `cmpxchg` of that
//! word, so their calls have a single order, as if they had held one mutex.
//!
//! The slots from the tail up to the head belong to the consumer, and all others to the producer. So
//! the producer cannot lengthen the last buffer itself. It counts the bytes that it has *joined* to
//! that buffer in the state, and the consumer adds them. When a new slot is published, the count for
//! the old one moves into it.
//!
//! The host's tests run these files under `loom`. They weaken each `cmpxchg` in turn, and tell them
//! apart by `track_caller`.

mod consumer;
mod producer;

pub(crate) use self::{consumer::Consumer, producer::Producer};

use super::{new_mutex, prelude::*, AtomicUsize, Mutex, SlotArray};
use core::cell::UnsafeCell;

/// Where each field starts in a [`State`].
const TAIL: u32 = 0;
const HEAD: u32 = 20;
const JOINED: u32 = 40;
const FLAGS: u32 = 56;

/// The indices count up, and wrap at this mask.
const INDEX: usize = 2 * MAX_SLOTS - 1;
const MAX_JOINED: usize = u16::MAX as usize;

/// Set in a [`State`] if a slot may carry a count of joined bytes that the consumer has yet to see.
const CARRIED: usize = 1 << (JOINED - 1);

/// Just short of the wrap, so that every test crosses it.
const FIRST_INDEX: usize = INDEX - 3;

/// The most slots that a queue may have.
pub(crate) const MAX_SLOTS: usize = 1 << 18;

/// A queue at one instant: its tail, its head, the bytes joined to its last buffer, and its user's flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct State(usize);

impl State {
    const NEW: Self = Self((FIRST_INDEX << TAIL) | (FIRST_INDEX << HEAD));

    fn tail(self) -> usize {
        (self.0 >> TAIL) & INDEX
    }

    fn head(self) -> usize {
        (self.0 >> HEAD) & INDEX
    }

    fn joined(self) -> usize {
        (self.0 >> JOINED) & MAX_JOINED
    }

    fn with(self, field: u32, mask: usize, value: usize) -> Self {
        Self((self.0 & !(mask << field)) | ((value & mask) << field))
    }

    fn with_flags(self, set: u8, clear: u8) -> Self {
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
struct Shared {
    state: AtomicUsize,
    limit: AtomicUsize,
    array: UnsafeCell<SlotArray>,
}

// SAFETY: By the invariant, each slot has one owner at a time, and a buffer is `Send`.
unsafe impl Sync for Shared {}

impl Shared {
    #[inline(always)]
    fn load(&self) -> State {
        State(self.state.load_acquire())
    }

    /// Replaces `old` by `new`, fully ordered. Says whether the state was still `old`.
    #[inline(always)]
    #[cfg_attr(test, track_caller)]
    fn replace(&self, old: State, new: State) -> bool {
        self.state.cmpxchg(old.0, new.0)
    }

    /// Applies `change` atomically, starting from a `guess` of the state. Gives the old one and the new.
    #[inline(always)]
    #[cfg_attr(test, track_caller)]
    fn update(&self, mut guess: State, change: impl Fn(State) -> State) -> (State, State) {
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
    unsafe fn array(&self) -> &SlotArray {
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
/// been lengthened by all that had been joined to them by then.
struct Front<R> {
    seen: State,
    data: R,
}

/// The queue, with a `W` that its producer's lock also guards and an `R` that its consumer's does.
#[pin_data]
#[repr(C)]
pub(crate) struct Queue<W, R> {
    #[pin]
    back: Mutex<W>,
    shared: Shared,
    #[pin]
    front: Mutex<Front<R>>,
}

impl<W: Default, R: Default> Queue<W, R> {
    /// An empty queue of `limit` slots, a power of two. They are allocated at [`Producer::prepare`].
    pub(crate) fn new(limit: usize) -> impl PinInit<Self> {
        let front = Front {
            seen: State::NEW,
            data: R::default(),
        };
        pin_init!(Self {
            back <- new_mutex!(W::default(), c"bsdpipe::producer"),
            shared: Shared {
                state: AtomicUsize::new(State::NEW.0),
                limit: AtomicUsize::new(limit),
                array: UnsafeCell::new(SlotArray::default()),
            },
            front <- new_mutex!(front, c"bsdpipe::consumer"),
        })
    }
}

impl<W, R> Queue<W, R> {
    #[inline(always)]
    pub(crate) fn state(&self) -> State {
        self.shared.load()
    }

    /// How many slots there are.
    #[inline(always)]
    pub(crate) fn limit(&self) -> usize {
        self.shared.limit.load()
    }

    /// Clears `flags`, fully ordered.
    pub(crate) fn clear_flags(&self, flags: u8) {
        self.shared
            .update(self.state(), |state| state.with_flags(0, flags));
    }

    /// Waits killably. A task that is already another queue's producer says that this is `nested`.
    pub(crate) fn producer(&self, nested: bool) -> Result<Producer<'_, W>> {
        let guard = self.back.lock_killable_nested(nested)?;
        Ok(Producer::new(&self.shared, guard))
    }

    #[inline(always)]
    pub(crate) fn try_producer(&self) -> Option<Producer<'_, W>> {
        Some(Producer::new(&self.shared, self.back.try_lock()?))
    }

    /// Waits killably.
    #[inline(always)]
    pub(crate) fn consumer(&self) -> Result<Consumer<'_, R>> {
        Ok(Consumer::new(&self.shared, self.front.lock_killable()?))
    }

    pub(crate) fn try_consumer(&self) -> Option<Consumer<'_, R>> {
        Some(Consumer::new(&self.shared, self.front.try_lock()?))
    }
}
