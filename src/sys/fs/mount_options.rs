// SPDX-License-Identifier: GPL-2.0

//! The mount options `mode=`, `uid=` and `gid=`.
//!
//! They are the attributes of the root directory, and are kept nowhere else. So a remount changes
//! those that it names, and `/proc/mounts` follows `chmod` and `chown`.

use crate::sys::glue;
use kernel::{bindings, prelude::*, seq_file::SeqFile, seq_print, types::ForeignOwnable};

/// The root's permissions, without `mode=`.
pub(super) const DEFAULT_MODE: u32 = 0o755;

/// The options that one `fs_context` has been given. The ids are the kernel's own.
#[derive(Clone, Copy, Default)]
struct Options {
    mode: Option<u32>,
    uid: Option<u32>,
    gid: Option<u32>,
}

/// # Safety
///
/// `context` must be valid and ours alone during `'a`, and [`attach`] must have succeeded on it.
unsafe fn options_of<'a>(context: *mut bindings::fs_context) -> &'a mut Options {
    // SAFETY: By the caller's promise, `fs_private` is a `KBox<Options>` that nobody else uses.
    unsafe { KBox::<Options>::borrow_mut(*glue::bsdpipe_context_private(context)) }
}

/// Gives a context its options, none of them set.
///
/// # Safety
///
/// `context` must be new and ours to set up. Its operations must include [`free`].
pub(super) unsafe fn attach(context: *mut bindings::fs_context) -> Result {
    let options = KBox::new(Options::default(), GFP_KERNEL_ACCOUNT)?;
    // SAFETY: By the caller's promise. `free` takes the box back.
    unsafe { *glue::bsdpipe_context_private(context) = options.into_foreign() };
    Ok(())
}

/// # Safety
///
/// For the VFS alone, as `fs_context_operations::free`.
pub(super) unsafe extern "C" fn free(context: *mut bindings::fs_context) {
    // SAFETY: The VFS calls this once for each `init_fs_context` that succeeded, and so did `attach`.
    drop(unsafe { KBox::<Options>::from_foreign(*glue::bsdpipe_context_private(context)) });
}

/// # Safety
///
/// For the VFS alone, as `fs_context_operations::parse_param`.
pub(super) unsafe extern "C" fn parse_param(
    context: *mut bindings::fs_context,
    parameter: *mut glue::fs_parameter,
) -> c_int {
    let mut value = 0;
    // SAFETY: Both are valid for the call.
    let option = unsafe { glue::bsdpipe_fs_parse(context, parameter, &mut value) };
    // SAFETY: The context has been set up, and the VFS makes one call on it at a time.
    let options = unsafe { options_of(context) };
    match u32::try_from(option) {
        Ok(glue::BSDPIPE_OPTION_MODE) if value & !glue::BSDPIPE_S_IALLUGO != 0 => {
            let message = c"mode must be an octal number from 0 to 7777";
            // SAFETY: The context is valid, and the message is a C string.
            return unsafe { glue::bsdpipe_invalfc(context, message.as_char_ptr()) };
        }
        Ok(glue::BSDPIPE_OPTION_MODE) => options.mode = Some(value),
        Ok(glue::BSDPIPE_OPTION_UID) => options.uid = Some(value),
        Ok(glue::BSDPIPE_OPTION_GID) => options.gid = Some(value),
        // With `ENOPARAM`, the VFS goes on to its own options.
        _ => return option,
    }
    0
}

/// Gives `root` the attributes that the options name.
///
/// # Safety
///
/// `context` must be as for [`options_of`], and `root` a valid directory.
pub(super) unsafe fn apply(context: *mut bindings::fs_context, root: *mut bindings::inode) {
    // SAFETY: By the caller's promise.
    let Options { mode, uid, gid } = *unsafe { options_of(context) };
    // As in debugfs, no lock is taken: each store stands alone, and `stat` reads them with none.
    if let Some(mode) = mode {
        // SAFETY: The inode is valid and stays a directory, and this is a `WRITE_ONCE`.
        unsafe { (&raw mut (*root).i_mode).write_volatile((bindings::S_IFDIR | mode) as u16) };
    }
    if let Some(uid) = uid {
        // SAFETY: The inode is valid, and this is a `WRITE_ONCE`.
        unsafe { (&raw mut (*root).i_uid.val).write_volatile(uid) };
    }
    if let Some(gid) = gid {
        // SAFETY: The inode is valid, and this is a `WRITE_ONCE`.
        unsafe { (&raw mut (*root).i_gid.val).write_volatile(gid) };
    }
}

/// # Safety
///
/// For the VFS alone, as `fs_context_operations::reconfigure`.
pub(super) unsafe extern "C" fn reconfigure(context: *mut bindings::fs_context) -> c_int {
    // SAFETY: A context that reconfigures holds a reference to a dentry of its file system.
    let root = unsafe { root_of(glue::bsdpipe_context_root(context)) };
    // SAFETY: The context has been set up, and the VFS makes one call on it at a time.
    unsafe { apply(context, root) };
    0
}

/// # Safety
///
/// For the VFS alone, as `super_operations::show_options`.
pub(super) unsafe extern "C" fn show_options(
    file: *mut bindings::seq_file,
    dentry: *mut bindings::dentry,
) -> c_int {
    // SAFETY: The file is ours during the call.
    let file = unsafe { SeqFile::from_raw(file) };
    // SAFETY: The mount that is being shown holds a reference to the dentry.
    let root = unsafe { root_of(dentry) };
    // SAFETY: The root is valid, and each is a `READ_ONCE`.
    let (mode, uid, gid) = unsafe {
        (
            (&raw const (*root).i_mode).read_volatile(),
            (&raw const (*root).i_uid.val).read_volatile(),
            (&raw const (*root).i_gid.val).read_volatile(),
        )
    };
    let mode = u32::from(mode) & glue::BSDPIPE_S_IALLUGO;
    if mode != DEFAULT_MODE {
        seq_print!(file, ",mode={:03o}", mode);
    }
    // As in tmpfs, these are the ids of the initial user namespace.
    for (name, id) in [("uid", uid), ("gid", gid)] {
        if id != 0 {
            seq_print!(file, ",{}={}", name, id);
        }
    }
    0
}

/// The root directory of the file system that `dentry` is in.
///
/// # Safety
///
/// `dentry` must be valid, and its superblock active.
unsafe fn root_of(dentry: *mut bindings::dentry) -> *mut bindings::inode {
    // SAFETY: An active superblock has a root, whose inode never changes.
    unsafe { (*(*(*dentry).d_sb).s_root).d_inode }
}
