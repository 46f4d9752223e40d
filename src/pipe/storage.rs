// SPDX-License-Identifier: GPL-2.0

//! The ring's memory, which follows use.
//!
//! Three sizes are kept apart. The *capacity* is what the pipe promises to hold. The *limit* is
//! what it will hold at present, and rises above the capacity under a sustained stream. The ring's
//! own size starts at nothing, and follows the contents up to the limit.

use super::{Patience, Pipe, Window};
use crate::{
    account::{Charge, Claim},
    event::Event,
    policy::{self, Draining, Growth},
    ring::{self, FIRST_POSITION},
    sys::{clock, params, task, Buffer, Resource, Usage},
};
use core::ops::RangeInclusive;
use kernel::{prelude::*, sync::Arc};

/// What the producer's lock guards.
pub(super) struct Storage {
    ring: Option<Arc<Buffer>>,
    /// Where the tail has been seen. While that leaves room, the reader's cache line is left alone.
    known_tail: usize,
    /// Covers the limit and the ring, whichever is larger.
    charge: Charge,
    /// The user has set the capacity, so the pipe does not grow by itself.
    is_sized: bool,
    /// The tail, and the tick, when the pipe began to watch how fast it is drained.
    watched_from: (usize, usize),
}

impl Storage {
    /// The storage of a new pipe, and its capacity.
    pub(super) fn new(owner: &Usage) -> Result<(Self, usize)> {
        let mut capacity = policy::DEFAULT_CAPACITY;
        if capacity > params::max_size() && !task::may_exceed_limits() {
            capacity = ring::size_within(params::max_size());
        }
        let mut charge = Charge::new(owner, Resource::Ring);
        charge.raise(capacity, Claim::Asked).map_err(|_| ENFILE)?;
        let watched_from = (FIRST_POSITION, clock::tick());
        Ok((
            Self {
                ring: None,
                known_tail: FIRST_POSITION,
                charge,
                is_sized: false,
                watched_from,
            },
            capacity,
        ))
    }

    pub(super) fn ring(&self) -> Option<&Arc<Buffer>> {
        self.ring.as_ref()
    }

    fn ring_size(&self) -> usize {
        self.ring.as_ref().map_or(0, |ring| ring.size())
    }
}

