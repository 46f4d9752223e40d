// SPDX-License-Identifier: GPL-2.0

//! The write path, from top to bottom.
//!
//! As in `anon_pipe_write`, the first `len % PAGE_SIZE` bytes are merged into the last slot if they fit there, and
//! the rest take a slot for each page. Each hold of the producer's lock writes what there is room for. It
//! first *stages* buffers in the free slots, and then *publishes* them by moving the head.

use super::{
    direct,
    policy::{self, Candidate, PAGE_SIZE, PIECE_SLOTS},
    slots::{self, Producer, LENT, RESERVED, WRITING},
    state::{Loan, Pipe},
    wait::Waiter,
    wake::{Role, Sides},
};
use crate::platform::{
    iov, params, prelude::*, task, Band, Event, IovIterSource, Page, PipeBuffer, WaitQueue,
    WhyRecall, WhyRing,
};
use core::{mem, ops::Range};

/// What a write may do.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    /// Wait for room.
    pub(crate) wait: bool,
    /// Queue packets, not a stream.
    pub(crate) packets: bool,
}

/// How a write ended.
pub(crate) struct Written {
    count: usize,
    /// Why the count is short, if it is.
    pub(crate) stopped: Result,
}

impl Written {
    /// What the system call returns: an error only if nothing was written.
    pub(crate) fn result(&self) -> Result<usize> {
        match self.count {
            0 => self.stopped.map(|()| 0),
            count => Ok(count),
        }
    }
}

/// Writes as much of `source` as `mode` allows.
#[inline(always)]
pub(crate) fn write(pipe: &Pipe, source: &mut IovIterSource<'_>, mode: Mode) -> Written {
    let len = source.len();
    if (1..=PAGE_SIZE).contains(&len)
        && !mode.packets
        && !policy::may_lend(len, params::mindirect())
    {
        if let Some(stopped) = write_small(pipe, source) {
            let count = if stopped.is_ok() { len } else { 0 };
            return Written { count, stopped };
        }
    }
    write_any(pipe, source, mode)
}

/// The common case, for which the steps of [`Write`] would cost more than the copy: a write of up to
/// a page that need not wait for anything. Gives `None` for any other.
#[inline(always)]
fn write_small(pipe: &Pipe, source: &mut IovIterSource<'_>) -> Option<Result> {
    let (mut producer, len) = (pipe.slots.try_producer()?, source.len());
    if producer.state().has(RESERVED) || !pipe.has(Role::Reader) {
        return None;
    }
    let (is_empty, mut was_empty) = (producer.state().is_empty(), false);
    let result = match merge(&mut producer, source, len, 0) {
        Ok(false) if producer.room() == 0 && !(is_empty && producer.prepare().is_ok()) => {
            return None
        }
        Ok(false) => {
            // If the pipe is empty, reuse the last write's page, which is cache-hot.
            let buffer = match is_empty.then(|| producer.ring.newest_if_free()).flatten() {
                Some(page) => copy_into(page, source, len).inspect(|_| producer.ring.set_end(len)),
                None => pipe.fill_page(
                    &mut producer,
                    #[inline(always)]
                    |page| copy_into(page, source, len),
                ),
            };
            buffer.map(
                #[inline(always)]
                |buffer| {
                    producer.push(buffer);
                    let before = producer.publish(0, 0);
                    was_empty = before.is_empty();
                },
            )
        }
        merged => merged.map(drop),
    };
    let (bytes, why) = (if result.is_ok() { len } else { 0 }, WhyRing::Threshold);
    if bytes != 0 {
        pipe.trace(Event::Ring { bytes, why });
    }
    unlock_and_wake(pipe, producer, bytes, false, was_empty);
    Some(result)
}

#[inline(always)]
fn copy_into(page: &Page, source: &mut IovIterSource<'_>, len: usize) -> Result<PipeBuffer> {
    page.copy_from_iter(0..len, source)
        .map(|()| page.buffer(0..len, false))
}

/// Adds `len` bytes to the last slot and sets `flags`, if they fit there. Says whether they did.
#[inline(always)]
fn merge(
    producer: &mut Producer<'_>,
    source: &mut IovIterSource<'_>,
    len: usize,
    flags: u8,
) -> Result<bool> {
    if producer.state().is_empty() || producer.ring.mergeable(len).is_none() {
        return Ok(false);
    }
    iov::revert_unless(
        source,
        #[inline(always)]
        |source| {
            let (page, start) = producer.ring.mergeable(len).ok_or(EINVAL)?;
            page.copy_from_iter(start..start + len, source)?;
            producer.ring.set_end(start + len);
            // If the reader has freed the slot meanwhile, this write comes after that read.
            Ok(producer.merge(len, flags))
        },
    )
}

