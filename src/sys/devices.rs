// SPDX-License-Identifier: GPL-2.0

//! The first way in: `/dev/bsdpipe0` and its siblings.
//!
//! They are not misc devices, since those open under one global mutex, and these wait in `open`.

use super::{glue, operations::OPERATIONS, THIS_MODULE};
use crate::node::{Kind, Node};
use kernel::{
    bindings, container_of,
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
    types::Opaque,
};

const NAME: &CStr = c"bsdpipe";

/// The minors that are reserved, from 0: as many as `nodes` allows.
const MINORS: c_uint = 256;

/// The device numbers that start at this one, reserved.
struct Region(bindings::dev_t);

impl Region {
    fn new() -> Result<Self> {
        let mut first = 0;
        // SAFETY: `first` is valid for writes, and the name is static.
        to_result(unsafe {
            bindings::alloc_chrdev_region(&mut first, 0, MINORS, NAME.as_char_ptr())
        })?;
        Ok(Self(first))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: `new` reserved exactly these.
        unsafe { bindings::unregister_chrdev_region(self.0, MINORS) };
    }
}

/// The entries in sysfs, from which `/dev` is made.
///
/// # Invariants
///
/// `class` is ours, and has a device for each of `count` numbers from `first`.
struct Entries {
    class: *mut bindings::class,
    first: bindings::dev_t,
    count: u32,
}

impl Entries {
    fn new(first: bindings::dev_t, count: u32) -> Result<Self> {
        // SAFETY: The name is static.
        let class = from_err_ptr(unsafe { bindings::class_create(NAME.as_char_ptr()) })?;
        let mut entries = Self {
            class,
            first,
            count: 0,
        };
        for index in 0..count {
            let (none, format) = (core::ptr::null_mut(), c"bsdpipe%u".as_char_ptr());
            // SAFETY: The class is valid, a parent is optional, and `index` suits the format.
            from_err_ptr(unsafe {
                bindings::device_create(class, none, first + index, none.cast(), format, index)
            })?;
            entries.count += 1;
        }
        Ok(entries)
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        for index in 0..self.count {
            // SAFETY: By the invariant, the class has this device.
            unsafe { bindings::device_destroy(self.class, self.first + index) };
        }
        // SAFETY: The class is ours, and now empty.
        unsafe { bindings::class_destroy(self.class) };
    }
}

/// The numbered devices, registered.
///
/// # Invariants
///
/// `cdev` has been added. It holds the module while it is being opened, and so, once the module has
/// loaded, `Self` too.
#[pin_data(PinnedDrop)]
pub(crate) struct Devices {
    nodes: KVec<Arc<Node>>,
    _entries: Entries,
    #[pin]
    cdev: Opaque<bindings::cdev>,
    _region: Region,
}

// SAFETY: The registrations belong to no task.
unsafe impl Send for Devices {}
// SAFETY: A shared reference only gives the nodes, which are `Sync`.
unsafe impl Sync for Devices {}

impl Devices {
    /// This must be part of the module's own value.
    pub(crate) fn register(count: usize) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(move || {
            let mut nodes = KVec::with_capacity(count, GFP_KERNEL)?;
            for _ in 0..count {
                nodes.push(Node::new(Kind::Fifo)?, GFP_KERNEL)?;
            }
            let region = Region::new()?;
            let first = region.0;
            Ok(try_pin_init!(Self {
                nodes,
                _region: region,
                _entries: Entries::new(first, count as u32)?,
                // SAFETY: The slot is valid for writes and pinned, and the operations are static.
                cdev <- Opaque::try_ffi_init(|cdev: *mut bindings::cdev| unsafe {
                    bindings::cdev_init(cdev, OPERATIONS.get());
                    (*cdev).owner = THIS_MODULE;
                    to_result(bindings::cdev_add(cdev, first, MINORS))
                }),
            }))
        })
    }
}

#[pinned_drop]
impl PinnedDrop for Devices {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the invariant, it has been added.
        unsafe { bindings::cdev_del(self.cdev.get()) };
    }
}

/// The node behind a device's inode, if there is one with its number.
///
/// # Safety
///
/// `inode` must be that of one of these devices, and be in the midst of an open. The module must
/// have loaded.
pub(super) unsafe fn node_of(inode: *mut bindings::inode) -> Option<Arc<Node>> {
    // SAFETY: During an open, a character device's inode points to its `cdev`.
    let (cdev, number) = unsafe { ((*inode).__bindgen_anon_5.i_cdev, (*inode).i_rdev) };
    // SAFETY: It is the one in a `Devices`, which is alive by its invariant.
    let nodes = unsafe { &(*container_of!(Opaque::cast_from(cdev), Devices, cdev)).nodes };
    nodes
        .get((number % (1 << glue::BSDPIPE_MINORBITS)) as usize)
        .cloned()
}
