// SPDX-License-Identifier: GPL-2.0

//! A hidden file system like the kernel's `pipefs`, for files that look like anonymous pipes.
//!
//! It stays mounted while the module is loaded, so its superblock cannot hold the module all that
//! time, as others do. Each of its dentries does instead. That covers an `O_PATH` descriptor too,
//! which has no operations of ours.

use super::{
    file_operations::{FileOperations, OpenFile},
    inode::{file_system_type, Inode},
};
use crate::sys::{
    glue,
    module::{self, THIS_MODULE},
    named, Invariant, Static,
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    bindings,
    error::from_err_ptr,
    fs::{file::flags, File},
    prelude::*,
    sync::{aref::ARef, Arc},
};

const DENTRY_OPERATIONS: &bindings::dentry_operations = &bindings::dentry_operations {
    d_init: Some(d_init),
    d_release: Some(d_release),
    d_dname: Some(d_dname),
    ..pin_init::zeroed()
};

/// A `struct file_system_type` whose files are `T`s, to be kept in a `static`.
pub(crate) struct PipeFsType<T>(Static<bindings::file_system_type>, Invariant<T>);

impl<T: FileOperations> PipeFsType<T> {
    /// SELinux labels a file system by its name. The type is never registered, so nothing clashes.
    pub(crate) const fn new() -> Self {
        Self(
            Static::new(file_system_type(c"pipefs", init_fs_context::<T>)),
            PhantomData,
        )
    }

    pub(crate) fn mount(&'static self) -> Result<PipeFs<T>> {
        // SAFETY: The type is static, and `drop` waits until the superblock is gone.
        let mount = from_err_ptr(unsafe { bindings::kern_mount(self.0.get()) })?;
        // SAFETY: The new superblock has taken this reference, and `drop` gives it back in time.
        unsafe { bindings::module_put(THIS_MODULE) };
        Ok(PipeFs(mount, PhantomData))
    }
}

/// The file system, mounted.
///
/// # Invariants
///
/// It owns the reference that `kern_mount` gave, and owes the superblock one to the module.
pub(crate) struct PipeFs<T>(*mut bindings::vfsmount, Invariant<T>);

// SAFETY: A mount belongs to no task.
unsafe impl<T: FileOperations> Send for PipeFs<T> {}
// SAFETY: The VFS does its own locking.
unsafe impl<T: FileOperations> Sync for PipeFs<T> {}

impl<T: FileOperations> PipeFs<T> {
    /// Lets `f` open a new inode. `f` only borrows it, since one that is leaked would fail the unmount.
    pub(crate) fn with_inode<R>(
        &self,
        node: Arc<T::Node>,
        f: impl FnOnce(&PipeInode<'_, T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: The superblock evicts in that way, and the inode is dropped while it is mounted.
        let inode = unsafe { Inode::anonymous((*self.0).mnt_sb, node) }?;
        f(&PipeInode { inode, mount: self })
    }
}

impl<T> Drop for PipeFs<T> {
    fn drop(&mut self) {
        // This latches the count of an unused module, before `__module_get` changes it.
        module::unused_refcount();
        // SAFETY: The module's structure is valid, and by the invariant the reference is owed.
        unsafe { bindings::__module_get(THIS_MODULE) };
        // SAFETY: By the invariant, this reference is ours.
        unsafe { bindings::kern_unmount(self.0) };
        // The superblock may outlive the unmount: a `sync` may be passing over it, or the task that
        // let go of the last dentry may still be in our code.
        module::wait_until_unused();
    }
}

/// A new inode.
pub(crate) struct PipeInode<'a, T> {
    inode: Inode<T>,
    mount: &'a PipeFs<T>,
}

impl<T: FileOperations> PipeInode<'_, T> {
    /// Makes an open file that is `value`. Only the access mode, `O_NONBLOCK` and `O_DIRECT` count.
    ///
    /// Like the two that `pipe` makes, and unlike one that is opened later, it takes `RWF_NOWAIT`.
    pub(crate) fn open(&self, value: T, flags: u32) -> Result<ARef<File>> {
        let flags = (flags & (flags::O_ACCMODE | flags::O_NONBLOCK | flags::O_DIRECT)) as c_int;
        let open = OpenFile::new(value)?;
        let (inode, mount, name) = (self.inode.clone(), self.mount.0, c"".as_char_ptr());
        // SAFETY: The inode belongs to the mount, both are valid, and the rest is static.
        let file = from_err_ptr(unsafe {
            bindings::alloc_file_pseudo(inode.as_raw(), mount, name, flags, T::table().as_raw())
        })?;
        // The file has taken that reference.
        inode.into_raw();
        // SAFETY: The file's dentry holds the module, so it can be held again: the file has not done
        // so, yet its last close will let go. The file is new, and has the operations of `T`.
        unsafe {
            bindings::__module_get(THIS_MODULE);
            glue::bsdpipe_allow_inotify(file);
            OpenFile::install(open, file);
            (*file).f_mode |= glue::BSDPIPE_FMODE_NOWAIT;
        }
        // SAFETY: The file is not null, its one reference is ours, and no descriptor names it yet.
        Ok(unsafe { ARef::from_raw(NonNull::new_unchecked(file.cast())) })
    }
}

/// # Safety
///
/// For the VFS alone, as `file_system_type::init_fs_context`.
unsafe extern "C" fn init_fs_context<T: FileOperations>(
    context: *mut bindings::fs_context,
) -> c_int {
    // SAFETY: The context is ours to set up. So is the result, which it owns.
    let pseudo =
        unsafe { glue::init_pseudo(context, glue::BSDPIPE_PIPEFS_MAGIC as usize).as_mut() };
    let Some(pseudo) = pseudo else {
        return ENOMEM.to_errno();
    };
    // As in `pipefs`, no lookup can find an inode under RCU.
    pseudo.ops = const {
        &bindings::super_operations {
            destroy_inode: Some(bindings::free_inode_nonrcu),
            ..*Inode::<T>::SUPER_OPERATIONS
        }
    };
    pseudo.dops = DENTRY_OPERATIONS;
    0
}

/// # Safety
///
/// For the VFS alone, as `dentry_operations::d_init`.
unsafe extern "C" fn d_init(_dentry: *mut bindings::dentry) -> c_int {
    // SAFETY: The file system is mounted, so an unload has yet to wait for this reference.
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
