// SPDX-License-Identifier: GPL-2.0

//! How a splice puts buffers into the pipe: a slot for each, however long or short it is.

use super::{
    policy::PAGE_SIZE,
    side::Role,
    slots::{Producer, Take, RESERVED, WRITING},
    state::Pipe,
};
use crate::platform::{prelude::*, Band, Event, HowPages, PipeBuffer, WaitQueue};

/// The writers' turn, for a splice. Dropping it publishes what it has staged.
pub(crate) struct SpliceIn<'a> {
    producer: Producer<'a>,
    /// After `producer`, so that the readers are woken with the lock dropped.
    added: Added<'a>,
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
    /// If the source `is_prompt`, the call takes effect now, and a reader that catches up waits for it.
    pub(crate) fn open(pipe: &'a Pipe, is_prompt: bool) -> Result<Option<Self>> {
        Self::new(pipe, pipe.producer()?, is_prompt)
    }

    /// The same for a caller that holds a Linux pipe's mutex. Fails with `EBUSY` if the lock is held.
    pub(crate) fn try_open(pipe: &'a Pipe) -> Result<Option<Self>> {
        Self::new(pipe, pipe.slots.try_producer().ok_or(EBUSY)?, true)
    }

    pub(super) fn new(
        pipe: &'a Pipe,
        mut producer: Producer<'a>,
        is_prompt: bool,
    ) -> Result<Option<Self>> {
        producer.prepare()?;
        if producer.room() == 0 || producer.state().has(RESERVED) || !pipe.has(Role::Reader) {
            return Ok(None);
        }
        if is_prompt {
            pipe.sides.writers.note_cpu();
            producer.publish(WRITING, 0);
        }
        let added = Added {
            pipe,
            referred: 0,
            copied: 0,
        };
        Ok(Some(Self { producer, added }))
    }

    /// How many slots are free.
    pub(crate) fn room(&self) -> usize {
        self.producer.room()
    }

    /// Gives a slot to the first `len` bytes of `buffer`. Fails with `EAGAIN` if none is free.
    pub(crate) fn push(&mut self, buffer: &mut PipeBuffer, len: usize, take: Take) -> Result {
        if self.room() == 0 {
            return Err(EAGAIN);
        }
        let pipe = self.added.pipe;
        let staged = if !pipe.refers() && buffer.is_foreign() {
            let copy = copy(pipe, &mut self.producer, buffer, len)?;
            buffer.advance(if take == Take::Remove { len } else { 0 });
            self.added.copied += copy.len();
            copy
        } else {
            let mut staged = match take {
                Take::Remove => buffer.split_off(len)?,
                Take::Peek => buffer.share(len)?,
            };
            staged.set_referred();
            self.added.referred += staged.len();
            staged
        };
        self.producer.push(staged);
        Ok(())
    }

    /// Lets `read` stage a file's buffers in the slots themselves, and gives its count.
    ///
    /// A pipe that copies may then lack the memory. If the file `can_rewind`, the buffers from there on
    /// are dropped, and the second count is of their bytes. Otherwise they stay as they are.
    pub(crate) fn fill(
        &mut self,
        can_rewind: bool,
        read: impl FnOnce(&mut Producer<'a>) -> Result<usize>,
    ) -> (Result<usize>, usize) {
        let (pipe, first) = (self.added.pipe, self.producer.staged());
        let (result, refers) = (read(&mut self.producer), pipe.refers());
        let (mut kept, mut dropped) = (self.producer.staged(), 0);
        for index in first..self.producer.staged() {
            let Some(buffer) = self.producer.staged_mut(index) else {
                break;
            };
            let len = buffer.len();
            if index < kept && (refers || !buffer.is_foreign()) {
                buffer.set_referred();
                self.added.referred += len;
            } else if index < kept && self.copy_staged(index).is_ok() {
                self.added.copied += len;
            } else if can_rewind {
                (kept, dropped) = (kept.min(index), dropped + len);
            } else {
                self.added.referred += len;
            }
        }
        self.producer.truncate(kept);
        (result, dropped)
    }

    /// Replaces a staged buffer by a copy in the ring's next page.
    fn copy_staged(&mut self, index: usize) -> Result {
        let page = self.added.pipe.next_page(&mut self.producer)?;
        let buffer = self.producer.staged_mut(index).ok_or(EINVAL)?;
        *buffer = buffer.copy(buffer.len(), &page)?;
        let end = if buffer.can_be_joined() {
            buffer.end()
        } else {
            0
        };
        self.producer.ring.keep(page, end);
        Ok(())
    }

    /// Sees to it that the next write joins the last slot just if it would on Linux.
    ///
    /// A buffer that `write` made and `splice` has moved whole can still be joined. Its old pipe may be
    /// writing behind it, so this one needs a copy.
    fn adopt_last(&mut self) {
        let Some(index) = self.producer.staged().checked_sub(1) else {
            return;
        };
        self.producer.ring.set_end(0);
        let last = self.producer.staged_mut(index);
        if last.is_some_and(|it| it.can_be_joined()) && self.copy_staged(index).is_err() {
            self.producer.staged_mut(index).map(PipeBuffer::seal);
        }
    }
}

/// A copy of the first `len` bytes of `buffer`, in the ring's next page.
fn copy(
    pipe: &Pipe,
    producer: &mut Producer<'_>,
    buffer: &mut PipeBuffer,
    len: usize,
) -> Result<PipeBuffer> {
    let page = pipe.next_page(producer)?;
    let copy = buffer.copy(len, &page)?;
    producer.ring.keep(page, PAGE_SIZE);
    Ok(copy)
}

impl Drop for SpliceIn<'_> {
    fn drop(&mut self) {
        self.adopt_last();
        let (input, added) = (&self.added.pipe.input, &self.added);
        input.entered.add(added.referred + added.copied);
        input.referred.add(added.referred);
        self.producer.streak.end();
        let has_filled = self.room() == 0;
        self.producer.publish(0, WRITING);
        if has_filled {
            self.added.pipe.after_filling(self.producer.state());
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
