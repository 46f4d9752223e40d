// SPDX-License-Identifier: GPL-2.0

//! More about an open file than the `kernel` crate tells.

use super::{glue, time::Time};
use kernel::{
    bindings,
    fs::{file::flags, LocalFile},
};

/// Whether `file` has any of the `FMODE_*` bits in `mode`.
pub(super) fn has_mode(file: &LocalFile, mode: u32) -> bool {
    // SAFETY: The file is valid. Other bits of the word may change, so this is a `READ_ONCE`.
    unsafe { (&raw const (*file.as_ptr()).f_mode).read_volatile() & mode != 0 }
}

/// The file's inode, which lives as long as it does.
pub(super) fn inode_of(file: &LocalFile) -> *mut bindings::inode {
    // SAFETY: The file is valid, and this field never changes.
    unsafe { (*file.as_ptr()).f_inode }
}

/// The file's type, as one of the `S_IF*` values.
pub(super) fn type_of(file: &LocalFile) -> u32 {
    // SAFETY: The inode is valid. `chmod` may write the rest of the word, so this is a `READ_ONCE`.
    u32::from(unsafe { (&raw const (*inode_of(file)).i_mode).read_volatile() }) & bindings::S_IFMT
}

/// Sets an inode's modification and change times, unless the first is `time` already.
///
/// # Safety
///
/// `inode` must be valid.
#[inline(always)]
pub(super) unsafe fn set_modified(inode: *mut bindings::inode, Time(time): Time) {
    let new = (time.tv_sec, time.tv_nsec as u32);
    // SAFETY: The inode is valid, and its times are read and set without a lock throughout the kernel.
    unsafe {
        let seconds = &raw mut (*inode).i_mtime_sec;
        let nanoseconds = &raw mut (*inode).i_mtime_nsec;
        if (seconds.read_volatile(), nanoseconds.read_volatile()) != new {
            seconds.write_volatile(new.0);
            nanoseconds.write_volatile(new.1);
            (&raw mut (*inode).i_ctime_sec).write_volatile(new.0);
            (&raw mut (*inode).i_ctime_nsec).write_volatile(new.1);
        }
    }
}

/// Questions and changes that any open file allows.
pub(crate) trait FileExt {
    fn is_readable(&self) -> bool;
    fn is_writable(&self) -> bool;
    /// Whether `O_NONBLOCK` is clear.
    fn is_blocking(&self) -> bool;
    /// Makes it refuse `RWF_NOWAIT` from now on.
    fn clear_nowait(&self);
    /// Sets the inode's access time, in memory only.
    fn set_accessed(&self, time: Time);
    /// Sets the inode's modification and change times, in memory only, unless the first is `time`.
    fn set_modified(&self, time: Time);
    /// Has the file system update the access time, by its own rules.
    fn update_accessed(&self);
    /// Has the file system update the modification and change times, unless it is frozen.
    fn update_modified(&self);
    /// Raises `IN_ACCESS`.
    fn notify_access(&self);
    /// Raises `IN_MODIFY`.
    fn notify_modify(&self);
}

impl FileExt for LocalFile {
    fn is_readable(&self) -> bool {
        has_mode(self, glue::BSDPIPE_FMODE_READ)
    }

    fn is_writable(&self) -> bool {
        has_mode(self, glue::BSDPIPE_FMODE_WRITE)
    }

    fn is_blocking(&self) -> bool {
        self.flags() & flags::O_NONBLOCK == 0
    }

    fn clear_nowait(&self) {
        if has_mode(self, glue::BSDPIPE_FMODE_NOWAIT) {
            // SAFETY: The file is valid, and `pipe_clear_nowait` changes an open file in the same way.
            unsafe { glue::bsdpipe_clear_mode(self.as_ptr(), glue::BSDPIPE_FMODE_NOWAIT) };
        }
    }

    fn set_accessed(&self, Time(time): Time) {
        let inode = inode_of(self);
        // SAFETY: The inode is valid, and these are the unlocked stores of `inode_set_atime_to_ts`.
        unsafe {
            (&raw mut (*inode).i_atime_sec).write_volatile(time.tv_sec);
            (&raw mut (*inode).i_atime_nsec).write_volatile(time.tv_nsec as u32);
        }
    }

    fn set_modified(&self, time: Time) {
        // SAFETY: The inode is valid.
        unsafe { set_modified(inode_of(self), time) };
    }

    fn update_accessed(&self) {
        // SAFETY: The file is valid.
        unsafe { glue::bsdpipe_file_accessed(self.as_ptr()) };
    }

    fn update_modified(&self) {
        // SAFETY: The file is valid.
        if unsafe { glue::bsdpipe_sb_start_write_trylock(self.as_ptr()) } {
            // SAFETY: The file is valid. The data has moved, so an error has nobody to go to.
            unsafe { bindings::file_update_time(self.as_ptr()) };
            // SAFETY: It was started above.
            unsafe { glue::bsdpipe_sb_end_write(self.as_ptr()) };
        }
    }

    fn notify_access(&self) {
        // SAFETY: The file is valid.
        unsafe { glue::bsdpipe_fsnotify_access(self.as_ptr()) };
    }

    fn notify_modify(&self) {
        // SAFETY: The file is valid.
        unsafe { glue::bsdpipe_fsnotify_modify(self.as_ptr()) };
    }
}
