// SPDX-License-Identifier: GPL-2.0

//! The direct path: a writer lends its pages, and the reader copies from them.
//!
//! A loan is *open* while it has bytes left. It closes when the reader has taken them all, or when
//! someone *recalls* it: copies as much as fits into the ring, and leaves the rest to its writer.
//! The ring is made large enough before the loan opens, so a recall cannot fail, and the pipe ends
//! up holding just what a plain copy would have put there.
//!
//! The lender must get its pages back whatever the reader does, so no page fault is ever taken
//! under the loan's lock.

use super::{read::Read, share::Sharing, storage::Storage, Pipe, Role, Window};
use crate::{
    account::{Charge, Claim},
    event::{Awaited, Event, WhyRecall},
    policy::{self, Backoff, Ending, LoanReport},
    ring::{self, PIPE_BUF},
    sys::{
        clock, full_barrier, new_mutex, params, task, Buffer, Dest, Hint, LentPages, Mutex,
        Resource, Sleep, WaitQueue, Word,
    },
};
use core::{mem, ops::Deref};
use kernel::{prelude::*, sync::Arc};

/// Pinned pages, counted against the pipe's owner.
pub(super) struct Pinned<P> {
    pages: P,
    _charge: Charge,
}

impl<P> Deref for Pinned<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.pages
    }
}

struct Loan {
    pages: Arc<Pinned<LentPages>>,
    /// Where a recall copies to.
    ring: Arc<Buffer>,
    /// The bytes that have left the pages, for the reader or for the ring.
    delivered: usize,
    /// How long the reader has spent copying from it.
    copying_ns: usize,
    recalled: bool,
    /// It is more than the pipe holds, so a reader that goes by `FIONREAD` must hear of it again.
    overhangs: bool,
    /// The last copy from it faulted at once.
    faulted: bool,
}

/// A pipe's loan, and what it knows of earlier ones.
#[pin_data]
pub(super) struct Lending {
    /// The loan stays here, open or closed, until its lender collects it.
    #[pin]
    loan: Mutex<Option<Loan>>,
    /// The bytes left in the loan. Written under its lock.
    left: Word,
    #[pin]
    pub(super) lender: WaitQueue,
    #[pin]
    sharing: Sharing,
    skip: Hint,
    penalty: Hint,
    // Totals, written under the loan's lock.
    pub(super) loans: Hint,
    pub(super) recalls: Hint,
    pub(super) direct_bytes: Hint,
    pub(super) shared_bytes: Hint,
}

impl Lending {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            loan <- new_mutex!(None, c"bsdpipe::loan"),
            left: Word::new(0),
            lender <- WaitQueue::new(0),
            sharing <- Sharing::new(),
            skip: Hint::new(0),
            penalty: Hint::new(0),
            loans: Hint::new(0),
            recalls: Hint::new(0),
            direct_bytes: Hint::new(0),
            shared_bytes: Hint::new(0),
        })
    }

    /// The bytes left in the loan. If that is none, what a recall did to the ring is visible.
    pub(super) fn left(&self) -> usize {
        self.left.acquire()
    }

    /// Whether to pass up this chance to lend, because recent loans were not taken.
    pub(super) fn is_backing_off(&self) -> bool {
        let skip = self.skip.get();
        if skip != 0 {
            self.skip.set(skip - 1);
        }
        skip != 0
    }

    fn learn(&self, report: LoanReport) {
        let next = Backoff {
            skip: 0,
            penalty: self.penalty.get(),
        }
        .after(report);
        self.skip.set(next.skip);
        self.penalty.set(next.penalty);
    }
}

/// The lender's side of a loan.
#[must_use = "the pages stay lent until the loan is settled"]
pub(super) struct OpenLoan<'a> {
    pipe: &'a Pipe,
    was_behind: bool,
}

