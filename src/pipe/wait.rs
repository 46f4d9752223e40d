// SPDX-License-Identifier: GPL-2.0

//! Waiting and waking.
//!
//! Whoever makes a condition true stores it, passes a full barrier, and then looks for waiters.
//! A waiter joins the queue, passes a full barrier, and then looks at the condition. At least one
//! sees the other, so no wake-up is lost, and none is paid for when nobody waits.
//!
//! Progress wakes one sleeper, not all. That one passes the wake-up on when its call ends, however
//! it ends, if there is something left for the next.

use super::{Alone, Pipe, Role};
use crate::{
    policy::Waits,
    ring::{self, PIPE_BUF},
    sys::{clock, events, full_barrier, params, task, Hint, Sigio, Sleep, WaitQueue, Word},
};
use kernel::prelude::*;

/// The readers of a pipe, or its writers.
#[pin_data]
pub(super) struct Party {
    /// How many files are open in this role.
    pub(super) files: Word,
    /// Those that sleep or poll.
    #[pin]
    queue: WaitQueue,
    sigio: Sigio,
    /// How many calls are asleep.
    pub(super) asleep: Word,
    /// Where one of them last ran.
    cpu: Hint,
    /// The other party reads all of the above at every call, and a spin must not disturb that.
    pub(super) history: Alone<History>,
}

/// What a party's waits have been like.
#[derive(Default)]
pub(super) struct History {
    /// When the other party last woke this one from another CPU.
    woken_ns: Hint,
    wake_ns: Hint,
    credit: Hint,
    pub(super) spins: Hint,
    pub(super) sleeps: Hint,
    /// The tick since which someone has been asleep.
    asleep_since: Hint,
    /// The total of such spells, the present one aside.
    ticks_asleep: Hint,
}

impl Party {
    pub(super) fn new(role: Role) -> impl PinInit<Self> {
        let ready = match role {
            Role::Reader => events::READABLE,
            Role::Writer => events::WRITABLE,
        };
        pin_init!(Self {
            files: Word::new(0),
            queue <- WaitQueue::new(ready),
            sigio: Sigio::new(ready),
            asleep: Word::new(0),
            cpu: Hint::new(usize::MAX),
            history: Alone(History::default()),
        })
    }

    /// Records that this party runs here, and gives the CPU.
    pub(super) fn note_cpu(&self) -> usize {
        let cpu = task::cpu();
        if self.cpu.get() != cpu {
            self.cpu.set(cpu);
        }
        cpu
    }

    /// Whether this party last ran on another CPU than the caller's.
    pub(super) fn is_elsewhere(&self) -> bool {
        self.cpu.get() != task::cpu()
    }

    pub(super) fn wake_all(&self) {
        self.queue.wake_all();
        self.sigio.send();
    }

    /// Lets the sleeper that the caller is about to wake learn how long that takes.
    pub(super) fn note_wake_up(&self) {
        if self.asleep.get() != 0 && self.is_elsewhere() {
            self.history.woken_ns.set(clock::nanoseconds());
        }
    }

    fn waits(&self) -> Waits {
        Waits {
            wake_ns: self.history.wake_ns.get(),
            credit: self.history.credit.get(),
        }
    }

    fn remember(&self, waits: Waits) {
        self.history.wake_ns.set(waits.wake_ns);
        self.history.credit.set(waits.credit);
    }

    fn sleep(&self, queue: &WaitQueue, how: Sleep, ready: impl Fn() -> bool) -> Result {
        self.history.sleeps.add(1);
        if self.asleep.add(1) == 1 {
            self.history.asleep_since.set(clock::tick());
        }
        let result = queue.sleep(how, ready);
        if self.asleep.subtract(1) == 0 {
            self.history
                .ticks_asleep
                .add(clock::ticks_since(self.history.asleep_since.get()));
        }
        result
    }

