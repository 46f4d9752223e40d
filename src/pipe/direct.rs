// SPDX-License-Identifier: GPL-2.0

//! The direct path: a blocked writer *lends* its pages, and the reader copies from them.
//!
//! The loan follows the slots in the stream, and only `read` takes from it. The lender keeps the
//! producer's lock, so any other call that needs the true contents has to wait for that lock, and waiting
//! for it ends the loan. The lender then *recalls* the loan: it puts what fits into the slots, which
//! leaves them just as a plain write would have.
//!
//! The lender must get its pages back whatever the reader does, so no page fault is ever taken under the
//! loan's lock.

use super::{
    account::LoanCharge,
    policy::{MAX_LOAN, PAGE_SIZE},
    slots::{self, Consumer, Producer, LENT, WRITING},
    state::{Loan, Pipe},
    wait,
    wake::Role,
};
use crate::platform::{
    iov, params, prelude::*, smp_mb, time, Awaited, Band, Event, IovIterDest, IovIterSource, Sleep,
    State, UserPages, WaitQueue, WhyRecall,
};

/// Holds the pages that are present under the rest of a write, if they cover the bytes that fit.
///
/// A read stops at the end of a loan. So one that is not all of the write ends where Linux's writer would
/// stop too: when it has filled the pipe, or refilled it.
pub(super) fn get_loan_pages<'a>(
    pipe: &'a Pipe,
    producer: &mut Producer<'_>,
    source: &mut IovIterSource<'_>,
) -> Option<(KBox<Loan>, LoanCharge<'a>)> {
    let most = source.len().min(MAX_LOAN);
    let charge = pipe.account.charge_loan(iov::footprint(source, most))?;
    let pages = UserPages::get(source, most).ok()?;
    let mut len = pages.len();
    if len != 0 && len < source.len() {
        // The write is ordered here, so it gets the room that there is at this instant.
        producer.publish(WRITING, 0);
        len -= len.checked_sub(producer.room() * PAGE_SIZE)? % pipe.capacity();
    }
    let loan = (len != 0).then_some(Loan {
        pages,
        len,
        taken: 0,
    })?;
    Some((KBox::new(loan, GFP_KERNEL | __GFP_NOWARN).ok()?, charge))
}

/// Offers `loan` to the reader, waits for a bounded time, and takes it back. Also says why the wait
/// ended, which matters only if bytes are left.
///
/// The writer `needs` so many slots for the rest of its write. Once they are free, it waits no longer.
pub(super) fn lend(
    pipe: &Pipe,
    producer: &mut Producer<'_>,
    loan: KBox<Loan>,
    needs: usize,
) -> Option<(KBox<Loan>, WhyRecall)> {
    pipe.trace(Event::Direct { bytes: loan.len });
    pipe.input.loans.add(1);
    pipe.lender_needs.store(needs);
    *pipe.loan.lock() = Some(loan);
    let was_empty = !slots::has_data(producer.publish(LENT, WRITING));
    announce(pipe, was_empty);

    let why = wait_for_reader(pipe);
    let loan = pipe.loan.lock().take();
    producer.refresh();
    Some((loan?, why))
}

/// Tells the readers of lent bytes, as Linux's writer does each time that it refills the pipe.
fn announce(pipe: &Pipe, was_empty: bool) {
    let would_wake = was_empty || pipe.sides.poll_usage.load() != 0;
    pipe.notify(Role::Reader, would_wake, false);
    pipe.sides.readers.fasync.send(Band::In);
}

/// Whether the loan has been read whole or, with `direct=adaptive`, the rest of the write would fit.
fn lender_may_return(pipe: &Pipe) -> bool {
    let state = pipe.slots.state();
    let fits = state.used() + pipe.lender_needs.load() <= pipe.slots.limit();
    !state.has(LENT) || fits && params::is_adaptive()
}

