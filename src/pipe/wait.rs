// SPDX-License-Identifier: GPL-2.0

//! Waiting: spin or sleep. `wake.rs` is the other half, and says why no wake-up is lost.

use super::{
    policy::SETTLE_MS,
    slots::{self, Consumer, LENT, RESERVED, WRITING},
    state::Pipe,
    wake::{Role, Sides},
};
use crate::platform::{params, prelude::*, smp_mb, task, time, Awaited, Event, Sleep, WaitQueue};

/// One call's waits. Passes on, when dropped, any wake-up that they used up.
pub(super) struct Waiter<'a> {
    pipe: &'a Pipe,
    role: Role,
    /// It has waited, or has kept others out. So it wakes the next waiter when it ends, as
    /// `wake_next_writer` does in `anon_pipe_write`.
    pub(super) has_waited: bool,
    /// Set if it has let sleepers go first: the number of sleeps that had ended by then.
    behind: Option<usize>,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(pipe: &'a Pipe, role: Role) -> Self {
        Self {
            pipe,
            role,
            has_waited: false,
            behind: None,
        }
    }

    /// Waits, if allowed, until there is data. Gives `false` at the end of the stream.
    #[inline(always)]
    pub(super) fn until_data(&mut self, wait: bool) -> Result<bool> {
        let pipe = self.pipe;
        let ready = || pipe.is_readable() || !pipe.has(Role::Writer);
        loop {
            // In this order, the end is never seen without the data that came before it.
            let (is_closed, state) = (!pipe.has(Role::Writer), pipe.slots.state());
            if slots::has_data(state) || is_closed {
                return Ok(slots::has_data(state));
            }
            // This may be the wait for the answer to a request, so the task's writes must stop deferring.
            task::note_wait();
            if wait {
                self.has_waited = true;
                let queue = &pipe.sides.readers.queue;
                spin_or_sleep(pipe, Awaited::Data, queue, Sleep::Exclusive, ready)?;
            } else if state.has(WRITING) {
                drop(pipe.lock_producer_slow(false)?);
            } else {
                return Err(EAGAIN);
            }
        }
    }

    /// Says whether this call must queue behind those that are asleep. One that has waited never does.
    pub(super) fn give_way(&mut self) -> bool {
        let side = self.pipe.sides.of(self.role);
        let sleeps_ended = side.sleeps_ended();
        self.behind =
            (!self.has_waited && side.asleep_after(sleeps_ended) != 0).then_some(sleeps_ended);
        self.behind.is_some()
    }

    /// Waits once for a free slot, or until there is no reader. A write that `is_first` is half done.
    #[inline(never)]
    pub(super) fn until_room(&mut self, is_first: bool) -> Result {
        if task::signal_pending() {
            return Err(ERESTARTSYS);
        }
        self.has_waited = true;
        let (pipe, behind) = (self.pipe, self.behind.take());
        let (queue, how) = match is_first {
            true => (&pipe.sides.first_writer, Sleep::Interruptible),
            false => (&pipe.sides.writers.queue, Sleep::Exclusive),
        };
        let has_room = || match is_first {
            true => !pipe.is_full(pipe.slots.state()),
            false => pipe.has_room_for_any() && behind != Some(pipe.sides.writers.sleeps_ended()),
        };
        let ready = || has_room() || !pipe.has(Role::Reader);
        spin_or_sleep(pipe, Awaited::Room, queue, how, ready)
    }

    /// Waits, for at most [`SETTLE_MS`], until the write that has set [`RESERVED`] has ended or has filled
    /// the pipe. Says whether the caller should try again.
    ///
    /// A slot may be free, and reserved by a write that is about to run. What that leaves is not known
    /// until it has, so even a non-blocking call waits for it, as Linux's would for the pipe's mutex.
    #[inline(never)]
    pub(super) fn wait_for_reservation(&mut self) -> bool {
        let (pipe, queue) = (self.pipe, &self.pipe.sides.first_writer);
        let state = pipe.slots.state();
        if self.behind.is_some() || pipe.is_full(state) && state.has(RESERVED) {
            return false;
        }
        let is_settled = || {
            let state = pipe.slots.state();
            !state.has(RESERVED) || pipe.is_full(state) || !pipe.has(Role::Reader)
        };
        let (start, limit) = (time::jiffies(), time::msecs_to_jiffies(SETTLE_MS));
        while !is_settled() {
            self.has_waited = true;
            // Its wake-up may have been deferred.
            if pipe.sides.writers.is_deferred.load() != 0 {
                pipe.sides.wake(Role::Writer, WaitQueue::wake_one);
            }
            let how = Sleep::Until(start.wrapping_add(limit));
            if time::jiffies_since(start) >= limit || queue.sleep(how, is_settled).is_err() {
                return false;
            }
        }
        true
    }

    #[inline(never)]
    fn pass_on(&self) {
        let (pipe, queue) = (self.pipe, &self.pipe.sides.of(self.role).queue);
        // For a writer that has given way to this one: either it sees our sleep end, or we see it.
        smp_mb();
        let is_ready = || match self.role {
            Role::Reader => pipe.is_readable(),
            Role::Writer => pipe.has_room_for_any(),
        };
        if queue.is_active() && is_ready() {
            queue.wake_one_sync();
        }
    }
}

impl Drop for Waiter<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.has_waited {
            self.pass_on();
        }
    }
}

