// SPDX-License-Identifier: GPL-2.0

//! A value that gives memory back: after a while, by delayed work, and at once, by the shrinker.

use super::{memory::MemCgroup, shrinker::Item};
use crate::sys::{
    glue,
    sync::{new_mutex, Mutex, WithHelper},
    time,
};
use kernel::{bindings, container_of, prelude::*, types::Opaque};

/// It is `'static`, since a value that is leaked stays on the shrinker's list.
///
/// Both calls may come in the midst of any allocation, so they must not wait for a lock or for memory.
pub(crate) trait Reclaim: Sync + 'static {
    /// How long after [`Reclaimable::enable_reclaim`] the value is trimmed.
    const DELAY_MS: usize;

    /// Gives back what has not been used lately, and says whether to be called again.
    fn trim(&self) -> bool;

    /// Gives back all that it can.
    fn shrink(&self);
}

pub(crate) type Reclaimable<T> = WithHelper<T, Reclaimer<T>>;

/// # Invariants
///
/// `work` is initialised, and its function is [`Self::run`]. `value` outlives this.
#[pin_data(PinnedDrop)]
pub(crate) struct Reclaimer<T: Reclaim> {
    value: *const T,
    #[pin]
    work: Opaque<bindings::delayed_work>,
    #[pin]
    item: Mutex<Option<Item>>,
}

// SAFETY: A work item locks itself and belongs to no task, and `T` is `Sync`.
unsafe impl<T: Reclaim> Send for Reclaimer<T> {}
// SAFETY: As above.
unsafe impl<T: Reclaim> Sync for Reclaimer<T> {}

impl<T: Reclaim> Reclaimable<T> {
    /// Asks for [`Reclaim::trim`], unless that is pending, and for [`Reclaim::shrink`] whenever the
    /// machine or the current cgroup is short of memory.
    pub(crate) fn enable_reclaim(&self) -> Result {
        let reclaimer = self.helper(pin_init!(Reclaimer::<T> {
            value: &raw const **self,
            // SAFETY: The slot is valid for writes.
            work <- Opaque::ffi_init(|slot| unsafe {
                glue::bsdpipe_init_delayed_work(slot, Some(Reclaimer::<T>::run))
            }),
            item <- new_mutex!(None, c"Reclaimer::item"),
        }))?;
        let (cgroup, mut item) = (MemCgroup::current(), reclaimer.item.lock());
        if item.as_ref().is_none_or(|item| *item.cgroup() != cgroup) {
            let value = reclaimer.value.cast();
            // SAFETY: The value is pinned and `Sync`, and it outlives the item.
            *item = Some(unsafe { Item::new(cgroup, Reclaimer::<T>::shrink, value) }?);
        }
        reclaimer.schedule();
        Ok(())
    }
}

impl<T: Reclaim> Reclaimer<T> {
    fn schedule(&self) {
        // SAFETY: `work` is valid by the invariant, and the drop disables it.
        unsafe { time::queue_delayed_work(self.work.get(), T::DELAY_MS) };
    }

    /// # Safety
    ///
    /// `value` must point to a live `T`.
    unsafe fn shrink(value: *const ()) {
        // SAFETY: By the caller's promise.
        unsafe { &*value.cast::<T>() }.shrink();
    }

    /// # Safety
    ///
    /// `work` must be the work item of a live `Self`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: By the caller's promise, it is inside a `delayed_work` that is inside a `Self`.
        let this = unsafe {
            let delayed = container_of!(work, bindings::delayed_work, work);
            &*container_of!(Opaque::cast_from(delayed), Self, work)
        };
        // SAFETY: By the invariant, the value is alive.
        if unsafe { &*this.value }.trim() {
            this.schedule();
        }
    }
}

#[pinned_drop]
impl<T: Reclaim> PinnedDrop for Reclaimer<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `work` is valid by the invariant. Once disabled, it cannot queue itself again.
        unsafe { bindings::disable_delayed_work_sync(self.work.get()) };
    }
}
