// SPDX-License-Identifier: GPL-2.0

//! Splicing out of a bsdpipe: to memory, to either kind of pipe and to a file.

use super::fuse;
use crate::{
    pipe::{self, Role, SpliceOp},
    sys::{
        mm::PipeBuffer,
        splice::{may_wait, DestFile, LockedLinuxPipe},
    },
    vfs::end::PipeFile,
};
use kernel::{iov::IovIterDest, prelude::*};

impl PipeFile<'_> {
    /// Tries `attempt` each time there is data, until it finds some or the stream ends.
    fn when_readable(
        self,
        wait: bool,
        mut attempt: impl FnMut() -> Result<Option<usize>>,
    ) -> Result<usize> {
        while pipe::wait_for_data(self.end.pipe(), wait)? {
            if let Some(result) = attempt().transpose() {
                return self.touch_if_spliced(Role::Reader, result);
            }
        }
        Ok(0)
    }

    pub(super) fn vmsplice_to_user(self, dest: &mut IovIterDest<'_>, wait: bool) -> Result<usize> {
        let max = dest.len();
        let mut copy =
            |buffer: &mut PipeBuffer, len| buffer.copy_to(len, dest).map(|()| buffer.advance(len));
        self.when_readable(wait, || {
            pipe::drain(self.end.pipe(), max, false, true, |from, len| {
                pipe::offer(from, len, &mut copy)
            })
        })
    }

    pub(super) fn splice_to_bsdpipe(
        self,
        to: Self,
        len: usize,
        op: SpliceOp,
        wait: bool,
    ) -> Result<usize> {
        let (source, destination) = (self.end.pipe(), to.end.pipe());
        if core::ptr::eq(source, destination) {
            return Err(EINVAL);
        }
        loop {
            let has_data = pipe::wait_for_data(source, wait)?;
            // As on Linux, the end of the stream counts only once the destination could have taken more.
            to.wait_for_room(wait)?;
            if !has_data {
                return Ok(0);
            }
            if let Some(moved @ 1..) = pipe::splice_pipe_to_pipe(source, destination, len, op)? {
                to.touch_if_spliced(Role::Writer, Ok(moved))?;
                return self.touch_if_spliced(Role::Reader, Ok(moved));
            }
        }
    }

    /// Moves or shares bytes with a Linux pipe.
    pub(in crate::vfs) fn splice_to_linux_pipe(
        self,
        to: &mut LockedLinuxPipe<'_>,
        len: usize,
        op: SpliceOp,
        wait: bool,
    ) -> Result<usize> {
        let (pipe, is_moved) = (self.end.pipe(), op == SpliceOp::Splice);
        loop {
            to.wait_for_room(wait)?;
            let result = pipe::try_offer(pipe, len, op, |buffer, len| {
                to.append(buffer, len, is_moved)?;
                buffer.advance(if is_moved { len } else { 0 });
                Ok(())
            });
            if result == Err(EBUSY) {
                to.unlocked(|| pipe.wait_for_locks(Role::Reader))?;
            } else if result != Ok(0) {
                return self.touch_if_spliced(Role::Reader, result);
            } else if !to.unlocked(|| pipe::wait_for_data(pipe, wait))? {
                return Ok(0);
            }
        }
    }

    pub(super) fn splice_to_file(
        self,
        mut to: DestFile<'_>,
        len: usize,
        flags: u32,
    ) -> Result<usize> {
        let (pipe, takes_messages) = (self.end.pipe(), to.takes_messages());
        self.when_readable(may_wait(flags), || {
            // Before the pipe's lock, as in `do_splice`: whoever is to thaw it may need the pipe first.
            to.wait_until_thawed();
            let mut is_frozen = false;
            let moved = pipe::drain(pipe, len, takes_messages, false, |from, len| {
                if let Some(header) = from.first().filter(|_| to.is_fuse()) {
                    fuse::correct_length(header, len)?;
                }
                let moved = to.write(from, len, flags)?;
                is_frozen = moved.is_none();
                Ok(moved.unwrap_or(0))
            })?;
            Ok(moved.filter(|&moved| moved != 0 || !is_frozen))
        })
    }
}
