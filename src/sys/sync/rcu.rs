// SPDX-License-Identifier: GPL-2.0

//! A value that is read under RCU, and replaced as a whole.

use crate::sys::atomic::AtomicUsize;
use core::{marker::PhantomData, ptr};
use kernel::{bindings, prelude::*, sync::rcu};

/// For a `static`. Its user empties it before the module goes.
///
/// # Invariants
///
/// The address is 0, or that of a `KBox<T>` which this owns.
pub(crate) struct RcuBox<T>(AtomicUsize, PhantomData<fn(T) -> T>);

impl<T: Send + Sync> RcuBox<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicUsize::new(0), PhantomData)
    }

    /// Lets `read` see the value, if there is one. It must not sleep.
    pub(crate) fn read<R>(&self, read: impl FnOnce(&T, &rcu::Guard) -> R) -> Option<R> {
        let guard = (self.0.load() != 0).then(rcu::read_lock)?;
        let value = ptr::with_exposed_provenance::<T>(self.0.load_acquire());
        // SAFETY: By the invariant it is null or valid, and `replace` waits for the guard.
        unsafe { value.as_ref() }.map(|value| read(value, &guard))
    }

    /// Waits for the readers of the old value, and drops it.
    pub(crate) fn replace(&self, value: Option<KBox<T>>) {
        let new = value.map_or(0, |value| KBox::into_raw(value).expose_provenance());
        let old = ptr::with_exposed_provenance_mut::<T>(self.0.xchg(new));
        if !old.is_null() {
            // SAFETY: It has no preconditions.
            unsafe { bindings::synchronize_rcu() };
            // SAFETY: By the invariant the box was ours, and now nobody else can see it.
            drop(unsafe { KBox::from_raw(old) });
        }
    }
}
