// SPDX-License-Identifier: GPL-2.0

//! The two ends of the module's life, at which the kernel frees it whoever still holds it.

use super::glue;
use kernel::{
    bindings,
    time::{delay::fsleep, Delta},
};

pub(super) const THIS_MODULE: *mut bindings::module = &raw mut glue::__this_module;

/// Whether the load may yet fail. Until it cannot, nothing must be opened or mounted.
pub(super) fn is_loading() -> bool {
    // SAFETY: The structure lives as long as this code. The loader changes the field, so this is a
    // `READ_ONCE`.
    let state = unsafe { (&raw const (*THIS_MODULE).state).read_volatile() };
    state == bindings::module_state_MODULE_STATE_COMING
}

/// Waits, when dropped, until nothing holds the module. It must go after every registration.
///
/// Those that it waits for are on their way out: an open that a failed load has refused, or the
/// superblock of the pairs.
pub(crate) struct Holders;

impl Drop for Holders {
    fn drop(&mut self) {
        // The loader has a reference of its own. An unload has taken away one more than there were.
        let nobody = if is_loading() { 1 } else { -1 };
        // SAFETY: The structure lives as long as this code.
        while unsafe { bindings::module_refcount(THIS_MODULE) } > nobody {
            fsleep(Delta::from_millis(1));
        }
    }
}
