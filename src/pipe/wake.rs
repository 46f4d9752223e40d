// SPDX-License-Identifier: GPL-2.0

//! The readers and the writers of a pipe, and who wakes whom.
//!
//! Whoever changes the slots does so by a `cmpxchg`, which is a full barrier, and then looks for
//! waiters. A waiter joins the queue, passes a full barrier, and then looks at the slots. At least one
//! sees the other, so no wake-up is lost, and none is paid for when nobody waits.
//!
//! As on Linux, a write wakes one reader if the pipe was empty, and a read one writer if it was full.
//! That task passes the wake-up on when its call ends, if there is something left for the next.
//!
//! # Batches
//!
//! A side that makes many large calls may defer that wake-up until half of the slots are ready for the other. It does
//! so only while the pipe's timer runs, which delivers deferred wake-ups every `batch_us`. The side that
//! waits starts the timer, so that its interrupts fall on the CPU that has time for them.

mod hints;
mod side;

pub(crate) use self::side::Role;

use self::{hints::Hints, side::Side};
use super::policy::{self, Call, Spin, Streak, STREAMING_CALL};
use crate::platform::{
    params, prelude::*, smp_mb, task, time, AtomicUsize, Band, TimerCallback, WaitChannel,
    WaitQueue, WithTimer,
};

/// The states of the timer. Whenever it is `RUNNING`, there is a tick to come.
const STOPPED: usize = 0;
const WANTED: usize = 1;
const RUNNING: usize = 2;

#[pin_data]
#[repr(C)]
pub(super) struct Sides {
    /// First, where a pipe starts on a cache line. Aligning them instead would pad the pipe past 1 KiB.
    hints: [Hints; 2],
    #[pin]
    pub(super) readers: Side,
    #[pin]
    pub(super) writers: Side,
    /// For the writer that has set `RESERVED` or `LENT`, which goes before all others, and for writers
    /// that wait for `RESERVED` to be cleared.
    #[pin]
    pub(super) first_writer: WaitQueue,
    /// Like `pipe->poll_usage`, but only for `EPOLLET` and `EPOLLEXCLUSIVE`: every write must wake them.
    pub(super) poll_usage: AtomicUsize,
    timer: AtomicUsize,
}

