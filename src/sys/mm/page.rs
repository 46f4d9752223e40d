// SPDX-License-Identifier: GPL-2.0

//! A page that a pipe fills.

use super::iov;
use crate::sys::glue;
use core::{ops::Range, ptr::NonNull};
use kernel::{
    bindings,
    iov::{IovIterDest, IovIterSource},
    page::PAGE_SIZE,
    prelude::*,
};

/// A reference to a page, with the right to write to it. Buffers that are made of it only read it.
///
/// Only C's copy routines touch its bytes. So, as with a user's memory, copies that overlap would give
/// wrong bytes, but nothing worse.
///
/// # Invariants
///
/// It owns a reference to `page`, which was zeroed when it was allocated and is mapped at `address`.
pub(crate) struct Page {
    page: NonNull<bindings::page>,
    address: *mut c_void,
}

// SAFETY: A reference belongs to no task.
unsafe impl Send for Page {}

/// Gives zeroed pages that are charged to the current cgroup, and their address.
pub(super) fn alloc(order: u32) -> Result<(NonNull<bindings::page>, *mut c_void)> {
    let flags = bindings::GFP_KERNEL | bindings::__GFP_ZERO | bindings::__GFP_NOWARN;
    let flags = flags | glue::BSDPIPE___GFP_ACCOUNT | glue::BSDPIPE___GFP_COMP;
    // SAFETY: It has no preconditions.
    let page = NonNull::new(unsafe { bindings::alloc_pages(flags, order) }).ok_or(ENOMEM)?;
    // SAFETY: The page is ours.
    Ok((page, unsafe { glue::bsdpipe_page_address(page.as_ptr()) }))
}

impl Page {
    pub(crate) fn new() -> Result<Self> {
        alloc(0).map(|(page, address)| Self { page, address })
    }

    /// The page and its address.
    pub(super) fn as_raw(&self) -> (NonNull<bindings::page>, *mut c_void) {
        (self.page, self.address)
    }

    /// Whether every buffer that was made of it has been released, and is no longer being read.
    #[inline(always)]
    pub(crate) fn is_unique(&self) -> bool {
        // SAFETY: The page is held.
        unsafe { glue::bsdpipe_page_count_acquire(self.page.as_ptr()) == 1 }
    }

    /// The part of `range` that lies within the page.
    #[inline(always)]
    pub(super) fn part(&self, range: &Range<usize>) -> bindings::kvec {
        let end = range.end.min(PAGE_SIZE);
        let start = range.start.min(end);
        bindings::kvec {
            iov_base: self.address.wrapping_byte_add(start),
            iov_len: end - start,
        }
    }

    /// Fills `range` from `source`. Fails if that ends or faults first.
    #[inline(always)]
    pub(crate) fn copy_from_iter(
        &self,
        range: Range<usize>,
        source: &mut IovIterSource<'_>,
    ) -> Result {
        let part = self.part(&range);
        // SAFETY: Those bytes lie within the page, and `source` is a valid source.
        let copied =
            unsafe { bindings::_copy_from_iter(part.iov_base, part.iov_len, source.as_raw()) };
        (copied == range.len()).then_some(()).ok_or(EFAULT)
    }

    /// Lets `write` write `range`.
    pub(crate) fn as_dest<T>(
        &self,
        range: Range<usize>,
        write: impl FnOnce(&mut IovIterDest<'_>) -> T,
    ) -> T {
        // SAFETY: Those bytes lie within the page, which is borrowed and has no reference to them.
        unsafe { iov::kvec_dest(&[self.part(&range)], write) }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: By the invariant, this reference is ours.
        unsafe { glue::bsdpipe_put_page(self.page.as_ptr()) };
    }
}
