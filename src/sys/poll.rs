// SPDX-License-Identifier: GPL-2.0

//! The kernel's side of `poll`, `select` and `epoll`.

use super::WaitQueue;
use kernel::{bindings, fs::LocalFile};

/// The events of `poll`.
pub(crate) mod events {
    use crate::sys::glue;

    pub(crate) const READABLE: u32 = glue::BSDPIPE_EPOLLIN | glue::BSDPIPE_EPOLLRDNORM;
    pub(crate) const WRITABLE: u32 = glue::BSDPIPE_EPOLLOUT | glue::BSDPIPE_EPOLLWRNORM;
    pub(crate) const HUNG_UP: u32 = glue::BSDPIPE_EPOLLHUP;
    pub(crate) const ERROR: u32 = glue::BSDPIPE_EPOLLERR;
}

/// A call of `poll`, `select` or `epoll` on one file.
///
/// # Invariants
///
/// `table` is null or valid for `'a`.
pub(crate) struct Poller<'a> {
    file: &'a LocalFile,
    table: *mut bindings::poll_table,
}

impl<'a> Poller<'a> {
    /// # Safety
    ///
    /// `table` must be null or valid for `'a`. Each queue that is watched must live as long as
    /// `file` is open.
    pub(super) unsafe fn new(file: &'a LocalFile, table: *mut bindings::poll_table) -> Self {
        Self { file, table }
    }

    /// Joins `queue`, if the caller wants to, and then passes a full barrier.
    pub(crate) fn watch(&self, queue: &'a WaitQueue) {
        // SAFETY: The table is null or valid, and the queue outlives the file, which leaves it.
        unsafe { bindings::poll_wait(self.file.as_ptr(), queue.as_raw(), self.table) };
    }
}
