// SPDX-License-Identifier: GPL-2.0

//! The timer, the worker and the shrinker, which a model's own tasks play.

use super::{TimerCallback, Watched};
use std::{cell::Cell, ptr};

thread_local! {
    static WATCHED: Cell<Option<*const dyn Watched>> = Cell::default();
    /// The value whose timer is pending.
    static PENDING: Cell<Option<*const dyn TimerCallback>> = Cell::default();
}

/// # Safety
///
/// `value` must stay valid until [`unwatch`].
pub(super) unsafe fn watch(value: *const dyn Watched) {
    WATCHED.set(Some(value));
}

pub(super) fn unwatch(value: *const dyn Watched) {
    WATCHED.set(WATCHED.get().filter(|&it| !ptr::addr_eq(it, value)));
}

/// Whether a pipe has asked to be trimmed.
pub(crate) fn is_watched() -> bool {
    WATCHED.get().is_some()
}

/// Trims and shrinks that pipe.
pub(crate) fn reclaim() {
    // SAFETY: It is still watched, and a model keeps its pipe until its tasks have ended.
    unsafe { &*WATCHED.get().unwrap() }.reclaim();
}

pub(crate) struct Timer(*const dyn TimerCallback);

impl Timer {
    /// # Safety
    ///
    /// `value` must outlive the timer.
    pub(super) unsafe fn new(value: *const dyn TimerCallback) -> Self {
        Self(value)
    }

    pub(crate) fn start(&self, _us: usize) {
        PENDING.set(Some(self.0));
    }

    pub(crate) fn is_pending() -> bool {
        PENDING.get().is_some()
    }

    /// Runs the pending timer's interrupt, if there is one.
    pub(crate) fn expire() {
        // SAFETY: Its timer is alive, and a model keeps its pipe until its tasks have ended.
        let again = |&value: &*const dyn TimerCallback| unsafe { &*value }.expire().is_some();
        if let Some(value) = PENDING.take().filter(again) {
            PENDING.set(Some(value));
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        PENDING.set(None);
    }
}
