// SPDX-License-Identifier: GPL-2.0

//! Pages that are held in place, so that another task can copy from them or to them.
//!
//! They are reached through the kernel's direct map. Their owner may change them at any time, so
//! only C's copy routines touch them, and no reference to them is ever made.

use super::{from_ssize, glue, iter::Iter, Dest, Source};
use core::ptr;
use kernel::{bindings, page::PAGE_SIZE, prelude::*};

/// How many pages one call pins.
const BATCH: usize = 64;

/// The most spans in a set: a 2 MiB buffer in scattered pages, or as many vectors as a call has.
const MAX_SPANS: usize = 2048;

/// What keeps the pages in place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Reference,
    Pin,
    /// A pin, through which they are written.
    WritablePin,
}

/// Physically contiguous bytes.
struct Span {
    address: *mut u8,
    /// Where they start in the set, and how many there are.
    offset: u32,
    len: u32,
}

/// # Invariants
///
/// The spans follow each other from offset 0 to `len`. Each page that a span touches is held once
/// for that span, as `hold` says.
struct Pages {
    spans: KVVec<Span>,
    len: usize,
    hold: Hold,
}

// SAFETY: Pins and references belong to no task.
unsafe impl Send for Pages {}
// SAFETY: The spans do not change, and concurrent copies are harmless.
unsafe impl Sync for Pages {}

impl Pages {
    /// Holds the next `len` bytes of `iter`.
    ///
    /// # Safety
    ///
    /// For a pin, `iter` must be a user's memory, and for a writable one also a destination. For a
    /// reference, it must hold pages that can be referenced.
    unsafe fn new<const IS_SOURCE: bool>(
        iter: &Iter<'_, IS_SOURCE>,
        len: usize,
        hold: Hold,
    ) -> Result<Self> {
        if len > iter.len() || u32::try_from(len).is_err() {
            return Err(EINVAL);
        }
        let mut set = Self {
            spans: KVVec::new(),
            len: 0,
            hold,
        };
        let mut cursor = iter.duplicate();
        let mut batch = [ptr::null_mut(); BATCH];
        while set.len < len {
            if set.spans.len() > MAX_SPANS {
                return Err(E2BIG);
            }
            let (mut list, mut skip, left) = (batch.as_mut_ptr(), 0, len - set.len);
            // First, so that nothing can fail between pinning a page and recording it. The user's
            // bound on pins bounds this memory too.
            let most = BATCH.min(left.div_ceil(PAGE_SIZE) + 1);
            set.spans.reserve(most, GFP_KERNEL | __GFP_NOWARN)?;
            // SAFETY: `cursor` is a valid iterator, and `list` has room for `most` pages.
            let got = from_ssize(unsafe {
                let most = most as c_uint;
                bindings::iov_iter_extract_pages(&mut cursor, &mut list, left, most, 0, &mut skip)
            })?;
            let end = set.len + got;
            let pages = batch
                .get(..(skip + got).div_ceil(PAGE_SIZE))
                .unwrap_or(&batch);
            for &page in pages.iter().take_while(|_| got != 0) {
                let len = (PAGE_SIZE - skip).min(end - set.len);
                // SAFETY: Extraction has pinned a user's page, and the caller vouches for any other.
                unsafe { set.push(page, skip, len) };
                skip = 0;
            }
            // SAFETY: The pages are held.
            let is_anonymous = |&page| unsafe { glue::bsdpipe_page_is_anonymous(page) };
            // A file system does not expect its pages to change once it has written them back.
            if got == 0 || hold == Hold::WritablePin && !pages.iter().all(is_anonymous) {
                return Err(EFAULT);
            }
        }
        Ok(set)
    }

