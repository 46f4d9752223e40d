// SPDX-License-Identifier: GPL-2.0

//! The buffers of a read or a write, wherever they are.
//!
//! The `kernel` crate's iterators copy to and from slices. A ring or a lent page changes under
//! other hands, so it must never be one.

use super::{from_ssize, glue, LandingPages, LentPages};
use core::{marker::PhantomData, ptr};
use kernel::{bindings, page::PAGE_SIZE, prelude::*, types::ScopeGuard};

const SOURCE: bool = bindings::ITER_SOURCE != 0;
const DEST: bool = bindings::ITER_DEST != 0;

/// A `struct iov_iter`.
///
/// # Invariants
///
/// `raw` is valid, and ours alone, for `'a`. So is the memory that it describes, unless that is a
/// user's. Its direction is `IS_SOURCE`. If `spliced`, it holds pages that can be referenced.
pub(crate) struct Iter<'a, const IS_SOURCE: bool> {
    raw: *mut bindings::iov_iter,
    spliced: bool,
    _memory: PhantomData<&'a mut [u8]>,
}

/// Bytes to be written.
pub(crate) type Source<'a> = Iter<'a, SOURCE>;

/// Room to read into.
pub(crate) type Dest<'a> = Iter<'a, DEST>;

impl<const IS_SOURCE: bool> Iter<'_, IS_SOURCE> {
    /// # Safety
    ///
    /// `raw` must meet the type's invariants.
    pub(super) unsafe fn from_raw(raw: *mut bindings::iov_iter) -> Self {
        Self {
            raw,
            spliced: false,
            _memory: PhantomData,
        }
    }

    /// Runs `f` on kernel memory.
    ///
    /// # Safety
    ///
    /// `parts` must describe memory that stays allocated for the call, and has no reference to it.
    pub(super) unsafe fn over<T>(
        parts: &[bindings::kvec],
        f: impl FnOnce(&mut Iter<'_, IS_SOURCE>) -> T,
    ) -> T {
        let mut raw = bindings::iov_iter::default();
        let len = parts.iter().map(|part| part.iov_len).sum();
        // SAFETY: `raw` is valid for writes, and `len` is the length of `parts` in bytes.
        unsafe {
            bindings::iov_iter_kvec(&mut raw, IS_SOURCE.into(), parts.as_ptr(), parts.len(), len)
        };
        // SAFETY: `raw` and `parts` outlive the call, and the caller vouches for the memory.
        f(&mut unsafe { Iter::from_raw(&mut raw) })
    }

    /// Runs `f` on the user's `count` vectors at `address`.
    pub(crate) fn import<T>(
        address: u64,
        count: u64,
        f: impl FnOnce(&mut Iter<'_, IS_SOURCE>) -> T,
    ) -> Result<T> {
        let (mut raw, mut one) = (bindings::iov_iter::default(), bindings::iovec::default());
        let mut allocated = &raw mut one;
        let vectors = ptr::with_exposed_provenance(address as usize);
        #[expect(clippy::as_underscore, reason = "its width differs between series")]
        let count = count as _;
        // SAFETY: `allocated` points to room for one vector, and `raw` is valid for writes. The
        // user's pointer and count are checked by the call.
        from_ssize(unsafe {
            let direction = IS_SOURCE.into();
            bindings::import_iovec(direction, vectors, count, 1, &mut allocated, &mut raw)
        })?;
        // SAFETY: `import_iovec` has left null there, or an allocation that is ours to free.
        let _free = ScopeGuard::new(|| unsafe { bindings::kfree(allocated.cast()) });
        // SAFETY: `raw` and its vectors outlive the call, and describe a user's memory.
        Ok(f(&mut unsafe { Iter::from_raw(&mut raw) }))
    }

    pub(super) fn as_raw(&mut self) -> *mut bindings::iov_iter {
        self.raw
    }

    /// A second cursor over the same memory.
    pub(super) fn duplicate(&self) -> bindings::iov_iter {
        // SAFETY: `raw` is valid by the invariant, and owns nothing that a copy would share.
        unsafe { self.raw.read() }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        // SAFETY: `raw` is valid by the invariant, and every kind of iterator has this count.
        unsafe { (*self.raw).__bindgen_anon_1.__bindgen_anon_1.as_ref().count }
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Skips `len` bytes, or all that are left.
    pub(crate) fn advance(&mut self, len: usize) {
        // SAFETY: `raw` is valid by the invariant.
        unsafe { bindings::iov_iter_advance(self.raw, len) };
    }

    /// The size of the whole pages that the next `len` bytes touch.
    pub(crate) fn footprint(&self, len: usize) -> usize {
        let mut raw = self.duplicate();
        // SAFETY: `raw` is a valid iterator, and stays one with a smaller count.
        let pages = unsafe {
            raw.__bindgen_anon_1.__bindgen_anon_1.as_mut().count = len.min(self.len());
            bindings::iov_iter_npages(&raw, c_int::MAX)
        };
        pages as usize * PAGE_SIZE
    }

    pub(super) fn is_users(&self) -> bool {
        // SAFETY: `raw` is valid by the invariant.
        unsafe { glue::bsdpipe_user_backed_iter(self.raw) }
    }
}

impl Source<'_> {
    /// Runs `f` on the pages of a Linux pipe.
    ///
    /// # Safety
    ///
    /// The caller must hold a reference to each page in `parts`, for the call.
    pub(super) unsafe fn over_pages<T>(
        parts: &[bindings::bio_vec],
        f: impl FnOnce(&mut Source<'_>) -> T,
    ) -> T {
        let mut raw = bindings::iov_iter::default();
        let len = parts.iter().map(|part| part.bv_len as usize).sum();
        // SAFETY: `raw` is valid for writes, and `len` is the length of `parts` in bytes.
        unsafe {
            bindings::iov_iter_bvec(&mut raw, SOURCE.into(), parts.as_ptr(), parts.len(), len)
        };
        // INVARIANT: `raw` and `parts` outlive the call, and the caller vouches for the pages.
        f(&mut Source {
            raw: &mut raw,
            spliced: true,
            _memory: PhantomData,
        })
    }

    /// Whether the bytes are in pages that a splice has brought.
    pub(crate) fn is_spliced(&self) -> bool {
        self.spliced
    }

    /// The bytes left in the present vector.
    pub(crate) fn contiguous_len(&self) -> usize {
        // SAFETY: `raw` is valid by the invariant.
        unsafe { bindings::iov_iter_single_seg_count(self.raw) }
    }

    /// Holds the pages under the next `len` bytes, all or none, and does not advance.
    pub(crate) fn pin(&self, len: usize) -> Result<LentPages> {
        LentPages::new(self, len)
    }
}

impl Dest<'_> {
    /// Holds the pages under the next `len` bytes, all or none, and does not advance.
    pub(crate) fn pin(&self, len: usize) -> Result<LandingPages> {
        LandingPages::new(self, len)
    }

    /// Runs `copy` so that it falls short where it would take a page fault. Does not advance.
    pub(crate) fn without_faults(&mut self, copy: impl FnOnce(&mut Dest<'_>) -> usize) -> usize {
        let mut raw = self.duplicate();
        // SAFETY: It is undone below.
        unsafe { glue::bsdpipe_pagefault_disable() };
        // SAFETY: `raw` outlives the call, and describes the memory of `self`, which is borrowed.
        let copied = copy(&mut unsafe { Dest::from_raw(&mut raw) });
        // SAFETY: It was disabled above.
        unsafe { glue::bsdpipe_pagefault_enable() };
        copied
    }

    /// Takes the page faults for writing the next `len` bytes. Gives how many proved writable.
    pub(crate) fn fault_in(&self, len: usize) -> usize {
        // SAFETY: `raw` is valid by the invariant.
        len.saturating_sub(unsafe { bindings::fault_in_iov_iter_writeable(self.raw, len) })
    }
}