    /// For how long in all someone has been asleep.
    pub(super) fn ms_asleep(&self) -> usize {
        let ongoing = match self.asleep.get() {
            0 => 0,
            _ => clock::ticks_since(self.history.asleep_since.get()),
        };
        clock::ms_in(self.history.ticks_asleep.get().wrapping_add(ongoing))
    }
}

/// Spins until `ready`, for at most `budget_ns` from `start_ns`, while nobody needs this CPU.
fn spin(start_ns: usize, budget_ns: usize, ready: impl Fn() -> bool) -> bool {
    while task::may_spin() && clock::nanoseconds().wrapping_sub(start_ns) < budget_ns {
        task::relax();
        if ready() {
            return true;
        }
    }
    false
}

/// One call's waits. Passes on, when dropped, any wake-up that they used up.
pub(super) struct Waiter<'a> {
    pipe: &'a Pipe,
    role: Role,
    waited: bool,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(pipe: &'a Pipe, role: Role) -> Self {
        Self {
            pipe,
            role,
            waited: false,
        }
    }

    /// Waits, if allowed, until there is data. Gives `false` at the end of the stream.
    #[inline(always)]
    pub(super) fn until_data(&mut self, wait: bool) -> Result<bool> {
        let pipe = self.pipe;
        while !pipe.has_data() {
            pipe.consumer.ran_dry.set(1);
            if !pipe.has(Role::Writer) {
                // The last writer may have written between those two looks.
                return Ok(pipe.has_data());
            }
            if !wait {
                return Err(EAGAIN);
            }
            self.waited = true;
            let ready = || pipe.has_data() || !pipe.has(Role::Writer);
            pipe.wait(
                Role::Reader,
                &pipe.readers.queue,
                Sleep::InTurn,
                ready,
                ready,
            )?;
        }
        Ok(true)
    }

    /// Waits until `len` bytes would fit, at most [`PIPE_BUF`], or there is no reader.
    pub(super) fn until_room(&mut self, len: usize) -> Result {
        if task::signal_pending() {
            return Err(ERESTARTSYS);
        }
        self.waited = true;
        let pipe = self.pipe;
        let fits = |len| pipe.room() >= len || !pipe.has(Role::Reader);
        // Spinning for less than a page would put both sides on the same cache lines.
        let (queue, roomy) = (&pipe.writers.queue, || fits(PIPE_BUF));
        pipe.wait(Role::Writer, queue, Sleep::InTurn, roomy, || fits(len))
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        match self.role {
            Role::Reader if self.waited => self.pipe.pass_on_data(),
            Role::Writer if self.waited => self.pipe.pass_on_room(),
            _ => {}
        }
    }
}

impl Pipe {
    /// Spin or sleep? Spins for `worthwhile` if that has been paying, then sleeps until `ready`.
    #[inline(never)]
    pub(super) fn wait(
        &self,
        role: Role,
        queue: &WaitQueue,
        how: Sleep,
        worthwhile: impl Fn() -> bool,
        ready: impl Fn() -> bool,
    ) -> Result {
        let (us, them) = match role {
            Role::Reader => (&self.readers, &self.writers),
            Role::Writer => (&self.writers, &self.readers),
        };
        let max_ns = params::spin_ns();
        if us.note_cpu() == them.cpu.get() || max_ns == 0 {
            return us.sleep(queue, how, ready);
        }

        let (waits, start_ns) = (us.waits(), clock::nanoseconds());
        let budget_ns = waits.spin_ns(max_ns);
        if budget_ns != 0 {
            us.history.spins.add(1);
            if spin(start_ns, budget_ns, worthwhile) {
                us.remember(waits.after_spin());
                return Ok(());
            }
        }
        us.sleep(queue, how, ready)?;
        let woken_ns = us.history.woken_ns.get();
        if ring::precedes(start_ns, woken_ns) {
            let wake_ns = clock::nanoseconds().wrapping_sub(woken_ns);
            us.remember(waits.after_sleep(woken_ns.wrapping_sub(start_ns), wake_ns, max_ns));
        }
        Ok(())
    }

