// SPDX-License-Identifier: GPL-2.0

//! The memory for a pipe's slots, laid out as `pipe_inode_info::bufs` is.

use super::pipe_buffer::PipeBuffer;
use crate::sys::{atomic::AtomicUsize, glue, module};
use core::ptr;
use kernel::{bindings, prelude::*, sync::SetOnce};

/// `kmalloc` would round so many slots up by three fifths, so they have a slab cache.
const PIPE_DEF_BUFFERS: usize = 16;

/// The address of that cache, or 0.
static CACHE: AtomicUsize = AtomicUsize::new(0);

/// While this lives, arrays of the usual length come from their cache. There is only ever one.
pub(crate) struct SlotCache(());

impl SlotCache {
    pub(crate) fn new() -> Result<Self> {
        static IS_MADE: SetOnce<()> = SetOnce::new();
        if !IS_MADE.populate(()) {
            return Err(EBUSY);
        }
        let (name, size) = (
            c"bsdpipe_slots",
            size_of::<[PipeBuffer; PIPE_DEF_BUFFERS]>(),
        );
        // SAFETY: The name is static, and the alignment is a power of two.
        let cache = unsafe { glue::bsdpipe_kmem_cache_create(name.as_char_ptr(), size as u32, 64) };
        CACHE.store(cache.expose_provenance());
        (!cache.is_null()).then(|| Self(())).ok_or(ENOMEM)
    }
}

impl Drop for SlotCache {
    fn drop(&mut self) {
        // Unless the module is going, an array may still be in use, and the cache has to stay.
        if module::unused_refcount().is_some() {
            module::wait_until_unused();
            let cache = ptr::with_exposed_provenance_mut(CACHE.load());
            CACHE.store(0);
            // SAFETY: The cache is ours. Whoever has an array holds the module, so none is left.
            unsafe { bindings::kmem_cache_destroy(cache) };
        }
    }
}

/// Slots that are not initialised. Dropping the array drops none of them.
///
/// # Invariants
///
/// `start` is null and `len` is 0, or `start` is an allocation for `len` buffers that `kvfree` frees.
pub(in crate::sys) struct SlotArray {
    start: *mut PipeBuffer,
    len: usize,
}

// SAFETY: The memory belongs to no task.
unsafe impl Send for SlotArray {}

impl Default for SlotArray {
    fn default() -> Self {
        Self {
            start: ptr::null_mut(),
            len: 0,
        }
    }
}

impl SlotArray {
    /// `len` slots, charged to the current cgroup.
    pub(in crate::sys) fn new(len: usize) -> Result<Self> {
        let cache = ptr::with_exposed_provenance_mut::<bindings::kmem_cache>(CACHE.load());
        let start = match len == PIPE_DEF_BUFFERS && !cache.is_null() {
            // SAFETY: The cache lasts while the module is in use. It needs no list.
            true => unsafe { glue::bsdpipe_kmem_cache_alloc_lru(cache, ptr::null_mut()) },
            // SAFETY: It has no preconditions.
            false => unsafe { glue::bsdpipe_kvmalloc_array(len, size_of::<PipeBuffer>()) },
        };
        let start = start.cast::<PipeBuffer>();
        (!start.is_null())
            .then(|| Self { start, len })
            .ok_or(ENOMEM)
    }

    pub(in crate::sys) fn len(&self) -> usize {
        self.len
    }

    /// Where the slot with this `index` lies, if the length is a power of two.
    #[inline(always)]
    pub(in crate::sys) fn slot(&self, index: usize) -> *mut PipeBuffer {
        self.start.wrapping_add(index & self.len.wrapping_sub(1))
    }
}

impl Drop for SlotArray {
    fn drop(&mut self) {
        if self.len != 0 {
            // SAFETY: By the invariant, it is ours to free in this way.
            unsafe { bindings::kvfree(self.start.cast()) };
        }
    }
}
