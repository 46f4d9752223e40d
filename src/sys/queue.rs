// SPDX-License-Identifier: GPL-2.0

//! A queue of pipe buffers that one writer and one reader use at the same time.
//!
//! Writers take turns as the [`Producer`], and readers as the [`Consumer`], under separate locks. All
//! that the two share is one word, the [`State`]. Each makes its work visible by one `cmpxchg` of that
//! word, so their calls have a single order, as if they had held one mutex.
//!
//! The slots from the tail up to the head belong to the consumer, and all others to the producer. So
//! the producer cannot lengthen the last buffer itself. It counts the bytes that it has *merged* into
//! that buffer in the state, and the consumer adds them. When a new slot is published, the count for
//! the old one moves into it.
//!
//! The host's tests run these files under `loom`. They weaken each `cmpxchg` in turn, and tell them
//! apart by `track_caller`.

mod consumer;
mod producer;
mod shared;

pub(crate) use self::{
    consumer::Consumer,
    producer::Producer,
    shared::{State, MAX_SLOTS},
};

use self::shared::{Front, Shared};
use super::{
    prelude::*,
    sync::{new_mutex, Mutex},
};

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
            shared: Shared::new(limit),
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