fn wait_for_reader(pipe: &Pipe) -> WhyRecall {
    let (start, limit) = (time::jiffies(), time::msecs_to_jiffies(params::loan_ms()));
    let reason = || match () {
        () if lender_may_return(pipe) => Some(WhyRecall::Fits),
        () if pipe.lock_waiters.load() != 0 => Some(WhyRecall::Displaced),
        () if !pipe.has(Role::Reader) => Some(WhyRecall::Closed),
        () => (time::jiffies_since(start) >= limit).then_some(WhyRecall::Late),
    };
    let queue = &pipe.sides.first_writer;
    let how = Sleep::Until(start.wrapping_add(limit));
    loop {
        if let Some(why) = reason() {
            return why;
        }
        if wait::spin_or_sleep(pipe, Awaited::Loan, queue, how, || reason().is_some()).is_err() {
            return WhyRecall::Signal;
        }
    }
}

/// For a read that has made progress beside a loan: wakes the lender if it may return, or else other readers.
#[inline(never)]
pub(super) fn after_read(pipe: &Pipe) {
    // Either the lender sees what the read has taken, or we see the lender.
    smp_mb();
    if lender_may_return(pipe) {
        pipe.sides.wake(Role::Writer, WaitQueue::wake_one_sync);
    }
    let state = pipe.slots.state();
    if state.has(LENT) && state.is_empty() {
        announce(pipe, false);
    }
}

/// For a read that has emptied the slots: copies from the loan, and counts that in `done`.
///
/// Says whether the read must look again, and then it has taken nothing. Otherwise it has freed the slots and
/// taken from the loan in one hold of the loan's lock, so that no recall or later write sees it half done.
#[inline(never)]
pub(super) fn read_from_loan(
    pipe: &Pipe,
    consumer: &mut Consumer<'_>,
    dest: &mut IovIterDest<'_>,
    done: &mut usize,
) -> Result<bool> {
    for _attempt in 0..2 {
        let mut guard = pipe.loan.lock();
        // Since we looked, that loan may have been recalled, and another opened behind it.
        let state = consumer.refresh();
        if consumer.first().is_some() || !state.has(LENT) {
            return Ok(true);
        }
        let Some(loan) = guard.as_deref_mut() else {
            drop(guard);
            return wait::wait_for_piece(pipe, consumer).map(|()| true);
        };
        let (due, len) = lengths(pipe, state, loan, dest);
        let copied = iov::without_faults(dest, |dest| loan.pages.copy_to(loan.taken, len, dest));
        if copied >= due {
            consumer.commit(false);
            take(pipe, loan, copied);
            dest.advance(copied);
            *done += copied;
            return Ok(false);
        }
        drop(guard);
        iov::fault_in_writeable(dest, due);
    }
    // From the slots, the copy itself can take the fault, or report it.
    wait::wait_for_write(pipe, consumer).map(|()| true)
}

/// How much of `loan` a read is due, which is what Linux's pipe would hold, and how much it should try to copy.
///
/// It goes further only by whole slots, into memory that is present: Linux's read would not have touched that.
fn lengths(pipe: &Pipe, state: State, loan: &Loan, dest: &mut IovIterDest<'_>) -> (usize, usize) {
    let room = (pipe.slots.limit() - state.used()) * PAGE_SIZE;
    let most = dest.len().min(loan.len - loan.taken);
    let due = room.saturating_sub(loan.taken % PAGE_SIZE);
    if most <= due {
        return (most, most);
    }
    match iov::present(dest, most) {
        present if present == most => (due, most),
        present => {
            let whole_slots = present.saturating_sub((loan.taken + present) % PAGE_SIZE);
            (due, whole_slots.max(due))
        }
    }
}

/// Counts the next `len` bytes of `loan` as read.
fn take(pipe: &Pipe, loan: &mut Loan, len: usize) {
    let slots = (loan.taken % PAGE_SIZE + len) / PAGE_SIZE;
    pipe.lender_needs.store(pipe.lender_needs.load() - slots);
    pipe.output.from_loans.add(len);
    loan.taken += len;
    if loan.taken == loan.len {
        pipe.slots.clear_flags(LENT);
    }
}
