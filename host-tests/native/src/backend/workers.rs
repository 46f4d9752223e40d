// SPDX-License-Identifier: GPL-2.0

//! The timer, the worker and the shrinker.

use super::{Mutex, TimerCallback, Watched};
use std::{
    num::NonZero,
    ptr,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

/// A part of a pipe.
struct Part<T: ?Sized>(*const T);

// SAFETY: Threads share a pipe, so each of its parts is `Sync`.
unsafe impl<T: ?Sized> Send for Part<T> {}

static WATCHED: Mutex<Vec<Part<dyn Watched>>> = Mutex::new(Vec::new());

/// # Safety
///
/// `value` must stay valid until [`unwatch`].
pub(super) unsafe fn watch(value: *const dyn Watched) {
    unwatch(value);
    WATCHED.lock().push(Part(value));
}

pub(super) fn unwatch(value: *const dyn Watched) {
    WATCHED.lock().retain(|it| !ptr::addr_eq(it.0, value));
}

/// Trims and shrinks each pipe that has asked for it. A benchmark's streams would keep their pages.
#[cfg(test)]
pub(crate) fn reclaim() {
    for value in WATCHED.lock().iter() {
        // SAFETY: It is watched for as long as the lock is held.
        unsafe { &*value.0 }.reclaim();
    }
}

/// A thread stands for the interrupt, which costs less. It inherits the CPUs of whoever made it.
pub(crate) struct Timer(Option<(Sender<usize>, JoinHandle<()>)>);

impl Timer {
    /// # Safety
    ///
    /// `value` must outlive the timer.
    pub(super) unsafe fn new(value: *const dyn TimerCallback) -> Self {
        let (value, (starts, started)) = (Part(value), mpsc::channel());
        Self(Some((starts, thread::spawn(|| run_timer(value, started)))))
    }

    pub(crate) fn start(&self, us: usize) {
        if let Some((starts, _)) = &self.0 {
            starts.send(us).expect("a tick has panicked");
        }
    }
}

fn run_timer(value: Part<dyn TimerCallback>, started: Receiver<usize>) {
    // The module's timer has no slack. With the usual amount, ticks are only a little late.
    let _ = rustix::thread::set_current_timer_slack(NonZero::new(1));
    let mut pending = None;
    loop {
        let delay = pending.map_or(Duration::MAX, |us| Duration::from_micros(us as u64));
        pending = match started.recv_timeout(delay) {
            Ok(us) => Some(us),
            // SAFETY: The value outlives the timer, whose drop waits for this thread.
            Err(RecvTimeoutError::Timeout) => unsafe { &*value.0 }.expire(),
            Err(RecvTimeoutError::Disconnected) => return,
        };
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some((starts, thread)) = self.0.take() {
            drop(starts);
            thread.join().expect("a tick has panicked");
        }
    }
}
