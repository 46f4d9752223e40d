// SPDX-License-Identifier: GPL-2.0

//! The file and the flags of a `struct kiocb`, which the `kernel` crate's `Kiocb` does not give.

use crate::sys::{file::FileExt, glue};
use kernel::{bindings, fs::LocalFile};

/// One read or write.
#[derive(Clone, Copy)]
pub(crate) struct Kiocb<'a> {
    pub(crate) file: &'a LocalFile,
    flags: u32,
}

impl Kiocb<'_> {
    /// # Safety
    ///
    /// `kiocb` must be valid, and its file stay open for the result's lifetime.
    pub(super) unsafe fn from_raw(kiocb: *const bindings::kiocb) -> Self {
        // SAFETY: By the caller's promise.
        let (file, flags) = unsafe { ((*kiocb).ki_filp, (*kiocb).ki_flags as u32) };
        // SAFETY: The file stays open, and a `LocalFile` stays with this task.
        let file = unsafe { LocalFile::from_raw_file(file) };
        Self { file, flags }
    }

    /// Neither `RWF_NOWAIT` nor `O_NONBLOCK`.
    pub(crate) fn may_block(self) -> bool {
        self.flags & glue::BSDPIPE_IOCB_NOWAIT == 0 && self.file.is_blocking()
    }

    /// Not `RWF_NOSIGNAL`.
    pub(crate) fn may_signal(self) -> bool {
        self.flags & glue::BSDPIPE_IOCB_NOSIGNAL == 0
    }
}
