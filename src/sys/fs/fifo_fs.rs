// SPDX-License-Identifier: GPL-2.0

//! `mount -t bsdpipe`: a file system in memory, of directories and of FIFOs that open as an `F`.

use super::{
    file_operations::FileOperations,
    inode::{file_system_type, Inode},
    mount_options,
};
use crate::sys::{file, glue, module, time, to_errno, Invariant, Static};
use core::{marker::PhantomData, ptr};
use kernel::{
    bindings,
    error::to_result,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
};

/// A `struct file_system_type`, to be kept in a `static`.
pub(crate) struct FifoFsType<F>(Static<bindings::file_system_type>, Invariant<F>);

impl<F: FileOperations> FifoFsType<F> {
    const CONTEXT_OPERATIONS: &'static glue::fs_context_operations = &glue::fs_context_operations {
        get_tree: Some(get_tree::<F>),
        free: Some(mount_options::free),
        dup: None,
        parse_param: Some(mount_options::parse_param),
        parse_monolithic: None,
        reconfigure: Some(mount_options::reconfigure),
    };

    const SUPER_OPERATIONS: &'static bindings::super_operations = &bindings::super_operations {
        show_options: Some(mount_options::show_options),
        ..*Inode::<F>::SUPER_OPERATIONS
    };

    const DIRECTORY_OPERATIONS: &'static bindings::inode_operations = &bindings::inode_operations {
        create: Some(create),
        mknod: Some(mknod::<F>),
        mkdir: Some(mkdir::<F>),
        lookup: Some(bindings::simple_lookup),
        link: Some(bindings::simple_link),
        unlink: Some(bindings::simple_unlink),
        rmdir: Some(bindings::simple_rmdir),
        rename: Some(bindings::simple_rename),
        ..pin_init::zeroed()
    };

    pub(crate) const fn new() -> Self {
        Self(
            Static::new(file_system_type(c"bsdpipe", init_fs_context::<F>)),
            PhantomData,
        )
    }

    /// Lets it be mounted, once the module has loaded.
    pub(crate) fn register(&'static self) -> Result<FsRegistration> {
        // SAFETY: The type is static, and a second registration would be refused.
        to_result(unsafe { bindings::register_filesystem(self.0.get()) })?;
        Ok(FsRegistration(&self.0))
    }
}

/// # Invariants
///
/// The type is registered.
pub(crate) struct FsRegistration(&'static Static<bindings::file_system_type>);

impl Drop for FsRegistration {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it is registered.
        unsafe { bindings::unregister_filesystem(self.0.get()) };
        module::wait_until_unused();
    }
}

/// A new FIFO or directory, as `mode` says.
///
/// # Safety
///
/// `sb` must be one of this file system's, and outlive the result. `parent` must be null or valid.
unsafe fn new_inode<F: FileOperations>(
    sb: *mut bindings::super_block,
    parent: *const bindings::inode,
    mode: u32,
) -> Result<Inode<F>> {
    let node = match mode & bindings::S_IFMT {
        bindings::S_IFIFO => Some(F::mknod()?),
        bindings::S_IFDIR => None,
        _ => return Err(EPERM),
    };
    let is_directory = node.is_none();
    // SAFETY: By the caller's promise.
    let inode = unsafe { Inode::new(sb, parent, mode, node) }?;
    if is_directory {
        let raw = inode.as_raw();
        // SAFETY: Nobody else uses the inode yet, and the operations are static.
        unsafe {
            (*raw).i_op = FifoFsType::<F>::DIRECTORY_OPERATIONS;
            (*raw).__bindgen_anon_3.i_fop = &raw const bindings::simple_dir_operations;
            bindings::inc_nlink(raw);
        }
    }
    Ok(inode)
}

/// Makes `dentry` a new FIFO or directory.
///
/// # Safety
///
/// `parent` must be a locked directory of this file system, and `dentry` a free name in it.
unsafe fn add_entry<F: FileOperations>(
    parent: *mut bindings::inode,
    dentry: *mut bindings::dentry,
    mode: u32,
) -> Result {
    // SAFETY: The parent is valid, and keeps its superblock alive.
    let inode = unsafe { new_inode::<F>((*parent).i_sb, parent, mode) }?;
    // SAFETY: All three are valid, and the name does not change while the parent is locked.
    to_result(unsafe { glue::bsdpipe_label_inode(inode.as_raw(), parent, dentry) })?;
    // SAFETY: The dentry has no inode, and takes our reference to this one.
    unsafe { bindings::d_make_persistent(dentry, inode.into_raw()) };
    // SAFETY: The parent is valid.
    unsafe { file::set_modified(parent, time::coarse()) };
    Ok(())
}

