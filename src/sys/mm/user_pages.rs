// SPDX-License-Identifier: GPL-2.0

//! Pages that are held in place, so that another task can copy from them.
//!
//! They are reached through the kernel's direct map. Their owner may change them at any time, so
//! only C's copy routines touch them, and no reference to them is ever made. Those routines are the
//! ones that survive a memory error in the source, where a copy from a user's address does.
//!
//! Only pages that are present are taken. A page fault could last for ever, with others held.

use super::iov;
use crate::sys::glue;
use core::ptr;
use kernel::{
    bindings,
    iov::{IovIterDest, IovIterSource},
    page::PAGE_SIZE,
    prelude::*,
};

/// How many pages one call takes.
const BATCH: usize = 64;

/// The most extents in a set: a 2 MiB buffer in scattered pages, or as many vectors as a call has.
const MAX_EXTENTS: usize = 2048;

/// Physically contiguous bytes.
struct Extent {
    address: *mut u8,
    /// Where they start in the set, and how many there are.
    offset: u32,
    len: u32,
}

/// The pages of a source, each held by a plain reference. A pin would copy those that `fork` or KSM
/// has shared.
///
/// # Invariants
///
/// The extents follow each other from offset 0 to `len`. Each page that an extent touches has one
/// reference for that extent.
pub(crate) struct UserPages {
    extents: KVVec<Extent>,
    len: usize,
}

// SAFETY: References belong to no task.
unsafe impl Send for UserPages {}
// SAFETY: The extents do not change, and the pages are only read.
unsafe impl Sync for UserPages {}

impl UserPages {
    /// Holds the pages under as many of the next `len` bytes as it can, and does not advance.
    pub(crate) fn get(iter: &mut IovIterSource<'_>, len: usize) -> Result<Self> {
        if !iov::is_user_backed(iter) {
            return Err(EINVAL);
        }
        let len = len.min(iter.len()).min(u32::MAX as usize);
        let mut set = Self {
            extents: KVVec::new(),
            len: 0,
        };
        let (mut cursor, mut batch) = (iov::duplicate(iter), [ptr::null_mut(); BATCH]);
        while set.len < len && set.extents.len() < MAX_EXTENTS {
            let left = len - set.len;
            let batch = &mut batch[..BATCH.min(left.div_ceil(PAGE_SIZE) + 1)];
            // First, so that nothing can fail between taking a page and recording it. The user's
            // bound on held pages bounds this memory too.
            set.extents
                .reserve(batch.len(), GFP_KERNEL | __GFP_NOWARN)?;
            // SAFETY: `cursor` is a valid iterator over a user's memory, with `left` bytes or more.
            let (mut skip, got) = unsafe { take_user_pages(&mut cursor, left, batch) };
            if got == 0 {
                break;
            }
            let end = set.len + got;
            let taken = &batch[..batch.len().min((skip + got).div_ceil(PAGE_SIZE))];
            for run in taken.chunk_by(|page, next| page.wrapping_add(1) == *next) {
                let len = (run.len() * PAGE_SIZE - skip).min(end - set.len);
                // SAFETY: The pages have just been taken. Adjacent `struct page`s describe physically
                // adjacent memory, so one copy can span them.
                unsafe { set.push(run[0], skip, len) };
                skip = 0;
            }
        }
        Ok(set)
    }

    /// Appends `len` bytes, from `skip` into `page`. There must be room for another extent.
    ///
    /// # Safety
    ///
    /// The caller hands over a reference to each page that the bytes touch.
    unsafe fn push(&mut self, page: *mut bindings::page, skip: usize, len: usize) {
        // SAFETY: The page is held.
        let address = unsafe { glue::bsdpipe_page_address(page) }
            .cast::<u8>()
            .wrapping_add(skip);
        match self.extents.last_mut() {
            // Only across a page's edge, so that an extent holds each of its pages once.
            Some(last) if skip == 0 && last.address.wrapping_add(last.len as usize) == address => {
                last.len += len as u32;
            }
            _ => {
                let extent = Extent {
                    address,
                    offset: self.len as u32,
                    len: len as u32,
                };
                let _ = self.extents.push_within_capacity(extent);
            }
        }
        self.len += len;
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Copies `len` bytes from `offset` to `dest`, until either ends or fails. Gives the count.
    pub(crate) fn copy_to(&self, offset: usize, len: usize, dest: &mut IovIterDest<'_>) -> usize {
        let mut total = 0;
        for (address, len) in self.parts(offset, len) {
            let part = bindings::kvec {
                iov_base: address.cast(),
                iov_len: len,
            };
            let copied = iov::copy_up_to_fault(part, |address, len| {
                // SAFETY: Those bytes lie in pages that are held, and `dest` is a valid destination.
                unsafe { glue::bsdpipe_copy_mc_to_iter(address, len, dest.as_raw()) }
            });
            total += copied;
            if copied < len {
                break;
            }
        }
        total
    }

    /// The contiguous parts of `len` bytes from `offset`, or of as many as there are.
    fn parts(&self, offset: usize, len: usize) -> impl Iterator<Item = (*mut u8, usize)> + '_ {
        let end = offset.saturating_add(len);
        let first = self
            .extents
            .partition_point(|extent| (extent.offset + extent.len) as usize <= offset);
        self.extents.iter().skip(first).map_while(move |extent| {
            let from = offset.saturating_sub(extent.offset as usize);
            let to = end
                .saturating_sub(extent.offset as usize)
                .min(extent.len as usize);
            (from < to).then(|| (extent.address.wrapping_add(from), to - from))
        })
    }
}

