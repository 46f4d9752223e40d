// SPDX-License-Identifier: GPL-2.0

//! A shrinker that knows cgroups: it calls each item when that item's cgroup is short of memory.

use super::memory::MemCgroup;
use crate::sys::{glue, module, sync::GlobalMutex};
use core::ptr::{self, NonNull};
use kernel::{
    bindings,
    error::to_result,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic},
        Arc,
    },
    types::Opaque,
};

const SHRINK_EMPTY: c_ulong = glue::BSDPIPE_SHRINK_EMPTY as c_ulong;

static SHRINKER: GlobalMutex<Option<Arc<Shrinker>>> = GlobalMutex::new(None);

/// While this lives, items can be added.
pub(crate) struct ShrinkerRegistration(());

impl ShrinkerRegistration {
    pub(crate) fn new(name: &'static CStr) -> Result<Self> {
        let shrinker = Shrinker::new(name)?;
        *SHRINKER.lock() = Some(shrinker);
        Ok(Self(()))
    }
}

impl Drop for ShrinkerRegistration {
    fn drop(&mut self) {
        // Under a forced unload, the items go first.
        module::wait_until_unused();
        let shrinker = SHRINKER.lock().take();
        drop(shrinker);
    }
}

/// # Invariants
///
/// `raw` and `cache` are null or ours. `lru` is zeroed or initialised, and holds [`Entry`]s from
/// `cache`. Once `raw` is registered, all three are valid.
struct Shrinker {
    lru: KBox<Opaque<bindings::list_lru>>,
    raw: *mut bindings::shrinker,
    cache: *mut bindings::kmem_cache,
}

// SAFETY: All three lock themselves, and belong to no task.
unsafe impl Send for Shrinker {}
// SAFETY: As above.
unsafe impl Sync for Shrinker {}

impl Shrinker {
    fn new(name: &'static CStr) -> Result<Arc<Self>> {
        if name.is_empty() || !name.to_bytes().iter().all(u8::is_ascii_alphanumeric) {
            return Err(EINVAL);
        }
        let mut this = Self {
            lru: KBox::new(Opaque::zeroed(), GFP_KERNEL)?,
            raw: ptr::null_mut(),
            cache: ptr::null_mut(),
        };
        let (name, lru) = (name.as_char_ptr(), this.lru.get());
        let flags = glue::BSDPIPE_SHRINKER_MEMCG_AWARE | glue::BSDPIPE_SHRINKER_NUMA_AWARE;
        // SAFETY: The name suits the format.
        this.raw = unsafe { bindings::shrinker_alloc(flags, c"%s".as_char_ptr(), name) };
        // SAFETY: The name is static, and the alignment is a power of two.
        this.cache = unsafe {
            glue::bsdpipe_kmem_cache_create(
                name,
                size_of::<Entry>() as u32,
                align_of::<Entry>() as u32,
            )
        };
        if this.raw.is_null() || this.cache.is_null() {
            return Err(ENOMEM);
        }
        // SAFETY: The list is zeroed and stays in its box, and the shrinker is valid.
        to_result(unsafe { bindings::__list_lru_init(lru, true, this.raw) })?;
        // SAFETY: The shrinker is ours to set up, and is freed before the list.
        unsafe {
            (*this.raw).count_objects = Some(count_objects);
            (*this.raw).scan_objects = Some(scan_objects);
            (*this.raw).private_data = lru.cast();
            bindings::shrinker_register(this.raw);
        }
        Ok(Arc::new(this, GFP_KERNEL)?)
    }
}

impl Drop for Shrinker {
    fn drop(&mut self) {
        // SAFETY: It is null or ours. This waits for the callbacks.
        unsafe { bindings::shrinker_free(self.raw) };
        // SAFETY: It is zeroed or initialised, and empty, since each item keeps `self` alive.
        unsafe { bindings::list_lru_destroy(self.lru.get()) };
        // SAFETY: It is null or ours, and empty likewise.
        unsafe { bindings::kmem_cache_destroy(self.cache) };
    }
}

/// What the list holds. The list finds its cgroup and its node by its address.
#[repr(C)]
struct Entry {
    link: Opaque<bindings::list_head>,
    /// Set, under the list's lock, while a scan uses the entry without that lock.
    is_busy: Atomic<u32>,
    cgroup: MemCgroup,
    shrink: unsafe fn(*const ()),
    data: *const (),
}

/// A callback on the shrinker's list. Dropping it waits for a call that is under way.
///
/// # Invariants
///
/// `entry` is from the shrinker's cache, and on its list.
pub(super) struct Item {
    entry: NonNull<Entry>,
    shrinker: Arc<Shrinker>,
}

// SAFETY: The entry belongs to no task.
unsafe impl Send for Item {}

