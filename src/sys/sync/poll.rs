// SPDX-License-Identifier: GPL-2.0

//! The kernel's side of `poll`, `select` and `epoll`.
//!
//! The `kernel` crate's `PollTable` takes only a `PollCondVar`, whose drop waits for an RCU grace
//! period. Here the lifetime does that work.

use super::wait::WaitQueue;
use crate::sys::glue;
use core::marker::PhantomData;
use kernel::{bindings, fs::LocalFile};

/// A call of `poll`, `select` or `epoll` on one file.
///
/// The type is invariant in `'open`, so only a queue that is borrowed for all of it can be joined.
///
/// # Invariants
///
/// `table` is null or valid for `'call`. `'open` lasts until `file` is released.
pub(crate) struct PollTable<'call, 'open> {
    file: &'call LocalFile,
    table: *mut bindings::poll_table,
    _open: PhantomData<fn(&'open ()) -> &'open ()>,
}

impl<'call, 'open> PollTable<'call, 'open> {
    /// # Safety
    ///
    /// The arguments must meet the type's invariants.
    pub(in crate::sys) unsafe fn new(
        file: &'call LocalFile,
        table: *mut bindings::poll_table,
    ) -> Self {
        Self {
            file,
            table,
            _open: PhantomData,
        }
    }

    /// Whether the caller has asked for `EPOLLET`, or for `EPOLLEXCLUSIVE`, which may have kept an
    /// earlier wake-up from it.
    pub(crate) fn wants_edges(&self) -> bool {
        let flags = glue::BSDPIPE_EPOLLET | glue::BSDPIPE_EPOLLEXCLUSIVE;
        // SAFETY: The table is valid if it is not null, and only this task uses it.
        !self.table.is_null() && unsafe { (*self.table)._key } & flags != 0
    }

    /// `poll_wait`: joins `queue`, if the caller wants to, and then passes a full barrier.
    pub(crate) fn register_wait(&self, queue: &'open WaitQueue) {
        // SAFETY: The table is null or valid. The queue lasts until the file is released, and the
        // table's entry is removed before that.
        unsafe { bindings::poll_wait(self.file.as_ptr(), queue.as_raw(), self.table) };
    }
}
