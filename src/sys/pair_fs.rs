// SPDX-License-Identifier: GPL-2.0

//! The second way in: the hidden file system that gives each pair an inode.
//!
//! A mount holds the module, so this one exists only while there are pairs. That covers an `O_PATH`
//! descriptor too, which holds a mount but has no operations of ours.

use super::{
    glue,
    inode::{Inode, SUPER_OPERATIONS},
    operations::{self, OPERATIONS},
    Static, THIS_MODULE,
};
use crate::{end::End, node::Node};
use core::ptr::{self, NonNull};
use kernel::{
    bindings,
    error::{from_err_ptr, to_result},
    fs::File,
    prelude::*,
    sync::{aref::ARef, Arc},
};

static TYPE: Static<bindings::file_system_type> = Static::new(bindings::file_system_type {
    name: kernel::str::as_char_ptr_in_const_context(c"bsdpipe_pairs"),
    owner: THIS_MODULE,
    init_fs_context: Some(init_fs_context),
    kill_sb: Some(bindings::kill_anon_super),
    ..pin_init::zeroed()
});

static DENTRY_OPERATIONS: Static<bindings::dentry_operations> =
    Static::new(bindings::dentry_operations {
        d_dname: Some(d_dname),
        ..pin_init::zeroed()
    });

// The mount, and the count of its pins. The kernel changes both under a lock of its own.
static MOUNT: Static<*mut bindings::vfsmount> = Static::new(ptr::null_mut());
static PINS: Static<c_int> = Static::new(0);

/// Keeps the file system mounted, so that the next pair finds it there.
///
/// # Invariants
///
/// It owns one of the `PINS`, so `MOUNT` is valid and does not change.
pub(crate) struct PairMount(());

impl PairMount {
    fn new() -> Result<Self> {
        // SAFETY: All three are static, and the last two are used in no other way.
        to_result(unsafe { bindings::simple_pin_fs(TYPE.get(), MOUNT.get(), PINS.get()) })?;
        Ok(Self(()))
    }

    fn as_raw(&self) -> *mut bindings::vfsmount {
        // SAFETY: By the invariant, nothing writes it.
        unsafe { *MOUNT.get() }
    }
}

impl Drop for PairMount {
    fn drop(&mut self) {
        // SAFETY: By the invariant, one pin is ours.
        unsafe { bindings::simple_release_fs(MOUNT.get(), PINS.get()) };
    }
}

/// The inode of a pair that is being made.
pub(crate) struct PairInode {
    // Dropped before the mount.
    inode: Inode,
    mount: PairMount,
}

impl PairInode {
    pub(crate) fn new(node: Arc<Node>) -> Result<Self> {
        let (mount, mode) = (PairMount::new()?, bindings::S_IFIFO | 0o600);
        // SAFETY: The mount is valid, its superblock has those operations, and it is dropped last.
        let inode = unsafe { Inode::new((*mount.as_raw()).mnt_sb, ptr::null(), mode, Some(node)) }?;
        Ok(Self { inode, mount })
    }

    /// Another hold on the inode's mount, for a file to keep.
    pub(crate) fn mount(&self) -> Result<PairMount> {
        PairMount::new()
    }

    /// Makes an open file that is `end`, with `flags` that agree with its access.
    pub(crate) fn open(&self, end: KBox<End>, flags: u32) -> Result<ARef<File>> {
        let (inode, mount, name) = (self.inode.clone(), self.mount.as_raw(), c"".as_char_ptr());
        // SAFETY: The inode belongs to the mount, both are valid, and the rest is static.
        let file = from_err_ptr(unsafe {
            bindings::alloc_file_pseudo(
                inode.as_raw(),
                mount,
                name,
                flags as c_int,
                OPERATIONS.get(),
            )
        })?;
        // The file has taken that reference.
        inode.into_raw();
        // SAFETY: The module is held by the control device, so it can be held again: the file has
        // not done so, yet its last close will let go. The file is new, and has our operations.
        unsafe {
            bindings::__module_get(THIS_MODULE);
            glue::bsdpipe_allow_inotify(file);
            operations::install(file, end);
        }
        // SAFETY: The file is not null, its one reference is ours, and no descriptor names it yet.
        Ok(unsafe { ARef::from_raw(NonNull::new_unchecked(file.cast())) })
    }
}

/// # Safety
///
/// For the VFS alone, as `file_system_type::init_fs_context`.
unsafe extern "C" fn init_fs_context(context: *mut bindings::fs_context) -> c_int {
    // SAFETY: The context is ours to set up. So is the result, which it owns.
    let pseudo =
        unsafe { glue::init_pseudo(context, glue::BSDPIPE_PIPEFS_MAGIC as usize).as_mut() };
    let Some(pseudo) = pseudo else {
        return ENOMEM.to_errno();
    };
    pseudo.ops = SUPER_OPERATIONS.get();
    pseudo.dops = DENTRY_OPERATIONS.get();
    0
}

/// Writes the name that `/proc` shows, at the end of `buffer`.
///
/// # Safety
///
/// For the VFS alone, as `dentry_operations::d_dname`.
unsafe extern "C" fn d_dname(
    dentry: *mut bindings::dentry,
    buffer: *mut c_char,
    size: c_int,
) -> *mut c_char {
    // SAFETY: The dentry is valid, and all in this file system have an inode.
    let number = unsafe { (*(*dentry).d_inode).i_ino };
    let digits = number.checked_ilog10().unwrap_or(0) as usize + 1;
    let len = c"pipe:[]".to_bytes_with_nul().len() + digits;
    let Some(start) = usize::try_from(size)
        .ok()
        .and_then(|size| size.checked_sub(len))
    else {
        return ENAMETOOLONG.to_ptr();
    };
    let name = buffer.wrapping_add(start);
    // SAFETY: The last `len` bytes of the buffer are writable, and `number` suits the format.
    unsafe { bindings::scnprintf(name, len, c"pipe:[%llu]".as_char_ptr(), number) };
    name
}
