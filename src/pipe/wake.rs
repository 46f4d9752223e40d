// SPDX-License-Identifier: GPL-2.0

//! Waking.
//!
//! Whoever makes a condition true stores it, passes a full barrier, and then looks for waiters.
//! A waiter joins the queue, passes a full barrier, and then looks at the condition. At least one
//! sees the other, so no wake-up is lost, and none is paid for when nobody waits.
//!
//! Progress wakes one sleeper, not all. That one passes the wake-up on when its call ends, however
//! it ends, if there is something left for the next. That takes no barrier, because the queue's
//! lock orders it: the woken task sees the progress, and all who had joined the queue by then.
//! Those who join later see the progress for themselves.

use super::Pipe;
use crate::{
    ring::PIPE_BUF,
    sys::{full_barrier, WaitQueue},
};

impl Pipe {
    /// Tells the readers of a write. Every write is an edge for `epoll`.
    #[inline(always)]
    pub(super) fn announce_data(&self) {
        full_barrier();
        if self.readers.queue.has_waiters() {
            self.wake_reader(WaitQueue::hand_over);
        }
        self.readers.sigio.send();
        if self.writers.queue.has_waiters() && self.room() < PIPE_BUF {
            self.announce_full();
        }
    }

    /// Owes the writers a wake-up: now, if the pipe has room after all, or else when it has.
    #[cold]
    pub(super) fn announce_full(&self) {
        self.was_full.set(1);
        self.pass_on_room();
    }

    #[inline(never)]
    fn wake_reader(&self, wake: impl FnOnce(&WaitQueue)) {
        self.writers.note_cpu();
        self.readers.note_wake_up();
        wake(&self.readers.queue);
    }

    /// Tells the readers of part of a write, whose writer keeps its CPU to go on.
    pub(super) fn announce_piece(&self) {
        full_barrier();
        if self.readers.queue.has_waiters() {
            self.wake_reader(WaitQueue::wake_one);
        }
    }

    /// Tells the readers of lent bytes that had not fitted, as Linux's writer does when it refills.
    pub(super) fn announce_rest(&self) {
        self.readers.queue.wake_one();
        self.readers.sigio.send();
    }

    /// Tells the writers of a read.
    #[inline(always)]
    pub(super) fn announce_room(&self) {
        full_barrier();
        if self.was_full.get() != 0 {
            self.readers.note_cpu();
            self.wake_writer();
        }
        self.writers.sigio.send();
    }

    /// Tells the writers of room that no read made.
    pub(super) fn pass_on_room(&self) {
        full_barrier();
        if self.was_full.get() != 0 {
            self.wake_writer();
        }
    }

    /// Wakes the next writer, now or when there is room.
    pub(super) fn pass_on_turn(&self) {
        if self.writers.asleep.get() != 0 {
            self.announce_full();
        }
    }

    /// Wakes the next reader, if the last has left something.
    #[inline(never)]
    pub(super) fn pass_on_data(&self) {
        if self.readers.asleep.get() != 0 && self.has_data() {
            self.readers.queue.hand_over();
        }
    }

    #[inline(never)]
    fn wake_writer(&self) {
        let (writers, room) = (&self.writers, self.room());
        if room >= PIPE_BUF {
            // Before the wake-up: whoever then finds the pipe full sets it again.
            self.was_full.set(0);
            writers.note_wake_up();
            writers.queue.hand_over();
        } else if room != 0 && writers.asleep.get() != 0 {
            // This may be all that the writer lacks, and the reader may stop here. But most go on,
            // and then a wake-up for each small read would be a context switch for each.
            writers.queue.wake_one_soon();
        }
    }
}