/// Waits, if allowed, until there is data, and leaves it there. Gives `false` at the end.
pub(crate) fn wait_for_data(pipe: &Pipe, wait: bool) -> Result<bool> {
    Waiter::new(pipe, Role::Reader).until_data(wait)
}

/// Waits, if allowed, until a slot is free. Fails with `EPIPE` if there is no reader.
pub(crate) fn wait_for_room(pipe: &Pipe, wait: bool) -> Result {
    let mut waiter = Waiter::new(pipe, Role::Writer);
    while pipe.has(Role::Reader) {
        if pipe.slots.state().has(LENT) {
            drop(pipe.lock_producer_slow(false)?);
        }
        match wait {
            _ if pipe.has_room_for_any() => return Ok(()),
            true => waiter.until_room(false)?,
            false if pipe.is_writable() && waiter.wait_for_reservation() => {}
            false => return Err(EAGAIN),
        }
    }
    Err(EPIPE)
}

/// Waits for the call that is filling the pipe to publish another piece, or to end, and looks again.
#[inline(never)]
pub(super) fn wait_for_piece(pipe: &Pipe, consumer: &mut Consumer<'_>) -> Result {
    let (seen, max_ns) = (consumer.state(), params::spin_ns());
    let ready = || pipe.slots.state() != seen;
    if pipe.sides.writers.cpu.is_remote()
        && spin(pipe, Awaited::Piece, time::local_clock(), max_ns, ready).0
    {
        consumer.refresh();
        return Ok(());
    }
    wait_for_write(pipe, consumer)
}

/// Waits for the current writer by taking the producer's lock, which also recalls a loan, and loads the
/// state again. Under `PREEMPT_RT` this boosts that writer.
pub(super) fn wait_for_write(pipe: &Pipe, consumer: &mut Consumer<'_>) -> Result {
    let awaited = Awaited::Piece;
    pipe.trace(Event::Sleep { awaited });
    let _producer = pipe.lock_producer_slow(false)?;
    consumer.refresh();
    Ok(())
}

fn role_of(awaited: Awaited) -> Role {
    match awaited {
        Awaited::Data | Awaited::Piece => Role::Reader,
        Awaited::Room | Awaited::Loan => Role::Writer,
    }
}

/// Spins until `ready` while that saves CPU time, and else sleeps once.
#[inline(never)]
pub(super) fn spin_or_sleep(
    pipe: &Pipe,
    awaited: Awaited,
    queue: &WaitQueue,
    how: Sleep,
    ready: impl Fn() -> bool,
) -> Result {
    let (sides, role) = (&pipe.sides, role_of(awaited));
    let (us, hints, waits) = (sides.of(role), sides.hints(role), pipe.waits(role));
    let sleep = || {
        Sides::start_timer_if_wanted(sides);
        pipe.trace(Event::Sleep { awaited });
        us.sleep(waits, queue, how, &ready)
    };
    us.cpu.update();
    // A task that spins would always be served before those that sleep or poll.
    let would_jump_queue = how == Sleep::Exclusive && (us.asleep() != 0 || queue.is_active());
    if !sides.of(role.other()).cpu.is_remote() || would_jump_queue {
        return sleep();
    }

    let (mut account, cost_ns) = (hints.spin(), hints.sleep_cost_ns.get());
    let start_ns = time::local_clock();
    let (came, spun_ns) = spin(pipe, awaited, start_ns, account.limit_ns(cost_ns), &ready);
    account = account.after_spin(spun_ns, came, cost_ns);
    let result = if came { Ok(()) } else { sleep() };
    let waited_ns = hints.woken_ns.get().wrapping_sub(start_ns);
    if !came && waited_ns as isize >= 0 {
        account = account.after_sleep(waited_ns, cost_ns);
    }
    hints.set_spin(account);
    result
}

/// Spins until `ready`, for at most `limit_ns`, while nobody needs this CPU. Says whether it became
/// ready, and how much of the time counts against the [`Spin`](super::policy::Spin) account.
///
/// Time does not count while the other side is in a large copy, since Linux's caller would be spinning
/// on the pipe's mutex. But the copy from a loan is not one that Linux makes.
fn spin(
    pipe: &Pipe,
    awaited: Awaited,
    start_ns: usize,
    limit_ns: usize,
    ready: impl Fn() -> bool,
) -> (bool, usize) {
    let (role, max_ns) = (role_of(awaited), params::spin_ns());
    let is_copying = &pipe.sides.hints(role.other()).is_copying;
    let is_uncharged = || awaited != Awaited::Loan && is_copying.get() != 0;
    if max_ns == 0 || limit_ns == 0 && !is_uncharged() || !task::may_spin() {
        return (false, 0);
    }
    let (mut ns, mut counted_ns) = (0, 0);
    let came = loop {
        task::cpu_relax();
        if ready() {
            break true;
        }
        let before_ns = core::mem::replace(&mut ns, time::local_clock().wrapping_sub(start_ns));
        if !is_uncharged() {
            counted_ns = ns.saturating_sub(before_ns).saturating_add(counted_ns);
        }
        if counted_ns > limit_ns || ns >= max_ns || !task::may_spin() {
            break ready();
        }
    };
    let waits = pipe.waits(role);
    waits.spins.add(1);
    waits.spin_ns.atomic_add(ns);
    if came {
        waits.wakeups_saved.atomic_add(1);
    }
    pipe.trace(Event::Spin { awaited, ns, came });
    (came, counted_ns)
}
