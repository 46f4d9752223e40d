// SPDX-License-Identifier: GPL-2.0

//! A file, a socket or a device, as the other side of a splice.

use super::stack_pipe;
use crate::sys::{
    file::{has_mode, inode_of, type_of, FileExt},
    from_ssize, glue,
    queue::{Consumer, Producer},
};
use kernel::{
    bindings,
    error::to_result,
    fs::{file::flags, LocalFile},
    page::PAGE_SIZE,
    prelude::*,
    types::ScopeGuard,
};

type SpliceRead = unsafe extern "C" fn(
    *mut bindings::file,
    *mut bindings::loff_t,
    *mut bindings::pipe_inode_info,
    usize,
    c_uint,
) -> isize;

/// A file, and the position at which it is read or written.
struct OtherFile<'a> {
    file: &'a LocalFile,
    /// The caller's own position, if the file's is to be left alone.
    offset: Option<&'a mut i64>,
}

impl<'a> OtherFile<'a> {
    fn operations(&self) -> &'a bindings::file_operations {
        // SAFETY: An open file has operations, which it keeps alive.
        unsafe { &*(*self.file.as_ptr()).f_op }
    }

    fn verify(&self, direction: u32, positional_mode: u32, len: usize) -> Result {
        if self.offset.is_some() && !has_mode(self.file, positional_mode) {
            return Err(EINVAL);
        }
        let (file, position) = (self.file.as_ptr(), self.position());
        // SAFETY: The file and the position are valid.
        to_result(unsafe { bindings::rw_verify_area(direction as c_int, file, &position, len) })
    }

    fn position(&self) -> i64 {
        match &self.offset {
            Some(offset) => **offset,
            // SAFETY: The file is valid, and `splice` itself reads this word without its lock.
            None => unsafe { (&raw const (*self.file.as_ptr()).f_pos).read_volatile() },
        }
    }

    /// Runs `transfer` with the position, and keeps the new one if it moves anything.
    fn at_position(&mut self, transfer: impl FnOnce(&mut i64) -> isize) -> Result<usize> {
        let mut position = self.position();
        let moved = from_ssize(transfer(&mut position))?;
        if moved != 0 {
            self.set_position(position);
        }
        Ok(moved)
    }

    fn set_position(&mut self, position: i64) {
        match &mut self.offset {
            Some(offset) => **offset = position,
            // SAFETY: The file is valid, and `splice` itself writes this word without its lock.
            None => unsafe { (&raw mut (*self.file.as_ptr()).f_pos).write_volatile(position) },
        }
    }
}

/// A file to splice from.
///
/// # Invariants
///
/// It is open for reading.
pub(crate) struct SourceFile<'a>(OtherFile<'a>);

impl<'a> SourceFile<'a> {
    /// Checks that `len` bytes may be spliced from `file`.
    pub(crate) fn new(
        file: &'a LocalFile,
        offset: Option<&'a mut i64>,
        len: usize,
    ) -> Result<Self> {
        if !file.is_readable() {
            return Err(EBADF);
        }
        let other = OtherFile { file, offset };
        other.verify(bindings::READ, glue::BSDPIPE_FMODE_PREAD, len)?;
        Ok(Self(other))
    }

    /// For a file that `sendfile` has checked. It has an offset even if it cannot seek.
    pub(in crate::sys) fn verified(file: &'a LocalFile, offset: &'a mut i64) -> Result<Self> {
        let offset = Some(offset);
        let this = file
            .is_readable()
            .then_some(Self(OtherFile { file, offset }));
        this.ok_or(EBADF)
    }