    /// Waits for the next piece of a write that is being copied right now.
    #[inline(never)]
    pub(super) fn wait_for_piece(&self) -> Result {
        let ready = || self.producer.copying.acquire() == 0 || self.has_data();
        if self.writers.is_elsewhere() && spin(clock::nanoseconds(), params::spin_ns(), ready) {
            return Ok(());
        }
        self.readers
            .sleep(&self.readers.queue, Sleep::Killably, ready)
    }

    /// Waits, if allowed, until there is data, and leaves it there. Gives `false` at the end.
    pub(crate) fn wait_for_data(&self, wait: bool) -> Result<bool> {
        Waiter::new(self, Role::Reader).until_data(wait)
    }

    /// Waits, if allowed, until the pipe is writable. Fails with `EPIPE` if there is no reader.
    pub(crate) fn wait_for_room(&self, wait: bool) -> Result {
        let mut waiter = Waiter::new(self, Role::Writer);
        while self.has(Role::Reader) {
            if self.is_writable() {
                return Ok(());
            }
            if !wait {
                return Err(EAGAIN);
            }
            waiter.until_room(PIPE_BUF)?;
        }
        Err(EPIPE)
    }

    /// Tells the readers of a write. Every write is an edge for `epoll`.
    #[inline(always)]
    pub(super) fn announce_data(&self) {
        full_barrier();
        if self.readers.queue.has_waiters() {
            self.wake_reader();
        }
        self.readers.sigio.send();
        if self.writers.queue.has_waiters() && self.room() < PIPE_BUF {
            self.announce_full();
        }
    }

    /// Owes the writers an edge: now, if the pipe has room after all, or else when it has.
    #[cold]
    pub(super) fn announce_full(&self) {
        self.was_full.set(1);
        self.pass_on_room();
    }

    #[inline(never)]
    fn wake_reader(&self) {
        self.writers.note_cpu();
        self.readers.note_wake_up();
        self.readers.queue.hand_over();
    }

    /// Tells the readers of part of a write, whose writer keeps its CPU to go on.
    pub(super) fn announce_piece(&self) {
        full_barrier();
        if self.readers.queue.has_waiters() {
            self.writers.note_cpu();
            self.readers.note_wake_up();
            self.readers.queue.wake_one();
        }
    }

    /// Tells the writers of a read.
    #[inline(always)]
    pub(super) fn announce_room(&self) {
        full_barrier();
        if self.room_is_awaited() {
            self.readers.note_cpu();
            self.wake_writer();
        }
        self.writers.sigio.send();
    }

    /// Tells the writers of room that no read made.
    pub(super) fn pass_on_room(&self) {
        full_barrier();
        if self.room_is_awaited() {
            self.wake_writer();
        }
    }

    fn room_is_awaited(&self) -> bool {
        self.was_full.get() != 0
            || self.writers.asleep.get() != 0 && self.writers.queue.has_waiters()
    }

    #[inline(never)]
    fn pass_on_data(&self) {
        full_barrier();
        if self.readers.asleep.get() != 0 && self.has_data() {
            self.readers.queue.hand_over();
        }
    }

    #[inline(never)]
    fn wake_writer(&self) {
        let (writers, room) = (&self.writers, self.room());
        if room >= PIPE_BUF {
            // Before the wake-up: a poller that then finds the pipe full sets it again.
            self.was_full.set(0);
            writers.note_wake_up();
            writers.queue.hand_over();
        } else if room != 0 && writers.asleep.get() != 0 {
            // This may be all that the writer lacks, and the reader may stop here. But most go on,
            // and then a wake-up for each small read would be a context switch for each.
            writers.queue.wake_one_soon();
        }
    }

    /// The queue on which a poller in `role` waits.
    pub(crate) fn queue(&self, role: Role) -> &WaitQueue {
        &self.party(role).queue
    }

    /// The files in `role` that want `SIGIO`.
    pub(crate) fn sigio(&self, role: Role) -> &Sigio {
        &self.party(role).sigio
    }
}
