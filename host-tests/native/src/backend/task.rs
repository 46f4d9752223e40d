// SPDX-License-Identifier: GPL-2.0

//! Threads as tasks. The kernel does not say what else wants a CPU, so the model counts its own.

use rustix::thread::{futex, CpuSet};
use std::{
    cell::Cell,
    sync::{
        atomic::{AtomicU32, AtomicUsize, Ordering::*},
        Arc,
    },
    time::Duration,
};

pub(crate) use std::hint::spin_loop as cpu_relax;

#[repr(align(128))]
struct RunQueue(AtomicUsize);

/// For each CPU, the tasks that began on it and are not asleep.
static RUNNING: [RunQueue; CpuSet::MAX_CPU] =
    [const { RunQueue(AtomicUsize::new(0)) }; CpuSet::MAX_CPU];

const AWAKE: u32 = 0;
/// On a wait queue, and yet to look at its condition.
const PREPARED: u32 = 1;
const ASLEEP: u32 = 2;

#[repr(align(128))]
pub(super) struct Task {
    state: AtomicU32,
    running: &'static AtomicUsize,
}

thread_local! {
    pub(super) static CURRENT: Arc<Task> = Arc::new(Task::new());
    static SLEEPS: Cell<usize> = const { Cell::new(0) };
}

impl Task {
    fn new() -> Self {
        let running = &RUNNING[cpu() % RUNNING.len()].0;
        running.fetch_add(1, Relaxed);
        let state = AtomicU32::new(AWAKE);
        Self { state, running }
    }

    pub(super) fn prepare_to_sleep(&self) {
        self.state.store(PREPARED, Relaxed);
    }

    /// Sleeps on a futex, unless woken since [`Self::prepare_to_sleep`]. It may return early.
    pub(super) fn schedule(&self, timeout: Option<Duration>) {
        if (self
            .state
            .compare_exchange(PREPARED, ASLEEP, Acquire, Acquire))
        .is_ok()
        {
            self.running.fetch_sub(1, Relaxed);
            SLEEPS.set(SLEEPS.get() + 1);
            let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
            let _ = futex::wait(&self.state, futex::Flags::PRIVATE, ASLEEP, timeout.as_ref());
            self.set_awake();
        }
    }

    /// Says whether it was asleep.
    fn set_awake(&self) -> bool {
        let was_asleep = self.state.swap(AWAKE, AcqRel) == ASLEEP;
        if was_asleep {
            self.running.fetch_add(1, Relaxed);
        }
        was_asleep
    }

    pub(super) fn wake(&self) {
        if self.set_awake() {
            let _ = futex::wake(&self.state, futex::Flags::PRIVATE, 1);
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.running.fetch_sub(1, Relaxed);
    }
}

pub(crate) fn cpu() -> usize {
    // SAFETY: It has no preconditions.
    unsafe { libc::sched_getcpu() as usize }
}

pub(crate) fn may_spin() -> bool {
    CURRENT.with(|task| task.running.load(Relaxed) == 1)
}

/// Only the sleeps in modelled pipes: asking the host would cost a system call that the module saves.
pub(crate) fn context_switches() -> [usize; 2] {
    [SLEEPS.get(), 0]
}

pub(crate) fn note_wait() {
    SLEEPS.set(SLEEPS.get() + 1);
}

pub(crate) fn signal_pending() -> bool {
    false
}

pub(crate) use {super::capabilities::*, signal_pending as fatal_signal_pending};
