// SPDX-License-Identifier: GPL-2.0

//! `struct pipe_buffer`: what one slot of a pipe holds.
//!
//! **Nothing here writes to the bytes that a buffer describes.** Their owner may change them at any
//! time, so only C's copy routines read them. The operations are always the kernel's, since a buffer
//! may outlive the module.

use super::{
    iov,
    page::{self, Page},
};
use crate::sys::{from_ssize, glue};
use core::{
    mem,
    ops::Range,
    ptr::{self, NonNull},
};
use kernel::{
    bindings,
    error::to_result,
    iov::{IovIterDest, IovIterSource},
    page::PAGE_SIZE,
    prelude::*,
};

const CAN_MERGE: u32 = glue::BSDPIPE_PIPE_BUF_FLAG_CAN_MERGE;
const PACKET: u32 = glue::BSDPIPE_PIPE_BUF_FLAG_PACKET;

// The kernel's flags leave the upper bits free. No Linux pipe is given a buffer that has ours.

/// This module allocated the page.
const OWN: u32 = 1 << 14;
/// It stands in for another buffer, and misses later changes to that one's page.
const COPY: u32 = 1 << 15;
/// Where the count of [`PipeBuffer::set_merged_before`] starts.
const MERGED_BEFORE: u32 = 16;

/// How many of a user's pages one call takes.
const BATCH: usize = 32;

/// Bytes that are held by reference to their page, or nothing.
///
/// # Invariants
///
/// It is a buffer that is ours to release, or has no operations, no bytes and no [`OWN`]. With `OWN`
/// it has a plain reference to a page that was zeroed, and `private` is that page's address.
#[repr(transparent)]
pub(crate) struct PipeBuffer(glue::pipe_buffer);

// SAFETY: Any task may read and release a pipe's buffers.
unsafe impl Send for PipeBuffer {}

impl Default for PipeBuffer {
    #[inline(always)]
    fn default() -> Self {
        // SAFETY: Zeroes are a value of each field, and the invariant allows them.
        unsafe { mem::zeroed() }
    }
}

impl PipeBuffer {
    /// # Safety
    ///
    /// The caller hands over a reference to `page`, whose folio must hold those bytes.
    #[inline(always)]
    unsafe fn of_page(page: *mut bindings::page, offset: usize, len: usize) -> Self {
        Self(glue::pipe_buffer {
            page,
            offset: offset as u32,
            len: len as u32,
            ops: &raw const glue::nosteal_pipe_buf_ops,
            flags: 0,
            private: 0,
        })
    }

    /// # Safety
    ///
    /// As for [`Self::of_page`]. The page and its address must be from [`page::alloc`].
    #[inline(always)]
    unsafe fn of_own(
        page: NonNull<bindings::page>,
        address: *mut c_void,
        offset: usize,
        len: usize,
    ) -> Self {
        // SAFETY: By the caller's promise.
        let mut this = unsafe { Self::of_page(page.as_ptr(), offset, len) };
        (this.0.flags, this.0.private) = (OWN, address.expose_provenance());
        this
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len as usize
    }

    /// Where its bytes end, from the start of its page.
    pub(crate) fn end(&self) -> usize {
        self.0.offset as usize + self.len()
    }

    pub(crate) fn is_packet(&self) -> bool {
        self.0.flags & PACKET != 0
    }

    /// Whether [`Self::copy`] made its bytes.
    pub(crate) fn is_copy(&self) -> bool {
        self.0.flags & COPY != 0
    }

    /// Whether a write could add to it, if it were a pipe's last.
    pub(crate) fn can_merge(&self) -> bool {
        self.0.flags & CAN_MERGE != 0 && self.end() < PAGE_SIZE
    }

