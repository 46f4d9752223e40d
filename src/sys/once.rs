// SPDX-License-Identifier: GPL-2.0

//! A box that is set once. Unlike the `kernel` crate's `SetOnce`, it is read with no call into C.

use super::AtomicUsize;
use core::{marker::PhantomData, ptr};
use kernel::prelude::*;

/// # Invariants
///
/// `address` is 0, or from then on that of a pinned `KBox<T>` which this owns.
pub(crate) struct OnceBox<T: Send + Sync> {
    address: AtomicUsize,
    _owned: PhantomData<*mut T>,
}

// SAFETY: It owns a `T`, which is `Send`.
unsafe impl<T: Send + Sync> Send for OnceBox<T> {}
// SAFETY: Any task may give it a `T` or borrow that, and `T` is `Send` and `Sync`.
unsafe impl<T: Send + Sync> Sync for OnceBox<T> {}

impl<T: Send + Sync> OnceBox<T> {
    pub(crate) fn new() -> Self {
        Self {
            address: AtomicUsize::new(0),
            _owned: PhantomData,
        }
    }

    #[inline(always)]
    fn get(&self) -> Option<&T> {
        // SAFETY: By the invariant it is null or valid, and the load is ordered after its making.
        unsafe { ptr::with_exposed_provenance::<T>(self.address.load_acquire()).as_ref() }
    }

    /// Makes the value, charged to the current cgroup, unless there is one or another task is first.
    pub(crate) fn get_or_init(&self, value: impl PinInit<T, Error>) -> Result<&T> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let value = KBox::pin_init(value, GFP_KERNEL_ACCOUNT)?;
        // SAFETY: It stays in its allocation until it is dropped there.
        let raw = KBox::into_raw(unsafe { Pin::into_inner_unchecked(value) });
        if !self.address.cmpxchg(0, raw.expose_provenance()) {
            // SAFETY: It came from `into_raw`, and nobody else has seen it.
            drop(unsafe { KBox::from_raw(raw) });
        }
        self.get().ok_or(ENOMEM)
    }
}

impl<T: Send + Sync> Drop for OnceBox<T> {
    fn drop(&mut self) {
        let raw = ptr::with_exposed_provenance_mut::<T>(self.address.load());
        if !raw.is_null() {
            // SAFETY: By the invariant, this box is ours.
            drop(unsafe { KBox::from_raw(raw) });
        }
    }
}
