// SPDX-License-Identifier: GPL-2.0

//! The write path, from top to bottom.

use super::{storage::Storage, wait::Waiter, Patience, Pipe, Role, Window};
use crate::{
    event::{Event, WhyRing},
    policy::{self, Direct, Prospect, PIECE},
    ring::{self, PIPE_BUF},
    sys::{clock, params, task, Guard, Source},
};
use kernel::prelude::*;

/// What a write may do.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    pub(crate) patience: Patience,
    /// Lend its pages, and wait a bounded time for the reader to take them.
    pub(crate) lend: bool,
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

/// One call's progress.
struct Write<'a, 'data> {
    pipe: &'a Pipe,
    source: &'a mut Source<'data>,
    mode: Mode,
    /// Why no part of it may be lent, if so.
    barred: Option<WhyRing>,
    /// The write is all or nothing.
    atomic: bool,
    /// Part of it has been lent, so a larger ring would only take bytes from the next loan.
    has_lent: bool,
    /// The bytes that the reader has, or will get.
    done: usize,
}

impl Pipe {
    /// Writes as much of `source` as `mode` allows.
    #[inline(always)]
    pub(crate) fn write(&self, source: &mut Source<'_>, mode: Mode) -> Written {
        let barred = match policy::may_lend(source.len(), params::mindirect()) {
            true => (!mode.lend).then_some(WhyRing::Mode),
            false => Some(WhyRing::Threshold),
        };
        let is_small = !mode.packets && (1..=PIPE_BUF).contains(&source.len());
        if let (true, Some(why)) = (is_small, barred) {
            if let Some(written) = self.write_small(source, mode.patience, why) {
                return written;
            }
        }
        let mut write = Write {
            pipe: self,
            atomic: source.len() <= PIPE_BUF,
            mode,
            barred,
            source,
            has_lent: false,
            done: 0,
        };
        let stopped = write.run();
        Written {
            count: write.done,
            stopped,
        }
    }

    /// The common case, for which the calls and tests of [`Write`] would cost more than the copy:
    /// an atomic write that fits in the ring as it stands. Gives `None` for any other.
    #[inline(always)]
    fn write_small(
        &self,
        source: &mut Source<'_>,
        patience: Patience,
        why: WhyRing,
    ) -> Option<Written> {
        let (mut storage, count) = (self.begin_write(patience).ok()?, source.len());
        let free = self.ready_room(&mut storage, count)?;
        if free.fill(source) < count {
            return Some(Written {
                count: 0,
                stopped: Err(EFAULT),
            });
        }
        self.producer.head.release(free.end());
        drop(storage);
        self.trace(Event::Ring { bytes: count, why });
        self.announce_data();
        Some(Written {
            count,
            stopped: Ok(()),
        })
    }

    /// Lets `fill` write up to `max` bytes straight into the ring. Gives `None` if it is full.
    pub(crate) fn produce(
        &self,
        max: usize,
        fill: impl FnOnce(Window<'_>) -> Result<usize>,
    ) -> Result<Option<usize>> {
        let patience = Patience::NonBlocking;
        let mut storage = self.begin_write(patience)?;
        self.grow_for(&mut storage, max, patience);
        let Some(free) = self.reserve(&mut storage, 1..=max, patience)? else {
            return Ok(None);
        };
        let len = fill(free)?.min(free.len());
        self.producer.head.release(free.take(len).end());
        drop(storage);
        if len != 0 {
            self.trace(Event::Ring {
                bytes: len,
                why: WhyRing::Mode,
            });
            self.announce_data();
        }
        Ok(Some(len))
    }

    /// Takes the writers' turn, and with it the right to move `head`.
    #[inline(always)]
    pub(super) fn lock_producer(&self, patience: Patience) -> Result<Guard<'_, Storage>> {
        let storage = patience.lock(&self.producer.storage)?;
        // Another writer's loan goes into the ring first, so that nobody waits behind a loan.
        if self.lending.left() != 0 {
            self.recall();
        }
        Ok(storage)
    }

    #[inline(always)]
    fn begin_write(&self, patience: Patience) -> Result<Guard<'_, Storage>> {
        let storage = self.lock_producer(patience)?;
        if !self.has(Role::Reader) {
            return Err(EPIPE);
        }
        Ok(storage)
    }
}

impl Write<'_, '_> {
    #[inline(never)]
    fn run(&mut self) -> Result {
        let mut waiter = Waiter::new(self.pipe, Role::Writer);
        while !self.source.is_empty() {
            let why = match self.barred.or_else(|| self.objection()) {
                Some(why) => why,
                None => match self.lend()? {
                    Some(why) => why,
                    None => continue,
                },
            };
            if self.enqueue(why)? {
                continue;
            }
            if self.mode.patience != Patience::Blocking {
                // A short count means full, even if a reader has been making room all along.
                self.pipe.announce_full();
                return Err(EAGAIN);
            }
            waiter.until_room(self.source.len().min(PIPE_BUF))?;
        }
        Ok(())
    }

