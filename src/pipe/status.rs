// SPDX-License-Identifier: GPL-2.0

//! What a pipe shows of itself in `fdinfo`.

use super::{party::History, Pipe};
use crate::{
    ring::{self, FIRST_POSITION},
    sys::{clock, Hint},
};

impl Pipe {
    /// The time since the last read or write.
    pub(super) fn idle_ms(&self) -> usize {
        clock::ms_in(clock::ticks_since(self.last_use.get()))
    }

    /// Calls `show` with the name and the value of each counter.
    pub(crate) fn status(&self, mut show: impl FnMut(&str, usize)) {
        let (lending, readers, writers) = (&self.lending, &self.readers, &self.writers);
        let dropped = self.packets.dropped.get();
        let left_ring = ring::distance(FIRST_POSITION, self.consumer.tail.get());
        let of_both = |count: fn(&History) -> &Hint| {
            let by_readers = count(&readers.history).get();
            by_readers.wrapping_add(count(&writers.history).get())
        };
        show("id", self.id);
        show("ring_bytes", left_ring.saturating_sub(dropped));
        show("direct_bytes", lending.direct_bytes.get());
        show("shared_bytes", lending.shared_bytes.get());
        show("queued", self.queued());
        show("capacity", self.capacity());
        show("ring_size", self.ring_size.get());
        show("lent", lending.left());
        show("loans", lending.loans.get());
        show("recalls", lending.recalls.get());
        show("spins", of_both(|history| &history.spins));
        show("sleeps", of_both(|history| &history.sleeps));
        show("readers", readers.files.get());
        show("writers", writers.files.get());
        show("readers_waiting", readers.asleep.get());
        show("writers_waiting", writers.asleep.get());
        show("read_wait_ms", readers.ms_asleep());
        show("write_wait_ms", writers.ms_asleep());
        show("idle_ms", self.idle_ms());
    }
}
