// SPDX-License-Identifier: GPL-2.0

//! A mutex that a fatal signal can interrupt the wait for, which the `kernel` crate's cannot.

use crate::sys::{atomic::AtomicUsize, glue, Static};
use core::{
    cell::UnsafeCell,
    ops::{Deref, DerefMut},
};
use kernel::{
    bindings,
    prelude::*,
    sync::LockClassKey,
    time::{delay::fsleep, Delta},
    types::{NotThreadSafe, Opaque},
};

/// Initialises a [`Mutex`] in a lock class of its own.
macro_rules! new_mutex {
    ($value:expr, $name:literal) => {
        $crate::sys::sync::Mutex::new($value, $name, kernel::static_lock_class!())
    };
}
pub(crate) use new_mutex;

/// # Invariants
///
/// `raw` is initialised, and `value` is only reached by the task that holds it.
#[pin_data]
#[repr(C)]
pub(crate) struct Mutex<T> {
    #[pin]
    raw: Opaque<bindings::mutex>,
    value: UnsafeCell<T>,
}

// SAFETY: A mutex that nobody holds belongs to no task.
unsafe impl<T: Send> Send for Mutex<T> {}
// SAFETY: By the invariant, one task at a time has the value.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub(crate) fn new(
        value: T,
        name: &'static CStr,
        class: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self> {
        let (name, class) = (name.as_char_ptr(), class.as_ptr());
        pin_init!(Self {
            // SAFETY: The slot is valid for writes, and the name and the class are static.
            raw <- Opaque::ffi_init(move |slot| unsafe { bindings::__mutex_init(slot, name, class) }),
            value: UnsafeCell::new(value),
        })
    }

    /// For a lock under which nothing waits for a user.
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        // SAFETY: `raw` is valid by the invariant.
        unsafe { bindings::mutex_lock(self.raw.get()) };
        Guard(self, NotThreadSafe)
    }

    /// Fails with `EINTR` if the task is being killed.
    #[inline(always)]
    pub(crate) fn lock_killable(&self) -> Result<Guard<'_, T>> {
        self.lock_killable_nested(false)
    }

    /// The same, for a task that may already hold one other mutex of its class, if it is `nested`.
    #[inline(always)]
    pub(crate) fn lock_killable_nested(&self, nested: bool) -> Result<Guard<'_, T>> {
        // SAFETY: `raw` is valid by the invariant.
        match unsafe { glue::bsdpipe_mutex_lock_killable(self.raw.get(), nested.into()) } {
            0 => Ok(Guard(self, NotThreadSafe)),
            _ => Err(EINTR),
        }
    }

    #[inline(always)]
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        // SAFETY: `raw` is valid by the invariant.
        (unsafe { bindings::mutex_trylock(self.raw.get()) } != 0)
            .then(|| Guard(self, NotThreadSafe))
    }
}

/// A mutex for a `static`. Unlike the `kernel` crate's `GlobalLock`, it initialises itself at its first
/// use, so safe code cannot use it too early.
///
/// # Invariants
///
/// `state` goes from `NEW` to `CLAIMED` to `READY`. The task that claims `mutex` initialises it.
pub(crate) struct GlobalMutex<T> {
    mutex: Mutex<T>,
    class: Static<bindings::lock_class_key>,
    state: AtomicUsize,
}

const NEW: usize = 0;
const CLAIMED: usize = 1;
const READY: usize = 2;

impl<T> GlobalMutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self {
            mutex: Mutex {
                raw: Opaque::uninit(),
                value: UnsafeCell::new(value),
            },
            class: Static(Opaque::zeroed()),
            state: AtomicUsize::new(NEW),
        }
    }

    pub(crate) fn lock(&'static self) -> Guard<'static, T> {
        while self.state.load_acquire() != READY {
            if self.state.cmpxchg(NEW, CLAIMED) {
                let (raw, name) = (self.mutex.raw.get(), c"bsdpipe::global".as_char_ptr());
                // SAFETY: Only one caller gets here, none has used the mutex, and it never moves.
                unsafe { bindings::__mutex_init(raw, name, self.class.get()) };
                self.state.store_release(READY);
            } else {
                fsleep(Delta::from_micros(100));
            }
        }
        self.mutex.lock()
    }
}

/// # Invariants
///
/// This task holds the mutex.
#[must_use = "dropping the guard unlocks the mutex"]
pub(crate) struct Guard<'a, T>(&'a Mutex<T>, NotThreadSafe);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the invariant, the value is this guard's.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the invariant, the value is this guard's, which is borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: By the invariant, this task holds the mutex.
        unsafe { bindings::mutex_unlock(self.0.raw.get()) };
    }
}
