// SPDX-License-Identifier: GPL-2.0

//! A value with a helper, such as a timer or a work item, that calls it from elsewhere.
//!
//! The helper does not keep the value alive, as the `kernel` crate's `HrTimer` and `DelayedWork` would.
//! Most pipes never need one, so it is allocated at its first use.

use core::{marker::PhantomPinned, ops::Deref};
use kernel::{prelude::*, sync::SetOnce};

/// # Invariants
///
/// The helper is dropped before the value.
#[pin_data(PinnedDrop)]
#[repr(C)]
pub(crate) struct WithHelper<T, H> {
    /// It comes first, and so starts on a cache line if this does.
    #[pin]
    value: T,
    helper: SetOnce<Pin<KBox<H>>>,
    #[pin]
    _pinned: PhantomPinned,
}

impl<T, H> WithHelper<T, H> {
    pub(crate) fn new(value: impl PinInit<T>) -> impl PinInit<Self> {
        pin_init!(Self {
            value <- value,
            helper: SetOnce::new(),
            _pinned: PhantomPinned,
        })
    }

    /// The helper, which `new` makes if there is none. This may fail while another task is making it.
    pub(in crate::sys) fn helper(&self, new: impl PinInit<H>) -> Result<&H> {
        if self.helper.as_ref().is_none() {
            let helper = KBox::pin_init(new, GFP_KERNEL_ACCOUNT)?;
            self.helper.populate(helper);
        }
        Ok(self.helper.as_ref().ok_or(EBUSY)?)
    }
}

#[pinned_drop]
impl<T, H> PinnedDrop for WithHelper<T, H> {
    fn drop(self: Pin<&mut Self>) {
        *self.project().helper = SetOnce::new();
    }
}

impl<T, H> Deref for WithHelper<T, H> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