    /// Whether its bytes may change, since its page is mapped or has references from outside the pipe.
    pub(crate) fn may_change(&self) -> bool {
        if self.0.flags & (OWN | CAN_MERGE | PACKET) != 0 || self.len() == 0 {
            return false;
        }
        // SAFETY: The buffer holds its page.
        let folio = unsafe { glue::bsdpipe_folio_of(self.0.page) };
        // A DAX file holds no reference to its pages.
        folio.references > 1 || folio.is_mapped || folio.is_device_memory
    }

    /// Removes up to `len` bytes from the front.
    #[inline(always)]
    pub(crate) fn advance(&mut self, len: usize) {
        let len = len.min(self.len()) as u32;
        self.0.offset = self.0.offset.wrapping_add(len);
        self.0.len -= len;
    }

    /// Adds the `len` bytes that follow it, if they lie in a page of the module's.
    #[inline(always)]
    pub(in crate::sys) fn lengthen(&mut self, len: usize) {
        if self.0.flags & OWN != 0 && len <= PAGE_SIZE.saturating_sub(self.end()) {
            self.0.len += len as u32;
        }
    }

    /// Carries the number of bytes that were merged into the buffer before it. See `queue.rs`.
    #[inline(always)]
    pub(in crate::sys) fn set_merged_before(&mut self, len: usize) {
        self.0.flags |= (len as u32) << MERGED_BEFORE;
    }

    #[inline(always)]
    pub(in crate::sys) fn take_merged_before(&mut self) -> usize {
        let len = self.0.flags >> MERGED_BEFORE;
        self.0.flags &= (1 << MERGED_BEFORE) - 1;
        len as usize
    }

    /// A second buffer of its first `len` bytes, which no write may be merged into, as `tee` makes.
    pub(crate) fn share(&mut self, len: usize) -> Result<Self> {
        // SAFETY: It has operations, so it is in use.
        if self.0.ops.is_null() || !unsafe { glue::bsdpipe_pipe_buf_get(&mut self.0) } {
            return Err(EFAULT);
        }
        Ok(Self(glue::pipe_buffer {
            len: len.min(self.len()) as u32,
            flags: self.0.flags & (OWN | COPY | PACKET),
            ..self.0
        }))
    }

    /// The same for all of it, but with `CAN_MERGE` if this has that, since one of the two will go.
    pub(in crate::sys) fn duplicate(&mut self) -> Result<Self> {
        let mut duplicate = self.share(self.len())?;
        duplicate.0.flags |= self.0.flags & CAN_MERGE;
        Ok(duplicate)
    }

    /// Removes its first `len` bytes, as a buffer that keeps `CAN_MERGE` only if that is all of them.
    #[inline(always)]
    pub(crate) fn split_off(&mut self, len: usize) -> Result<Self> {
        if len < self.len() {
            return self.share(len).inspect(|_| self.advance(len));
        }
        let mut whole = mem::take(self);
        whole.0.flags &= OWN | COPY | PACKET | CAN_MERGE;
        Ok(whole)
    }

    /// An empty buffer that starts where this one ends, if a write could be merged into this one; else nothing.
    pub(in crate::sys) fn empty_successor(&mut self) -> Result<Self> {
        if !self.can_merge() {
            return Ok(Self::default());
        }
        let mut next = self.duplicate()?;
        next.advance(next.len());
        Ok(next)
    }

    /// Lets go of its page, and leaves nothing in its place.
    #[inline(always)]
    pub(in crate::sys) fn release(&mut self) {
        if self.0.flags & OWN != 0 {
            // SAFETY: By the invariant, this is a plain reference of ours.
            unsafe { glue::bsdpipe_put_page(self.0.page) };
        } else if !self.0.ops.is_null() {
            // SAFETY: By the invariant, it is ours to release.
            unsafe { glue::bsdpipe_pipe_buf_release(&mut { self.0 }) };
        }
        // SAFETY: Its buffer is gone.
        unsafe { Self::forget(self) };
    }

