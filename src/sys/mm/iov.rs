// SPDX-License-Identifier: GPL-2.0

//! What the `kernel` crate's `IovIterSource` and `IovIterDest` lack.

use crate::sys::{from_ssize, glue};
use core::ptr;
use kernel::{
    bindings,
    iov::{IovIterDest, IovIterSource},
    page::PAGE_SIZE,
    prelude::*,
    types::ScopeGuard,
};

/// Lets `write` write kernel memory.
///
/// # Safety
///
/// `parts` must describe memory that lasts for the call, and has no reference to it.
pub(super) unsafe fn kvec_dest<T>(
    parts: &[bindings::kvec],
    write: impl FnOnce(&mut IovIterDest<'_>) -> T,
) -> T {
    let (mut raw, direction) = (bindings::iov_iter::default(), bindings::ITER_DEST);
    let len = parts.iter().map(|part| part.iov_len).sum();
    // SAFETY: `raw` is valid for writes, and `len` is the length of `parts` in bytes.
    unsafe { bindings::iov_iter_kvec(&mut raw, direction, parts.as_ptr(), parts.len(), len) };
    // SAFETY: `raw` and `parts` outlive the call, and the caller vouches for the memory.
    write(unsafe { IovIterDest::from_raw(&mut raw) })
}

/// `import_iovec`: runs `f` on the user's `count` vectors at `address`.
fn import<T>(
    direction: u32,
    address: u64,
    count: u64,
    f: impl FnOnce(&mut bindings::iov_iter) -> T,
) -> Result<T> {
    let (mut raw, mut one) = (bindings::iov_iter::default(), bindings::iovec::default());
    let mut allocated = &raw mut one;
    let vectors = ptr::with_exposed_provenance(address as usize);
    #[expect(clippy::as_underscore, reason = "its width differs between series")]
    let count = count as _;
    // SAFETY: `allocated` points to room for one vector, and `raw` is valid for writes. The user's
    // pointer and count are checked by the call.
    from_ssize(unsafe {
        bindings::import_iovec(
            direction as c_int,
            vectors,
            count,
            1,
            &mut allocated,
            &mut raw,
        )
    })?;
    // SAFETY: `import_iovec` has left null there, or an allocation that is ours to free.
    let _free = ScopeGuard::new(|| unsafe { bindings::kfree(allocated.cast()) });
    Ok(f(&mut raw))
}

/// Lets `read` read the user's `count` vectors at `address`.
pub(crate) fn import_source<T>(
    address: u64,
    count: u64,
    read: impl FnOnce(&mut IovIterSource<'_>) -> T,
) -> Result<T> {
    import(bindings::ITER_SOURCE, address, count, |raw| {
        // SAFETY: It is a source that outlives the call, and describes a user's memory.
        read(unsafe { IovIterSource::from_raw(raw) })
    })
}

/// Lets `write` write the user's `count` vectors at `address`.
pub(crate) fn import_dest<T>(
    address: u64,
    count: u64,
    write: impl FnOnce(&mut IovIterDest<'_>) -> T,
) -> Result<T> {
    import(bindings::ITER_DEST, address, count, |raw| {
        // SAFETY: It is a destination that outlives the call, and describes a user's memory.
        write(unsafe { IovIterDest::from_raw(raw) })
    })
}

/// A second cursor over the same memory.
pub(super) fn duplicate(iter: &mut IovIterSource<'_>) -> bindings::iov_iter {
    // SAFETY: The iterator is valid, and owns nothing that a copy would share.
    unsafe { iter.as_raw().read() }
}

/// Runs `copy`, and takes back its advance unless it gives `Ok(true)`.
#[inline(always)]
pub(crate) fn revert_unless(
    source: &mut IovIterSource<'_>,
    copy: impl FnOnce(&mut IovIterSource<'_>) -> Result<bool>,
) -> Result<bool> {
    let before = duplicate(source);
    let result = copy(source);
    if result != Ok(true) {
        // SAFETY: It was a valid iterator over memory that `source` still borrows.
        unsafe { source.as_raw().write(before) };
    }
    result
}

pub(super) fn is_user_backed(iter: &mut IovIterSource<'_>) -> bool {
    // SAFETY: The iterator is valid.
    unsafe { glue::bsdpipe_user_backed_iter(iter.as_raw()) }
}

/// The size of the whole pages that the next `len` bytes touch.
pub(crate) fn footprint(iter: &mut IovIterSource<'_>, len: usize) -> usize {
    let mut raw = duplicate(iter);
    // SAFETY: `raw` is a valid iterator, and stays one with a smaller count.
    let pages = unsafe {
        raw.__bindgen_anon_1.__bindgen_anon_1.as_mut().count = len.min(iter.len());
        bindings::iov_iter_npages(&raw, c_int::MAX)
    };
    pages as usize * PAGE_SIZE
}

/// The bytes left in the present vector.
pub(crate) fn single_seg_count(source: &mut IovIterSource<'_>) -> usize {
    // SAFETY: The iterator is valid.
    unsafe { bindings::iov_iter_single_seg_count(source.as_raw()) }
}

/// Has `copy` move `bytes`, until it ends or faults. It is only given parts of them. Gives the count.
///
/// Except on x86, a copy may stop a few bytes before a fault, and only promises to make progress.
/// Linux's pipe copies page by page, so it loses no good page to that. Neither must a longer copy.
#[inline(always)]
pub(super) fn copy_up_to_fault(
    bytes: bindings::kvec,
    mut copy: impl FnMut(*mut c_void, usize) -> usize,
) -> usize {
    let mut last = copy(bytes.iov_base, bytes.iov_len);
    let mut total = last;
    while !cfg!(CONFIG_X86) && last != 0 && total < bytes.iov_len {
        last = copy(
            bytes.iov_base.wrapping_byte_add(total),
            bytes.iov_len - total,
        );
        total += last;
    }
    total
}

/// Runs `copy` so that it falls short where it would take a page fault. Does not advance.
pub(crate) fn without_faults(
    dest: &mut IovIterDest<'_>,
    copy: impl FnOnce(&mut IovIterDest<'_>) -> usize,
) -> usize {
    // SAFETY: The iterator is valid, and owns nothing that a copy would share.
    let mut raw = unsafe { dest.as_raw().read() };
    // SAFETY: It is undone below.
    unsafe { glue::bsdpipe_pagefault_disable() };
    // SAFETY: `raw` outlives the call, and describes the memory of `dest`, which is borrowed.
    let copied = copy(unsafe { IovIterDest::from_raw(&mut raw) });
    // SAFETY: It was disabled above.
    unsafe { glue::bsdpipe_pagefault_enable() };
    copied
}

/// How many of the next `len` bytes can be read with no page fault. Nearly always they can be written too.
pub(crate) fn present(dest: &mut IovIterDest<'_>, len: usize) -> usize {
    without_faults(dest, |dest| {
        // SAFETY: The iterator is valid, and the call does not look at its direction.
        len.saturating_sub(unsafe { bindings::fault_in_iov_iter_readable(dest.as_raw(), len) })
    })
}

/// Takes the page faults for writing the next `len` bytes. Gives how many proved writable.
pub(crate) fn fault_in_writeable(dest: &mut IovIterDest<'_>, len: usize) -> usize {
    // SAFETY: The iterator is valid.
    len.saturating_sub(unsafe { bindings::fault_in_iov_iter_writeable(dest.as_raw(), len) })
}

/// Takes the page faults for reading the next `len` bytes, up to the first that fails.
pub(crate) fn fault_in_readable(source: &mut IovIterSource<'_>, len: usize) {
    // SAFETY: The iterator is valid.
    unsafe { bindings::fault_in_iov_iter_readable(source.as_raw(), len) };
}
