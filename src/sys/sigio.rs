// SPDX-License-Identifier: GPL-2.0

//! `SIGIO`, for files with `O_ASYNC`.

use super::events;
use core::ptr;
use kernel::{bindings, error::to_result, prelude::*, types::Opaque};

/// One call of a file's `fasync` operation.
///
/// # Invariants
///
/// `file` is valid. It may be in its last close, so this is no `LocalFile`.
pub(crate) struct SigioRequest {
    file: *mut bindings::file,
    /// The descriptor that the signal names, or `None` to turn it off.
    fd: Option<c_int>,
}

impl SigioRequest {
    /// # Safety
    ///
    /// `file` must stay valid while the request lives. Its last close must take it off each list
    /// that the request is applied to, which takes one request at a time if those are two.
    pub(super) unsafe fn new(file: *mut bindings::file, fd: Option<c_int>) -> Self {
        Self { file, fd }
    }

    /// Makes it a request to turn the signal off, which cannot fail.
    pub(crate) fn retract(&mut self) {
        self.fd = None;
    }
}

/// The files that want `SIGIO` for one kind of event.
///
/// # Invariants
///
/// `list` is null, or a list that only `fasync_helper` changes.
pub(crate) struct Sigio {
    list: Opaque<*mut bindings::fasync_struct>,
    band: c_int,
}

// SAFETY: The list has its own locks, and belongs to no task.
unsafe impl Send for Sigio {}
// SAFETY: As above.
unsafe impl Sync for Sigio {}

impl Sigio {
    pub(crate) fn new(events: u32) -> Self {
        let band = if events == events::READABLE {
            bindings::POLL_IN
        } else {
            bindings::POLL_OUT
        };
        Self {
            list: Opaque::new(ptr::null_mut()),
            band: band as c_int,
        }
    }

    /// Adds the request's file, or removes it.
    pub(crate) fn apply(&self, request: &SigioRequest) -> Result {
        let (on, fd) = (request.fd.is_some().into(), request.fd.unwrap_or(-1));
        // SAFETY: The file and the list are valid, each by its invariant.
        to_result(unsafe { bindings::fasync_helper(fd, request.file, on, self.list.get()) })
    }

    #[inline(always)]
    pub(crate) fn send(&self) {
        // SAFETY: The pointer is valid, and `kill_fasync` starts with the same unlocked read.
        if !unsafe { self.list.get().read_volatile() }.is_null() {
            // SAFETY: The list is valid by the invariant.
            unsafe { bindings::kill_fasync(self.list.get(), bindings::SIGIO as c_int, self.band) };
        }
    }
}