    pub(crate) fn file(&self) -> &'a LocalFile {
        self.0.file
    }

    /// Whether its data lies at offsets, in the page cache as a rule.
    pub(crate) fn is_storage(&self) -> bool {
        matches!(type_of(self.0.file), bindings::S_IFREG | bindings::S_IFBLK)
    }

    /// What `vfs_splice_read` would call, after asking the security modules a second time.
    fn splice_read(&self) -> Result<SpliceRead> {
        let own = self.0.operations().splice_read.ok_or(EINVAL)?;
        // SAFETY: The file is valid.
        let is_dax = unsafe { glue::bsdpipe_is_dax(self.0.file.as_ptr()) };
        Ok(match is_dax || self.0.file.flags() & flags::O_DIRECT != 0 {
            true => bindings::copy_splice_read,
            false => own,
        })
    }

    /// Has its `splice_read` stage up to `len` bytes, and like `do_splice_read` no more than a page
    /// for each free slot.
    pub(crate) fn read<W>(
        &mut self,
        to: &mut Producer<'_, W>,
        len: usize,
        flags: u32,
    ) -> Result<usize> {
        let (file, splice_read) = (self.0.file.as_ptr(), self.splice_read()?);
        // `copy_splice_read` would warn if its list of pages were larger than `kmalloc` allows.
        let most = (to.room().min(1 << 16) * PAGE_SIZE).min(glue::BSDPIPE_MAX_RW_COUNT as usize);
        let read = |pipe| {
            // SAFETY: The file is open for reading, and the position is valid. So is the pipe, which
            // has slots for that many bytes.
            let read = |at: &mut i64| unsafe { splice_read(file, at, pipe, len.min(most), flags) };
            self.0.at_position(read)
        };
        // SAFETY: All that `read` does to the pipe is a `splice_read`.
        unsafe { stack_pipe::call_splice_read(to, read) }
    }

    /// Steps back over `len` bytes that were read, and have been dropped.
    pub(crate) fn rewind(&mut self, len: usize) {
        self.0
            .set_position(self.0.position().wrapping_sub(len as i64));
    }
}

/// A file to splice to.
///
/// # Invariants
///
/// It is open for writing.
pub(crate) struct DestFile<'a>(OtherFile<'a>);

impl<'a> DestFile<'a> {
    /// Checks that `len` bytes may be spliced to `file`.
    pub(crate) fn new(
        file: &'a LocalFile,
        offset: Option<&'a mut i64>,
        len: usize,
    ) -> Result<Self> {
        if !file.is_writable() {
            return Err(EBADF);
        }
        let other = OtherFile { file, offset };
        other.verify(bindings::WRITE, glue::BSDPIPE_FMODE_PWRITE, len)?;
        if other.operations().splice_write.is_none() || file.flags() & flags::O_APPEND != 0 {
            return Err(EINVAL);
        }
        Ok(Self(other))
    }

    /// Whether it is `/dev/fuse`.
    pub(crate) fn is_fuse(&self) -> bool {
        let fuse = glue::BSDPIPE_MISC_MAJOR << glue::BSDPIPE_MINORBITS | glue::BSDPIPE_FUSE_MINOR;
        // SAFETY: The inode is valid, and its device number never changes.
        let device = unsafe { (*inode_of(self.0.file)).i_rdev };
        type_of(self.0.file) == bindings::S_IFCHR && device == fuse
    }

    /// Whether it is a socket that keeps each write apart.
    pub(crate) fn takes_messages(&self) -> bool {
        // SAFETY: The file is valid.
        unsafe { glue::bsdpipe_is_message_socket(self.0.file.as_ptr()) }
    }

    /// Waits while its file system is frozen, or the one that overlayfs would write to.
    pub(crate) fn wait_until_thawed(&self) {
        if type_of(self.0.file) == bindings::S_IFREG {
            // SAFETY: The file is valid.
            let real = unsafe { glue::bsdpipe_real_inode(self.0.file.as_ptr()) };
            for inode in [inode_of(self.0.file), real] {
                // SAFETY: The file keeps both inodes.
                unsafe { glue::bsdpipe_wait_until_thawed(inode) };
            }
        }
    }

    /// Has its `splice_write` take up to `len` bytes. It may do that and still fail.
    ///
    /// Gives `None` if its file system is frozen, since the caller holds a pipe's lock.
    pub(crate) fn write<R>(
        &mut self,
        from: &mut Consumer<'_, R>,
        len: usize,
        flags: u32,
    ) -> Result<Option<usize>> {
        let file = self.0.file.as_ptr();
        let splice_write = self.0.operations().splice_write.ok_or(EINVAL)?;
        // SAFETY: The file is valid.
        if !unsafe { glue::bsdpipe_file_start_write_trylock(file) } {
            return Ok(None);
        }
        // SAFETY: It was started above.
        let _end = ScopeGuard::new(|| unsafe { glue::bsdpipe_file_end_write(file) });
        let write = |pipe| {
            // SAFETY: It is the file's own operation, and the pipe and the position are valid.
            let write = |at: &mut i64| unsafe { splice_write(pipe, file, at, len, flags) };
            self.0.at_position(write)
        };
        // SAFETY: All that `write` does to the pipe is a `splice_write`.
        unsafe { stack_pipe::call_splice_write(from, len, write) }.map(Some)
    }
}