    /// Appends `len` bytes of `page`, from `skip`. There must be room for another span.
    ///
    /// # Safety
    ///
    /// If `hold` is a pin, the caller hands one over. If not, the page must be referenced already.
    unsafe fn push(&mut self, page: *mut bindings::page, skip: usize, len: usize) {
        if self.hold == Hold::Reference {
            // SAFETY: By the caller's promise.
            unsafe { glue::bsdpipe_get_page(page) };
        }
        // SAFETY: The page is held.
        let address = unsafe { glue::bsdpipe_page_address(page) }
            .cast::<u8>()
            .wrapping_add(skip);
        match self.spans.last_mut() {
            // Only across a page's edge, so that a span holds each of its pages once.
            Some(last) if skip == 0 && last.address.wrapping_add(last.len as usize) == address => {
                last.len += len as u32;
            }
            _ => {
                let span = Span {
                    address,
                    offset: self.len as u32,
                    len: len as u32,
                };
                let _ = self.spans.push_within_capacity(span);
            }
        }
        self.len += len;
    }

    /// The contiguous parts of `len` bytes from `offset`, or of as many as there are.
    fn parts(&self, offset: usize, len: usize) -> impl Iterator<Item = (*mut u8, usize)> + '_ {
        let end = offset.saturating_add(len);
        let first = self
            .spans
            .partition_point(|span| (span.offset + span.len) as usize <= offset);
        self.spans.iter().skip(first).map_while(move |span| {
            let from = offset.saturating_sub(span.offset as usize);
            let to = end
                .saturating_sub(span.offset as usize)
                .min(span.len as usize);
            (from < to).then(|| (span.address.wrapping_add(from), to - from))
        })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        for span in &self.spans {
            let count = (span.address.addr() % PAGE_SIZE + span.len as usize).div_ceil(PAGE_SIZE);
            // SAFETY: By the invariant, the address is in the direct map of a page that is held.
            let first = unsafe { glue::bsdpipe_virt_to_page(span.address.cast()) };
            if self.hold == Hold::Reference {
                for index in 0..count {
                    // SAFETY: Each has a reference, and contiguous pages have contiguous structures.
                    unsafe { glue::bsdpipe_put_page(first.add(index)) };
                }
            } else {
                let dirty = self.hold == Hold::WritablePin;
                // SAFETY: The pages are physically contiguous, and each has a pin.
                unsafe { bindings::unpin_user_page_range_dirty_lock(first, count, dirty) };
            }
        }
    }
}

/// The pages that a writer lends. They are only read.
pub(crate) struct LentPages(Pages);

impl LentPages {
    pub(super) fn new(source: &Source<'_>, len: usize) -> Result<Self> {
        let hold = match (source.is_users(), source.is_spliced()) {
            (true, _) => Hold::Pin,
            (_, true) => Hold::Reference,
            _ => return Err(EINVAL),
        };
        // SAFETY: The hold suits the source, by the invariant of `Source`.
        unsafe { Pages::new(source, len, hold) }.map(Self)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    /// Copies `len` bytes from `offset` to `dest`, until either ends or it faults. Gives the count.
    pub(crate) fn copy_to(&self, offset: usize, len: usize, dest: &mut Dest<'_>) -> usize {
        let mut total = 0;
        for (address, len) in self.0.parts(offset, len) {
            // SAFETY: The part lies in pages that are held, and `dest` is a valid destination.
            let copied = unsafe { bindings::_copy_to_iter(address.cast(), len, dest.as_raw()) };
            total += copied;
            if copied < len {
                break;
            }
        }
        total
    }
}

/// The pages of a reader's buffer, which are anonymous memory.
pub(crate) struct LandingPages(Pages);

impl LandingPages {
    pub(super) fn new(dest: &Dest<'_>, len: usize) -> Result<Self> {
        if !dest.is_users() {
            return Err(EINVAL);
        }
        // SAFETY: It is a user's memory, and a destination.
        unsafe { Pages::new(dest, len, Hold::WritablePin) }.map(Self)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    /// Copies `len` bytes, from `from_offset` in `from` to `offset`, or as many as both have.
    pub(crate) fn copy_from(
        &self,
        offset: usize,
        from: &LentPages,
        from_offset: usize,
        len: usize,
    ) {
        let mut done = 0;
        for (mut source, len) in from.0.parts(from_offset, len) {
            for (target, len) in self.0.parts(offset + done, len) {
                // SAFETY: Both parts lie in pages that are held, the target's for writing.
                unsafe { bindings::memmove(target.cast(), source.cast(), len) };
                source = source.wrapping_add(len);
            }
            done += len;
        }
    }
}