impl OpenLoan<'_> {
    /// Waits for the reader, for a bounded time, and takes the pages back.
    ///
    /// Gives the number of bytes that the reader has, or will get from the ring. The loan is part
    /// of a write of `write_len` bytes, which set about making it at `start_ns`.
    pub(super) fn settle(self, write_len: usize, start_ns: usize) -> usize {
        let (pipe, lending) = (self.pipe, &self.pipe.lending);
        let deadline = clock::tick().wrapping_add(clock::ticks_in(params::loan_ms()));
        let over = || lending.left() == 0 || !pipe.has(Role::Reader);
        let stirred = || over() || lending.sharing.is_offered();
        let why = loop {
            if over() {
                break WhyRecall::Closed;
            }
            if !ring::precedes(clock::tick(), deadline) {
                break WhyRecall::Late;
            }
            let sleep = Sleep::Until(deadline);
            match pipe.wait(Awaited::Loan, sleep, stirred, stirred) {
                Ok(()) => lending.sharing.help(),
                Err(_) => break WhyRecall::Signal,
            }
        };

        let mut slot = lending.loan.lock();
        let expired = lending.left.get() != 0;
        pipe.recall_locked(&mut slot, why);
        let Some(loan) = slot.take() else {
            return 0;
        };
        drop(slot);
        // While it was open, the loan took up room.
        pipe.pass_on_room();

        let ending = match loan.recalled {
            false => Ending::Taken,
            true if expired && loan.delivered < loan.pages.len() => Ending::Stalled,
            true => Ending::Recalled,
        };
        lending.learn(LoanReport {
            ending,
            write_len,
            was_behind: self.was_behind,
            apart: pipe.readers.is_elsewhere(),
            elapsed_ns: clock::nanoseconds().wrapping_sub(start_ns),
            copying_ns: loan.copying_ns,
        });
        loan.delivered
    }
}

impl Pipe {
    /// Pins pages of `footprint` bytes with `pin`, if the pipe's owner may.
    pub(super) fn pin<P>(
        &self,
        footprint: usize,
        pin: impl FnOnce() -> Result<P>,
    ) -> Result<Arc<Pinned<P>>> {
        let mut charge = Charge::new(&self.owner, Resource::Pinned);
        charge.raise(footprint, Claim::Optional)?;
        Ok(Arc::new(
            Pinned {
                pages: pin()?,
                _charge: charge,
            },
            GFP_KERNEL,
        )?)
    }

