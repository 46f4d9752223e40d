// SPDX-License-Identifier: GPL-2.0

//! Numbered character devices.
//!
//! Unlike misc devices, which open under one global mutex, these may wait in `open`.

use super::file_operations::{FileOperations, OpenFile};
use crate::sys::{
    glue,
    module::{self, THIS_MODULE},
    to_errno,
};
use core::ptr;
use kernel::{
    bindings,
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
};

/// What is particular to one family of devices.
pub(crate) trait Chrdev: 'static {
    /// What they open as.
    type File: FileOperations;

    const NAME: &'static CStr;
    /// How many minor numbers to reserve.
    const MINORS: u32;

    /// What a device opens. An open may still ask while the devices are being unregistered.
    fn node(minor: u32) -> Option<Arc<<Self::File as FileOperations>::Node>>;
}

/// `/dev/NAME0` and up, registered. They can be opened once the module has loaded.
///
/// # Invariants
///
/// `major` is registered with `minors` numbers. `class` is null, or ours with `count` devices.
pub(crate) struct CharDevices {
    name: &'static CStr,
    major: u32,
    minors: u32,
    class: *mut bindings::class,
    count: u32,
}

// SAFETY: The registrations belong to no task.
unsafe impl Send for CharDevices {}
// SAFETY: A shared reference allows nothing.
unsafe impl Sync for CharDevices {}

impl CharDevices {
    /// Registers the family, with entries in sysfs and `/dev` for its first `count` devices.
    pub(crate) fn register<C: Chrdev>(count: u32) -> Result<Self> {
        const { assert!(!C::NAME.is_empty() && C::MINORS > 0 && C::MINORS <= 256) };
        let operations: &'static bindings::file_operations = const {
            &bindings::file_operations {
                owner: THIS_MODULE,
                open: Some(open::<C>),
                ..pin_init::zeroed()
            }
        };
        let name = C::NAME.as_char_ptr();
        // SAFETY: The name and the operations are static.
        let major = unsafe { bindings::__register_chrdev(0, 0, C::MINORS, name, operations) };
        to_result(major)?;
        let mut this = Self {
            name: C::NAME,
            major: major as u32,
            minors: C::MINORS,
            class: ptr::null_mut(),
            count: 0,
        };
        // SAFETY: The name is static.
        this.class = from_err_ptr(unsafe { bindings::class_create(name) })?;
        for minor in 0..count.min(C::MINORS) {
            let (none, number, format) =
                (ptr::null_mut(), this.number(minor), c"%s%u".as_char_ptr());
            // SAFETY: The class is valid, a parent is optional, and the arguments suit the format.
            from_err_ptr(unsafe {
                bindings::device_create(this.class, none, number, none.cast(), format, name, minor)
            })?;
            this.count += 1;
        }
        Ok(this)
    }

    fn number(&self, minor: u32) -> bindings::dev_t {
        (self.major << glue::BSDPIPE_MINORBITS) | minor
    }
}

impl Drop for CharDevices {
    fn drop(&mut self) {
        for minor in 0..self.count {
            // SAFETY: By the invariant, the class has this device.
            unsafe { bindings::device_destroy(self.class, self.number(minor)) };
        }
        // SAFETY: The class is null, or ours and now empty.
        unsafe { bindings::class_destroy(self.class) };
        // SAFETY: By the invariant, exactly these are registered.
        unsafe {
            bindings::__unregister_chrdev(self.major, 0, self.minors, self.name.as_char_ptr())
        };
        module::wait_until_unused();
    }
}

/// # Safety
///
/// For `chrdev_open` alone.
unsafe extern "C" fn open<C: Chrdev>(
    inode: *mut bindings::inode,
    file: *mut bindings::file,
) -> c_int {
    // SAFETY: The inode is valid, and its device number never changes.
    let minor = unsafe { (*inode).i_rdev } % (1 << glue::BSDPIPE_MINORBITS);
    let Some(node) = C::node(minor).filter(|_| !module::is_loading()) else {
        return ENXIO.to_errno();
    };
    // SAFETY: The file is ours to change. Both tables have one owner, whose reference carries over.
    unsafe { (*file).f_op = C::File::table().as_raw() };
    // SAFETY: The file is being opened, with those operations.
    to_errno(unsafe { OpenFile::<C::File>::open(node, file) })
}
