// SPDX-License-Identifier: GPL-2.0

//! A file in `/proc` that only root may read.

use crate::sys::glue;
use core::{mem, ptr};
use kernel::{bindings, prelude::*, seq_file::SeqFile};

/// # Invariants
///
/// The entry is registered, and its data is a `fn(&SeqFile)`.
pub(crate) struct ProcFile(*mut glue::proc_dir_entry);

// SAFETY: The registration belongs to no task.
unsafe impl Send for ProcFile {}
// SAFETY: A shared reference allows nothing.
unsafe impl Sync for ProcFile {}

impl ProcFile {
    /// Makes `/proc/bsdpipe`, whose text `show` writes.
    pub(crate) fn new(show: fn(&SeqFile)) -> Result<Self> {
        let name = c"bsdpipe".as_char_ptr();
        let root = ptr::null_mut();
        let data = show as *mut c_void;
        // SAFETY: The name is a valid one, and the data is what `call_show` expects.
        let entry =
            unsafe { glue::proc_create_single_data(name, 0o400, root, Some(call_show), data) };
        (!entry.is_null()).then(|| Self(entry)).ok_or(ENOMEM)
    }
}

impl Drop for ProcFile {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it is registered. This waits for the calls that are under way.
        unsafe { glue::proc_remove(self.0) };
    }
}

/// # Safety
///
/// For `seq_read` alone, on the file of a [`ProcFile`].
unsafe extern "C" fn call_show(out: *mut bindings::seq_file, _position: *mut c_void) -> c_int {
    // SAFETY: `single_open` has put the entry's data there, which by the invariant has this type.
    let show = unsafe { mem::transmute::<*mut c_void, fn(&SeqFile)>((*out).private) };
    // SAFETY: `out` is ours for the call.
    show(unsafe { SeqFile::from_raw(out) });
    0
}
