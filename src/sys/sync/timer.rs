// SPDX-License-Identifier: GPL-2.0

//! A value with a high-resolution timer.

use super::helper::WithHelper;
use kernel::{bindings, container_of, prelude::*, types::Opaque};

/// It is `'static`, since the timer of a value that is leaked goes on.
pub(crate) trait TimerCallback: Sync + 'static {
    /// Runs in an interrupt, so it must not sleep. Gives the microseconds until the next call, if any.
    fn expire(&self) -> Option<usize>;
}

pub(crate) type WithTimer<T> = WithHelper<T, Timer<T>>;

/// # Invariants
///
/// `raw` is initialised, and its function is [`Self::on_interrupt`]. `value` outlives this.
#[pin_data(PinnedDrop)]
pub(crate) struct Timer<T: TimerCallback> {
    value: *const T,
    #[pin]
    raw: Opaque<bindings::hrtimer>,
}

// SAFETY: A timer locks itself and belongs to no task, and `T` is `Sync`.
unsafe impl<T: TimerCallback> Send for Timer<T> {}
// SAFETY: As above.
unsafe impl<T: TimerCallback> Sync for Timer<T> {}

const RELATIVE: bindings::hrtimer_mode = bindings::hrtimer_mode_HRTIMER_MODE_REL;

impl<T: TimerCallback> WithTimer<T> {
    /// Its timer, which this allocates if need be.
    pub(crate) fn timer(&self) -> Result<&Timer<T>> {
        let clock = bindings::CLOCK_MONOTONIC as bindings::clockid_t;
        self.helper(pin_init!(Timer::<T> {
            value: &raw const **self,
            // SAFETY: The slot is valid for writes.
            raw <- Opaque::ffi_init(move |slot| unsafe {
                bindings::hrtimer_setup(slot, Some(Timer::<T>::on_interrupt), clock, RELATIVE)
            }),
        }))
    }
}

impl<T: TimerCallback> Timer<T> {
    /// Asks for [`TimerCallback::expire`] in `us` microseconds, on this CPU as a rule, in place of any earlier request.
    pub(crate) fn start(&self, us: usize) {
        let ns = us.min(u32::MAX as usize) as i64 * 1000;
        // SAFETY: `raw` is valid by the invariant, and is cancelled before `self` goes.
        unsafe { bindings::hrtimer_start_range_ns(self.raw.get(), ns, 0, RELATIVE) };
    }

    /// # Safety
    ///
    /// `raw` must be the timer of a live `Self`.
    unsafe extern "C" fn on_interrupt(raw: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: By the caller's promise.
        let this = unsafe { &*container_of!(Opaque::cast_from(raw), Self, raw) };
        // `hrtimer_forward` would race with a `start` on another CPU.
        // SAFETY: By the invariant, the value is alive.
        if let Some(us) = unsafe { &*this.value }.expire() {
            this.start(us);
        }
        // SAFETY: Zero is `HRTIMER_NORESTART`, whose name in the bindings differs between series.
        unsafe { core::mem::zeroed() }
    }
}

#[pinned_drop]
impl<T: TimerCallback> PinnedDrop for Timer<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `raw` is valid by the invariant. This also undoes a start by a call under way.
        unsafe { bindings::hrtimer_cancel(self.raw.get()) };
    }
}
