// SPDX-License-Identifier: GPL-2.0

//! Splicing into a bsdpipe: from memory, from a Linux pipe and from a file.

use crate::{
    pipe::{self, Role, SpliceIn, SpliceOp},
    sys::{
        mm::PipeBuffer,
        splice::{may_wait, LinuxPipe, LockedLinuxPipe, SourceFile},
        task,
    },
    vfs::end::PipeFile,
};
use kernel::{iov::IovIterSource, page::PAGE_SIZE, prelude::*};

impl<'a> PipeFile<'a> {
    /// Waits for room, and fails as Linux does if there is no reader.
    pub(super) fn wait_for_room(self, wait: bool) -> Result {
        pipe::wait_for_room(self.end.pipe(), wait).inspect_err(|&error| {
            if error == EPIPE {
                task::send_sigpipe();
            }
        })
    }

    /// Takes the producer's lock once there is room. See [`SpliceIn::open`] for `readers_wait`.
    fn lock_when_writable(self, wait: bool, readers_wait: bool) -> Result<SpliceIn<'a>> {
        loop {
            self.wait_for_room(wait)?;
            if let Some(input) = SpliceIn::open(self.end.pipe(), readers_wait)? {
                return Ok(input);
            }
        }
    }

    pub(super) fn vmsplice_to_pipe(
        self,
        source: &mut IovIterSource<'_>,
        wait: bool,
    ) -> Result<usize> {
        let mut input = self.lock_when_writable(wait, true)?;
        let (result, dropped) = input.add_with(true, |to| {
            PipeBuffer::of_user_pages(source, to.room(), |buffer| to.push(buffer))
        });
        // This publishes the buffers, and wakes a reader.
        drop(input);
        // If none is left, a copy has met a memory error, or has had no memory.
        let kept = Some(result?.saturating_sub(dropped)).filter(|&kept| kept != 0);
        self.touch_if_spliced(Role::Writer, kept.ok_or(EFAULT))
    }

    /// Moves or shares bytes from a Linux pipe, which may be the private one behind `sendfile`.
    pub(in crate::vfs) fn splice_from_linux_pipe(
        self,
        mut from: LinuxPipe<'_>,
        len: usize,
        op: SpliceOp,
        wait: bool,
    ) -> Result<usize> {
        let pipe = self.end.pipe();
        // `sendfile` calls again and again, but into a pipe it ends where it would have to wait.
        let sent = from.locked(|from| from.buffers_sent());
        let is_repeat = sent != 0;
        // On Linux it fills the pipe in spite of a signal. Past that, a fast reader could keep it going.
        let is_interrupted = sent >= pipe.capacity() / PAGE_SIZE && task::signal_pending();
        if is_interrupted || is_repeat && !pipe.has(Role::Reader) {
            return Err(EAGAIN);
        }
        loop {
            from.locked(|mut from| from.wait_for_data(wait))?;
            self.wait_for_room(wait && !is_repeat)?;
            match from.locked(|mut from| self.try_splice_from_linux_pipe(&mut from, len, op)) {
                Err(error) if error == EBUSY => pipe.wait_for_locks(Role::Writer)?,
                Err(error) if error == EAGAIN => {}
                result => return self.touch_if_spliced(Role::Writer, result),
            }
        }
    }

    /// Fails with `EAGAIN` if either pipe has changed since the waits.
    fn try_splice_from_linux_pipe(
        self,
        from: &mut LockedLinuxPipe<'_>,
        len: usize,
        op: SpliceOp,
    ) -> Result<usize> {
        if !from.wait_for_data(false)? {
            return Ok(0);
        }
        let mut input = SpliceIn::try_open(self.end.pipe())?.ok_or(EAGAIN)?;
        let accept = |buffer: &mut PipeBuffer, len| input.push(buffer, len, op);
        from.offer(len, op == SpliceOp::Splice, accept)
    }

    /// As on Linux, other writers wait while the file is read, so all that it gives has its room.
    pub(super) fn splice_from_file(
        self,
        mut from: SourceFile<'_>,
        len: usize,
        flags: u32,
    ) -> Result<usize> {
        if len == 0 {
            return self.wait_for_room(may_wait(flags)).map(|()| 0);
        }
        // A socket or a terminal may have nothing to say until the pipe's reader has gone on.
        let is_storage = from.is_storage();
        let mut input = self.lock_when_writable(may_wait(flags), is_storage)?;
        let (mut result, dropped) = input.add_with(is_storage, |to| from.read(to, len, flags));
        if dropped != 0 {
            from.rewind(dropped);
            let kept = Some(result?.saturating_sub(dropped)).filter(|&kept| kept != 0);
            result = kept.ok_or(ENOMEM);
        }
        drop(input);
        self.touch_if_spliced(Role::Writer, result)
    }
}