impl Sides {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            readers <- Side::new(WaitChannel::Data),
            writers <- Side::new(WaitChannel::Room),
            first_writer <- WaitQueue::new(WaitChannel::Room),
            poll_usage: AtomicUsize::new(0),
            timer: AtomicUsize::new(STOPPED),
            hints: Default::default(),
        })
    }

    #[inline(always)]
    pub(super) fn of(&self, role: Role) -> &Side {
        match role {
            Role::Reader => &self.readers,
            Role::Writer => &self.writers,
        }
    }

    #[inline(always)]
    pub(super) fn hints(&self, role: Role) -> &Hints {
        &self.hints[role as usize]
    }

    pub(super) fn wake_all(&self) {
        smp_mb();
        for queue in [&self.first_writer, &self.readers.queue, &self.writers.queue] {
            if queue.is_active() {
                queue.wake_all();
            }
        }
        self.readers.fasync.send(Band::In);
        self.writers.fasync.send(Band::Out);
    }

    /// The queue of whoever is next in `role`.
    #[inline(always)]
    fn next(&self, role: Role) -> &WaitQueue {
        match role == Role::Writer && self.first_writer.is_active() {
            true => &self.first_writer,
            false => &self.of(role).queue,
        }
    }

    /// Wakes the next in `role`, if any waits. The caller has passed a full barrier.
    #[inline(always)]
    pub(super) fn wake(&self, role: Role, how: fn(&WaitQueue)) {
        if self.next(role).is_active() {
            self.wake_next(role, how);
        }
    }

    #[inline(never)]
    fn wake_next(&self, role: Role, how: fn(&WaitQueue)) {
        let (side, hints) = (self.of(role), self.hints(role));
        side.is_deferred.store(0);
        if side.asleep() == 0 || !side.cpu.is_remote() {
            return how(self.next(role));
        }
        // From these, a sleeper on another CPU learns whether it would have done better to spin.
        let start_ns = time::local_clock();
        hints.woken_ns.set(start_ns);
        how(self.next(role));
        let wake_ns = time::local_clock().wrapping_sub(start_ns);
        let cost_ns = Spin::cost_after(hints.sleep_cost_ns.get(), wake_ns);
        hints.sleep_cost_ns.set(cost_ns);
    }

    /// Follows a read or write by the other side. It wakes `role` if Linux `would_wake` it, or if an
    /// earlier call has deferred that. Says whether it has deferred the wake-up instead.
    #[inline(always)]
    pub(super) fn notify(&self, role: Role, would_wake: bool, may_defer: bool) -> bool {
        if self.next(role).is_active() && (would_wake || self.of(role).is_deferred.load() != 0) {
            self.of(role.other()).cpu.update();
            if may_defer && self.defer(role) {
                return true;
            }
            self.wake_next(role, WaitQueue::wake_one_sync);
        }
        false
    }

    /// Leaves the wake-up of `role` to a later call or to the timer. Says whether it could.
    fn defer(&self, role: Role) -> bool {
        let (side, timer) = (self.of(role), self.timer.load());
        // Of several sleepers, each would have had work by now.
        if side.asleep() > 1 {
            return false;
        }
        if timer == STOPPED {
            self.timer.store(WANTED);
        }
        if timer != RUNNING || side.is_deferred.load() != 0 {
            return timer == RUNNING;
        }
        side.is_deferred.store(1);
        // Either the last tick sees that, or we see that the timer has stopped.
        smp_mb();
        self.timer.load() == RUNNING
    }

    /// Notes a whole call of `len` bytes by `role`, and says whether its stream is one to batch in a pipe of `slots`.
    #[inline(always)]
    pub(super) fn note_call(
        &self,
        role: Role,
        streak: &mut Streak,
        len: usize,
        has_waited: bool,
        slots: usize,
    ) -> bool {
        if len < STREAMING_CALL {
            streak.end();
            return false;
        }
        // While there is nobody to wake, a call need not be counted.
        let matters =
            has_waited || self.timer.load() == RUNNING || self.next(role.other()).is_active();
        matters && self.extend_streak(role, streak, len, has_waited, slots)
    }

    #[inline(never)]
    fn extend_streak(
        &self,
        role: Role,
        streak: &mut Streak,
        len: usize,
        has_waited: bool,
        slots: usize,
    ) -> bool {
        let (went_quiet, batch_us) = (&self.hints(role).went_quiet, params::batch_us());
        let call = Call {
            len,
            context_switches: task::context_switches(),
            has_waited,
            went_quiet: went_quiet.get() != 0,
        };
        if call.went_quiet {
            went_quiet.set(0);
        }
        if !streak.extend(call) || batch_us == 0 {
            return false;
        }
        let (called_ns, now_ns) = (&self.hints(role).called_ns, time::local_clock());
        let quiet_ns = now_ns.wrapping_sub(called_ns.get());
        called_ns.set(now_ns);
        let cost_ns = match self.of(role.other()).cpu.is_remote() {
            true => self.hints(role.other()).sleep_cost_ns.get(),
            false => 0,
        };
        policy::is_dense(quiet_ns, batch_us) && policy::outlasts_wake_up(quiet_ns, slots, cost_ns)
    }

    /// Starts the timer if the other side wants it. For a call that has emptied the pipe, or filled it.
    #[inline(always)]
    pub(super) fn start_timer_if_wanted(this: &WithTimer<Self>) {
        if this.timer.load() == WANTED {
            Self::start_timer(this);
        }
    }

    #[cold]
    fn start_timer(this: &WithTimer<Self>) {
        if let Ok(timer) = this.timer() {
            this.timer.store(RUNNING);
            timer.start(params::batch_us());
        }
    }

    /// Delivers the deferred wake-up of `role`, if there is one.
    fn deliver(&self, role: Role) {
        if self.of(role).is_deferred.load() == 0 {
            return;
        }
        self.of(role).is_deferred.store(0);
        // Either a call that defers another sees that, or the task that is woken sees its work.
        smp_mb();
        self.next(role).wake_one();
    }
}

impl TimerCallback for Sides {
    /// It goes on while it finds a wake-up deferred by a side that is still calling.
    fn expire(&self) -> Option<usize> {
        let (now_ns, batch_us) = (time::local_clock(), params::batch_us());
        let mut goes_on = false;
        for role in [Role::Reader, Role::Writer] {
            if self.of(role.other()).is_deferred.load() != 0 {
                let quiet_ns = now_ns.wrapping_sub(self.hints(role).called_ns.get());
                let is_dense = batch_us != 0 && policy::is_dense(quiet_ns, batch_us);
                self.hints(role).went_quiet.set((!is_dense).into());
                goes_on |= is_dense;
                // Last, since the task that it wakes may answer at once, and so bring on this side's next call.
                self.deliver(role.other());
            }
        }
        if goes_on {
            return Some(batch_us);
        }
        self.timer.store(STOPPED);
        smp_mb();
        self.deliver(Role::Reader);
        self.deliver(Role::Writer);
        None
    }
}
