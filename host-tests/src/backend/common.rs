// SPDX-License-Identifier: GPL-2.0

//! The parts of `platform` that are the same under `loom` and on host threads.

use super::{prelude::*, Timer};
use crate::platform::Event;
use std::{
    ops::Deref,
    sync::{
        atomic::{self, Ordering::Relaxed},
        OnceLock,
    },
};

pub(crate) use crate::sys::queue::{Consumer, Producer, Queue, State, MAX_SLOTS};

/// Nothing may depend on these, so `loom` is not shown them.
#[derive(Default)]
pub(crate) struct RelaxedAtomic(atomic::AtomicUsize);

impl RelaxedAtomic {
    pub(crate) const fn new(value: usize) -> Self {
        Self(atomic::AtomicUsize::new(value))
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    pub(crate) fn set_if_changed(&self, value: usize) {
        if self.get() != value {
            self.set(value);
        }
    }

    pub(crate) fn atomic_add(&self, value: usize) {
        self.0.fetch_add(value, Relaxed);
    }

    pub(crate) fn add(&self, value: usize) {
        self.set(self.get().wrapping_add(value));
    }
}

macro_rules! new_mutex {
    ($value:expr, $name:literal) => {
        $crate::backend::Mutex::new($value)
    };
}
pub(crate) use new_mutex;

pub(crate) enum WaitChannel {
    Data,
    Room,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sleep {
    Interruptible,
    Exclusive,
    Until(usize),
}

pub(crate) enum Band {
    In,
    Out,
}

pub(crate) struct FasyncList;

impl FasyncList {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn send(&self, _band: Band) {}
}

pub(crate) trait Reclaim: 'static {
    const DELAY_MS: usize;

    fn trim(&self) -> bool;
    fn shrink(&self);
}

/// A [`Reclaim`] of any type.
pub(crate) trait Watched {
    /// Does what the worker does, and then what the shrinker does.
    fn reclaim(&self);
}

impl<T: Reclaim> Watched for T {
    fn reclaim(&self) {
        self.trim();
        self.shrink();
    }
}

/// The worker and the shrinker run when a test calls the back end's `reclaim`.
#[pin_data(PinnedDrop)]
pub(crate) struct Reclaimable<T: Reclaim> {
    #[pin]
    value: T,
}

impl<T: Reclaim> Reclaimable<T> {
    pub(crate) fn new(value: impl PinInit<T>) -> impl PinInit<Self> {
        pin_init!(Self { value <- value })
    }

    pub(crate) fn enable_reclaim(&self) -> Result {
        // SAFETY: The value is pinned, and its drop ends the watch.
        unsafe { super::watch(&self.value) };
        Ok(())
    }
}

#[pinned_drop]
impl<T: Reclaim> PinnedDrop for Reclaimable<T> {
    fn drop(self: Pin<&mut Self>) {
        super::unwatch(&self.value);
    }
}

impl<T: Reclaim> Deref for Reclaimable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub(crate) trait TimerCallback: 'static {
    fn expire(&self) -> Option<usize>;
}

#[pin_data]
pub(crate) struct WithTimer<T> {
    timer: OnceLock<Box<Timer>>,
    #[pin]
    value: T,
}

impl<T: TimerCallback> WithTimer<T> {
    pub(crate) fn new(value: impl PinInit<T>) -> impl PinInit<Self> {
        pin_init!(Self {
            timer: OnceLock::new(),
            value <- value,
        })
    }

    pub(crate) fn timer(&self) -> Result<&Timer> {
        // SAFETY: The value is pinned, and the timer is dropped before it.
        let new = || Box::new(unsafe { Timer::new(&self.value) });
        Ok(self.timer.get_or_init(new))
    }
}

impl<T> Deref for WithTimer<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Linux's own limits are off.
pub(crate) mod limits {
    pub(crate) struct UserSlots;

    impl UserSlots {
        pub(crate) fn current() -> Self {
            Self
        }

        pub(crate) fn account(&self, _old: usize, new: usize) -> usize {
            new
        }
    }

    pub(crate) fn user_pages() -> [usize; 2] {
        [0, 0]
    }
}

/// There is always plenty.
pub(crate) mod memory {
    pub(crate) const PAGE_SIZE: usize = 4096;

    pub(crate) fn total() -> usize {
        1 << 32
    }
}

pub(crate) fn trace(_id: usize, _event: Event) {}

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Capacity,
    Lent,
}

/// Every pipe has a user of its own.
#[derive(Default)]
pub(crate) struct Usage([atomic::AtomicUsize; 2]);

impl Usage {
    pub(crate) fn current() -> Result<Self> {
        Ok(Self::default())
    }

    pub(crate) fn account(&self, resource: Resource, old: usize, new: usize) -> usize {
        let change = new.wrapping_sub(old);
        let before = self.0[resource as usize].fetch_add(change, Relaxed);
        before.wrapping_add(change)
    }
}

/// No task has any.
pub(crate) mod capabilities {
    pub(crate) enum Capability {
        SysAdmin,
        SysResource,
    }

    pub(crate) fn capable(_capability: Capability) -> bool {
        false
    }
}

/// `iov::revert_unless`.
pub(crate) fn revert_unless(
    source: &mut super::Iter<'_>,
    copy: impl FnOnce(&mut super::Iter<'_>) -> Result<bool>,
) -> Result<bool> {
    let before = source.clone();
    let result = copy(source);
    if result != Ok(true) {
        *source = before;
    }
    result
}
