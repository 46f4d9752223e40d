// SPDX-License-Identifier: GPL-2.0

//! The second way in: the hidden file system that gives each pair an inode.
//!
//! It is mounted for as long as the module is loaded, so its superblock cannot hold the module all
//! that time, as others do. Each of its dentries does instead. That covers an `O_PATH` descriptor
//! too, which has no operations of ours.

use super::{
    glue,
    inode::{Inode, SUPER_OPERATIONS},
    named,
    operations::{self, OPERATIONS},
    Static, THIS_MODULE,
};
use crate::{end::End, node::Node};
use core::ptr::{self, NonNull};
use kernel::{
    bindings,
    error::from_err_ptr,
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
        d_init: Some(d_init),
        d_release: Some(d_release),
        d_dname: Some(d_dname),
        ..pin_init::zeroed()
    });

/// The file system, mounted.
///
/// # Invariants
///
/// It owns the reference that `kern_mount` gave, and owes the superblock one to the module.
pub(crate) struct PairFileSystem(*mut bindings::vfsmount);

// SAFETY: A mount belongs to no task.
unsafe impl Send for PairFileSystem {}
// SAFETY: The VFS does its own locking.
unsafe impl Sync for PairFileSystem {}

impl PairFileSystem {
    pub(super) fn mount() -> Result<Self> {
        // SAFETY: The type is static, and the mount is gone before the module is.
        let mount = from_err_ptr(unsafe { bindings::kern_mount(TYPE.get()) })?;
        // SAFETY: The superblock has taken this reference, and `drop` gives it back in time.
        unsafe { bindings::module_put(THIS_MODULE) };
        Ok(Self(mount))
    }

    pub(crate) fn new_inode(&self, node: Arc<Node>) -> Result<PairInode<'_>> {
        let mode = bindings::S_IFIFO | 0o600;
        // SAFETY: The superblock has those operations, and the result borrows its mount.
        let inode = unsafe { Inode::new((*self.0).mnt_sb, ptr::null(), mode, Some(node)) }?;
        Ok(PairInode { inode, mount: self })
    }
}

impl Drop for PairFileSystem {
    fn drop(&mut self) {
        // The superblock may outlive the unmount: a `sync` may be passing over it, or the task that
        // let go of the last dentry may still be in our code. This makes `Holders` wait for it.
        // SAFETY: The module's structure is valid, and by the invariant the reference is owed.
        unsafe { bindings::__module_get(THIS_MODULE) };
        // SAFETY: By the invariant, this reference is ours.
        unsafe { bindings::kern_unmount(self.0) };
    }
}

/// The inode of a pair that is being made.
pub(crate) struct PairInode<'a> {
    inode: Inode,
    mount: &'a PairFileSystem,
}

impl PairInode<'_> {
    /// Makes an open file that is `end`, with `flags` that agree with its access.
    pub(crate) fn open(&self, end: KBox<End>, flags: u32) -> Result<ARef<File>> {
        let (inode, mount, name) = (self.inode.clone(), self.mount.0, c"".as_char_ptr());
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

/// # Safety
///
/// The caller must hold the module, as whoever makes a pair does.
unsafe extern "C" fn d_init(_dentry: *mut bindings::dentry) -> c_int {
    // SAFETY: By the caller's promise.
    unsafe { bindings::__module_get(THIS_MODULE) };
    0
}

/// # Safety
///
/// For the VFS alone, as `dentry_operations::d_release`.
unsafe extern "C" fn d_release(_dentry: *mut bindings::dentry) {
    // SAFETY: `d_init` took this reference. An unload that it allows waits for the caller, which
    // still holds the mount.
    unsafe { bindings::module_put(THIS_MODULE) };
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
        return named(bindings::ENAMETOOLONG).to_ptr();
    };
    let name = buffer.wrapping_add(start);
    // SAFETY: The last `len` bytes of the buffer are writable, and `number` suits the format.
    unsafe { bindings::scnprintf(name, len, c"pipe:[%llu]".as_char_ptr(), number) };
    name
}