/// Unlocks, and then wakes the readers. `whole` is the write's length if it has ended, or else 0.
#[inline(always)]
fn unlock_and_wake(
    pipe: &Pipe,
    mut producer: Producer<'_>,
    whole: usize,
    has_waited: bool,
    was_empty: bool,
) {
    let (sides, slots) = (&pipe.sides, pipe.slots.limit());
    let may_defer = whole != 0
        && sides.note_call(Role::Writer, &mut producer.streak, whole, has_waited, slots)
        && policy::is_below_low_water(producer.state().used(), slots);
    drop(producer);
    let would_wake = was_empty || sides.poll_usage.load() != 0;
    pipe.notify(Role::Reader, would_wake, may_defer);
    sides.readers.fasync.send(Band::In);
}

#[inline(never)]
fn write_any(pipe: &Pipe, source: &mut IovIterSource<'_>, mode: Mode) -> Written {
    let mut write = Write {
        pipe,
        len: source.len(),
        source,
        mode,
        done: 0,
        may_merge: true,
        has_reserved: false,
        was_empty: false,
        has_filled: false,
        copy_only: None,
        waiter: Waiter::new(pipe, Role::Writer),
    };
    let stopped = if write.len == 0 { Ok(()) } else { write.run() };
    // A signal or an error has ended it while it did not hold the lock.
    if write.has_reserved {
        pipe.slots.clear_flags(RESERVED);
        write.wake_after_reservation();
    }
    Written {
        count: write.done,
        stopped,
    }
}

/// One call's progress.
struct Write<'a, 'data> {
    pipe: &'a Pipe,
    source: &'a mut IovIterSource<'data>,
    mode: Mode,
    len: usize,
    /// The bytes that the reader has, or will get.
    done: usize,
    /// `append` has not run yet. `anon_pipe_write` tries to merge only at the start.
    may_merge: bool,
    /// It has set [`RESERVED`].
    has_reserved: bool,
    /// It has put bytes into an empty pipe, and the readers have yet to hear of that.
    was_empty: bool,
    /// It has used all the room that there was when it first published under this hold of the lock.
    has_filled: bool,
    /// Why no more of it is lent, once a loan has failed.
    copy_only: Option<WhyRing>,
    waiter: Waiter<'a>,
}

impl Write<'_, '_> {
    #[inline(always)]
    fn run(&mut self) -> Result {
        let (pipe, sides) = (self.pipe, &self.pipe.sides);
        loop {
            let mut producer = pipe.lock_producer()?;
            let result = self.write_locked(&mut producer);
            let (is_done, was_empty) = (self.done == self.len, mem::take(&mut self.was_empty));
            let whole = if is_done { self.len } else { 0 };
            unlock_and_wake(pipe, producer, whole, self.waiter.has_waited, was_empty);
            if is_done || result.is_err() {
                return result;
            }
            // If it has not started, another write's reservation may be all that is in its way.
            if self.may_merge && self.waiter.wait_for_reservation() {
                continue;
            }
            if !self.mode.wait {
                Sides::start_timer_if_wanted(sides);
                return Err(EAGAIN);
            }
            self.waiter.until_room(self.has_reserved)?;
        }
    }

    /// Wakes the calls in [`Waiter::wait_for_reservation`] now, and a blocked writer when this call ends.
    fn wake_after_reservation(&mut self) {
        self.waiter.has_waited = true;
        if self.pipe.sides.first_writer.is_active() {
            self.pipe.sides.first_writer.wake_all();
        }
    }

