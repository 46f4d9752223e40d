// SPDX-License-Identifier: GPL-2.0

//! The write path, from top to bottom.
//!
//! As in `anon_pipe_write`, the first `len % PAGE_SIZE` bytes join the last slot if they fit there, and
//! the rest take a slot for each page. A *turn* under the producer's lock writes what there is room for.

use super::{
    direct,
    policy::{self, Candidate, PAGE_SIZE, PIECE_SLOTS},
    side::Role,
    sides::Sides,
    slots::{self, Producer, LENT, RESERVED, WRITING},
    state::{Loan, Pipe},
    wait::Waiter,
};
use crate::platform::{
    iov, params, prelude::*, task, Band, Event, IovIterSource, Page, WaitQueue, WhyRecall, WhyRing,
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
    let mut write = Write {
        pipe,
        len: source.len(),
        source,
        mode,
        done: 0,
        is_new: true,
        has_reserved: false,
        was_empty: false,
        has_filled: false,
        ring_only: None,
        waiter: Waiter::new(pipe, Role::Writer),
    };
    let stopped = if write.len == 0 { Ok(()) } else { write.run() };
    if write.has_reserved {
        pipe.slots.clear_flags(RESERVED);
        write.tell_those_kept_out();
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
    /// It has yet to have a turn. Linux tries to join the last slot only in the first.
    is_new: bool,
    /// It has set [`RESERVED`].
    has_reserved: bool,
    /// It has put bytes into an empty pipe, and the readers have yet to hear of that.
    was_empty: bool,
    /// This turn has used all the room that there was when it took effect.
    has_filled: bool,
    /// Why no more of it is lent, once a loan has failed.
    ring_only: Option<WhyRing>,
    waiter: Waiter<'a>,
}

impl Write<'_, '_> {
    #[inline(always)]
    fn run(&mut self) -> Result {
        let (pipe, sides) = (self.pipe, &self.pipe.sides);
        loop {
            let mut producer = pipe.producer()?;
            let result = self.take_turn(&mut producer);
            let (is_done, has_waited) = (self.done == self.len, self.waiter.has_waited);
            let may_put_off = is_done
                && sides.note_call(Role::Writer, &mut producer.streak, self.len, has_waited)
                && policy::is_below_low_water(producer.state().used(), pipe.slots.limit());
            drop(producer);

            let is_news = mem::take(&mut self.was_empty) || sides.has_edge_poller.load() != 0;
            sides.notify(Role::Reader, is_news, may_put_off);
            sides.readers.fasync.send(Band::In);
            if is_done || result.is_err() {
                return result;
            }
            if self.has_reserved {
                self.tell_those_kept_out();
            }
            match self.mode.wait {
                true => self.waiter.until_room(self.has_reserved)?,
                false if self.is_new => self.waiter.until_settled()?,
                false => {
                    Sides::expect_wait(sides);
                    return Err(EAGAIN);
                }
            }
        }
    }

    /// Wakes the calls in [`Waiter::until_settled`] now, and a blocked writer when this call ends.
    fn tell_those_kept_out(&mut self) {
        self.waiter.has_waited = true;
        if self.pipe.sides.first_writer.is_active() {
            self.pipe.sides.first_writer.wake_all();
        }
    }

    #[inline(always)]
    fn take_turn(&mut self, producer: &mut Producer<'_>) -> Result {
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
        self.has_reserved |= is_cut && self.len <= self.pipe.capacity();
        if producer.staged() != 0 || producer.state().has(WRITING | LENT) || self.has_reserved {
            let reserve = if self.has_reserved { RESERVED } else { 0 };
            self.publish(producer, reserve, WRITING | LENT);
        }
        if mem::take(&mut self.has_filled) && !self.has_reserved {
            self.pipe.after_filling(producer.state());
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
        // It reserves nothing, and must look at the last slot before it sleeps, as on Linux.
        if self.len <= PAGE_SIZE {
            return false;
        }
        let room = producer.room() * PAGE_SIZE;
        let odd = self.len % PAGE_SIZE;
        let fits =
            self.len <= room || self.len - odd <= room && producer.ring.joinable(odd).is_some();
        !fits && self.mode.wait && self.waiter.give_way()
    }

    #[inline(always)]
    fn append(&mut self, producer: &mut Producer<'_>) -> Result {
        if mem::take(&mut self.is_new) {
            self.join(producer)?;
        }
        if self.done == self.len {
            return Ok(());
        }
        let why = match params::mindirect() {
            least if least == 0 || self.source.len() < least => WhyRing::Threshold,
            _ if !self.mode.wait || self.mode.packets => WhyRing::Mode,
            _ => self.lend_all(producer)?,
        };
        self.copy(producer, why)
    }

    /// Adds the odd part of the write to the last slot, if it fits there.
    #[inline(always)]
    fn join(&mut self, producer: &mut Producer<'_>) -> Result {
        let (len, mut end) = (self.len % PAGE_SIZE, 0);
        if producer.state().is_empty() {
            return Ok(());
        }
        let flags = if len < self.len { WRITING } else { 0 };
        let has_joined = iov::attempt(self.source, |source| {
            let Some((page, start)) = producer.ring.joinable(len) else {
                return Ok(false);
            };
            end = start + len;
            page.fill(start..end, source)?;
            // If the reader has freed the slot meanwhile, this write comes after that read.
            Ok(producer.join(len, flags))
        })?;
        if has_joined {
            producer.ring.set_end(end);
            self.count(len, WhyRing::Threshold);
        }
        Ok(())
    }

    /// Copies what fits of the rest into the ring.
    #[inline(always)]
    fn copy(&mut self, producer: &mut Producer<'_>, why: WhyRing) -> Result {
        let copy = |source: &mut IovIterSource<'_>, page: &Page, range| page.fill(range, source);
        self.fill(producer, 0..self.source.len(), why, copy)
    }

    /// Stages a slot for each page's worth of `bytes` while there is room, with `copy` to fill it.
    #[inline(always)]
    fn fill(
        &mut self,
        producer: &mut Producer<'_>,
        mut bytes: Range<usize>,
        why: WhyRing,
        mut copy: impl FnMut(&mut IovIterSource<'_>, &Page, Range<usize>) -> Result,
    ) -> Result {
        let (pipe, start, packets) = (self.pipe, bytes.start, self.mode.packets);
        let is_copying = &pipe.sides.history(Role::Writer).is_copying;
        let in_pieces = bytes.len() > PIECE_SLOTS * PAGE_SIZE && pipe.sides.readers.is_cross_cpu();
        if in_pieces {
            pipe.sides.writers.note_cpu();
            is_copying.set(1);
        }
        let (mut room, mut result) = (producer.room(), Ok(()));
        while !bytes.is_empty() && room != 0 && result.is_ok() {
            let offset = bytes.start % PAGE_SIZE;
            let end = PAGE_SIZE.min(offset + bytes.len());
            result = pipe.next_page(producer).and_then(|page| {
                copy(self.source, &page, offset..end)?;
                producer.push(page.buffer(offset..end, packets));
                producer.ring.keep(page, if packets { 0 } else { end });
                (bytes.start, room) = (bytes.start + end - offset, room - 1);
                Ok(())
            });
            let is_piece = in_pieces && room != 0 && producer.staged() == PIECE_SLOTS;
            let has_begun = producer.state().has(WRITING);
            if !bytes.is_empty() && (is_piece || room == 0 && !has_begun) {
                self.publish_piece(producer, is_piece);
                // The turn takes effect at its first piece, with the room that there is at that instant.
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
            self.pipe.input.entered.add(bytes);
            self.pipe.trace(Event::Ring { bytes, why });
        }
    }

    /// Makes one loan after another, for as long as that is right. Gives the reason for copying the rest.
    #[inline(never)]
    fn lend_all(&mut self, producer: &mut Producer<'_>) -> Result<WhyRing> {
        loop {
            if let Err(why) = self.choose() {
                return Ok(why);
            }
            let least = self.source.len().min(producer.room() * PAGE_SIZE);
            if !params::is_adaptive() {
                // Only as far as Linux's `write` would fault before it had to wait.
                iov::fault_in_readable(self.source, least);
            }
            let Some((loan, _charge)) = direct::hold(self.pipe, self.source, least) else {
                // The copy takes the page faults, and finds the bad address if that is what it was.
                return Ok(*self.ring_only.insert(WhyRing::Unpinnable));
            };
            let needs = self.source.len().div_ceil(PAGE_SIZE);
            // A loan keeps others out as a half-done write does, so it owes them a wake-up.
            self.waiter.has_waited = true;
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
    fn choose(&mut self) -> core::result::Result<(), WhyRing> {
        let (pipe, mindirect) = (self.pipe, params::mindirect());
        self.ring_only.map_or(Ok(()), Err)?;
        if self.source.len() < mindirect.max(1) {
            return Err(WhyRing::Threshold);
        }
        if params::is_adaptive() {
            let write = Candidate {
                left: self.source.len(),
                contiguous: iov::contiguous_len(self.source),
                capacity: pipe.capacity(),
                read_size: pipe.output.read_size.get(),
            };
            policy::goes_direct(write, mindirect)?;
        }
        if pipe.sides.writers.asleep() != 0 || pipe.contenders.load() != 0 {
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
        let _ = self.fill(producer, loan.taken..loan.len, WhyRing::Recalled, copy);
        let (left, kept) = (loan.len - loan.taken, next - loan.taken);
        self.pipe.input.recalls.add(1);
        self.pipe.trace(Event::Recall { left, kept, why });
        if why == WhyRecall::Displaced || loan.taken == 0 {
            self.ring_only = Some(WhyRing::Recalled);
        }
    }
}