/// Fills `pages` from a user's memory, for up to `len` bytes, and advances over them.
///
/// Gives where the bytes start in the first page, and how many there are.
///
/// # Safety
///
/// `cursor` must be a valid iterator over a user's memory that is not empty.
unsafe fn take_user_pages(
    cursor: &mut bindings::iov_iter,
    len: usize,
    pages: &mut [*mut bindings::page],
) -> (usize, usize) {
    // SAFETY: The iterator is valid. Even this advance passes over vectors that are empty.
    unsafe { bindings::iov_iter_advance(cursor, 0) };
    // SAFETY: The iterator is a user's, and is at a vector.
    let vector = unsafe { glue::bsdpipe_iter_iov(cursor) };
    let skip = vector.iov_base.addr() % PAGE_SIZE;
    let len = len.min(vector.iov_len as usize);
    let start = vector.iov_base.addr() - skip;
    let count = pages.len().min((skip + len).div_ceil(PAGE_SIZE));
    let mut taken = get_present_pages(start, &mut pages[..count]);
    if !cfg!(CONFIG_X86) {
        // SAFETY: Each has just been given a reference.
        taken = unsafe { keep_cacheable(&pages[..taken]) };
    }
    let got = (taken * PAGE_SIZE).saturating_sub(skip).min(len);
    // SAFETY: The iterator is valid.
    unsafe { bindings::iov_iter_advance(cursor, got) };
    (skip, got)
}

/// Holds the current task's pages from `start`, up to the first that would fault. Gives their count.
///
/// This waits for nothing: whoever has the `mmap_lock` may be stuck in a page fault too.
fn get_present_pages(start: usize, pages: &mut [*mut bindings::page]) -> usize {
    let task = current!();
    let Some(mm) = task.mm() else {
        return 0;
    };
    let (list, count) = (pages.as_mut_ptr(), pages.len());
    // SAFETY: The task has an address space, and `list` has room for `count` pages.
    let taken = unsafe { bindings::get_user_pages_fast_only(start, count as c_int, 0, list) };
    if taken > 0 {
        return taken as usize;
    }
    // The fast walk passes over the zero page.
    let Some(guard) = mm.mmap_read_trylock() else {
        return 0;
    };
    // SAFETY: It has no preconditions.
    let start = unsafe { glue::bsdpipe_untagged_addr(start) };
    let Some(area) = guard.vma_lookup(start) else {
        return 0;
    };
    let count = count.min((area.end() - start) / PAGE_SIZE);
    // SAFETY: The `mmap_lock` is held, and `list` has room for `count` pages.
    let taken = unsafe { bindings::get_user_pages(start, count, glue::BSDPIPE_FOLL_NOFAULT, list) };
    taken.max(0) as usize
}

/// Drops the first page that a driver has mapped, and all after it. Gives the count of the others.
///
/// Except on x86, a driver may map a DMA buffer uncached, and then the direct map shows stale bytes.
///
/// # Safety
///
/// The caller must own a reference to each page, and hands over those past the count.
unsafe fn keep_cacheable(pages: &[*mut bindings::page]) -> usize {
    // Anonymous memory and files have a `mapping`, and the zero pages do not count as mapped.
    // SAFETY: The page has a reference.
    let is_cacheable = |&&page: &&*mut bindings::page| unsafe {
        glue::bsdpipe_page_has_mapping(page) || !glue::bsdpipe_folio_of(page).is_mapped
    };
    let count = pages.iter().take_while(is_cacheable).count();
    for &page in &pages[count..] {
        // SAFETY: The caller hands over this reference.
        unsafe { glue::bsdpipe_put_page_refs(page, 1) };
    }
    count
}

impl Drop for UserPages {
    fn drop(&mut self) {
        for extent in &self.extents {
            let count =
                (extent.address.addr() % PAGE_SIZE + extent.len as usize).div_ceil(PAGE_SIZE);
            // SAFETY: By the invariant, the address is in the direct map of a page that is held.
            let first = unsafe { glue::bsdpipe_virt_to_page(extent.address.cast()) };
            // SAFETY: Each has a reference, and contiguous pages have contiguous structures.
            unsafe { put_pages(first, count) };
        }
    }
}

/// Drops a reference to each of `count` pages from `page`, a folio at a time.
///
/// # Safety
///
/// The caller must own those references.
unsafe fn put_pages(mut page: *mut bindings::page, mut count: usize) {
    while count != 0 {
        let mut in_folio = 1;
        if count > 1 {
            // SAFETY: The page has a reference, which also keeps its folio from being split.
            let folio = unsafe { glue::bsdpipe_folio_of(page) };
            in_folio = count.min((folio.size - folio.offset) / PAGE_SIZE);
        }
        // SAFETY: That many of the caller's references are to this folio.
        unsafe { glue::bsdpipe_put_page_refs(page, in_folio as c_int) };
        (page, count) = (page.wrapping_add(in_folio), count - in_folio);
    }
}
