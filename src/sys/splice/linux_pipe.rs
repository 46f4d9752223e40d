// SPDX-License-Identifier: GPL-2.0

//! One of Linux's own pipes, as the other side of a splice.

use crate::sys::{
    file::{inode_of, type_of},
    glue,
    mm::PipeBuffer,
    task,
};
use core::marker::PhantomData;
use kernel::{bindings, error::to_result, fs::LocalFile, prelude::*};

/// # Invariants
///
/// `raw` is valid for `'a`. `pipe_lock` does nothing to a pipe that has no files, so such a pipe has
/// no other handle.
pub(crate) struct LinuxPipe<'a> {
    raw: *mut bindings::pipe_inode_info,
    _pipe: PhantomData<&'a mut bindings::pipe_inode_info>,
}

impl<'a> LinuxPipe<'a> {
    /// # Safety
    ///
    /// `raw` must meet the type's invariants.
    pub(in crate::sys) unsafe fn from_raw(raw: *mut bindings::pipe_inode_info) -> Self {
        Self {
            raw,
            _pipe: PhantomData,
        }
    }

    /// The pipe that `file` is open on, if it is one of Linux's.
    pub(crate) fn of(file: &'a LocalFile) -> Option<Self> {
        if type_of(file) != bindings::S_IFIFO {
            return None;
        }
        // SAFETY: Both are valid, and in a FIFO's inode this union holds a pipe or null.
        let (pipe, private) = unsafe {
            (
                (*inode_of(file)).__bindgen_anon_5.i_pipe,
                (*file.as_ptr()).private_data,
            )
        };
        if pipe.is_null() || pipe != private.cast() {
            return None;
        }
        // The kernel fills a notification pipe without its mutex, so nothing may splice one.
        // SAFETY: A file that points to its inode's pipe keeps that pipe alive, and counts among
        // its files.
        unsafe { (!glue::bsdpipe_linux_pipe_has_watch_queue(pipe)).then(|| Self::from_raw(pipe)) }
    }

    /// Runs `f` with the pipe locked.
    pub(crate) fn locked<T>(&mut self, f: impl FnOnce(LockedLinuxPipe<'_>) -> T) -> T {
        // SAFETY: The pipe is valid by the invariant.
        unsafe { glue::pipe_lock(self.raw) };
        // SAFETY: This task holds the mutex until `f` returns, or else `self` is the only handle.
        let result = f(unsafe { LockedLinuxPipe::from_raw(self.raw) });
        // SAFETY: It was locked above.
        unsafe { glue::pipe_unlock(self.raw) };
        result
    }
}

/// # Invariants
///
/// For `'a` this task holds the pipe's mutex, or the pipe is private to it, and nothing else uses it.
pub(crate) struct LockedLinuxPipe<'a>(LinuxPipe<'a>);

