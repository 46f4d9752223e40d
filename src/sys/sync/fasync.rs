// SPDX-License-Identifier: GPL-2.0

//! `SIGIO`, for files with `O_ASYNC`.

use core::ptr;
use kernel::{bindings, error::to_result, prelude::*, types::Opaque};

/// What a `SIGIO` announces.
#[derive(Clone, Copy)]
pub(crate) enum Band {
    In = bindings::POLL_IN as isize,
    Out = bindings::POLL_OUT as isize,
}

/// The files that want `SIGIO` for one kind of event.
///
/// # Invariants
///
/// It is null, or a list of open files that only `fasync_helper` changes.
pub(crate) struct FasyncList(Opaque<*mut bindings::fasync_struct>);

// SAFETY: The list has its own locks, and belongs to no task.
unsafe impl Send for FasyncList {}
// SAFETY: As above.
unsafe impl Sync for FasyncList {}

impl FasyncList {
    pub(crate) fn new() -> Self {
        Self(Opaque::new(ptr::null_mut()))
    }

    /// Adds `file` under the descriptor `fd`, or with none removes it, which cannot fail.
    ///
    /// # Safety
    ///
    /// `file` must be valid. Once added, it must be removed before it or the list is freed.
    pub(in crate::sys) unsafe fn update(
        &self,
        file: *mut bindings::file,
        fd: Option<c_int>,
    ) -> Result {
        let (on, fd) = (fd.is_some().into(), fd.unwrap_or(-1));
        // SAFETY: The file is valid by the caller's promise, and the list by the invariant.
        to_result(unsafe { bindings::fasync_helper(fd, file, on, self.0.get()) })
    }

    /// `kill_fasync`.
    #[inline(always)]
    pub(crate) fn send(&self, band: Band) {
        // SAFETY: The pointer is valid, and `kill_fasync` starts with the same unlocked read.
        if !unsafe { self.0.get().read_volatile() }.is_null() {
            // SAFETY: The list is valid by the invariant.
            unsafe { bindings::kill_fasync(self.0.get(), bindings::SIGIO as c_int, band as c_int) };
        }
    }
}
