// SPDX-License-Identifier: GPL-2.0

//! The file operations of a pipe.

use super::{
    end::{is_marked_bulk, End},
    ioctl,
    node::{Access, Node},
    splice::{self, PipeFile},
};
use crate::{
    pipe::{self, Mode, Role, Take},
    sys::{
        events, task, FasyncList, FileExt, FileOperations, Kiocb, LinuxPipe, LockedLinuxPipe,
        OperationsTable, PollTable,
    },
};
use kernel::{
    fs::{file::flags, LocalFile},
    iov::{IovIterDest, IovIterSource},
    prelude::*,
    seq_file::SeqFile,
    seq_print,
    sync::Arc,
};

fn splice_may_wait(file: &LocalFile, flags: u32) -> bool {
    file.is_blocking() && splice::may_wait(flags)
}

impl FileOperations for End {
    type Node = Node;

    fn table() -> &'static OperationsTable<Self> {
        static TABLE: OperationsTable<End> = OperationsTable::new();
        &TABLE
    }

    fn open(node: Arc<Node>, flags: u32) -> Result<Self> {
        let access = match flags & flags::O_ACCMODE {
            flags::O_RDONLY => Access::Read,
            flags::O_WRONLY => Access::Write,
            flags::O_RDWR => Access::Both,
            _ => return Err(EINVAL),
        };
        let end = Self::new(
            node,
            access,
            flags & flags::O_NONBLOCK == 0,
            is_marked_bulk(),
        )?;
        // Packets are chosen by `pipe2` or `F_SETFL` alone.
        if flags & flags::O_DIRECT != 0 {
            return Err(EINVAL);
        }
        Ok(end)
    }

    fn block_size(node: &Node) -> u32 {
        node.block_size()
    }

    #[inline(always)]
    fn read_iter(&self, kiocb: Kiocb<'_>, dest: &mut IovIterDest<'_>) -> Result<usize> {
        let result = pipe::read(self.pipe(), dest, kiocb.may_block());
        self.finish(kiocb.file, Role::Reader, result)
    }

    #[inline(always)]
    fn write_iter(&self, kiocb: Kiocb<'_>, source: &mut IovIterSource<'_>) -> Result<usize> {
        let mode = Mode {
            wait: kiocb.may_block(),
            packets: kiocb.file.flags() & flags::O_DIRECT != 0,
        };
        let written = pipe::write(self.pipe(), source, mode);
        if written.stopped == Err(EPIPE) && kiocb.may_signal() {
            task::send_sigpipe();
        }
        self.finish(kiocb.file, Role::Writer, written.result())
    }

    fn poll<'open>(&'open self, table: &PollTable<'_, 'open>) -> u32 {
        let pipe = self.pipe();
        let when = |condition, events| if condition { events } else { 0 };
        let mut ready = 0;
        for &role in self.access().roles() {
            if role == Role::Reader && table.wants_edges() {
                pipe.report_edges();
            }
            table.register_wait(pipe.wait_queue(role));
            ready |= match role {
                // In this order, a hang-up is never shown without the data that came before it.
                Role::Reader => {
                    when(self.is_hung_up(), events::HUNG_UP)
                        | when(pipe.is_readable(), events::READABLE)
                }
                Role::Writer => {
                    when(!pipe.has(Role::Reader), events::ERROR)
                        | when(pipe.is_writable(), events::WRITABLE)
                }
            };
        }
        ready
    }

    fn fasync_lists(&self) -> [Option<&FasyncList>; 2] {
        let roles = self.access().roles();
        [0, 1].map(|index| roles.get(index).map(|&role| self.pipe().fasync_list(role)))
    }

    fn ioctl(&self, file: &LocalFile, command: u32, argument: u64) -> Result<usize> {
        ioctl::dispatch(PipeFile { end: self, file }, command, argument)
    }

    fn splice_read(
        &self,
        file: &LocalFile,
        mut to: LockedLinuxPipe<'_>,
        len: usize,
        flags: u32,
    ) -> Result<usize> {
        let wait = splice_may_wait(file, flags);
        splice::refuse_nowait(file);
        PipeFile { end: self, file }.drain_to(&mut to, len, Take::Remove, wait)
    }

    fn splice_write(
        &self,
        file: &LocalFile,
        mut from: LinuxPipe<'_>,
        len: usize,
        flags: u32,
    ) -> Result<usize> {
        let wait = splice_may_wait(file, flags);
        if !from.locked(|from| from.is_private()) {
            splice::refuse_nowait(file);
        }
        PipeFile { end: self, file }.fill_from(from, len, Take::Remove, wait)
    }

    fn show_fdinfo(&self, out: &SeqFile) {
        pipe::status(self.pipe(), |name, value| {
            seq_print!(out, "bsdpipe_{}:\t{}\n", name, value);
        });
    }
}
