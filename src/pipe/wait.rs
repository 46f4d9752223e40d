// SPDX-License-Identifier: GPL-2.0

//! Waiting: spin or sleep. `wake.rs` is the other half, and says why no wake-up is lost.

use super::{party::Party, Pipe, Role};
use crate::{
    event::{Awaited, Event},
    ring::{self, PIPE_BUF},
    sys::{clock, params, task, Sleep},
};
use kernel::prelude::*;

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
        Ok(self.pipe.has_data() || self.find_empty(wait)?)
    }

    #[inline(never)]
    fn find_empty(&mut self, wait: bool) -> Result<bool> {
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
            pipe.wait(Awaited::Data, Sleep::InTurn, ready, ready)?;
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
        let is_broken = || !pipe.has(Role::Reader);
        // Spinning for less than a page would put both sides on the same cache lines.
        let roomy = || pipe.room() >= PIPE_BUF || is_broken();
        let ready = || pipe.fits(len) || is_broken();
        pipe.wait(Awaited::Room, Sleep::InTurn, roomy, ready)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        match self.role {
            Role::Reader if self.waited => self.pipe.pass_on_data(),
            Role::Writer if self.waited => self.pipe.pass_on_turn(),
            _ => {}
        }
    }
}

impl Pipe {
    /// The party that waits for `awaited`, and the one that it waits on.
    fn parties(&self, awaited: Awaited) -> (&Party, &Party) {
        match awaited {
            Awaited::Data | Awaited::Piece => (&self.readers, &self.writers),
            Awaited::Room | Awaited::Loan => (&self.writers, &self.readers),
        }
    }

    /// Spins until `ready`, for at most `budget_ns` from `start_ns`, while nobody needs this CPU.
    fn spin(
        &self,
        awaited: Awaited,
        start_ns: usize,
        budget_ns: usize,
        ready: impl Fn() -> bool,
    ) -> bool {
        if budget_ns == 0 || !task::may_spin() {
            return false;
        }
        self.parties(awaited).0.history.spins.add(1);
        let mut ns = 0;
        let came = loop {
            task::relax();
            if ready() {
                break true;
            }
            ns = clock::nanoseconds().wrapping_sub(start_ns);
            if ns >= budget_ns || !task::may_spin() {
                break false;
            }
        };
        self.trace(Event::Spin { awaited, ns, came });
        came
    }

    fn sleep(&self, awaited: Awaited, how: Sleep, ready: impl Fn() -> bool) -> Result {
        let us = self.parties(awaited).0;
        let queue = match awaited {
            Awaited::Loan => &self.lending.lender,
            _ => &us.queue,
        };
        self.trace(Event::Sleep { awaited });
        us.sleep(queue, how, ready)
    }

    /// Spin or sleep? Spins for `worthwhile` if that has been paying, then sleeps until `ready`.
    #[inline(never)]
    pub(super) fn wait(
        &self,
        awaited: Awaited,
        how: Sleep,
        worthwhile: impl Fn() -> bool,
        ready: impl Fn() -> bool,
    ) -> Result {
        let (us, them) = self.parties(awaited);
        let max_ns = params::spin_ns();
        if us.note_cpu() == them.cpu.get() || max_ns == 0 {
            return self.sleep(awaited, how, ready);
        }

        let (waits, start_ns) = (us.waits(), clock::nanoseconds());
        if self.spin(awaited, start_ns, waits.spin_ns(max_ns), worthwhile) {
            us.remember(waits.after_spin());
            return Ok(());
        }
        self.sleep(awaited, how, ready)?;
        let woken_ns = us.history.woken_ns.get();
        if ring::precedes(start_ns, woken_ns) {
            let wake_ns = clock::nanoseconds().wrapping_sub(woken_ns);
            us.remember(waits.after_sleep(woken_ns.wrapping_sub(start_ns), wake_ns, max_ns));
        }
        Ok(())
    }

    /// Waits for a write that is being copied right now to get past `position`, or to end.
    #[inline(never)]
    pub(super) fn wait_for_piece(&self, position: usize) -> Result {
        let producer = &self.producer;
        let ready = || producer.copying.get() == 0 || producer.head.get() != position;
        if self.writers.is_elsewhere()
            && self.spin(
                Awaited::Piece,
                clock::nanoseconds(),
                params::spin_ns(),
                ready,
            )
        {
            return Ok(());
        }
        self.sleep(Awaited::Piece, Sleep::Killably, ready)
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
}