impl Item {
    /// Has `shrink(data)` called when `cgroup`, which is the current one, is short of memory.
    ///
    /// # Safety
    ///
    /// That call must be safe from any task until the item is dropped.
    pub(super) unsafe fn new(
        cgroup: MemCgroup,
        shrink: unsafe fn(*const ()),
        data: *const (),
    ) -> Result<Self> {
        let shrinker = SHRINKER.lock().clone().ok_or(ENXIO)?;
        let lru = shrinker.lru.get();
        // SAFETY: Both are valid. This also prepares the list for the cgroup that it charges.
        let entry = unsafe { glue::bsdpipe_kmem_cache_alloc_lru(shrinker.cache, lru) };
        let entry = NonNull::new(entry.cast::<Entry>()).ok_or(ENOMEM)?;
        let link = entry.as_ptr().cast::<bindings::list_head>();
        let value = Entry {
            link: Opaque::new(bindings::list_head {
                next: link,
                prev: link,
            }),
            is_busy: Atomic::new(0),
            cgroup,
            shrink,
            data,
        };
        // SAFETY: The entry is ours, and has the size and alignment for it.
        unsafe { entry.write(value) };
        // SAFETY: The link is empty, and in an object that was allocated for this list.
        unsafe { bindings::list_lru_add_obj(lru, link) };
        Ok(Self { entry, shrinker })
    }

    fn entry(&self) -> &Entry {
        // SAFETY: By the invariant it is valid, and others only share it.
        unsafe { self.entry.as_ref() }
    }

    pub(super) fn cgroup(&self) -> &MemCgroup {
        &self.entry().cgroup
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it is on this list.
        unsafe { bindings::list_lru_del_obj(self.shrinker.lru.get(), self.entry().link.get()) };
        while self.entry().is_busy.load(Acquire) != 0 {
            // SAFETY: The word is valid. A scan never waits for a lock, so this is short.
            unsafe { glue::bsdpipe_wait_for_zero(self.entry().is_busy.as_ptr()) };
        }
        // SAFETY: No scan can find it now, and none uses it.
        unsafe { self.entry.drop_in_place() };
        // SAFETY: By the invariant, it is from this cache.
        unsafe { bindings::kmem_cache_free(self.shrinker.cache, self.entry.as_ptr().cast()) };
    }
}

/// # Safety
///
/// For the kernel alone, as `shrinker::count_objects`.
unsafe extern "C" fn count_objects(
    shrinker: *mut bindings::shrinker,
    control: *mut bindings::shrink_control,
) -> c_ulong {
    // SAFETY: Both are valid for the call, and so is the list that the shrinker points to.
    let count = unsafe {
        bindings::list_lru_count_one(
            (*shrinker).private_data.cast(),
            (*control).nid,
            (*control).memcg,
        )
    };
    if count == 0 {
        SHRINK_EMPTY
    } else {
        count
    }
}

/// # Safety
///
/// For the kernel alone, as `shrinker::scan_objects`.
unsafe extern "C" fn scan_objects(
    shrinker: *mut bindings::shrinker,
    control: *mut bindings::shrink_control,
) -> c_ulong {
    // SAFETY: Both are valid for the call.
    let (lru, control) = unsafe { ((*shrinker).private_data.cast(), &*control) };
    let mut called = 0;
    for _ in 0..control.nr_to_scan {
        let (mut entry, mut one) = (ptr::null::<Entry>(), 1);
        // SAFETY: The list is valid, and `claim` gets the pointer that it expects.
        unsafe {
            let found = (&raw mut entry).cast();
            bindings::list_lru_walk_one(
                lru,
                control.nid,
                control.memcg,
                Some(claim),
                found,
                &mut one,
            )
        };
        if entry.is_null() {
            continue;
        }
        // SAFETY: The entry is busy, so its item has not been dropped, and the call is safe.
        let is_busy = unsafe {
            ((*entry).shrink)((*entry).data);
            (*entry).is_busy.as_ptr()
        };
        // SAFETY: The word is valid until this store, and after it only its address is used.
        unsafe { glue::bsdpipe_store_zero_and_wake(is_busy) };
        called += 1;
    }
    called
}

/// Marks an entry as busy, unless it is already, and leaves it in `found`.
///
/// # Safety
///
/// `link` must be that of an [`Entry`] whose list is locked, and `found` point to a `*const Entry`.
unsafe extern "C" fn claim(
    link: *mut bindings::list_head,
    _list: *mut bindings::list_lru_one,
    found: *mut c_void,
) -> bindings::lru_status {
    let entry = link.cast::<Entry>().cast_const();
    // SAFETY: By the caller's promise, and the link is the entry's first field.
    if unsafe { &(*entry).is_busy }.cmpxchg(0, 1, Acquire).is_ok() {
        // SAFETY: By the caller's promise.
        unsafe { found.cast::<*const Entry>().write(entry) };
    }
    bindings::lru_status::LRU_ROTATE
}