impl LockedLinuxPipe<'_> {
    /// # Safety
    ///
    /// `raw` must be valid, and meet the type's invariants.
    pub(in crate::sys) unsafe fn from_raw(raw: *mut bindings::pipe_inode_info) -> Self {
        // SAFETY: By the caller's promise.
        Self(unsafe { LinuxPipe::from_raw(raw) })
    }

    fn raw(&self) -> *mut bindings::pipe_inode_info {
        self.0.raw
    }

    fn state(&self) -> glue::bsdpipe_linux_pipe_state {
        // SAFETY: The pipe is valid and locked.
        unsafe { glue::bsdpipe_linux_pipe_state(self.raw()) }
    }

    fn buffers_used(&self) -> u32 {
        let state = self.state();
        state.head.wrapping_sub(state.tail)
    }

    fn is_full(&self) -> bool {
        self.buffers_used() >= self.state().max_usage
    }

    /// # Safety
    ///
    /// More than `index` buffers must be in use. The result must be the only reference to that one.
    unsafe fn buffer<'b>(&self, index: u32) -> &'b mut PipeBuffer {
        let slot = self.state().tail.wrapping_add(index);
        // SAFETY: The pipe is valid, and a buffer in use belongs to whoever holds the lock.
        unsafe { &mut *glue::bsdpipe_linux_pipe_buffer(self.raw(), slot).cast() }
    }

    /// Offers a duplicate of each buffer to `accept`, with how much of it to op, until that fails or
    /// has `max` bytes. They are removed if they are `moved`. Gives the total, or the error if that is 0.
    pub(crate) fn offer(
        &mut self,
        max: usize,
        moved: bool,
        mut accept: impl FnMut(&mut PipeBuffer, usize) -> Result,
    ) -> Result<usize> {
        let (mut done, mut result) = (0, Ok(()));
        for index in 0..self.buffers_used() {
            // SAFETY: It is in use, and the reference ends with this turn of the loop.
            let buffer = unsafe { self.buffer(index) };
            let len = buffer.len().min(max - done);
            if len != 0 {
                result = buffer
                    .duplicate()
                    .or_else(|_| buffer.copy_anew(len))
                    .and_then(|mut it| accept(&mut it, len));
            }
            if result.is_err() || done == max {
                break;
            }
            buffer.advance(if moved { len } else { 0 });
            done += len;
        }
        self.free_empty_slots();
        if done == 0 {
            result?;
        }
        Ok(done)
    }

    fn free_empty_slots(&mut self) {
        let before = self.buffers_used();
        // SAFETY: It is in use, and the reference ends here.
        while self.buffers_used() != 0 && unsafe { self.buffer(0) }.len() == 0 {
            // SAFETY: The pipe is valid and locked, and has a buffer.
            unsafe { glue::bsdpipe_linux_pipe_pop(self.raw()) };
        }
        if self.buffers_used() != before && !self.is_sendfile_pipe() {
            // SAFETY: The pipe is valid.
            unsafe { glue::bsdpipe_linux_pipe_wake_writers(self.raw()) };
        }
    }

    /// Whether this is `current->splice_pipe`, which `sendfile` uses.
    pub(crate) fn is_sendfile_pipe(&self) -> bool {
        self.state().files == 0
    }

    /// How many buffers the present `sendfile`, if any, has moved already: each starts from slot 0.
    pub(crate) fn buffers_sent(&self) -> usize {
        match self.is_sendfile_pipe() {
            true => self.state().tail as usize,
            false => 0,
        }
    }

    /// Runs `f` with the pipe unlocked.
    pub(crate) fn unlocked<T>(&mut self, f: impl FnOnce() -> T) -> T {
        // SAFETY: The pipe is valid and locked, and `self` cannot be used until it is again.
        unsafe { glue::pipe_unlock(self.raw()) };
        let result = f();
        // SAFETY: The pipe is valid.
        unsafe { glue::pipe_lock(self.raw()) };
        result
    }

    /// Waits, if allowed, until there is data. Gives `false` at the end of the stream.
    pub(crate) fn wait_for_data(&mut self, wait: bool) -> Result<bool> {
        let raw = self.raw();
        loop {
            // An empty buffer is no data.
            self.free_empty_slots();
            match (self.buffers_used(), self.state().writers) {
                (1.., _) => return Ok(true),
                (0, 0) => return Ok(false),
                (0, 1..) if !wait => return Err(EAGAIN),
                (0, 1..) => {}
            }
            // SAFETY: The pipe is valid.
            to_result(self.unlocked(|| unsafe { glue::bsdpipe_linux_pipe_wait_readable(raw) }))?;
        }
    }

    /// Waits, if allowed, until a buffer is free. With no reader, sends `SIGPIPE` and fails.
    pub(crate) fn wait_for_room(&mut self, wait: bool) -> Result {
        let raw = self.raw();
        while self.state().readers != 0 {
            if !self.is_full() {
                return Ok(());
            }
            if !wait {
                return Err(EAGAIN);
            }
            // SAFETY: The pipe is valid.
            to_result(self.unlocked(|| unsafe { glue::bsdpipe_linux_pipe_wait_writable(raw) }))?;
        }
        task::send_sigpipe();
        Err(EPIPE)
    }

    /// Gives a slot to the first `len` bytes of `buffer`, which keeps them too, as if they were `moved`
    /// or else shared. Fails with `EAGAIN` if it cannot take them.
    pub(crate) fn append(&mut self, buffer: &mut PipeBuffer, len: usize, moved: bool) -> Result {
        if self.is_full() || self.state().readers == 0 {
            return Err(EAGAIN);
        }
        let mut raw = buffer.for_linux_pipe(len, moved)?;
        // SAFETY: The pipe is valid and locked, and the buffer is ours to hand over.
        unsafe { glue::add_to_pipe(self.raw(), &mut raw) };
        Ok(())
    }

    pub(crate) fn wake_readers(&self) {
        // SAFETY: The pipe is valid.
        unsafe { glue::bsdpipe_linux_pipe_wake_readers(self.raw()) };
    }
}
