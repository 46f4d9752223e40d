// SPDX-License-Identifier: GPL-2.0

//! The ring buffer, and the [`Runs`] of pages among its bytes. Nothing else moves its indices.
//!
//! Writers take turns as the [`Producer`], and readers as the [`Consumer`]. The two share no lock,
//! so they copy at the same time: each stores its own index with release ordering, and loads the
//! other's with acquire ordering.
//!
//! Three sizes are kept apart. The *capacity* is what the pipe promises to hold. The *limit* is what
//! it will hold at present, and rises above the capacity under a sustained stream. The *buffer*
//! starts at nothing, and follows the bytes in it up to the limit. Runs count against the limit too.

mod consumer;
mod producer;

pub(crate) use self::consumer::{Part, Take};
pub(super) use self::{consumer::Consumer, producer::Producer};

use super::{
    cache::CacheAligned,
    packets::Packets,
    position::{self, FIRST_POSITION},
    runs::{RunList, Runs},
    sizing::Sizing,
    span::Span,
};
use crate::platform::{new_mutex, prelude::*, AtomicUsize, Buffer, Guard, Mutex, RelaxedAtomic};
use core::mem;

/// What a call may wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blocking {
    /// Data or room.
    Wait,
    /// Only another caller's copy: `O_NONBLOCK`, `RWF_NOWAIT` and io_uring.
    NonBlock,
    /// Only a trim: otherwise the call fails with `EBUSY`. For a splice that holds a Linux pipe's mutex.
    NoWait,
}

/// What the producer's lock guards.
struct Storage {
    buffer: Option<Arc<Buffer>>,
    /// Where the tail has been seen. While that leaves a page of room, the reader's cache line is left
    /// alone. It is also how far a writer may go that yields to those who wait.
    known_tail: usize,
    sizing: Sizing,
}

/// What writers change.
#[pin_data]
struct Back {
    #[pin]
    storage: Mutex<Storage>,
    /// Set while a write has published some of its pieces, and is copying the next.
    copying: CacheAligned<AtomicUsize>,
    /// The position after the last byte.
    head: CacheAligned<AtomicUsize>,
}

/// What the consumer's lock guards.
#[derive(Default)]
struct Contents {
    /// The same buffer as the producer's. Changing it takes both locks.
    buffer: Option<Arc<Buffer>>,
    /// The oldest runs, in order.
    runs: RunList,
}

/// What readers change.
#[pin_data]
struct Front {
    #[pin]
    contents: Mutex<Contents>,
    /// The bytes that short reads of packets have dropped.
    dropped: RelaxedAtomic,
    /// The total that readers had been given at the last trim. This cache line has room for it.
    delivered_at_trim: RelaxedAtomic,
    /// The position of the first byte.
    tail: CacheAligned<AtomicUsize>,
}

#[pin_data]
pub(super) struct Ring {
    #[pin]
    back: Back,
    #[pin]
    front: Front,
    #[pin]
    packets: Packets,
    #[pin]
    pub(super) runs: Runs,
    /// Held around a trim that no writer makes, which waits for nothing.
    #[pin]
    trimming: Mutex<()>,
    capacity: AtomicUsize,
    limit: AtomicUsize,
    /// For those who hold no lock.
    buffer_size: RelaxedAtomic,
}

impl Ring {
    /// A ring with no buffer yet, and a capacity of `size`.
    pub(super) fn new(sizing: Sizing, size: usize) -> impl PinInit<Self> {
        let storage = Storage {
            buffer: None,
            known_tail: FIRST_POSITION,
            sizing,
        };
        pin_init!(Self {
            back <- pin_init!(Back {
                storage <- new_mutex!(storage, c"bsdpipe::producer"),
                copying: CacheAligned(AtomicUsize::new(0)),
                head: CacheAligned(AtomicUsize::new(FIRST_POSITION)),
            }),
            front <- pin_init!(Front {
                contents <- new_mutex!(Contents::default(), c"bsdpipe::consumer"),
                dropped: RelaxedAtomic::new(0),
                delivered_at_trim: RelaxedAtomic::new(0),
                tail: CacheAligned(AtomicUsize::new(FIRST_POSITION)),
            }),
            packets <- Packets::new(),
            runs <- Runs::new(),
            trimming <- new_mutex!((), c"bsdpipe::trimming"),
            capacity: AtomicUsize::new(size),
            limit: AtomicUsize::new(size),
            buffer_size: RelaxedAtomic::new(0),
        })
    }