    #[inline(always)]
    fn write_locked(&mut self, producer: &mut Producer<'_>) -> Result {
        if !self.pipe.has(Role::Reader) {
            return Err(EPIPE);
        }
        producer.prepare()?;
        if !self.has_reserved && self.must_give_way(producer) {
            return Ok(());
        }
        let result = self.append(producer);

        // A write of up to the capacity stays whole: until it ends, no other gets any room.
        let is_cut = self.mode.wait && (1..self.len).contains(&self.done) && result.is_ok();
        let reserves = is_cut && self.len <= self.pipe.capacity();
        let had_reserved = mem::replace(&mut self.has_reserved, reserves);
        let (set, clear) = if reserves {
            (RESERVED, 0)
        } else {
            (0, RESERVED)
        };
        if producer.staged() != 0
            || producer.state().has(WRITING | LENT)
            || reserves != had_reserved
        {
            self.publish(producer, set, clear | WRITING | LENT);
        }
        if had_reserved {
            self.wake_after_reservation();
        }
        if mem::take(&mut self.has_filled) && !self.has_reserved {
            self.pipe.wake_writers_if_raced(producer.state());
        }
        result
    }

    /// Whether other writers come first: one that is half done, or sleepers if this would block too.
    ///
    /// Without the second, a busy writer could reserve the pipe again before any sleeper had run.
    #[inline(always)]
    fn must_give_way(&mut self, producer: &mut Producer<'_>) -> bool {
        if producer.state().has(RESERVED) {
            return true;
        }
        // A write of up to a page never sets `RESERVED`, and must try to merge before it sleeps.
        if self.len <= PAGE_SIZE {
            return false;
        }
        let room = producer.room() * PAGE_SIZE;
        let chars = self.len % PAGE_SIZE;
        let fits = self.len <= room
            || self.len - chars <= room && producer.ring.mergeable(chars).is_some();
        !fits && self.mode.wait && self.waiter.give_way()
    }

    #[inline(always)]
    fn append(&mut self, producer: &mut Producer<'_>) -> Result {
        let chars = self.len % PAGE_SIZE;
        let flags = if chars < self.len { WRITING } else { 0 };
        if mem::take(&mut self.may_merge) && merge(producer, self.source, chars, flags)? {
            self.count(chars, WhyRing::Threshold);
        }
        if self.done == self.len {
            return Ok(());
        }
        let why = match () {
            () if !policy::may_lend(self.source.len(), params::mindirect()) => WhyRing::Threshold,
            () if !self.mode.wait || self.mode.packets => WhyRing::Mode,
            () => self.lend_all(producer)?,
        };
        let copy =
            |source: &mut IovIterSource<'_>, page: &Page, range| page.copy_from_iter(range, source);
        self.copy_to_slots(producer, 0..self.source.len(), why, copy)
    }

    /// Makes one loan after another, for as long as that is right. Gives the reason for copying the rest.
    #[inline(never)]
    fn lend_all(&mut self, producer: &mut Producer<'_>) -> Result<WhyRing> {
        loop {
            if let Err(why) = self.choose(producer) {
                return Ok(why);
            }
            if !params::is_adaptive() {
                // Only as far as Linux's `write` would fault before it had to wait.
                iov::fault_in_readable(self.source, producer.room() * PAGE_SIZE);
            }
            let Some((loan, _charge)) = direct::get_loan_pages(self.pipe, producer, self.source)
            else {
                // The copy takes the page faults, and finds the bad address if that is what it was.
                return Ok(*self.copy_only.insert(WhyRing::Unpinnable));
            };
            let needs = self.source.len().div_ceil(PAGE_SIZE);
            // A loan that fills the pipe keeps other writers out, so wake the next one afterwards.
            self.waiter.has_waited |= needs >= producer.room();
            let (loan, why) = direct::lend(self.pipe, producer, loan, needs).ok_or(EAGAIN)?;
            self.source.advance(loan.taken);
            self.done += loan.taken;
            if loan.taken < loan.len {
                self.recall(producer, &loan, why);
                return Ok(WhyRing::Recalled);
            }
        }
    }

    /// Ring or direct, for the rest of the write?
    fn choose(&mut self, producer: &Producer<'_>) -> core::result::Result<(), WhyRing> {
        let (pipe, mindirect) = (self.pipe, params::mindirect());
        self.copy_only.map_or(Ok(()), Err)?;
        if !policy::may_lend(self.source.len(), mindirect) {
            return Err(WhyRing::Threshold);
        }
        if params::is_adaptive() {
            let write = Candidate {
                room: producer.room() * PAGE_SIZE,
                cross_cpu: pipe.sides.readers.cpu.is_remote(),
                left: self.source.len(),
                contiguous: iov::single_seg_count(self.source),
                capacity: pipe.capacity(),
                read_size: pipe.sides.hints(Role::Reader).read_size.get(),
            };
            policy::goes_direct(write, mindirect)?;
        }
        // Pollers too: a pipe with a loan is full, so one loan after another would starve them.
        let writers = &pipe.sides.writers;
        if writers.asleep() != 0 || writers.queue.is_active() || pipe.lock_waiters.load() != 0 {
            return Err(WhyRing::Busy);
        }
        match task::signal_pending() {
            true => Err(WhyRing::Signal),
            false => Ok(()),
        }
    }

