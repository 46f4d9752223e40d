// SPDX-License-Identifier: GPL-2.0

//! The parts of a pipe, and the calls that move no data in or out.

use super::{
    account::Account,
    counters::{Input, Output, Waits},
    policy::{self, PAGE_SIZE},
    ring::Ring,
    slots::{self, Consumer, Producer, Slots, LENT, RESERVED},
    wake::{Role, Sides},
};
use crate::platform::{
    self, new_mutex, prelude::*, smp_mb, task, time, AtomicUsize, Event, FasyncList, Mutex, Origin,
    Page, PipeBuffer, Reclaimable, RelaxedAtomic, State, UserPages, WaitQueue, WithTimer,
    MAX_SLOTS,
};

/// Pages that a waiting writer has lent. See `direct.rs`.
pub(super) struct Loan {
    pub(super) pages: UserPages,
    /// How many of their bytes are lent.
    pub(super) len: usize,
    /// How many of those the reader has taken.
    pub(super) taken: usize,
}

/// A pipe. With its reference count it fits in 1 KiB, and its slots come with the first write.
///
/// The order keeps what the producer writes and what the consumer writes on different cache lines.
#[pin_data(PinnedDrop)]
#[repr(C)]
pub(crate) struct Pipe {
    #[pin]
    pub(super) sides: WithTimer<Sides>,
    pub(super) account: Account,
    #[pin]
    pub(super) slots: Reclaimable<Slots>,
    pub(super) output: Output,
    pub(super) input: Input,
    pub(crate) id: usize,
    /// The value of `jiffies` when the pipe was last read or written.
    last_used: RelaxedAtomic,
    #[pin]
    pub(super) loan: Mutex<Option<KBox<Loan>>>,
    /// The slots that the lender would need for the rest of its write. Written under the loan's lock.
    pub(super) lender_needs: AtomicUsize,
    /// How many calls wait for the producer's lock. A lender holds that, so it gives up for them.
    pub(super) lock_waiters: AtomicUsize,
}

impl Pipe {
    /// A pipe with no open files, charged to the current user. With `wants_bulk` it is a *bulk* pipe,
    /// of 1 MiB instead of 16 slots, if the user's limits allow.
    pub(crate) fn new(id: usize, origin: Origin, wants_bulk: bool) -> impl PinInit<Self, Error> {
        pin_init_scope(move || {
            let (account, slots) = Account::open(origin, wants_bulk)?;
            // Nothing can fail from here, so the drop will refund that.
            Ok(try_pin_init!(Self {
                sides <- WithTimer::new(Sides::new()),
                slots <- Reclaimable::new(Slots::new(slots)),
                output: Output::default(),
                last_used: RelaxedAtomic::new(time::jiffies()),
                id,
                input: Input::default(),
                account,
                loan <- new_mutex!(None, c"bsdpipe::loan"),
                lender_needs: AtomicUsize::new(0),
                lock_waiters: AtomicUsize::new(0),
            }? Error))
        })
    }

    /// Whether any open file plays `role`. If no writer is left, all that they wrote is visible.
    #[inline(always)]
    pub(crate) fn has(&self, role: Role) -> bool {
        self.sides.of(role).files() != 0
    }

    /// Counts a new file in `role`. The caller keeps this and [`Self::detach`] from overlapping.
    pub(crate) fn attach(&self, role: Role) {
        self.sides.of(role).attach();
        // As in `wake_up_partner`. An edge-triggered poller can tell.
        if self.sides.of(role).files() == 1 && self.sides.readers.queue.is_active() {
            self.sides.readers.queue.wake_all();
        }
    }

    /// Counts off a file in `role`.
    pub(crate) fn detach(&self, role: Role) {
        self.sides.of(role).detach();
    }

    /// Tells everyone who waits that one side has gone.
    pub(crate) fn hang_up(&self) {
        self.sides.wake_all();
    }

    /// The queue on which a poller in `role` waits.
    pub(crate) fn wait_queue(&self, role: Role) -> &WaitQueue {
        &self.sides.of(role).queue
    }

    /// The files in `role` that want `SIGIO`.
    pub(crate) fn fasync_list(&self, role: Role) -> &FasyncList {
        &self.sides.of(role).fasync
    }

    /// Has every write from now on wake the pollers, and not only one into an empty pipe.
    pub(crate) fn set_poll_usage(&self) {
        if self.sides.poll_usage.load() == 0 {
            self.sides.poll_usage.store(1);
            // Either the next writer sees that, or the poller sees its bytes.
            smp_mb();
        }
    }

    #[inline(always)]
    pub(crate) fn is_readable(&self) -> bool {
        slots::has_data(self.slots.state())
    }

    #[inline(always)]
    pub(super) fn is_full(&self, state: State) -> bool {
        state.used() >= self.slots.limit()
    }

    /// For a call that used all the room that it found, and has published `state`.
    ///
    /// A read that overlapped the call never saw `was_full`, so its `EPOLLOUT` wake-up is sent here.
    pub(super) fn wake_writers_if_raced(&self, state: State) {
        if !self.is_full(state) {
            self.sides.wake(Role::Writer, WaitQueue::wake_one);
        }
    }

    /// Whether a slot is free, or would be if a loan had gone into the slots.
    pub(crate) fn is_writable(&self) -> bool {
        let state = self.slots.state();
        let lent = match state.has(LENT) {
            true => self.lender_needs.load(),
            false => 0,
        };
        state.used() + lent < self.slots.limit()
    }