    #[inline(always)]
    fn lock<'a, T>(&self, mutex: &'a Mutex<T>, blocking: Blocking) -> Result<Guard<'a, T>> {
        match blocking {
            Blocking::NoWait => mutex
                .try_lock()
                .or_else(|| self.try_after_trim(mutex))
                .ok_or(EBUSY),
            _ => mutex.lock_killable(),
        }
    }

    /// A trim must not make a call fail, since no event would tell the caller to try again.
    #[cold]
    fn try_after_trim<'a, T>(&self, mutex: &'a Mutex<T>) -> Option<Guard<'a, T>> {
        let _no_trim = self.trimming.lock();
        mutex.try_lock()
    }

    /// Lets `trim` be the producer, if that needs no wait.
    pub(super) fn try_trimming<T>(&self, trim: impl FnOnce(Producer<'_>) -> T) -> Option<T> {
        let _trimming = self.trimming.try_lock()?;
        Some(trim(Producer::new(self, self.back.storage.try_lock()?)))
    }

    #[inline(always)]
    pub(super) fn producer(&self, blocking: Blocking) -> Result<Producer<'_>> {
        Ok(Producer::new(
            self,
            self.lock(&self.back.storage, blocking)?,
        ))
    }

    #[inline(always)]
    pub(super) fn consumer(&self, blocking: Blocking) -> Result<Consumer<'_>> {
        Ok(Consumer::new(
            self,
            self.lock(&self.front.contents, blocking)?,
        ))
    }

    /// A number of bytes that the buffer has held during the call.
    pub(super) fn len(&self) -> usize {
        let mut tail = self.front.tail.load_acquire();
        loop {
            let head = self.back.head.load_acquire();
            // An old tail with a new head would count more than the ring ever held.
            let seen = mem::replace(&mut tail, self.front.tail.load_acquire());
            if seen == tail {
                return position::distance(tail, head);
            }
        }
    }

    /// The same for the buffer and the runs together.
    pub(super) fn len_with_runs(&self) -> usize {
        loop {
            let left = self.runs.left();
            let (in_buffer, entered) = (self.len(), self.runs.entered());
            if left == self.runs.left() {
                return in_buffer + position::distance(left, entered);
            }
        }
    }

    /// Whether there was neither a byte nor a run, at some time during the call.
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        let left = self.runs.left();
        self.front.tail.load_acquire() == self.back.head.load_acquire()
            && left == self.runs.entered()
    }

    /// How much could be written if the runs and `queued` bytes were ahead of it.
    #[inline(always)]
    pub(super) fn room_beside(&self, queued: usize) -> usize {
        if self.packets.fill(&self.capacity) {
            return 0;
        }
        self.limit()
            .saturating_sub(queued.wrapping_add(self.runs.weight()))
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity.load()
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.load()
    }

    pub(super) fn buffer_size(&self) -> usize {
        self.buffer_size.get()
    }

    /// The total that readers have been given.
    pub(super) fn delivered(&self) -> usize {
        let dropped = self.front.dropped.get();
        position::distance(FIRST_POSITION, self.drained()).saturating_sub(dropped)
    }

    /// What readers have been given since the last call, if `direct` bytes in all have bypassed the ring.
    pub(super) fn delivered_since_trim(&self, direct: usize) -> usize {
        let delivered = self.delivered().wrapping_add(direct);
        let before = self.front.delivered_at_trim.get();
        self.front.delivered_at_trim.set(delivered);
        delivered.wrapping_sub(before)
    }

    /// Where the tail would be if the runs had gone through the buffer.
    fn drained(&self) -> usize {
        self.front.tail.load().wrapping_add(self.runs.left())
    }

    /// The same for the head.
    pub(super) fn filled(&self) -> usize {
        self.back.head.load().wrapping_add(self.runs.entered())
    }

    /// Whether a byte before `position` has yet to be read.
    pub(super) fn holds_before(&self, position: usize) -> bool {
        position::precedes(self.front.tail.load(), position)
    }

    /// The head, and the bytes before it. Only for whoever has the right to move it.
    fn head_and_len(&self) -> (usize, usize) {
        let head = self.back.head.load();
        (
            head,
            position::distance(self.front.tail.load_acquire(), head),
        )
    }

    fn vacant<'a>(&'a self, buffer: &'a Buffer, head: usize, len: usize) -> Vacant<'a> {
        Vacant {
            ring: self,
            span: Span::new(buffer, head, len),
        }
    }
}

/// Free room at the head, and the sole right to move the head over it.
pub(crate) struct Vacant<'a> {
    ring: &'a Ring,
    span: Span<'a>,
}

impl<'a> Vacant<'a> {
    /// The room that is left.
    pub(super) fn span(&self) -> Span<'a> {
        self.span
    }

    /// Appends the next `len` bytes, which have been filled.
    #[inline(always)]
    pub(super) fn publish(&mut self, len: usize) {
        self.span = self.span.skip(len);
        self.ring.back.head.store_release(self.span.start());
    }

    /// Appends all of it as one packet.
    pub(super) fn publish_packet(&mut self) -> Result {
        self.ring.packets.push(self.span.start(), self.span.end())?;
        self.publish(self.span.len());
        Ok(())
    }

    /// Tells the consumer that what is published next will be followed by more of the same write.
    pub(super) fn begin_pieces(&self) {
        self.ring.back.copying.store(1);
    }

    pub(super) fn end_pieces(&self) {
        self.ring.back.copying.store_release(0);
    }
}

/// The right to move the head, lent by a producer that then gives up its lock.
///
/// The ring has no runs then, and each later producer must end its use before it touches the ring.
pub(crate) struct Reservation(Arc<Buffer>);

impl Reservation {
    /// Room for as many of `len` bytes as fit in `ring`, which it came from.
    pub(super) fn vacant<'a>(&'a mut self, ring: &'a Ring, len: usize) -> Vacant<'a> {
        let (head, queued) = ring.head_and_len();
        let room = ring.limit().min(self.0.size()).saturating_sub(queued);
        ring.vacant(&self.0, head, len.min(room))
    }
}
