// SPDX-License-Identifier: GPL-2.0

//! The file operations of a pipe.

use super::{
    end::End,
    ioctl,
    node::{Kind, Node},
    splice,
};
use crate::{
    pipe::{self, Mode, Origin, Role, SpliceOp},
    sys::{
        file::FileExt,
        fs::{FileOperations, Kiocb, OperationsTable},
        splice::{may_wait, LinuxPipe, LockedLinuxPipe},
        sync::{events, FasyncList, PollTable},
        task, uapi,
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

impl FileOperations for End {
    type Node = Node;

    fn table() -> &'static OperationsTable<Self> {
        static TABLE: OperationsTable<End> = OperationsTable::new();
        &TABLE
    }

    fn mknod() -> Result<Arc<Node>> {
        Node::new(Kind::Fifo, Origin::Explicit)
    }

    fn open(node: Arc<Node>, flags: u32) -> Result<Self> {
        let is_bulk = task::personality() & uapi::BSDPIPE_PER_BULK != 0;
        Self::open_with_flags(node, flags, is_bulk)
    }

    fn block_size(node: &Node) -> u32 {
        node.block_size()
    }

    #[inline(always)]
    fn read_iter(&self, kiocb: Kiocb<'_>, dest: &mut IovIterDest<'_>) -> Result<usize> {
        let result = pipe::read(self.pipe(), dest, kiocb.may_block());
        self.in_file(kiocb.file)
            .touch_if_moved(Role::Reader, result)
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
        self.in_file(kiocb.file)
            .touch_if_moved(Role::Writer, written.result())
    }

    fn poll<'open>(&'open self, table: &PollTable<'_, 'open>) -> u32 {
        let pipe = self.pipe();
        let when = |condition, events| if condition { events } else { 0 };
        let mut ready = 0;
        for &role in self.access().roles() {
            if role == Role::Reader && table.wants_edges() {
                pipe.set_poll_usage();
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
        ioctl::dispatch(self.in_file(file), command, argument)
    }

    /// The kernel calls this and [`Self::splice_write`] only with one of its own pipes. Other splices
    /// come to `splice.rs` from the hooks or the ioctls.
    fn splice_read(
        &self,
        file: &LocalFile,
        mut to: LockedLinuxPipe<'_>,
        len: usize,
        flags: u32,
    ) -> Result<usize> {
        let wait = file.is_blocking() && may_wait(flags);
        splice::pipe_clear_nowait(file);
        self.in_file(file)
            .splice_to_linux_pipe(&mut to, len, SpliceOp::Splice, wait)
    }

    fn splice_write(
        &self,
        file: &LocalFile,
        mut from: LinuxPipe<'_>,
        len: usize,
        flags: u32,
    ) -> Result<usize> {
        let wait = file.is_blocking() && may_wait(flags);
        if !from.locked(|from| from.is_sendfile_pipe()) {
            splice::pipe_clear_nowait(file);
        }
        self.in_file(file)
            .splice_from_linux_pipe(from, len, SpliceOp::Splice, wait)
    }

    fn show_fdinfo(&self, out: &SeqFile) {
        pipe::status(self.pipe(), |name, value| {
            seq_print!(out, "bsdpipe_{}:\t{}\n", name, value);
        });
    }
}