extern "C" fn create(
    _idmap: *mut bindings::mnt_idmap,
    _parent: *mut bindings::inode,
    _dentry: *mut bindings::dentry,
    _mode: bindings::umode_t,
    #[cfg(create_takes_exclusive)] _exclusive: bool,
) -> c_int {
    EPERM.to_errno()
}

/// # Safety
///
/// For the VFS alone, as `inode_operations::mknod`.
unsafe extern "C" fn mknod<F: FileOperations>(
    _idmap: *mut bindings::mnt_idmap,
    parent: *mut bindings::inode,
    dentry: *mut bindings::dentry,
    mode: bindings::umode_t,
    _device: bindings::dev_t,
) -> c_int {
    // SAFETY: The VFS has locked the parent, and found the name free.
    to_errno(unsafe { add_entry::<F>(parent, dentry, mode.into()) })
}

/// # Safety
///
/// For the VFS alone, as `inode_operations::mkdir`.
unsafe extern "C" fn mkdir<F: FileOperations>(
    _idmap: *mut bindings::mnt_idmap,
    parent: *mut bindings::inode,
    dentry: *mut bindings::dentry,
    mode: bindings::umode_t,
) -> *mut bindings::dentry {
    let mode = u32::from(mode) | bindings::S_IFDIR;
    // SAFETY: The VFS has locked the parent, and found the name free.
    if let Err(error) = unsafe { add_entry::<F>(parent, dentry, mode) } {
        return error.to_ptr();
    }
    // SAFETY: The parent is valid and locked.
    unsafe { bindings::inc_nlink(parent) };
    ptr::null_mut()
}

/// # Safety
///
/// For the VFS alone, as `file_system_type::init_fs_context`.
unsafe extern "C" fn init_fs_context<F: FileOperations>(
    context: *mut bindings::fs_context,
) -> c_int {
    if module::is_loading() {
        return ENODEV.to_errno();
    }
    // SAFETY: The context is ours to set up, and the operations are static.
    unsafe { glue::bsdpipe_set_context_operations(context, FifoFsType::<F>::CONTEXT_OPERATIONS) };
    // SAFETY: The context is new, and those operations free the options.
    to_errno(unsafe { mount_options::attach(context) })
}

/// # Safety
///
/// For the VFS alone, as `fs_context_operations::get_tree`.
unsafe extern "C" fn get_tree<F: FileOperations>(context: *mut bindings::fs_context) -> c_int {
    // SAFETY: The context is valid.
    unsafe { glue::get_tree_nodev(context, Some(fill_super::<F>)) }
}

/// # Safety
///
/// `sb` must be a new superblock, ours to set up, and `context` the one that is mounting it.
unsafe extern "C" fn fill_super<F: FileOperations>(
    sb: *mut bindings::super_block,
    context: *mut bindings::fs_context,
) -> c_int {
    // SAFETY: By the caller's promise.
    unsafe {
        (*sb).s_magic = glue::BSDPIPE_FS_MAGIC as c_ulong;
        (*sb).s_op = FifoFsType::<F>::SUPER_OPERATIONS;
        (*sb).s_blocksize = PAGE_SIZE;
        (*sb).s_blocksize_bits = PAGE_SHIFT as u8;
        (*sb).s_time_gran = 1;
        // `sendfile` holds its source to this limit too.
        (*sb).s_maxbytes = bindings::loff_t::MAX;
        // Names that were looked up in vain, or removed, are not worth keeping.
        (*sb).s_d_flags = bindings::dentry_flags_DCACHE_DONTCACHE;
    }
    let mode = bindings::S_IFDIR | mount_options::DEFAULT_MODE;
    // SAFETY: The superblock is one of ours, and outlives its root.
    let root = unsafe { new_inode::<F>(sb, ptr::null(), mode) };
    to_errno(root.and_then(|root| {
        // SAFETY: The context came from `init_fs_context`, and is ours during the mount.
        unsafe { mount_options::apply(context, root.as_raw()) };
        // SAFETY: `d_make_root` takes our reference, even if it fails.
        let root = unsafe { bindings::d_make_root(root.into_raw()) };
        // SAFETY: By the caller's promise.
        unsafe { (*sb).s_root = root };
        if root.is_null() {
            return Err(ENOMEM);
        }
        Ok(())
    }))
}