    /// Ring or direct? Gives the reason if the next part should not be lent.
    fn objection(&self) -> Option<WhyRing> {
        let pipe = self.pipe;
        let is_adaptive = params::direct() == Direct::Adaptive;
        if is_adaptive && !policy::loan_may_pay(self.prospect()) {
            Some(WhyRing::Sizes)
        } else if is_adaptive && pipe.lending.is_backing_off() {
            Some(WhyRing::Backoff)
        } else if pipe.room() < self.source.len().min(PIPE_BUF) {
            Some(WhyRing::Busy)
        } else {
            task::signal_pending().then_some(WhyRing::Signal)
        }
    }

    fn prospect(&self) -> Prospect {
        let consumer = &self.pipe.consumer;
        let talks_to_itself = consumer.task.get() == task::id();
        Prospect {
            len: self.source.len(),
            contiguous: self.source.contiguous_len(),
            spliced: self.source.is_spliced(),
            read_size: if talks_to_itself {
                0
            } else {
                consumer.read_size.get()
            },
            apart: self.pipe.readers.is_elsewhere(),
        }
    }

    /// Lends the next part of the source. Gives the reason if the pipe did not take all of it.
    #[inline(never)]
    fn lend(&mut self) -> Result<Option<WhyRing>> {
        let (pipe, patience, start_ns) = (self.pipe, self.mode.patience, clock::nanoseconds());
        let len = self.source.len().min(policy::LOAN_WINDOW);

        // Every wait for another task comes before the pin. And with room for the start of the loan,
        // a recall cannot split an atomic write.
        let mut storage = pipe.begin_write(patience)?;
        if pipe
            .reserve(&mut storage, len.min(PIPE_BUF)..=len, patience)?
            .is_none()
        {
            return Ok(Some(WhyRing::Busy));
        }
        let Ok(pages) = pipe.pin(self.source.footprint(len), || self.source.pin(len)) else {
            // The copy will find the bad address, if that is what it was.
            self.barred = Some(WhyRing::Unpinnable);
            return Ok(self.barred);
        };
        let Some(loan) = pipe.open_loan(&storage, pages) else {
            return Ok(Some(WhyRing::Busy));
        };
        drop(storage);
        pipe.announce_data();

        let delivered = loan.settle(self.done + self.source.len(), start_ns);
        self.has_lent = true;
        self.source.advance(delivered);
        self.done += delivered;
        Ok((delivered < len).then_some(WhyRing::Recalled))
    }

    /// Copies what fits into the ring. Says whether it is worth going on without a wait.
    fn enqueue(&mut self, why: WhyRing) -> Result<bool> {
        let (pipe, left) = (self.pipe, self.source.len());
        let most = if self.mode.packets {
            left.min(PIPE_BUF)
        } else {
            left
        };
        let least = if self.atomic || self.mode.packets {
            most
        } else {
            1
        };

        let mut storage = pipe.begin_write(self.mode.patience)?;
        if !self.has_lent {
            pipe.grow_for(&mut storage, most, self.mode.patience);
        }
        let Some(free) = pipe.reserve(&mut storage, least..=most, self.mode.patience)? else {
            return Ok(false);
        };
        let before = self.done;
        let result = if self.mode.packets {
            self.copy_packet(free)
        } else {
            self.copy(free)
        };
        let all_fitted = free.len() == most;
        drop(storage);

        let bytes = self.done - before;
        if bytes != 0 {
            pipe.trace(Event::Ring { bytes, why });
            pipe.announce_data();
        }
        result.map(|()| all_fitted)
    }

    fn copy(&mut self, mut free: Window<'_>) -> Result {
        let pipe = self.pipe;
        if !policy::pieces_pay(free.len(), pipe.readers.is_elsewhere(), task::IS_REAL_TIME) {
            return self.copy_piece(free);
        }
        let result = loop {
            let (piece, rest) = free.split_at(PIECE);
            if rest.len() == 0 {
                break self.copy_piece(piece);
            }
            pipe.producer.copying.set(1);
            if let Err(fault) = self.copy_piece(piece) {
                break Err(fault);
            }
            pipe.announce_piece();
            free = rest;
        };
        pipe.producer.copying.release(0);
        if result.is_err() {
            // The fault may have come at the first piece, and then nothing else is announced.
            pipe.announce_piece();
        }
        result
    }

    fn copy_piece(&mut self, piece: Window<'_>) -> Result {
        let copied = piece.fill(self.source);
        if copied < piece.len() {
            self.publish(piece.take(ring::before_fault(self.done, copied)));
            return Err(EFAULT);
        }
        self.publish(piece);
        Ok(())
    }

    fn copy_packet(&mut self, packet: Window<'_>) -> Result {
        if packet.fill(self.source) < packet.len() {
            return Err(EFAULT);
        }
        self.pipe.packets.push(packet.start(), packet.end())?;
        self.publish(packet);
        Ok(())
    }

    fn publish(&mut self, filled: Window<'_>) {
        self.pipe.producer.head.release(filled.end());
        self.done += filled.len();
    }
}