    /// Leaves nothing in `slot`, whose buffer has been released or taken over.
    ///
    /// # Safety
    ///
    /// `slot` must be the caller's, and must have been initialised.
    #[inline(always)]
    pub(in crate::sys) unsafe fn forget(slot: *mut Self) {
        // SAFETY: By the caller's promise.
        let raw = unsafe { &mut (*slot).0 };
        (raw.ops, raw.len, raw.flags) = (ptr::null(), 0, 0);
    }

    /// Keeps writes from being merged into it.
    pub(crate) fn clear_can_merge(&mut self) {
        self.0.flags &= !CAN_MERGE;
    }

    /// Copies its first `len` bytes to `dest`, and keeps them. Fails if `dest` ends or faults first.
    #[inline(always)]
    pub(crate) fn copy_to(&mut self, len: usize, dest: &mut IovIterDest<'_>) -> Result {
        let copied = match self.0.flags & OWN != 0 && len <= self.len() {
            true => {
                let address = ptr::with_exposed_provenance::<c_void>(self.0.private)
                    .wrapping_byte_add(self.0.offset as usize);
                // SAFETY: By the invariant the bytes lie there, and `dest` is a valid destination.
                unsafe { bindings::_copy_to_iter(address, len, dest.as_raw()) }
            }
            false => self.copy_others_to(len, dest)?,
        };
        (copied == len).then_some(()).ok_or(EFAULT)
    }

    /// Waits for any read from the page's device, and survives a memory error in it.
    #[inline(never)]
    fn copy_others_to(&mut self, len: usize, dest: &mut IovIterDest<'_>) -> Result<usize> {
        if self.len() == 0 {
            return Ok(0);
        }
        // SAFETY: It has bytes, so it is in use.
        to_result(unsafe { glue::bsdpipe_pipe_buf_confirm(&mut self.0) })?;
        // SAFETY: The buffer holds its page.
        let page = unsafe { glue::bsdpipe_page_address(self.0.page) };
        let address = page.wrapping_byte_add(self.0.offset as usize);
        // SAFETY: The buffer holds those bytes, and `dest` is a valid destination.
        Ok(unsafe { glue::bsdpipe_copy_mc_to_iter(address, len.min(self.len()), dest.as_raw()) })
    }

    /// A copy of its first `len` bytes, with its flags, at the same offset in `page` if they fit there.
    ///
    /// Otherwise, as for a socket's fragment, the copy gets a folio of its own.
    pub(crate) fn copy(&mut self, len: usize, page: &Page) -> Result<Self> {
        let (len, offset) = (len.min(self.len()), self.0.offset as usize % PAGE_SIZE);
        let mut copy = match offset + len <= PAGE_SIZE {
            true => page.buffer(offset..offset + len, false),
            false => {
                let order = len.div_ceil(PAGE_SIZE).next_power_of_two().trailing_zeros();
                let (folio, address) = page::alloc(order)?;
                // SAFETY: The folio's one reference is ours, and it holds `len` bytes.
                unsafe { Self::of_own(folio, address, 0, len) }
            }
        };
        copy.0.flags = OWN | COPY | self.0.flags & (PACKET | CAN_MERGE);
        let bytes = bindings::kvec {
            iov_base: ptr::with_exposed_provenance_mut(copy.0.private + copy.0.offset as usize),
            iov_len: len,
        };
        // SAFETY: `copy` holds those bytes, and no reference to them is ever made.
        unsafe { iov::kvec_dest(&[bytes], |dest| self.copy_to(len, dest)) }.map(|()| copy)
    }

    /// The same in a new page. It also stands in for a buffer that its driver will not share.
    pub(in crate::sys) fn copy_anew(&mut self, len: usize) -> Result<Self> {
        self.copy(len, &Page::new()?)
    }

