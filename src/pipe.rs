// SPDX-License-Identifier: GPL-2.0

//! The pipe itself, whichever way it was opened.
//!
//! The stream is the ring's contents followed by at most one *loan*: pages of a waiting writer,
//! from which the reader copies directly.
//!
//! ```text
//!        tail                 head
//!   ...---|#### the ring ######|#### the loan ####|
//!   read                                           write
//! ```
//!
//! Writers take turns through the producer's lock, and readers through the consumer's. The two
//! sides share no lock, so they copy at the same time: each stores its own index with release
//! ordering, and loads the other's with acquire ordering.
//!
//! # Lock order
//!
//! 1. In a splice to a file, its file system's protection against freezing.
//! 2. The producer's lock. In a splice between two of ours, the destination's.
//! 3. The consumer's lock. No task holds two.
//! 4. Whatever a page fault takes, or the other file's read or write in a splice.
//! 5. The loan's lock.
//! 6. The lock of the shared copy, or that of the packet list.
//!
//! The second and third can be held for any time, so they are taken killably. Nothing under the
//! last two waits for a user. A Linux pipe's mutex belongs to the fourth, since overlayfs takes it
//! under a file's lock: a splice that holds one only tries ours.

mod loan;
mod packets;
mod party;
mod read;
mod share;
mod status;
mod storage;
mod wait;
mod wake;
mod window;
mod write;

pub(crate) use self::{read::Take, write::Mode};

use self::{loan::Lending, packets::Packets, party::Party, storage::Storage, window::Window};
use crate::{
    event::Event,
    ring::{self, FIRST_POSITION, PIPE_BUF},
    sys::{self, clock, full_barrier, new_mutex, Buffer, Guard, Hint, Mutex, Owner, Word},
};
use core::{mem, ops::Deref};
use kernel::{prelude::*, sync::Arc};

/// A value that has a cache line to itself, because another CPU polls it.
#[repr(align(64))]
struct Alone<T>(T);

impl<T> Deref for Alone<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// What writers change.
#[pin_data]
struct Producer {
    #[pin]
    storage: Mutex<Storage>,
    /// Set while a write has published some of its pieces, and is copying the next.
    copying: Alone<Word>,
    /// The position after the ring's last byte. An open loan has the sole right to move it.
    head: Alone<Word>,
}

/// What readers change.
#[pin_data]
struct Consumer {
    /// The same ring as the producer's. Changing it takes both locks.
    #[pin]
    ring: Mutex<Option<Arc<Buffer>>>,
    /// How much the last read asked for.
    read_size: Hint,
    /// Set when a reader finds less than it wants.
    ran_dry: Hint,
    /// Which task made the last large read.
    task: Hint,
    /// The position of the ring's first byte.
    tail: Alone<Word>,
}

/// A pipe.
#[pin_data]
pub(crate) struct Pipe {
    #[pin]
    producer: Producer,
    #[pin]
    consumer: Consumer,
    #[pin]
    readers: Party,
    #[pin]
    writers: Party,
    #[pin]
    lending: Lending,
    #[pin]
    packets: Packets,
    /// What the pipe promises to hold.
    capacity: Word,
    /// What it will hold at present: the capacity, or more once it has grown.
    limit: Word,
    /// Someone has found the pipe full, so the next room is worth a wake-up, and is an edge for `epoll`.
    was_full: Word,
    /// The size of the ring, for those who hold no lock.
    ring_size: Hint,
    /// The tick in which it was last read or written.
    last_use: Hint,
    /// Whose allowance it draws on.
    owner: Owner,
    id: usize,
}

/// One of the two parts that an open file can play.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Reader,
    Writer,
}

/// What a call may wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    /// Data or room.
    Blocking,
    /// Only another caller's copy: `O_NONBLOCK`, `RWF_NOWAIT` and io_uring.
    NonBlocking,
    /// Not even that: the call fails with `EBUSY`. For a splice that holds a Linux pipe's mutex.
    None,
}

impl Patience {
    /// Takes the producer's lock, or the consumer's.
    #[inline(always)]
    fn lock<T>(self, mutex: &Mutex<T>) -> Result<Guard<'_, T>> {
        match self {
            Self::None => mutex.try_lock().ok_or(EBUSY),
            _ => mutex.lock_killable(),
        }
    }
}

