// SPDX-License-Identifier: GPL-2.0

//! Inodes in memory, which look like FIFOs and open as a `T`.
//!
//! Each holds an `Arc<T::Node>` in `i_private`. Its `i_pipe` stays null, and its operations are
//! `T`'s, so the kernel never takes it for a pipe of its own.

use super::file_operations::FileOperations;
use crate::sys::{glue, module::THIS_MODULE, Invariant};
use core::{marker::PhantomData, mem::ManuallyDrop, ptr::NonNull};
use kernel::{bindings, error::from_err_ptr, prelude::*, sync::Arc, types::ForeignOwnable};

/// A file system of this module that lives in memory.
pub(super) const fn file_system_type(
    name: &'static CStr,
    init_fs_context: unsafe extern "C" fn(*mut bindings::fs_context) -> c_int,
) -> bindings::file_system_type {
    bindings::file_system_type {
        name: kernel::str::as_char_ptr_in_const_context(name),
        owner: THIS_MODULE,
        init_fs_context: Some(init_fs_context),
        kill_sb: Some(bindings::kill_anon_super),
        ..pin_init::zeroed()
    }
}

/// A reference to a new inode.
///
/// # Invariants
///
/// It owns one reference, and is dropped before its file system is unmounted.
pub(super) struct Inode<T>(NonNull<bindings::inode>, Invariant<T>);

impl<T: FileOperations> Inode<T> {
    pub(super) const SUPER_OPERATIONS: &'static bindings::super_operations =
        &bindings::super_operations {
            statfs: Some(bindings::simple_statfs),
            drop_inode: Some(bindings::inode_just_drop),
            evict_inode: Some(Self::evict),
            ..pin_init::zeroed()
        };

    /// Those of an inode that has a node.
    const OPERATIONS: &'static bindings::inode_operations = &bindings::inode_operations {
        getattr: Some(Self::getattr),
        ..pin_init::zeroed()
    };

    /// An inode of the current user's, which is a FIFO if it has a `node`.
    ///
    /// # Safety
    ///
    /// `sb` must evict as [`Self::SUPER_OPERATIONS`] do, and outlive the result. `parent` must be null or valid.
    pub(super) unsafe fn new(
        sb: *mut bindings::super_block,
        parent: *const bindings::inode,
        mode: u32,
        node: Option<Arc<T::Node>>,
    ) -> Result<Self> {
        // SAFETY: By the caller's promise, `sb` is valid.
        let inode = NonNull::new(unsafe { bindings::new_inode(sb) }).ok_or(ENOMEM)?;
        let inode = Self(inode, PhantomData);
        let raw = inode.as_raw();
        // SAFETY: Nobody else uses the inode yet.
        unsafe {
            (*raw).i_ino = bindings::get_next_ino().into();
            bindings::inode_init_owner(&raw mut bindings::nop_mnt_idmap, raw, parent, mode as u16);
            bindings::simple_inode_init_ts(raw);
            if let Some(node) = node {
                inode.set_node(node);
            }
        }
        Ok(inode)
    }

    /// The inode of an anonymous pipe. It is on no list, so making it takes no lock.
    ///
    /// # Safety
    ///
    /// `sb` must evict as [`Self::SUPER_OPERATIONS`] do, and outlive the result.
    pub(super) unsafe fn anonymous(
        sb: *mut bindings::super_block,
        node: Arc<T::Node>,
    ) -> Result<Self> {
        // SAFETY: By the caller's promise, `sb` is valid.
        let raw = from_err_ptr(unsafe { bindings::alloc_anon_inode(sb) })?;
        let inode = Self(NonNull::new(raw).ok_or(ENOMEM)?, PhantomData);
        // SAFETY: Nobody else uses the inode yet. With these flags, security modules would skip it.
        unsafe {
            (*raw).i_flags &= !(glue::BSDPIPE_S_PRIVATE | glue::BSDPIPE_S_ANON_INODE);
            (*raw).i_mode |= bindings::S_IFIFO as u16;
            inode.set_node(node);
        }
        Ok(inode)
    }

    /// # Safety
    ///
    /// Nobody else may use the inode yet.
    unsafe fn set_node(&self, node: Arc<T::Node>) {
        // SAFETY: By the caller's promise. `evict` takes the node back.
        unsafe {
            (*self.as_raw()).i_op = Self::OPERATIONS;
            (*self.as_raw()).__bindgen_anon_3.i_fop = T::table().as_raw();
            (*self.as_raw()).i_private = node.into_foreign();
        }
    }

    /// Asks `T` for `st_blksize` on each call, where `i_blkbits` would fix it when the inode is made.
    ///
    /// # Safety
    ///
    /// For the VFS alone, as `getattr` of [`Self::OPERATIONS`].
    unsafe extern "C" fn getattr(
        idmap: *mut bindings::mnt_idmap,
        path: *const bindings::path,
        stat: *mut bindings::kstat,
        request_mask: u32,
        _query_flags: c_uint,
    ) -> c_int {
        // SAFETY: The caller holds the path, and has found these operations in its dentry's inode.
        let inode = unsafe { (*(*path).dentry).d_inode };
        // SAFETY: They are the caller's own arguments, and that inode.
        unsafe { bindings::generic_fillattr(idmap, request_mask, inode, stat) };
        // SAFETY: `set_node` gave the inode these operations and a node, which stays until `evict`.
        let node = unsafe { <Arc<T::Node> as ForeignOwnable>::borrow((*inode).i_private) };
        // SAFETY: `stat` is valid for writes.
        unsafe { (*stat).blksize = T::block_size(&node) };
        0
    }

    /// # Safety
    ///
    /// For the VFS alone, as `super_operations::evict_inode`.
    unsafe extern "C" fn evict(inode: *mut bindings::inode) {
        // SAFETY: The inode is ours to finish with, and has never had any pages.
        unsafe { bindings::clear_inode(inode) };
        // SAFETY: The pointer is null or came from `into_foreign`, and nothing can open the inode now.
        drop(unsafe { Arc::<T::Node>::try_from_foreign((*inode).i_private) });
    }
}

impl<T> Inode<T> {
    pub(super) fn as_raw(&self) -> *mut bindings::inode {
        self.0.as_ptr()
    }

    /// Gives up the reference, for a dentry to take.
    pub(super) fn into_raw(self) -> *mut bindings::inode {
        ManuallyDrop::new(self).as_raw()
    }
}

impl<T> Clone for Inode<T> {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant, it has a reference already.
        unsafe { bindings::ihold(self.as_raw()) };
        Self(self.0, PhantomData)
    }
}

impl<T> Drop for Inode<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant, this reference is ours.
        unsafe { bindings::iput(self.as_raw()) };
    }
}
