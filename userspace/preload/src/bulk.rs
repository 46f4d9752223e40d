// SPDX-License-Identifier: GPL-2.0

//! Whether the launcher asked for bulk pipes.
//!
//! It says so in the environment, since a sandbox may deny the mark. That is read once, at load
//! time: `getenv` is not safe in a signal handler, and would be a relocation in every process.

use core::ffi::c_char;
use core::sync::atomic::{AtomicBool, Ordering};

use bsdpipe_sys::BSDPIPE_BULK;

/// A list of C strings that ends in null.
pub type Strings = *const *const c_char;

/// What `bsdpipe run --bulk` sets, in `cli/src/run/kind.rs`.
const SETTING: &[u8] = b"BSDPIPE_BULK=1\0";

static IS_ASKED_FOR: AtomicBool = AtomicBool::new(false);

/// The flag to give a new pair, or 0.
pub fn flag() -> u32 {
    u32::from(IS_ASKED_FOR.load(Ordering::Relaxed)) * BSDPIPE_BULK
}

/// # Safety
///
/// `environment` is null, as after `clearenv`, or such a list.
pub unsafe fn read_from(mut environment: Strings) {
    // SAFETY: By the caller's promise, and the loop stops at the list's end.
    while let Some(&entry) = unsafe { environment.as_ref() }.filter(|entry| !entry.is_null()) {
        // SAFETY: The comparison stops at the first difference, so never passes the entry's NUL.
        let is_same = |(index, &byte)| unsafe { *entry.cast::<u8>().add(index) } == byte;
        if SETTING.iter().enumerate().all(is_same) {
            IS_ASKED_FOR.store(true, Ordering::Relaxed);
        }
        environment = environment.wrapping_add(1);
    }
}