    /// The same, unless a write that is half done has the first claim to it.
    pub(super) fn has_room_for_any(&self) -> bool {
        !self.slots.state().has(RESERVED) && self.is_writable()
    }

    pub(crate) fn origin(&self) -> Origin {
        self.account.origin()
    }

    pub(crate) fn is_bulk(&self) -> bool {
        self.account.is_bulk
    }

    /// What `F_GETPIPE_SZ` gives.
    pub(crate) fn capacity(&self) -> usize {
        self.slots.limit() * PAGE_SIZE
    }

    /// What `FIONREAD` gives.
    pub(crate) fn queued(&self) -> Result<usize> {
        let (mut consumer, _producer) = self.lock_both()?;
        consumer.refresh();
        Ok(slots::bytes_seen(&mut consumer))
    }

    /// Sets the capacity to hold `bytes`, by the rules of `F_SETPIPE_SZ`, and gives it.
    pub(crate) fn set_capacity(&self, bytes: usize) -> Result<usize> {
        let slots = policy::slots_for(bytes).ok_or(EINVAL)?;
        let (mut consumer, mut producer) = self.lock_both()?;
        self.account.resize(self.slots.limit(), slots, || {
            if slots > MAX_SLOTS.min(platform::memory::total() / 2 / PAGE_SIZE) {
                return Err(ENOMEM);
            }
            producer.resize(&mut consumer, slots)
        })?;
        producer.ring.shrink();
        drop((producer, consumer));
        smp_mb();
        self.sides.wake(Role::Writer, WaitQueue::wake_one);
        Ok(slots * PAGE_SIZE)
    }

    /// Takes the producer's lock, killably. A lender holds that, so this makes it recall its loan.
    #[inline(always)]
    pub(super) fn lock_producer(&self) -> Result<Producer<'_>> {
        match self.slots.try_producer() {
            Some(producer) => Ok(producer),
            None => self.lock_producer_slow(false),
        }
    }

    /// The slow path of that. See [`Slots::producer`] for `nested`.
    #[inline(never)]
    pub(super) fn lock_producer_slow(&self, nested: bool) -> Result<Producer<'_>> {
        self.lock_waiters.add_return_relaxed(1);
        // Either a lender sees that, or we see its loan.
        smp_mb();
        if self.slots.state().has(LENT) {
            self.sides.first_writer.wake_all();
        }
        let producer = self.slots.producer(nested);
        self.lock_waiters.add_return_relaxed(usize::MAX);
        producer
    }

    /// Keeps out all other calls, as Linux's mutex does.
    fn lock_both(&self) -> Result<(Consumer<'_>, Producer<'_>)> {
        Ok((self.slots.consumer()?, self.lock_producer_slow(false)?))
    }

    /// Waits for the calls that hold the locks that `role` needs for a splice with a Linux pipe.
    pub(crate) fn wait_for_locks(&self, role: Role) -> Result {
        // The caller may lose the race for them again and again, and has to stay killable.
        if task::fatal_signal_pending() {
            return Err(ERESTARTSYS);
        }
        match role {
            Role::Reader => self.lock_both().map(drop),
            Role::Writer => self.lock_producer_slow(false).map(drop),
        }
    }

    /// Has `fill` make the next slot's buffer of a page of the ring, which it allocates if need be.
    #[inline(always)]
    pub(super) fn fill_page(
        &self,
        producer: &mut Producer<'_>,
        fill: impl FnOnce(&Page) -> Result<PipeBuffer>,
    ) -> Result<PipeBuffer> {
        if !producer.ring.has_free_page() {
            let used = producer.state().used() + producer.staged();
            self.add_page(&mut producer.ring, used)?;
        }
        producer.ring.use_free_page(fill)
    }

    #[inline(never)]
    fn add_page(&self, ring: &mut Ring, used: usize) -> Result {
        if ring.note_allocation(used) && self.slots.enable_reclaim().is_ok() {
            // Without a larger ring the pipe is only slower.
            let _ = ring.grow(self.slots.limit());
        }
        Page::new().map(|page| ring.add(page))
    }

    pub(super) fn waits(&self, role: Role) -> &Waits {
        match role {
            Role::Reader => &self.output.waits,
            Role::Writer => &self.input.waits,
        }
    }

    /// See [`Sides::notify`].
    #[inline(always)]
    pub(super) fn notify(&self, role: Role, would_wake: bool, may_defer: bool) {
        if self.sides.notify(role, would_wake, may_defer) {
            self.waits(role.other()).wakeups_saved.atomic_add(1);
        }
    }

    /// Tells writers how much the readers take at a time. A splice gives 0, as it cannot take a loan.
    #[inline(always)]
    pub(super) fn set_read_size(&self, size: usize) {
        self.sides
            .hints(Role::Reader)
            .read_size
            .set_if_changed(size);
    }

    /// Notes that the pipe was read or written when `jiffies` had this value.
    pub(crate) fn touch(&self, jiffies: usize) {
        self.last_used.set(jiffies);
    }

    pub(super) fn idle_ms(&self) -> usize {
        time::jiffies_to_msecs(time::jiffies_since(self.last_used.get()))
    }

    #[inline(always)]
    pub(super) fn trace(&self, event: Event) {
        platform::trace(self.id, event);
    }
}

#[pinned_drop]
impl PinnedDrop for Pipe {
    fn drop(self: Pin<&mut Self>) {
        self.account.refund(self.slots.limit());
    }
}
