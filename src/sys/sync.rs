// SPDX-License-Identifier: GPL-2.0

//! Shared words, the barrier, and a mutex that a fatal signal interrupts.

use super::glue;
use core::ptr;
use kernel::{
    bindings,
    error::to_result,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed, Release},
        barrier::smp_mb,
        Mutex, MutexGuard,
    },
};

/// A word that the pipe's correctness depends on.
#[repr(transparent)]
pub(crate) struct Word(Atomic<usize>);

impl Word {
    pub(crate) const fn new(value: usize) -> Self {
        Self(Atomic::new(value))
    }

    /// `READ_ONCE`. Unlike [`Atomic::load`], it is not a call into C.
    #[inline(always)]
    pub(crate) fn get(&self) -> usize {
        // SAFETY: The pointer is valid and aligned. In the kernel's memory model a volatile access
        // to a word is a relaxed atomic one, and no access to this word is a plain one.
        unsafe { self.0.as_ptr().read_volatile() }
    }

    /// `WRITE_ONCE`.
    #[inline(always)]
    pub(crate) fn set(&self, value: usize) {
        // SAFETY: As in `get`; and `Atomic` allows writes through a shared reference.
        unsafe { self.0.as_ptr().write_volatile(value) }
    }

    #[inline(always)]
    pub(crate) fn acquire(&self) -> usize {
        self.0.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn release(&self, value: usize) {
        self.0.store(value, Release);
    }

    /// Adds atomically, with no ordering, and gives the sum.
    pub(crate) fn add(&self, value: usize) -> usize {
        self.0.fetch_add(value, Relaxed).wrapping_add(value)
    }

    /// Subtracts atomically, with no ordering, and gives the difference.
    pub(crate) fn subtract(&self, value: usize) -> usize {
        self.0.fetch_sub(value, Relaxed).wrapping_sub(value)
    }
}

/// A word that steers the policy or feeds a counter. It may be stale, and a race may lose an update.
pub(crate) struct Hint(Word);

impl Hint {
    pub(crate) const fn new(value: usize) -> Self {
        Self(Word::new(value))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> usize {
        self.0.get()
    }

    #[inline(always)]
    pub(crate) fn set(&self, value: usize) {
        self.0.set(value);
    }

    pub(crate) fn add(&self, value: usize) {
        self.set(self.get().wrapping_add(value));
    }
}

/// Orders all earlier accesses before all later ones.
#[inline(always)]
pub(crate) fn full_barrier() {
    smp_mb(Full);
}

/// A lock whose holder may be stuck for as long as a user likes.
pub(crate) trait KillableLock<T> {
    /// Takes the lock, or fails with `EINTR` if the task is being killed.
    fn lock_killable(&self) -> Result<MutexGuard<'_, T>>;
}

impl<T> KillableLock<T> for Mutex<T> {
    #[inline(always)]
    fn lock_killable(&self) -> Result<MutexGuard<'_, T>> {
        let raw = ptr::from_ref(self).cast::<bindings::mutex>().cast_mut();
        // SAFETY: A `Mutex` is `repr(C)` and starts with its initialised `struct mutex`, in an
        // `Opaque`; `Lock::from_raw` relies on the same.
        to_result(unsafe { glue::bsdpipe_mutex_lock_killable(raw) })?;
        // SAFETY: This task has just taken the lock.
        Ok(unsafe { MutexGuard::new(self, ()) })
    }
}
