// SPDX-License-Identifier: GPL-2.0

//! How a splice puts buffers into the pipe: a slot for each, however long or short it is.

use super::{
    slots::{Producer, SpliceOp, RESERVED, WRITING},
    state::Pipe,
    wake::Role,
};
use crate::platform::{params, prelude::*, Band, Event, HowPages, PipeBuffer, WaitQueue};
use core::mem;

/// The producer's lock, held for a splice. Dropping it publishes what it has staged, and wakes a reader.
pub(crate) struct SpliceIn<'a> {
    producer: Producer<'a>,
    /// After `producer`, so that the readers are woken with the lock dropped.
    added: Added<'a>,
    /// Whether spliced pages are kept by reference, as in Linux's pipe. If not, they are copied.
    refers: bool,
}

/// The bytes that have come by reference, and as a copy.
struct Added<'a> {
    pipe: &'a Pipe,
    referred: usize,
    copied: usize,
}

impl<'a> SpliceIn<'a> {
    /// Gives `None` if the pipe is full, or has no reader.
    ///
    /// With `readers_wait` it sets [`WRITING`] at once. That is wrong for a source that may block for any
    /// time, such as a socket or a terminal.
    pub(crate) fn open(pipe: &'a Pipe, readers_wait: bool) -> Result<Option<Self>> {
        Self::new(pipe, pipe.lock_producer()?, readers_wait)
    }

    /// The same for a caller that holds a Linux pipe's mutex. Fails with `EBUSY` if the lock is held.
    pub(crate) fn try_open(pipe: &'a Pipe) -> Result<Option<Self>> {
        Self::new(pipe, pipe.slots.try_producer().ok_or(EBUSY)?, true)
    }

    pub(super) fn new(
        pipe: &'a Pipe,
        mut producer: Producer<'a>,
        readers_wait: bool,
    ) -> Result<Option<Self>> {
        producer.prepare()?;
        if producer.room() == 0 || producer.state().has(RESERVED) || !pipe.has(Role::Reader) {
            return Ok(None);
        }
        if readers_wait {
            pipe.sides.writers.cpu.update();
            producer.publish(WRITING, 0);
        }
        let added = Added {
            pipe,
            referred: 0,
            copied: 0,
        };
        Ok(Some(Self {
            producer,
            added,
            refers: params::splice_refers(pipe.origin()),
        }))
    }

    /// How many slots are free.
    fn room(&self) -> usize {
        self.producer.room()
    }

    /// Gives a slot to the first `len` bytes of `buffer`. Fails with `EAGAIN` if none is free.
    #[inline(always)]
    pub(crate) fn push(&mut self, buffer: &mut PipeBuffer, len: usize, op: SpliceOp) -> Result {
        if self.room() == 0 {
            return Err(EAGAIN);
        }
        if !self.refers && buffer.may_change() {
            return self.push_copy(buffer, len, op);
        }
        self.producer.push(match op {
            SpliceOp::Splice => buffer.split_off(len)?,
            SpliceOp::Tee => buffer.share(len)?,
        });
        self.added.referred += len;
        Ok(())
    }

    #[inline(never)]
    fn push_copy(&mut self, buffer: &mut PipeBuffer, len: usize, op: SpliceOp) -> Result {
        let pipe = self.added.pipe;
        let copy = pipe.fill_page(&mut self.producer, |page| buffer.copy(len, page))?;
        self.producer.push(copy);
        buffer.advance(if op == SpliceOp::Splice { len } else { 0 });
        self.added.copied += len;
        Ok(())
    }

    /// Lets `read` stage buffers in the slots themselves, and gives its count.
    ///
    /// If a buffer then has to be copied and that fails, it stays as it is, unless the source `can_rewind`.
    /// In that case it is dropped with all later ones, and the second count is of their bytes.
    pub(crate) fn add_with(
        &mut self,
        can_rewind: bool,
        read: impl FnOnce(&mut Producer<'a>) -> Result<usize>,
    ) -> (Result<usize>, usize) {
        let first = self.producer.staged();
        let result = read(&mut self.producer);
        if self.refers {
            self.added.referred += result.unwrap_or(0);
            return (result, 0);
        }
        let (mut kept, mut dropped) = (self.producer.staged(), 0);
        for index in first..self.producer.staged() {
            let describe = |buffer: &mut PipeBuffer| (buffer.len(), buffer.may_change());
            let (len, may_change) = self.producer.staged_mut(index).map_or((0, false), describe);
            if index < kept && may_change && self.copy_staged(index).is_ok() {
                self.added.copied += len;
            } else if index > kept || may_change && can_rewind {
                (kept, dropped) = (kept.min(index), dropped + len);
            } else {
                self.added.referred += len;
            }
        }
        self.producer.truncate(kept);
        (result, dropped)
    }

    /// Replaces a staged buffer by a copy in the ring's next page.
    #[inline(never)]
    fn copy_staged(&mut self, index: usize) -> Result {
        let pipe = self.added.pipe;
        let mut buffer = mem::take(self.producer.staged_mut(index).ok_or(EINVAL)?);
        let copy = pipe.fill_page(&mut self.producer, |page| buffer.copy(buffer.len(), page));
        let result = copy.map(|copy| buffer = copy);
        *self.producer.staged_mut(index).ok_or(EINVAL)? = buffer;
        result
    }

    /// Lets the next write be merged into the last slot, if that has `PIPE_BUF_FLAG_CAN_MERGE`.
    ///
    /// A buffer that `write` made and `splice` has moved whole can still be merged into. Its old pipe may be
    /// writing behind it, so this one needs a copy.
    fn make_last_mergeable(&mut self) {
        let Some(index) = self.producer.staged().checked_sub(1) else {
            return;
        };
        self.producer.ring.set_end(0);
        let last = self.producer.staged_mut(index);
        if last.is_some_and(|it| it.can_merge()) && self.copy_staged(index).is_err() {
            self.producer
                .staged_mut(index)
                .map(PipeBuffer::clear_can_merge);
        }
    }
}

impl Drop for SpliceIn<'_> {
    fn drop(&mut self) {
        self.make_last_mergeable();
        self.added.pipe.input.referred.add(self.added.referred);
        self.producer.streak.end();
        let has_filled = self.room() == 0;
        self.producer.publish(0, WRITING);
        if has_filled {
            self.added.pipe.wake_writers_if_raced(self.producer.state());
        }
    }
}

impl Drop for Added<'_> {
    fn drop(&mut self) {
        let counts = [
            (self.referred, HowPages::Referred),
            (self.copied, HowPages::Copied),
        ];
        for (bytes, how) in counts.into_iter().filter(|it| it.0 != 0) {
            self.pipe.trace(Event::Pages { bytes, how });
        }
        if self.referred + self.copied != 0 {
            self.pipe.sides.wake(Role::Reader, WaitQueue::wake_one);
            self.pipe.sides.readers.fasync.send(Band::In);
        }
    }
}