impl Pipe {
    /// Finds room for `len` bytes at `head`, if the ring has it as it stands.
    #[inline(always)]
    pub(super) fn ready_room<'a>(
        &self,
        storage: &'a mut Storage,
        len: usize,
    ) -> Option<Window<'a>> {
        let (ring, head) = (storage.ring.as_deref()?, self.producer.head.get());
        let fits = |tail| {
            let queued = ring::distance(tail, head);
            len <= self
                .room_beside(queued)
                .min(ring.size().saturating_sub(queued))
        };
        if !fits(storage.known_tail) {
            storage.known_tail = self.consumer.tail.acquire();
        }
        fits(storage.known_tail).then(|| Window::new(ring, head, len))
    }

    /// Finds room at `head` for as many bytes as fit of those `wanted`, and a ring to match.
    pub(super) fn reserve<'a>(
        &self,
        storage: &'a mut Storage,
        wanted: RangeInclusive<usize>,
        patience: Patience,
    ) -> Result<Option<Window<'a>>> {
        let head = self.producer.head.get();
        let queued = ring::distance(self.consumer.tail.acquire(), head);
        let len = self.room_beside(queued).min(*wanted.end());
        if len < *wanted.start() {
            return Ok(None);
        }
        if storage.ring_size() < queued + len {
            self.replace_ring(storage, ring::size_for(queued + len), patience)?;
        }
        Ok(storage
            .ring
            .as_deref()
            .map(|ring| Window::new(ring, head, len)))
    }

    /// Raises the limit, if `len` bytes do not fit and the policy says so.
    pub(super) fn grow_for(&self, storage: &mut Storage, len: usize, patience: Patience) {
        if self.room() >= len {
            return;
        }
        let (tail, now, limit) = (self.consumer.tail.get(), clock::tick(), self.limit.get());
        let draining = Draining {
            bytes: ring::distance(storage.watched_from.0, tail),
            elapsed_ms: clock::ms_in(clock::ticks_since(storage.watched_from.1)),
            ran_dry: self.consumer.ran_dry.get() != 0,
        };
        let max_size = if storage.is_sized {
            0
        } else {
            params::max_size()
        };
        match policy::growth(limit, draining, max_size) {
            Growth::Watch => return,
            Growth::Stay => {}
            Growth::To(size) => {
                // The ring comes first, so that no write fails for memory that it did not need.
                let charged = storage.charge.raise(size, Claim::Optional);
                if charged
                    .and_then(|()| self.replace_ring(storage, size, patience))
                    .is_ok()
                {
                    self.limit.set(size);
                    self.trace(Event::Grow {
                        from: limit,
                        to: size,
                    });
                    self.pass_on_room();
                }
                self.trim_charge(storage);
            }
        }
        storage.watched_from = (tail, now);
        self.consumer.ran_dry.set(0);
    }

    /// Moves the contents to a new ring of `size`, which must hold them. No loan is open.
    #[cold]
    fn replace_ring(&self, storage: &mut Storage, size: usize, patience: Patience) -> Result {
        let new = Arc::new(Buffer::new(size)?, GFP_KERNEL_ACCOUNT)?;
        let mut ring = patience.lock(&self.consumer.ring)?;
        if let Some(queued) = self.queued_in(ring.as_deref()) {
            queued.as_source(|source| Window::new(&new, queued.start(), queued.len()).fill(source));
        }
        *ring = Some(new.clone());
        drop(ring);
        storage.ring = Some(new);
        self.ring_size.set(size);
        Ok(())
    }

    fn trim_charge(&self, storage: &mut Storage) {
        storage
            .charge
            .lower(self.limit.get().max(storage.ring_size()));
    }

    /// Sets the capacity to hold `bytes`, by the rules of `F_SETPIPE_SZ`, and gives it.
    pub(crate) fn set_capacity(&self, bytes: usize) -> Result<usize> {
        if bytes > ring::MAX_CAPACITY {
            return Err(EINVAL);
        }
        let capacity = ring::size_for(bytes);
        let mut storage = self.lock_producer(Patience::Blocking)?;
        let (old, queued) = (self.capacity.get(), self.contents().0);
        if capacity > old.max(params::max_size()) && !task::may_exceed_limits() {
            return Err(EPERM);
        }
        // What a grown pipe holds beyond its capacity, Linux's would not have taken yet.
        if capacity < queued.min(old).max(self.packets.footprint()) {
            return Err(EBUSY);
        }
        let largest_ring = ring::size_for(queued.max(capacity));
        if storage.ring_size() > largest_ring {
            self.replace_ring(&mut storage, largest_ring, Patience::Blocking)?;
        }
        storage.charge.raise(capacity, Claim::Asked)?;
        storage.is_sized = true;
        self.capacity.set(capacity);
        self.limit.set(capacity);
        self.trim_charge(&mut storage);
        drop(storage);
        self.pass_on_room();
        Ok(capacity)
    }

    /// Gives back the ring of a pipe that is empty and idle. Says whether to try again later.
    ///
    /// An idle pipe that holds data needs no second try: whoever reads it will ask for one.
    pub(crate) fn release_if_idle(&self) -> bool {
        if self.idle_ms() < policy::IDLE_MS {
            return true;
        }
        let Some(mut storage) = self.producer.storage.try_lock() else {
            return true;
        };
        let Some(mut ring) = self.consumer.ring.try_lock() else {
            return true;
        };
        if !self.has_data() {
            (*ring, storage.ring) = (None, None);
            self.ring_size.set(0);
            self.packets.release();
            self.limit.set(self.capacity.get());
            self.trim_charge(&mut storage);
        }
        false
    }
}
