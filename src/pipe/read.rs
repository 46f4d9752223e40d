// SPDX-License-Identifier: GPL-2.0

//! The read path.

use super::{packets::Boundary, wait::Waiter, Patience, Pipe, Role, Window};
use crate::{
    ring::{self, PIPE_BUF},
    sys::{task, Buffer, Dest},
};
use kernel::prelude::*;

/// What becomes of the bytes that [`Pipe::consume`] hands out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Take {
    /// They leave the pipe.
    Remove,
    /// They stay for the next reader.
    Peek,
}

/// One call's progress.
pub(super) struct Read<'a, 'data> {
    pipe: &'a Pipe,
    pub(super) dest: &'a mut Dest<'data>,
    /// The bytes that the caller has been given.
    pub(super) done: usize,
    /// The next position to read, while the consumer's lock is held.
    position: usize,
}

impl Pipe {
    /// Reads what is there into `dest`, first waiting for something if it may `wait`.
    pub(crate) fn read(&self, dest: &mut Dest<'_>, wait: bool) -> Result<usize> {
        if dest.is_empty() {
            return Ok(0);
        }
        self.consumer.read_size.set(dest.len());
        if dest.len() >= PIPE_BUF {
            self.consumer.task.set(task::id());
            self.readers.note_cpu();
        }

        let mut waiter = Waiter::new(self, Role::Reader);
        let mut read = Read {
            pipe: self,
            dest,
            done: 0,
            position: 0,
        };
        loop {
            if !waiter.until_data(wait)? {
                return Ok(0);
            }
            let result = read.drain();
            if read.done != 0 {
                self.announce_room();
                return Ok(read.done);
            }
            // Without an error, another reader was quicker.
            result?;
        }
    }

    /// Lets `drain` use up to `max` bytes straight from the ring. Gives `None` if it is empty.
    ///
    /// This sees a stream: packet boundaries do not stop it, and it drops nothing.
    pub(crate) fn consume(
        &self,
        max: usize,
        take: Take,
        patience: Patience,
        drain: impl FnOnce(Window<'_>) -> Result<usize>,
    ) -> Result<Option<usize>> {
        // `drain` may block for any time, which must not happen under the loan's lock.
        self.consumer.read_size.set(0);
        let ring = patience.lock(&self.consumer.ring)?;
        if self.lending.left() != 0 {
            self.recall();
        }
        let Some(data) = self
            .queued_in(ring.as_deref())
            .map(|queued| queued.take(max))
        else {
            return Ok(None);
        };
        let used = data.take(drain(data)?);
        let len = used.len();
        if take == Take::Remove {
            self.packets.pop_through(used.end());
            self.consumer.tail.release(used.end());
            drop(ring);
            self.announce_room();
        }
        Ok(Some(len))
    }

    /// The ring's contents, if any. The caller holds the consumer's lock.
    pub(super) fn queued_in<'a>(&self, ring: Option<&'a Buffer>) -> Option<Window<'a>> {
        self.queued_from(self.consumer.tail.get(), ring)
    }

    fn queued_from<'a>(&self, position: usize, ring: Option<&'a Buffer>) -> Option<Window<'a>> {
        let len = ring::distance(position, self.producer.head.acquire());
        ring.filter(|_| len != 0)
            .map(|ring| Window::new(ring, position, len))
    }
}

impl Read<'_, '_> {
    /// Takes all that is there, as one piece of the stream.
    ///
    /// On Linux, a write that fits appears all at once, and so does the room that a read makes. That
    /// keeps calls of one size in step, which `dd count=` relies on. So a read stays for all pieces
    /// of a write that it has begun on, and moves `tail` only when it is done with the ring.
    fn drain(&mut self) -> Result {
        let consumer = &self.pipe.consumer;
        let ring = consumer.ring.lock_killable()?;
        self.position = consumer.tail.get();
        let result = self.take_all(ring.as_deref());
        consumer.tail.release(self.position);
        result
    }

    fn take_all(&mut self, ring: Option<&Buffer>) -> Result {
        let pipe = self.pipe;
        while !self.dest.is_empty() {
            if let Some(queued) = pipe.queued_from(self.position, ring) {
                let stream = match pipe.packets.boundary(queued.start()) {
                    Boundary::None => queued,
                    Boundary::Ahead(len) => queued.take(len),
                    Boundary::Packet(len) => return self.copy_packet(queued.take(len)),
                };
                self.copy(stream)?;
            } else if !self.look_beyond_ring()? {
                break;
            }
        }
        Ok(())
    }

    /// Takes from the loan, or waits for a piece. Says whether there may be more.
    #[inline(never)]
    fn look_beyond_ring(&mut self) -> Result<bool> {
        let pipe = self.pipe;
        if pipe.lending.left() != 0 {
            pipe.consumer.tail.release(self.position);
            pipe.borrow(self)?;
        } else if self.expects_piece() {
            pipe.wait_for_piece(self.position)?;
        } else if pipe.producer.head.get() == self.position {
            pipe.consumer.ran_dry.set(1);
            return Ok(false);
        }
        Ok(true)
    }

    fn expects_piece(&self) -> bool {
        self.done != 0 && self.pipe.producer.copying.acquire() != 0
    }

    fn copy(&mut self, queued: Window<'_>) -> Result {
        let wanted = queued.take(self.dest.len());
        let copied = wanted.drain(self.dest);
        let faulted = copied < wanted.len();
        let kept = if faulted {
            ring::before_fault(self.done, copied)
        } else {
            copied
        };
        self.position = wanted.take(kept).end();
        self.done += kept;
        if faulted {
            return Err(EFAULT);
        }
        Ok(())
    }

    /// Takes one packet, and drops what the caller has no room for.
    #[cold]
    fn copy_packet(&mut self, packet: Window<'_>) -> Result {
        let wanted = packet.take(self.dest.len());
        if wanted.drain(self.dest) < wanted.len() {
            return Err(EFAULT);
        }
        let packets = &self.pipe.packets;
        packets.pop_through(packet.end());
        packets.dropped.add(packet.len() - wanted.len());
        self.position = packet.end();
        self.done += wanted.len();
        Ok(())
    }
}
