// SPDX-License-Identifier: GPL-2.0

//! The memory for a pipe's slots, laid out as `pipe_inode_info::bufs` is.

use super::pipe_buffer::PipeBuffer;
use crate::sys::{atomic::AtomicUsize, glue, module};
use core::ptr::{self, NonNull};
use kernel::{bindings, prelude::*, sync::SetOnce};

/// A slab cache for arrays of one length, which `kmalloc` would round up by three fifths.
struct Cache {
    name: &'static CStr,
    len: usize,
    /// 0 unless the cache is in place.
    address: AtomicUsize,
}

/// For a default pipe, and for a bulk pipe of 16 KiB pages. A bulk pipe of 4 KiB pages has none: its array
/// is larger than a page, and has to be able to fall back on `vmalloc`.
static CACHES: [Cache; 2] = [
    Cache::new(c"bsdpipe_slots_16", 16),
    Cache::new(c"bsdpipe_slots_64", 64),
];

impl Cache {
    const fn new(name: &'static CStr, len: usize) -> Self {
        let address = AtomicUsize::new(0);
        Self { name, len, address }
    }

    fn get(&self) -> Option<NonNull<bindings::kmem_cache>> {
        NonNull::new(ptr::with_exposed_provenance_mut(self.address.load()))
    }
}

/// While this lives, arrays of the usual lengths come from their caches. There is only ever one.
pub(crate) struct SlotCaches(());

impl SlotCaches {
    pub(crate) fn new() -> Result<Self> {
        static IS_MADE: SetOnce<()> = SetOnce::new();
        if !IS_MADE.populate(()) {
            return Err(EBUSY);
        }
        // If one fails, dropping this destroys those before it.
        let this = Self(());
        for cache in &CACHES {
            let (name, size) = (
                cache.name.as_char_ptr(),
                cache.len * size_of::<PipeBuffer>(),
            );
            // SAFETY: The name is static, and the alignment is a power of two.
            let raw = unsafe { glue::bsdpipe_kmem_cache_create(name, size as u32, 64) };
            cache.address.store(raw.expose_provenance());
            cache.get().ok_or(ENOMEM)?;
        }
        Ok(this)
    }
}

impl Drop for SlotCaches {
    fn drop(&mut self) {
        // Unless the module is going, an array may still be in use, and the caches have to stay.
        if module::unused_refcount().is_none() {
            return;
        }
        module::wait_until_unused();
        for cache in &CACHES {
            if let Some(raw) = cache.get() {
                cache.address.store(0);
                // SAFETY: The cache is ours. Whoever has an array holds the module, so none is left.
                unsafe { bindings::kmem_cache_destroy(raw.as_ptr()) };
            }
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
        let cache = CACHES.iter().find(|cache| cache.len == len);
        let start = match cache.and_then(Cache::get) {
            // SAFETY: The cache lasts while the module is in use. It needs no list.
            Some(cache) => unsafe {
                glue::bsdpipe_kmem_cache_alloc_lru(cache.as_ptr(), ptr::null_mut())
            },
            // SAFETY: It has no preconditions.
            None => unsafe { glue::bsdpipe_kvmalloc_array(len, size_of::<PipeBuffer>()) },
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
