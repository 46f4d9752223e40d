// SPDX-License-Identifier: GPL-2.0

//! What a pipe keeps in its [`Queue`] besides the buffers.
//!
//! As in `fs/pipe.c`, a pipe has 16 slots by default, and each holds up to a page of written bytes, a
//! packet, or a reference to someone else's page. Room, `POLLOUT` and short counts follow from that.
//!
//! A write is ordered at its first update of the head, and a read at its update of the tail. A large write
//! moves the head in several *pieces*, so that the reader can start early.
//! The flags keep anyone from acting on half of it.

use super::{policy::Streak, ring::Ring};
use crate::platform::{self, Queue, Reclaim, State};

/// A write or splice is in progress. A reader that empties the slots must wait for the rest, as it would
/// for `pipe->mutex`.
pub(super) const WRITING: u8 = 1;
/// The producer has lent its pages, which follow the slots. See `direct.rs`.
pub(super) const LENT: u8 = 2;
/// A blocked write is half done and has to stay whole, so the pipe is full to all other writers.
pub(super) const RESERVED: u8 = 4;

/// What the producer's lock guards.
#[derive(Default)]
pub(crate) struct Writing {
    pub(super) ring: Ring,
    pub(super) streak: Streak,
}

pub(super) type Slots = Queue<Writing, Streak>;
pub(crate) type Producer<'a> = platform::Producer<'a, Writing>;
pub(crate) type Consumer<'a> = platform::Consumer<'a, Streak>;

/// What becomes of the bytes that a splice takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpliceOp {
    /// They leave the pipe.
    Splice,
    /// They stay for the next reader.
    Tee,
}

/// Whether a read would find something.
#[inline(always)]
pub(super) fn has_data(state: State) -> bool {
    !state.is_empty() || state.has(LENT)
}

/// How many bytes are in the slots that `consumer` has seen.
pub(super) fn bytes_seen(consumer: &mut Consumer<'_>) -> usize {
    consumer.covering(usize::MAX).map(|it| it.len()).sum()
}

impl Reclaim for Slots {
    const DELAY_MS: usize = super::policy::TRIM_MS;

    fn trim(&self) -> bool {
        self.try_producer().is_none_or(|mut it| it.ring.trim())
    }

    fn shrink(&self) {
        if let Some(mut producer) = self.try_producer() {
            producer.ring.shrink();
        }
    }
}
