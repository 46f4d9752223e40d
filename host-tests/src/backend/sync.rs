// SPDX-License-Identifier: GPL-2.0

//! Atomics and locks, with no more ordering than the kernel's have.

use super::{prelude::*, WORLD};
use loom::{
    sync::atomic::{self, fence, Ordering, Ordering::*},
    thread::{self, Thread},
};
use std::{
    cell::{Cell, RefCell, RefMut},
    env,
    ops::{Deref, DerefMut},
    panic::Location,
    sync::LazyLock,
};

/// `ordering`, unless `WEAKEN=file:line:column` names the caller. See `host-tests/weaken`.
#[track_caller]
fn unless_weakened(ordering: Ordering) -> Ordering {
    static SITE: LazyLock<Option<String>> = LazyLock::new(|| env::var("WEAKEN").ok());
    let caller = Location::caller();
    match &*SITE {
        Some(site) if caller.to_string().ends_with(site) => Relaxed,
        _ => ordering,
    }
}

/// Whether `loom` is shown what happens.
///
/// Not before a second task starts, so that a long prologue is cheap; nor in a panic, which would abort.
pub(super) fn is_watching() -> bool {
    WORLD.get().is_shared && !std::thread::panicking()
}

/// Its value is the sum of what `loom` has not been shown, and what it has.
#[derive(Default)]
pub(crate) struct AtomicUsize {
    unseen: Cell<usize>,
    seen: atomic::AtomicUsize,
}

impl AtomicUsize {
    pub(crate) fn new(value: usize) -> Self {
        Self {
            unseen: value.into(),
            seen: Default::default(),
        }
    }

    fn get(&self, ordering: Ordering) -> usize {
        const NEVER: usize = 1 << 63;
        let seen = if !is_watching() {
            0
        } else if WORLD.get().stale_loads {
            self.seen.load(ordering)
        } else {
            // An exchange that fails gives the newest value, and `loom` tries it at every point.
            let exchange = self.seen.compare_exchange(NEVER, NEVER, Relaxed, ordering);
            exchange.unwrap_err()
        };
        seen.wrapping_add(self.unseen.get())
    }

    fn set(&self, value: usize, ordering: Ordering) {
        match is_watching() {
            // With plain stores, `loom` would not keep to one order for each word.
            true => _ = (self.seen).swap(value.wrapping_sub(self.unseen.get()), ordering),
            false => self.unseen.set(value),
        }
    }

    /// Gives the sum.
    pub(super) fn add(&self, value: usize, ordering: Ordering) -> usize {
        if !is_watching() {
            self.unseen.set(self.unseen.get().wrapping_add(value));
            return self.unseen.get();
        }
        let seen = self.seen.fetch_add(value, ordering).wrapping_add(value);
        seen.wrapping_add(self.unseen.get())
    }

    fn exchange(&self, old: usize, new: usize, ordering: Ordering) -> bool {
        let unseen = self.unseen.get();
        if !is_watching() {
            self.unseen.set(if unseen == old { new } else { unseen });
            return unseen == old;
        }
        let (old, new) = (old.wrapping_sub(unseen), new.wrapping_sub(unseen));
        let exchange = self.seen.compare_exchange(old, new, ordering, Relaxed);
        exchange.is_ok()
    }

    pub(crate) fn load(&self) -> usize {
        self.get(Relaxed)
    }

    pub(crate) fn store(&self, value: usize) {
        self.set(value, Relaxed);
    }

    #[track_caller]
    pub(crate) fn load_acquire(&self) -> usize {
        self.get(unless_weakened(Acquire))
    }

    #[track_caller]
    pub(crate) fn store_release(&self, value: usize) {
        self.set(value, unless_weakened(Release));
    }

    /// As arm64 has it: a store with release ordering, and then a full barrier.
    #[track_caller]
    pub(crate) fn cmpxchg(&self, old: usize, new: usize) -> bool {
        let is_stored = self.exchange(old, new, unless_weakened(Release));
        if is_stored {
            smp_mb();
        }
        is_stored
    }

    pub(crate) fn add_return_relaxed(&self, value: usize) -> usize {
        self.add(value, Relaxed)
    }
}

#[track_caller]
pub(crate) fn smp_mb() {
    if is_watching() && unless_weakened(SeqCst) == SeqCst {
        fence(SeqCst);
    }
}

/// Tasks that are parked. `loom` switches only before an atomic operation, so this needs no lock.
#[derive(Default)]
pub(super) struct Parked(RefCell<Vec<Thread>>);

impl Parked {
    pub(super) fn park(&self) {
        self.0.borrow_mut().push(thread::current());
        thread::park();
    }

    pub(super) fn unpark_all(&self) {
        if is_watching() {
            self.0.take().iter().for_each(Thread::unpark);
        }
    }
}

/// `loom`'s own would make a `try_lock` wait, if another task took the lock just before it.
pub(crate) struct Mutex<T> {
    is_locked: AtomicUsize,
    waiters: Parked,
    value: RefCell<T>,
}

pub(crate) struct Guard<'a, T> {
    mutex: &'a Mutex<T>,
    value: RefMut<'a, T>,
}

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            is_locked: AtomicUsize::new(0),
            waiters: Parked::default(),
            value: value.into(),
        }
    }

    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.is_locked.exchange(0, 1, Acquire).then(|| Guard {
            mutex: self,
            value: self.value.borrow_mut(),
        })
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        loop {
            match self.try_lock() {
                Some(guard) => return guard,
                None => self.waiters.park(),
            }
        }
    }

    pub(crate) fn lock_killable(&self) -> Result<Guard<'_, T>> {
        Ok(self.lock())
    }

    pub(crate) fn lock_killable_nested(&self, _nested: bool) -> Result<Guard<'_, T>> {
        self.lock_killable()
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.mutex.is_locked.set(0, Release);
        self.mutex.waiters.unpark_all();
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
