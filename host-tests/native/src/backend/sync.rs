// SPDX-License-Identifier: GPL-2.0

//! Atomics and locks.

use super::prelude::*;
use std::sync::{
    self,
    atomic::{self, Ordering::*},
};

#[derive(Default)]
pub(crate) struct AtomicUsize(atomic::AtomicUsize);

impl AtomicUsize {
    pub(crate) fn new(value: usize) -> Self {
        Self(value.into())
    }

    pub(crate) fn load(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn store(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    pub(crate) fn load_acquire(&self) -> usize {
        self.0.load(Acquire)
    }

    pub(crate) fn store_release(&self, value: usize) {
        self.0.store(value, Release);
    }

    pub(crate) fn cmpxchg(&self, old: usize, new: usize) -> bool {
        let is_stored = self.0.compare_exchange(old, new, SeqCst, Relaxed).is_ok();
        // On x86 the instruction is a full barrier already.
        if is_stored && !cfg!(target_arch = "x86_64") {
            smp_mb();
        }
        is_stored
    }

    pub(crate) fn add_return_relaxed(&self, value: usize) -> usize {
        self.0.fetch_add(value, Relaxed).wrapping_add(value)
    }
}

pub(crate) fn smp_mb() {
    atomic::fence(SeqCst);
}

pub(crate) struct Mutex<T>(sync::Mutex<T>);

pub(crate) type Guard<'a, T> = sync::MutexGuard<'a, T>;

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.0.lock().expect("another task has panicked")
    }

    pub(crate) fn lock_killable(&self) -> Result<Guard<'_, T>> {
        Ok(self.lock())
    }

    pub(crate) fn lock_killable_nested(&self, _nested: bool) -> Result<Guard<'_, T>> {
        self.lock_killable()
    }

    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.0.try_lock().ok()
    }
}