    /// Appends `pages` to the stream, unless the last loan has yet to be collected.
    ///
    /// The caller has reserved room in `storage` for as much of them as fits.
    pub(super) fn open_loan(
        &self,
        storage: &Storage,
        pages: Arc<Pinned<LentPages>>,
    ) -> Option<OpenLoan<'_>> {
        let (lending, len) = (&self.lending, pages.len());
        let ring = storage.ring()?.clone();
        let mut loan = lending.loan.lock();
        if loan.is_some() {
            return None;
        }
        *loan = Some(Loan {
            pages,
            ring,
            delivered: 0,
            copying_ns: 0,
            recalled: false,
            overhangs: len > self.room(),
            faulted: false,
        });
        self.writers.note_cpu();
        lending.loans.add(1);
        self.trace(Event::Direct { bytes: len });
        let was_behind = self.has_data();
        lending.left.release(len);
        Some(OpenLoan {
            pipe: self,
            was_behind,
        })
    }

    pub(super) fn wake_lender(&self) {
        full_barrier();
        if self.lending.lender.has_waiters() {
            self.writers.note_wake_up();
            self.lending.lender.wake_all();
        }
    }

    /// Closes the loan, if one is open, and keeps as much of it as fits.
    #[cold]
    pub(super) fn recall(&self) {
        self.recall_locked(&mut self.lending.loan.lock(), WhyRecall::Displaced);
        self.wake_lender();
    }

    fn recall_locked(&self, loan: &mut Option<Loan>, why: WhyRecall) {
        let (lending, left) = (&self.lending, self.lending.left.get());
        let Some(loan) = loan.as_mut().filter(|_| left != 0) else {
            return;
        };
        let head = self.producer.head.get();
        let queued = ring::distance(self.consumer.tail.acquire(), head);
        let room = self
            .limit
            .get()
            .min(loan.ring.size())
            .saturating_sub(queued);
        let free = Window::new(&loan.ring, head, left.min(room));
        let kept = free.take(free.as_dest(|dest| loan.pages.copy_to(loan.delivered, left, dest)));

        loan.delivered += kept.len();
        loan.recalled = true;
        lending.recalls.add(1);
        self.trace(Event::Recall {
            left,
            kept: kept.len(),
            why,
        });
        self.producer.head.release(kept.end());
        lending.left.release(0);
        if loan.overhangs {
            self.announce_rest();
        }
    }

    /// Copies from the loan to a reader that has found the ring empty. It may find nothing.
    #[inline(never)]
    pub(super) fn borrow(&self, read: &mut Read<'_, '_>) -> Result {
        let lending = &self.lending;
        let expected = lending.left().min(read.dest.len());
        let landing = policy::sharing_pays(expected, self.writers.is_elsewhere(), task::is_alone())
            .then(|| {
                self.pin(read.dest.footprint(expected), || read.dest.pin(expected))
                    .ok()
            })
            .flatten();

        let mut guard = lending.loan.lock();
        let left = lending.left.get();
        // Since we looked, that loan may have been recalled, and another opened behind it.
        let is_next = left != 0 && self.contents().0 == 0;
        let Some(loan) = guard.as_mut().filter(|_| is_next) else {
            return Ok(());
        };
        let (wanted, start_ns) = (left.min(read.dest.len()), clock::nanoseconds());
        let shared = landing.as_ref().and_then(|landing| {
            let offered = || self.wake_lender();
            lending
                .sharing
                .copy(&loan.pages, loan.delivered, landing, wanted, offered)
                .ok()
        });
        let mut faulted = false;
        let copied = shared.unwrap_or_else(|| {
            let copy = |dest: &mut Dest<'_>| loan.pages.copy_to(loan.delivered, wanted, dest);
            let copied = read.dest.without_faults(copy);
            faulted = copied < wanted;
            if faulted {
                ring::before_fault(read.done, copied)
            } else {
                copied
            }
        });
        loan.delivered += copied;
        let spent_ns = clock::nanoseconds().wrapping_sub(start_ns);
        loan.copying_ns = loan.copying_ns.wrapping_add(spent_ns);
        lending.direct_bytes.add(copied);
        lending.shared_bytes.add(shared.unwrap_or(0));
        // The ring has not changed, and the lender takes the lock before it reuses its pages.
        lending.left.set(left - copied);
        let is_stuck = mem::replace(&mut loan.faulted, faulted && copied == 0) && loan.faulted;
        let overhangs = loan.overhangs;
        drop(guard);

        if copied == left {
            self.wake_lender();
        } else if is_stuck {
            // Taking the fault beforehand has not helped. From the ring, the copy itself can take it.
            self.recall();
        } else if overhangs {
            self.announce_rest();
        }
        read.dest.advance(copied);
        read.done += copied;
        if faulted {
            return fault_in(read, wanted - copied);
        }
        Ok(())
    }

    /// What a read could be sure to get, even if the loan were recalled first.
    pub(crate) fn queued(&self) -> usize {
        let _no_recall_meanwhile = self.lending.loan.lock();
        let (queued, lent) = self.contents();
        queued + lent.min(self.limit.get().saturating_sub(queued))
    }
}

/// Takes the page faults that the next `len` bytes of `read` would, now that no lender must wait.
fn fault_in(read: &Read<'_, '_>, len: usize) -> Result {
    if task::is_dying() {
        return Err(EINTR);
    }
    let piece = len.min(PIPE_BUF - read.done % PIPE_BUF);
    if read.dest.fault_in(len) < piece {
        return Err(EFAULT);
    }
    Ok(())
}
