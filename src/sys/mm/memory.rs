// SPDX-License-Identifier: GPL-2.0

//! The machine's memory, and memory cgroups.

use crate::sys::glue;
use core::ptr;
use kernel::bindings;
pub(crate) use kernel::page::PAGE_SIZE;

/// The machine's RAM, in bytes.
pub(crate) fn total() -> usize {
    // SAFETY: It has no preconditions.
    let pages = unsafe { glue::bsdpipe_totalram_pages() };
    pages * PAGE_SIZE
}

/// # Invariants
///
/// It owns a reference to the cgroup, or is null if memory is not accounted.
#[derive(PartialEq, Eq)]
pub(super) struct MemCgroup(*mut bindings::mem_cgroup);

impl MemCgroup {
    /// The one that the current task's allocations are charged to.
    pub(super) fn current() -> Self {
        // SAFETY: Null stands for the current task.
        Self(unsafe { glue::bsdpipe_get_memcg(ptr::null_mut()) })
    }
}

impl Drop for MemCgroup {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it is null or this reference is ours.
        unsafe { glue::bsdpipe_put_memcg(self.0) };
    }
}
