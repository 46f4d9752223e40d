// SPDX-License-Identifier: GPL-2.0

//! Linux's own limits on pipes: the `fs.pipe-*` settings, and each user's count of slots.
//!
//! The settings are `static` variables of `fs/pipe.c`. To find them, the module reads their files in
//! `/proc/sys` once, with a hook on each handler that notes the address in its `struct ctl_table`.

use super::hook::{Arguments, Hook};
use crate::sys::{atomic::AtomicUsize, from_ssize, glue};
use core::{ffi::CStr, ptr};
use kernel::{bindings, error::from_err_ptr, prelude::*, types::ScopeGuard};

/// # Invariants
///
/// `address` is 0, or that of the variable behind the file at `path`, which is never freed.
struct Setting {
    path: &'static CStr,
    address: AtomicUsize,
}

const DIRECTORY: &[u8] = b"sys/fs/";

static MAX_SIZE: Setting = Setting::new(c"sys/fs/pipe-max-size");
static SOFT: Setting = Setting::new(c"sys/fs/pipe-user-pages-soft");
static HARD: Setting = Setting::new(c"sys/fs/pipe-user-pages-hard");
static SETTINGS: [&Setting; 3] = [&MAX_SIZE, &SOFT, &HARD];

impl Setting {
    const fn new(path: &'static CStr) -> Self {
        let address = AtomicUsize::new(0);
        Self { path, address }
    }

    /// The value, or 0 before [`find_settings`].
    ///
    /// # Safety
    ///
    /// The variable must be a `T`.
    unsafe fn get<T: Default>(&self) -> T {
        match self.address.load() {
            0 => T::default(),
            // SAFETY: It is valid by the invariant, and this is the `READ_ONCE` of `fs/pipe.c`.
            address => unsafe { ptr::with_exposed_provenance::<T>(address).read_volatile() },
        }
    }
}

/// `fs.pipe-max-size`, in bytes.
pub(crate) fn max_size() -> usize {
    // SAFETY: Its handler is the one for an `unsigned int`.
    unsafe { MAX_SIZE.get::<c_uint>() as usize }
}

/// `fs.pipe-user-pages-soft` and `fs.pipe-user-pages-hard`, in slots. 0 stands for no limit.
pub(crate) fn user_pages() -> [usize; 2] {
    // SAFETY: Their handler is the one for an `unsigned long`.
    [&SOFT, &HARD].map(|setting| unsafe { setting.get::<c_ulong>() })
}

/// Finds the variables, unless that has been done.
pub(crate) fn find_settings() -> Result {
    let are_found = || SETTINGS.iter().all(|it| it.address.load() != 0);
    if are_found() {
        return Ok(());
    }
    // SAFETY: Both functions take a `struct ctl_table` first.
    let mut hooks = unsafe {
        [
            Hook::new(c"proc_dopipe_max_size", on_handler)?,
            Hook::new(c"proc_doulongvec_minmax", on_handler)?,
        ]
    };
    hooks.iter_mut().try_for_each(Hook::register)?;
    read_settings()
        .and_then(|()| are_found().then_some(()).ok_or(ENOENT))
        .inspect_err(|error| pr_err!("cannot read the fs.pipe-* settings ({error:?})\n"))
}

/// # Safety
///
/// For the hook of a `proc_handler` alone.
unsafe extern "C" fn on_handler(arguments: *const Arguments, body: usize) -> usize {
    // SAFETY: The arguments, and the table that is the first, are valid for the call.
    let table = unsafe { &*ptr::with_exposed_provenance::<bindings::ctl_table>((*arguments)[0]) };
    if !table.procname.is_null() {
        // SAFETY: A table's name ends in a NUL.
        let name = Some(unsafe { CStr::from_char_ptr(table.procname) }.to_bytes());
        let is_named = |it: &&&Setting| it.path.to_bytes().strip_prefix(DIRECTORY) == name;
        if let Some(setting) = SETTINGS.iter().find(is_named) {
            setting.address.store(table.data.expose_provenance());
        }
    }
    body
}

/// Reads each setting's file, through a private mount of `proc`.
fn read_settings() -> Result {
    // A security policy may let `modprobe` load modules, and yet not read these.
    // SAFETY: It has no preconditions.
    let own = unsafe { glue::bsdpipe_override_with_kernel_creds() };
    // SAFETY: They are the ones that were overridden.
    let _revert = ScopeGuard::new(|| unsafe { glue::bsdpipe_revert_creds(own) });
    // SAFETY: The name is static. `proc` is built in, so the reference needs no putting.
    let proc = unsafe { bindings::get_fs_type(c"proc".as_char_ptr()) };
    if proc.is_null() {
        return Err(ENODEV);
    }
    // SAFETY: The type is valid.
    let mount = from_err_ptr(unsafe { bindings::kern_mount(proc) })?;
    // SAFETY: The mount is ours.
    let _unmount = ScopeGuard::new(|| unsafe { bindings::kern_unmount(mount) });
    SETTINGS.iter().try_for_each(|setting| {
        let (path, mut text) = (setting.path.as_char_ptr(), [0u8; 32]);
        // SAFETY: The mount is valid, and the path is static.
        let file = from_err_ptr(unsafe { glue::bsdpipe_open_for_reading(mount, path) })?;
        // SAFETY: The file is open for reading, and the buffer has that length.
        let count =
            unsafe { bindings::kernel_read(file, text.as_mut_ptr().cast(), text.len(), &mut 0) };
        // SAFETY: This reference is ours.
        unsafe { bindings::fput(file) };
        from_ssize(count).map(drop)
    })
}

/// `user_struct::pipe_bufs`: the slots of all of one user's pipes.
///
/// # Invariants
///
/// It owns a reference to the user.
pub(crate) struct UserSlots(ptr::NonNull<bindings::user_struct>);

// SAFETY: A reference belongs to no task.
unsafe impl Send for UserSlots {}
// SAFETY: The count is atomic.
unsafe impl Sync for UserSlots {}

impl UserSlots {
    /// Those of the current task's real user.
    pub(crate) fn current() -> Self {
        // SAFETY: Every task has a user.
        Self(unsafe { ptr::NonNull::new_unchecked(glue::bsdpipe_get_current_user()) })
    }

    /// `account_pipe_buffers`: counts `new` slots in place of `old`, and gives the total.
    pub(crate) fn account(&self, old: usize, new: usize) -> usize {
        // SAFETY: The user is held.
        unsafe { glue::bsdpipe_add_pipe_bufs(self.0.as_ptr(), new.wrapping_sub(old)) }
    }
}

impl Drop for UserSlots {
    fn drop(&mut self) {
        // SAFETY: By the invariant, this reference is ours.
        unsafe { bindings::free_uid(self.0.as_ptr()) };
    }
}
