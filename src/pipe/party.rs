// SPDX-License-Identifier: GPL-2.0

//! What a pipe knows of its readers, and of its writers.

use super::{Alone, Pipe, Role};
use crate::{
    policy::Waits,
    sys::{clock, events, task, Hint, Sigio, Sleep, WaitQueue, Word},
};
use kernel::prelude::*;

/// The readers of a pipe, or its writers.
#[pin_data]
pub(super) struct Party {
    /// How many files are open in this role.
    pub(super) files: Word,
    /// Those that sleep or poll.
    #[pin]
    pub(super) queue: WaitQueue,
    pub(super) sigio: Sigio,
    /// How many calls are asleep.
    pub(super) asleep: Word,
    /// Where one of them last ran.
    pub(super) cpu: Hint,
    /// The other party reads all of the above at every call, and a spin must not disturb that.
    pub(super) history: Alone<History>,
}

/// What a party's waits have been like.
#[derive(Default)]
pub(super) struct History {
    /// When the other party last woke this one from another CPU.
    pub(super) woken_ns: Hint,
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

    pub(super) fn waits(&self) -> Waits {
        Waits {
            wake_ns: self.history.wake_ns.get(),
            credit: self.history.credit.get(),
        }
    }

    pub(super) fn remember(&self, waits: Waits) {
        self.history.wake_ns.set(waits.wake_ns);
        self.history.credit.set(waits.credit);
    }

    /// Sleeps once, as [`WaitQueue::sleep`] does, and counts it.
    pub(super) fn sleep(&self, queue: &WaitQueue, how: Sleep, ready: impl Fn() -> bool) -> Result {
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

impl Pipe {
    /// The queue on which a poller in `role` waits.
    pub(crate) fn queue(&self, role: Role) -> &WaitQueue {
        &self.party(role).queue
    }

    /// The files in `role` that want `SIGIO`.
    pub(crate) fn sigio(&self, role: Role) -> &Sigio {
        &self.party(role).sigio
    }
}
