// SPDX-License-Identifier: GPL-2.0

//! `SIGIO`, for files with `O_ASYNC`.

use super::{new_mutex, Mutex};
use core::ptr;
use kernel::{bindings, error::to_result, prelude::*, types::Opaque};

/// What a `SIGIO` announces.
#[derive(Clone, Copy)]
pub(crate) enum Band {
    In = bindings::POLL_IN as isize,
    Out = bindings::POLL_OUT as isize,
}

/// The files that want `SIGIO` for one kind of event.
///
/// # Invariants
///
/// It is null, or a list of open files that only `fasync_helper` changes.
pub(crate) struct FasyncList(Opaque<*mut bindings::fasync_struct>);

// SAFETY: The list has its own locks, and belongs to no task.
unsafe impl Send for FasyncList {}
// SAFETY: As above.
unsafe impl Sync for FasyncList {}

impl FasyncList {
    pub(crate) fn new() -> Self {
        Self(Opaque::new(ptr::null_mut()))
    }

    /// Adds `file` under the descriptor `fd`, or with none removes it, which cannot fail.
    ///
    /// # Safety
    ///
    /// `file` must be valid. Once added, it must be removed before it or the list is freed.
    unsafe fn update(&self, file: *mut bindings::file, fd: Option<c_int>) -> Result {
        let (on, fd) = (fd.is_some().into(), fd.unwrap_or(-1));
        // SAFETY: The file is valid by the caller's promise, and the list by the invariant.
        to_result(unsafe { bindings::fasync_helper(fd, file, on, self.0.get()) })
    }

    /// `kill_fasync`.
    #[inline(always)]
    pub(crate) fn send(&self, band: Band) {
        // SAFETY: The pointer is valid, and `kill_fasync` starts with the same unlocked read.
        if !unsafe { self.0.get().read_volatile() }.is_null() {
            // SAFETY: The list is valid by the invariant.
            unsafe { bindings::kill_fasync(self.0.get(), bindings::SIGIO as c_int, band as c_int) };
        }
    }
}

/// The lists that `O_ASYNC` puts one file on. Each pointer may be null.
pub(in crate::sys) struct FasyncLists {
    first: *const FasyncList,
    /// One flag, `FASYNC`, tells the last close to leave both lists, so they change together, under this
    /// lock. Few files have two, and without it an open file fits in 64 bytes.
    second: Option<Pin<KBox<Mutex<*const FasyncList>>>>,
}

impl FasyncLists {
    pub(in crate::sys) fn new([first, second]: [Option<&FasyncList>; 2]) -> Result<Self> {
        let second = second.map(|list| new_mutex!(ptr::from_ref(list), c"bsdpipe::fasync"));
        let second = second.map(|mutex| KBox::pin_init(mutex, GFP_KERNEL_ACCOUNT));
        Ok(Self {
            first: first.map_or(ptr::null(), ptr::from_ref),
            second: second.transpose()?,
        })
    }

    /// Adds `file` to all of them under the descriptor `fd`. With none, or on an error, it is on none.
    ///
    /// # Safety
    ///
    /// The lists and `file` must be valid, and the file must use no other `FasyncLists`. If it has
    /// `FASYNC`, it must be removed before it or a list is freed.
    pub(in crate::sys) unsafe fn update(
        &self,
        file: *mut bindings::file,
        fd: Option<c_int>,
    ) -> Result {
        let second = self.second.as_ref().map(|mutex| mutex.lock());
        let lists = [self.first, second.as_deref().map_or(ptr::null(), |it| *it)];
        // SAFETY: By the caller's promise, each is null or valid.
        let lists = lists.map(|list| unsafe { list.as_ref() });
        let update = |fd| {
            // SAFETY: The file is valid, and has `FASYNC` if it is left on a list: `fasync_helper`
            // changes one list and the flag at once, and under the lock a file ends up on both of two
            // or on neither.
            (lists.iter().flatten()).try_for_each(|it| unsafe { it.update(file, fd) })
        };
        update(fd).or_else(|error| update(None).and(Err(error)))
    }
}