impl Pipe {
    /// A pipe with no ring and no open files, charged to the current user.
    pub(crate) fn new(id: usize) -> Result<impl PinInit<Self, Error>> {
        let owner = Owner::current()?;
        let (storage, size) = Storage::new(&owner)?;
        Ok(try_pin_init!(Self {
            producer <- pin_init!(Producer {
                storage <- new_mutex!(storage, c"bsdpipe::producer"),
                head: Alone(Word::new(FIRST_POSITION)),
                copying: Alone(Word::new(0)),
            }),
            consumer <- pin_init!(Consumer {
                ring <- new_mutex!(None, c"bsdpipe::consumer"),
                tail: Alone(Word::new(FIRST_POSITION)),
                read_size: Hint::new(0),
                ran_dry: Hint::new(0),
                task: Hint::new(0),
            }),
            readers <- Party::new(Role::Reader),
            writers <- Party::new(Role::Writer),
            lending <- Lending::new(),
            packets <- Packets::new(),
            capacity: Word::new(size),
            limit: Word::new(size),
            was_full: Word::new(0),
            ring_size: Hint::new(0),
            last_use: Hint::new(clock::tick()),
            owner,
            id,
        }? Error))
    }

    fn party(&self, role: Role) -> &Party {
        match role {
            Role::Reader => &self.readers,
            Role::Writer => &self.writers,
        }
    }

    #[inline(always)]
    fn trace(&self, event: Event) {
        sys::trace(self.id, event);
    }

    /// Whether any open file plays `role`. If no writer is left, all that they wrote is visible.
    pub(crate) fn has(&self, role: Role) -> bool {
        self.party(role).files.acquire() != 0
    }

    /// Counts a new file in `role`. The caller keeps this and [`Self::detach`] from overlapping.
    pub(crate) fn attach(&self, role: Role) {
        let files = &self.party(role).files;
        files.set(files.get() + 1);
    }

    /// Counts off a file in `role`.
    pub(crate) fn detach(&self, role: Role) {
        let files = &self.party(role).files;
        files.release(files.get() - 1);
    }

    /// Waits for the calls that hold the producer's lock and the consumer's just now.
    pub(crate) fn wait_for_locks(&self) -> Result {
        drop(self.producer.storage.lock_killable()?);
        self.consumer.ring.lock_killable().map(drop)
    }

    /// Tells everyone who waits that one side has gone.
    pub(crate) fn hang_up(&self) {
        self.readers.wake_all();
        self.writers.wake_all();
        self.wake_lender();
    }

    /// The bytes in the ring, and those left in the loan.
    ///
    /// A recall adds to `head` before it closes the loan. So in this order of loads, the bytes that
    /// it moves may be counted twice, but are never missed.
    fn contents(&self) -> (usize, usize) {
        let lent = self.lending.left();
        let mut tail = self.consumer.tail.acquire();
        loop {
            let head = self.producer.head.acquire();
            // An old tail with a new head would count more than the ring ever held.
            let seen = mem::replace(&mut tail, self.consumer.tail.acquire());
            if seen == tail {
                return (ring::distance(tail, head), lent);
            }
        }
    }

    /// Whether there is anything to read. The loads are in the order of [`Self::contents`].
    pub(crate) fn has_data(&self) -> bool {
        self.lending.left() != 0 || self.consumer.tail.acquire() != self.producer.head.acquire()
    }

    /// How much could be written now, if the ring held `queued` bytes and no loan were open.
    fn room_beside(&self, queued: usize) -> usize {
        if self.packets.fill(&self.capacity) {
            return 0;
        }
        self.limit.get().saturating_sub(queued)
    }

    /// How much could be written now.
    fn room(&self) -> usize {
        let (queued, lent) = self.contents();
        self.room_beside(queued + lent)
    }

    /// Whether `len` bytes would fit. If not, the writers' queue will be woken when there is room.
    fn fits(&self, len: usize) -> bool {
        if self.room() >= len {
            return true;
        }
        self.was_full.set(1);
        // Either the next read sees that, or we see the room that it made.
        full_barrier();
        self.room() >= len
    }

    /// Whether a write of [`PIPE_BUF`] bytes would fit. If not, pollers will hear when it does.
    pub(crate) fn is_writable(&self) -> bool {
        self.fits(PIPE_BUF)
    }

    /// What the pipe promises to hold.
    pub(crate) fn capacity(&self) -> usize {
        self.capacity.get()
    }

    /// Notes that the pipe was read or written in `tick`.
    pub(crate) fn mark_used(&self, tick: usize) {
        self.last_use.set(tick);
    }
}
