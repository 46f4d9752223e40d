// SPDX-License-Identifier: GPL-2.0

//! `splice`, `tee`, `vmsplice` and `sendfile`.
//!
//! Unlike a write, each of these waits only until it can move something, and then moves what it
//! can. None waits for one pipe with another locked. [`input`] has the calls that fill a bsdpipe from
//! something else, and [`output`] those that empty one.

mod fuse;
mod input;
mod output;

use super::end::{End, PipeFile};
use crate::{
    pipe::{self, SpliceOp},
    sys::{
        file::FileExt,
        fs::private_data,
        mm::iov,
        splice::{may_wait, DestFile, LinuxPipe, SourceFile},
        task, uapi,
    },
};
use kernel::{fs::LocalFile, prelude::*};

/// The source of a transfer, or its destination.
pub(crate) enum Endpoint<'a> {
    Bsd(PipeFile<'a>),
    Linux(LinuxPipe<'a>, &'a LocalFile),
    Other(&'a LocalFile),
}

impl<'a> Endpoint<'a> {
    pub(crate) fn of(file: &'a LocalFile) -> Self {
        match (private_data::<End>(file), LinuxPipe::of(file)) {
            (Some(end), _) => Self::Bsd(end.in_file(file)),
            (_, Some(pipe)) => Self::Linux(pipe, file),
            _ => Self::Other(file),
        }
    }

    fn file(&self) -> &'a LocalFile {
        match *self {
            Self::Bsd(PipeFile { file, .. }) | Self::Linux(_, file) | Self::Other(file) => file,
        }
    }

    /// Whether this side lets a transfer wait for the pipes. Only a pipe has a say in that.
    fn allows_wait(&self) -> bool {
        matches!(self, Self::Other(_)) || self.file().is_blocking()
    }
}

/// Of the offsets that were given for each side, that of the one that is no pipe.
pub(crate) fn choose_offset<T>(
    from: (&Endpoint<'_>, Option<T>),
    to: (&Endpoint<'_>, Option<T>),
) -> Result<Option<T>> {
    match (from, to) {
        ((Endpoint::Other(_), offset), (_, None)) | ((_, None), (Endpoint::Other(_), offset)) => {
            Ok(offset)
        }
        ((_, None), (_, None)) => Ok(None),
        _ => Err(ESPIPE),
    }
}

pub(super) fn check_directions(from: &Endpoint<'_>, to: &Endpoint<'_>) -> Result {
    let are_right = from.file().is_readable() && to.file().is_writable();
    are_right.then_some(()).ok_or(EBADF)
}

/// What `splice` and `tee` do. An `offset` is that of the side that is no pipe.
pub(crate) fn splice_or_tee(
    from: Endpoint<'_>,
    to: Endpoint<'_>,
    offset: Option<&mut i64>,
    len: usize,
    op: SpliceOp,
    mut flags: u32,
) -> Result<usize> {
    let (source, destination) = (from.file(), to.file());
    for side in [&from, &to] {
        if op == SpliceOp::Splice && !matches!(side, Endpoint::Other(_)) {
            pipe_clear_nowait(side.file());
        }
    }
    check_directions(&from, &to)?;
    if !from.allows_wait() || !to.allows_wait() {
        flags |= uapi::SPLICE_F_NONBLOCK;
    }
    let wait = may_wait(flags);
    let moved = match (from, to, op) {
        (Endpoint::Bsd(from), Endpoint::Bsd(to), _) => from.splice_to_bsdpipe(to, len, op, wait),
        (Endpoint::Linux(from, _), Endpoint::Bsd(to), _) => {
            to.splice_from_linux_pipe(from, len, op, wait)
        }
        (Endpoint::Bsd(from), Endpoint::Linux(mut to, _), _) => {
            // As on Linux, the destination is looked at only once the source is ready.
            pipe::wait_for_data(from.end.pipe(), wait)?;
            to.locked(|mut to| {
                from.splice_to_linux_pipe(&mut to, len, op, wait)
                    .inspect(|&moved| {
                        if moved != 0 {
                            to.wake_readers()
                        }
                    })
            })
        }
        (Endpoint::Other(from), Endpoint::Bsd(to), SpliceOp::Splice) => {
            to.splice_from_file(SourceFile::new(from, offset, len)?, len, flags)
        }
        (Endpoint::Bsd(from), Endpoint::Other(to), SpliceOp::Splice) => {
            from.splice_to_file(DestFile::new(to, offset, len)?, len, flags)
        }
        _ => Err(EINVAL),
    }?;
    match (moved, op) {
        (0, _) => {}
        (_, SpliceOp::Splice) => {
            destination.notify_modify();
            source.notify_access();
        }
        (_, SpliceOp::Tee) => {
            source.notify_access();
            destination.notify_modify();
        }
    }
    Ok(moved)
}

/// A splice may hold the pipe's lock for any time, so an end that has had one
/// refuses `RWF_NOWAIT`. io_uring's own splices leave it alone.
pub(super) fn pipe_clear_nowait(file: &LocalFile) {
    if !task::is_io_worker() {
        file.clear_nowait();
    }
}

/// What `sendfile` does, between its checks and its notifications.
pub(crate) fn sendfile(from: SourceFile<'_>, to: PipeFile<'_>, len: usize) -> Result<usize> {
    let flags = match to.file.is_blocking() {
        true => 0,
        false => uapi::SPLICE_F_NONBLOCK,
    };
    to.splice_from_file(from, len, flags)
}

/// What `vmsplice` does, with the `count` vectors at `address`.
pub(crate) fn vmsplice(pipe: PipeFile<'_>, address: u64, count: u64, wait: bool) -> Result<usize> {
    let (file, is_input) = (pipe.file, pipe.file.is_writable());
    let unless_empty = |len, transfer: &mut dyn FnMut() -> Result<usize>| match len {
        0 => Ok(0),
        _ => {
            pipe_clear_nowait(file);
            transfer()
        }
    };
    let moved = match is_input {
        true => iov::import_source(address, count, |source| {
            unless_empty(source.len(), &mut || pipe.vmsplice_to_pipe(source, wait))
        }),
        false => iov::import_dest(address, count, |dest| {
            unless_empty(dest.len(), &mut || pipe.vmsplice_to_user(dest, wait))
        }),
    }??;
    match (moved, is_input) {
        (0, _) => {}
        (_, true) => file.notify_modify(),
        (_, false) => file.notify_access(),
    }
    Ok(moved)
}
