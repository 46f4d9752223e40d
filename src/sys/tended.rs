// SPDX-License-Identifier: GPL-2.0

//! A value that a worker looks after, without keeping it alive.

use super::{clock, glue};
use core::ops::Deref;
use kernel::{bindings, container_of, prelude::*, types::Opaque};

/// Housekeeping that can wait.
pub(crate) trait Tend: Sync {
    /// How long after a request it is done.
    const PERIOD_MS: usize;

    /// Does it, and says whether it is wanted again.
    fn tend(&self) -> bool;
}

/// A `T` with the work item that tends it.
///
/// # Invariants
///
/// `work` is initialised, and its function is [`Self::on_work`].
#[pin_data(PinnedDrop)]
pub(crate) struct Tended<T: Tend> {
    #[pin]
    value: T,
    #[pin]
    work: Opaque<bindings::delayed_work>,
}

// SAFETY: A work item locks itself, and belongs to no task.
unsafe impl<T: Tend + Send> Send for Tended<T> {}
// SAFETY: As above, and `T` is `Sync`.
unsafe impl<T: Tend> Sync for Tended<T> {}

impl<T: Tend> Tended<T> {
    pub(crate) fn new(value: impl PinInit<T, Error>) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            value <- value,
            // SAFETY: The slot is valid for writes.
            work <- Opaque::ffi_init(|slot| unsafe {
                glue::bsdpipe_init_delayed_work(slot, Some(Self::on_work))
            }),
        })
    }

    /// Asks for [`Tend::tend`], unless a request is waiting already.
    pub(crate) fn tend_later(&self) {
        let any_cpu = bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int;
        let delay = clock::ticks_in(T::PERIOD_MS);
        // SAFETY: The system's queue is always there. `work` is valid by the invariant, and is
        // stopped before `self` goes.
        unsafe {
            bindings::queue_delayed_work_on(
                any_cpu,
                bindings::system_dfl_wq,
                self.work.get(),
                delay,
            )
        };
    }

    /// # Safety
    ///
    /// `work` must be the work item of a live `Self`.
    unsafe extern "C" fn on_work(work: *mut bindings::work_struct) {
        // SAFETY: By the caller's promise, it is inside a `delayed_work` that is inside a `Self`.
        let this = unsafe {
            let delayed = container_of!(work, bindings::delayed_work, work);
            &*container_of!(Opaque::cast_from(delayed), Self, work)
        };
        if this.value.tend() {
            this.tend_later();
        }
    }
}

impl<T: Tend> Deref for Tended<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[pinned_drop]
impl<T: Tend> PinnedDrop for Tended<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `work` is valid by the invariant. Once disabled, it cannot queue itself again.
        unsafe { bindings::disable_delayed_work_sync(self.work.get()) };
    }
}