    /// Copies what fits of a loan that was not taken whole.
    ///
    /// It copies from the pages, since `poll` has shown their bytes and their mapping may have gone.
    fn recall(&mut self, producer: &mut Producer<'_>, loan: &Loan, why: WhyRecall) {
        let mut next = loan.taken;
        let copy = |source: &mut IovIterSource<'_>, page: &Page, range: Range<usize>| {
            let len = range.len();
            if page.as_dest(range, |dest| loan.pages.copy_to(next, len, dest)) < len {
                return Err(EFAULT);
            }
            source.advance(len);
            next += len;
            Ok(())
        };
        // After a memory error, or with no memory, the plain copy meets the same and reports it.
        let _ = self.copy_to_slots(producer, loan.taken..loan.len, WhyRing::Recalled, copy);
        let (left, kept) = (loan.len - loan.taken, next - loan.taken);
        self.pipe.input.recalls.add(1);
        self.pipe.trace(Event::Recall { left, kept, why });
        if why == WhyRecall::Displaced || loan.taken == 0 {
            self.copy_only = Some(WhyRing::Recalled);
        }
    }

    /// Stages a slot for each page's worth of `bytes` while there is room, with `copy` to fill it.
    #[inline(always)]
    fn copy_to_slots(
        &mut self,
        producer: &mut Producer<'_>,
        mut bytes: Range<usize>,
        why: WhyRing,
        mut copy: impl FnMut(&mut IovIterSource<'_>, &Page, Range<usize>) -> Result,
    ) -> Result {
        let (pipe, start, packets) = (self.pipe, bytes.start, self.mode.packets);
        let is_copying = &pipe.sides.hints(Role::Writer).is_copying;
        let in_pieces = bytes.len() > PIECE_SLOTS * PAGE_SIZE && pipe.sides.readers.cpu.is_remote();
        if in_pieces {
            pipe.sides.writers.cpu.update();
            is_copying.set(1);
        }
        let (mut room, mut result) = (producer.room(), Ok(()));
        while !bytes.is_empty() && room != 0 && result.is_ok() {
            let offset = bytes.start % PAGE_SIZE;
            let end = PAGE_SIZE.min(offset + bytes.len());
            let copy = |page: &Page| {
                copy(self.source, page, offset..end).map(|()| page.buffer(offset..end, packets))
            };
            result = pipe.fill_page(producer, copy).map(|buffer| {
                producer.push(buffer);
                (bytes.start, room) = (bytes.start + end - offset, room - 1);
            });
            let is_piece = in_pieces && room != 0 && producer.staged() == PIECE_SLOTS;
            let has_begun = producer.state().has(WRITING);
            if !bytes.is_empty() && (is_piece || room == 0 && !has_begun) {
                self.publish_piece(producer, is_piece);
                // The write is ordered at its first piece, so it gets the room that there is at that instant.
                if !has_begun {
                    room = producer.room();
                }
            }
        }
        if in_pieces {
            is_copying.set(0);
        }
        self.has_filled |= room == 0 && producer.state().has(WRITING);
        self.count(bytes.start - start, why);
        result
    }

    #[inline(never)]
    fn publish_piece(&mut self, producer: &mut Producer<'_>, wake: bool) {
        self.publish(producer, WRITING, LENT);
        if wake && mem::take(&mut self.was_empty) {
            // Not `wake_one_sync`, since this task keeps its CPU to go on.
            self.pipe.sides.wake(Role::Reader, WaitQueue::wake_one);
        }
    }

    #[inline(always)]
    fn publish(&mut self, producer: &mut Producer<'_>, set: u8, clear: u8) {
        let has_bytes = producer.staged() != 0;
        self.was_empty |= !slots::has_data(producer.publish(set, clear)) && has_bytes;
    }

    /// Counts `bytes` that have gone into the slots.
    #[inline(always)]
    fn count(&mut self, bytes: usize, why: WhyRing) {
        if bytes != 0 {
            self.done += bytes;
            self.pipe.trace(Event::Ring { bytes, why });
        }
    }
}
