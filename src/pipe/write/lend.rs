// SPDX-License-Identifier: GPL-2.0

//! The part of a write that goes direct. `direct.rs` has the loan itself.

use super::Write;
use crate::{
    pipe::{
        direct,
        policy::{self, Candidate, PAGE_SIZE},
        slots::Producer,
        state::Loan,
    },
    platform::{iov, params, prelude::*, task, Event, IovIterSource, Page, WhyRecall, WhyRing},
};
use core::ops::Range;

impl Write<'_, '_> {
    /// Makes one loan after another, for as long as that is right. Gives the reason for copying the rest.
    #[inline(never)]
    pub(super) fn lend_all(&mut self, producer: &mut Producer<'_>) -> Result<WhyRing> {
        loop {
            if let Err(why) = self.choose(producer) {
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
            // A loan that fills the pipe keeps others out, so it owes them a wake-up.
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
        self.ring_only.map_or(Ok(()), Err)?;
        if !policy::may_lend(self.source.len(), mindirect) {
            return Err(WhyRing::Threshold);
        }
        if params::is_adaptive() {
            let write = Candidate {
                room: producer.room() * PAGE_SIZE,
                cross_cpu: pipe.sides.readers.is_cross_cpu(),
                left: self.source.len(),
                contiguous: iov::contiguous_len(self.source),
                capacity: pipe.capacity(),
                read_size: pipe.output.read_size.get(),
            };
            policy::goes_direct(write, mindirect)?;
        }
        // Pollers too: a pipe with a loan is full, so one loan after another would starve them.
        let writers = &pipe.sides.writers;
        if writers.asleep() != 0 || writers.queue.is_active() || pipe.contenders.load() != 0 {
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