    /// Its first `N` bytes.
    pub(crate) fn front<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        let part = bindings::kvec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: N,
        };
        // SAFETY: The array lasts for the call, and is not borrowed.
        unsafe { iov::kvec_dest(&[part], |dest| self.copy_to(N, dest)) }.map(|()| bytes)
    }

    /// Becomes a copy of itself that begins with `bytes`.
    pub(crate) fn replace_front(&mut self, bytes: &[u8]) -> Result {
        let page = Page::new()?;
        let copy = self.copy(self.len(), &page)?;
        if page.is_unique() {
            return Err(EINVAL);
        }
        page.as_dest(copy.0.offset as usize..copy.end(), |dest| {
            dest.copy_to_iter(bytes)
        });
        *self = copy;
        Ok(())
    }

    /// Takes over a buffer that a `splice_read` operation has made. Its flags are dropped.
    ///
    /// # Safety
    ///
    /// `slot` must hold such a buffer, which is the caller's.
    pub(in crate::sys) unsafe fn clear_flags(slot: *mut Self) {
        // SAFETY: By the caller's promise.
        unsafe { (*slot).0.flags = 0 };
    }

    /// What a Linux pipe is given for its first `len` bytes, which it keeps.
    ///
    /// Linux's `write` adds to a page that has `CAN_MERGE`, so only a page that is new may have that.
    pub(in crate::sys) fn for_linux_pipe(
        &mut self,
        len: usize,
        is_moved: bool,
    ) -> Result<glue::pipe_buffer> {
        let is_open = is_moved && len >= self.len() && self.can_merge();
        let buffer = mem::ManuallyDrop::new(match is_open {
            true => self.copy_anew(len)?,
            false => self.share(len).or_else(|_| self.copy_anew(len))?,
        });
        let flags = buffer.0.flags & (PACKET | CAN_MERGE);
        Ok(glue::pipe_buffer { flags, ..buffer.0 })
    }

    /// Gives `push` a buffer for each page of the user's memory in `source`, up to `room` of them, as
    /// `vmsplice` does. Gives their bytes, or the error if there are none.
    pub(crate) fn of_user_pages(
        source: &mut IovIterSource<'_>,
        mut room: usize,
        mut push: impl FnMut(Self),
    ) -> Result<usize> {
        let mut pages = [mem::MaybeUninit::<*mut bindings::page>::uninit(); BATCH];
        let mut done = 0;
        while !source.is_empty() && room != 0 {
            let (list, most, mut skip) = (pages.as_mut_ptr().cast(), room.min(BATCH) as u32, 0);
            // SAFETY: `source` is a valid iterator, and `list` has room for `most` pages.
            let mut left = match from_ssize(unsafe {
                bindings::iov_iter_get_pages2(source.as_raw(), list, usize::MAX, most, &mut skip)
            }) {
                Ok(left @ 1..) => left,
                result if done == 0 => return result.and(Err(EFAULT)),
                _ => break,
            };
            done += left;
            for page in pages.iter().take((skip + left).div_ceil(PAGE_SIZE)) {
                let len = left.min(PAGE_SIZE - skip);
                // SAFETY: That call has listed each page that the bytes touch, and taken a reference.
                push(unsafe { Self::of_page(page.assume_init(), mem::take(&mut skip), len) });
                (left, room) = (left - len, room.wrapping_sub(1));
            }
        }
        Ok(done)
    }
}

impl Page {
    /// A buffer of `range`, as `write` makes: a packet, or else one that later writes may be merged into.
    #[inline(always)]
    pub(crate) fn buffer(&self, range: Range<usize>, is_packet: bool) -> PipeBuffer {
        let ((page, address), part) = (self.as_raw(), self.part(&range));
        let start = part.iov_base.addr() - address.addr();
        // SAFETY: The page is held, and is a folio by itself.
        unsafe { glue::bsdpipe_page_ref_inc(page.as_ptr()) };
        // SAFETY: That reference is the buffer's. The page is zeroed, and the range lies within it.
        let mut buffer = unsafe { PipeBuffer::of_own(page, address, start, part.iov_len) };
        buffer.0.flags |= if is_packet { PACKET } else { CAN_MERGE };
        buffer
    }
}

impl Drop for PipeBuffer {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}
