// SPDX-License-Identifier: GPL-2.0

//! The inodes of the module's two file systems.
//!
//! One that looks like a FIFO holds an `Arc<Node>` in `i_private`. Its `i_pipe` stays null, and its
//! operations are ours, so the kernel never takes it for a pipe of its own.

use super::{operations::OPERATIONS, Static};
use crate::node::Node;
use core::{mem::ManuallyDrop, ptr::NonNull};
use kernel::{bindings, prelude::*, sync::Arc, types::ForeignOwnable};

pub(super) static SUPER_OPERATIONS: Static<bindings::super_operations> =
    Static::new(bindings::super_operations {
        statfs: Some(bindings::simple_statfs),
        drop_inode: Some(bindings::inode_just_drop),
        evict_inode: Some(evict_inode),
        ..pin_init::zeroed()
    });

/// A reference to a new inode.
///
/// # Invariants
///
/// It owns one reference, and is dropped before its file system is unmounted.
pub(super) struct Inode(NonNull<bindings::inode>);

impl Inode {
    /// An inode of the current user's, which is a FIFO if it has a `node`.
    ///
    /// # Safety
    ///
    /// `sb` must have [`SUPER_OPERATIONS`], and outlive the result. `parent` must be null or valid.
    pub(super) unsafe fn new(
        sb: *mut bindings::super_block,
        parent: *const bindings::inode,
        mode: u32,
        node: Option<Arc<Node>>,
    ) -> Result<Self> {
        // SAFETY: By the caller's promise, `sb` is valid.
        let inode = Self(NonNull::new(unsafe { bindings::new_inode(sb) }).ok_or(ENOMEM)?);
        let raw = inode.as_raw();
        // SAFETY: Nobody else uses the inode yet. `evict_inode` takes the node back.
        unsafe {
            (*raw).i_ino = bindings::get_next_ino().into();
            bindings::inode_init_owner(&raw mut bindings::nop_mnt_idmap, raw, parent, mode as u16);
            bindings::simple_inode_init_ts(raw);
            if let Some(node) = node {
                (*raw).__bindgen_anon_3.i_fop = OPERATIONS.get();
                (*raw).i_private = node.into_foreign();
            }
        }
        Ok(inode)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::inode {
        self.0.as_ptr()
    }

    /// Gives up the reference, for a dentry to take.
    pub(super) fn into_raw(self) -> *mut bindings::inode {
        ManuallyDrop::new(self).as_raw()
    }
}

impl Clone for Inode {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant, it has a reference already.
        unsafe { bindings::ihold(self.as_raw()) };
        Self(self.0)
    }
}

impl Drop for Inode {
    fn drop(&mut self) {
        // SAFETY: By the invariant, this reference is ours.
        unsafe { bindings::iput(self.as_raw()) };
    }
}

/// The node of a FIFO's inode.
///
/// # Safety
///
/// `inode` must be valid, and belong to one of our file systems.
pub(super) unsafe fn node_of(inode: *mut bindings::inode) -> Option<Arc<Node>> {
    // SAFETY: By the caller's promise, the inode is valid.
    let node = unsafe { (*inode).i_private };
    // SAFETY: It came from `into_foreign`, and is only taken back when the inode goes.
    (!node.is_null()).then(|| unsafe { Arc::<Node>::borrow(node) }.into())
}

/// # Safety
///
/// For the VFS alone, as `super_operations::evict_inode`.
unsafe extern "C" fn evict_inode(inode: *mut bindings::inode) {
    // SAFETY: The inode is ours to finish with, and has never had any pages.
    unsafe { bindings::clear_inode(inode) };
    // SAFETY: The pointer is null or came from `into_foreign`, and nothing can open the inode now.
    drop(unsafe { Arc::<Node>::try_from_foreign((*inode).i_private) });
}
