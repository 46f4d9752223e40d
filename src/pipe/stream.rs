// SPDX-License-Identifier: GPL-2.0

//! A pipe's data: the ring's bytes with runs of pages among them, followed by at most one loan.
//!
//! ```text
//!        tail                            head
//!   ...---|### ring ###[ run ]### ring ###|### the loan ###|
//!   read                                                    write
//! ```
//!
//! A recall adds to the ring before it closes the loan. So whoever looks at the loan first may count
//! the bytes that it moves twice, but never misses them.

use super::{
    loan::LoanSlot,
    policy::{self, Trim},
    referee::Referee,
    ring::{Producer, Ring},
    sizing::Sizing,
};
use crate::platform::{new_mutex, prelude::*, Mutex, Reclaim, RelaxedAtomic};

/// With its delayed work, this just fills `kmalloc`'s 1 KiB. One more word would double that.
#[pin_data]
pub(super) struct Stream {
    #[pin]
    pub(super) ring: Ring,
    #[pin]
    pub(super) loan: LoanSlot,
    #[pin]
    pub(super) referee: Referee,
    /// Held by the one splice that is reading a file, to which the room is promised.
    #[pin]
    pub(super) splicer: Mutex<()>,
    /// A splice has been the consumer, and the next may keep that lock for any time.
    pub(super) was_spliced: RelaxedAtomic,
    /// It has been more than tiny, so it may have something to give back.
    pub(super) needs_trims: RelaxedAtomic,
    /// A trim has found the ring in use, and leaves its work to the next writer.
    trim_is_overdue: RelaxedAtomic,
}

impl Stream {
    pub(super) fn new(sizing: Sizing, capacity: usize) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            ring <- Ring::new(sizing, capacity),
            loan <- LoanSlot::new(),
            referee <- Referee::new(),
            splicer <- new_mutex!((), c"bsdpipe::splicer"),
            was_spliced: RelaxedAtomic::new(0),
            needs_trims: RelaxedAtomic::new(0),
            trim_is_overdue: RelaxedAtomic::new(0),
        }? Error)
    }

    #[inline(always)]
    pub(super) fn has_data(&self) -> bool {
        self.loan.left() != 0 || !self.ring.is_empty()
    }

    /// Where the head would be if all bytes had gone through the buffer. It may be out of date.
    pub(super) fn written(&self) -> usize {
        let direct = self.loan.totals.direct_bytes.get();
        self.ring.filled().wrapping_add(direct)
    }

    /// How much could be written now.
    pub(super) fn room(&self) -> usize {
        let lent = self.loan.left();
        self.ring.room_beside(lent + self.ring.len())
    }

    /// What a read could be sure to get, even if the loan were recalled first.
    pub(super) fn queued(&self) -> usize {
        let _no_recall_meanwhile = self.loan.lock();
        let (lent, queued) = (self.loan.left(), self.ring.len_with_runs());
        queued + lent.min(self.ring.limit().saturating_sub(queued))
    }

    /// Does what the last trim could not.
    pub(super) fn finish_trim(&self, producer: &mut Producer<'_>) {
        if self.trim_is_overdue.get() != 0 && producer.trim(false).is_ok() {
            self.trim_is_overdue.set(0);
        }
    }

    /// Says whether it could.
    fn try_trim(&self, may_free: bool) -> bool {
        // An open loan needs the buffer for its recall.
        let trim =
            |mut producer: Producer<'_>| self.loan.left() == 0 && producer.trim(may_free).is_ok();
        let is_done = self.ring.try_trimming(trim).unwrap_or(false);
        self.trim_is_overdue.set((!is_done).into());
        is_done
    }
}

impl Reclaim for Stream {
    const DELAY_MS: usize = policy::TRIM_MS;

    /// An idle pipe that holds data needs no further trim: whoever reads it will ask for one.
    fn trim(&self) -> bool {
        let direct = self.loan.totals.direct_bytes.get();
        let moved = self.ring.delivered_since_trim(direct);
        let grown = Some(self.ring.limit()).filter(|&limit| limit > self.ring.capacity());
        match policy::trim(self.ring.buffer_size().max(grown.unwrap_or(0)), moved) {
            Trim::Keep => {}
            Trim::Shrink => _ = self.try_trim(false),
            Trim::Free => return !self.try_trim(true),
        }
        true
    }

    fn shrink(&self) {
        // An allocation in reclaim may draw on the emergency reserves, so it has to be a small one.
        if self.ring.len() <= policy::MAX_GROWTH / 2 {
            self.try_trim(true);
        } else {
            self.trim_is_overdue.set(1);
        }
    }
}
