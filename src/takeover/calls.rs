// SPDX-License-Identifier: GPL-2.0

//! What each hooked call does.

use super::{choice, early_opens};
use crate::{
    frontends::pairs::Control,
    pipe::{Origin, SpliceOp},
    stats::{
        self,
        totals::{count_fallback, Fallback},
    },
    sys::{
        ftrace::{Fifo, FifoOpen, PipeCalls, PipeKind, Position},
        splice::{may_wait, SourceFile},
        task, uapi,
    },
    vfs::{
        splice::{self, Endpoint},
        Claim, End,
    },
};
use kernel::{
    fs::{file::flags, File, LocalFile},
    prelude::*,
    sync::aref::ARef,
    time::{delay::fsleep, Delta},
};

const O_NOTIFICATION_PIPE: u32 = flags::O_EXCL;

impl PipeCalls for Control {
    type File = End;
    type Guard = Claim;

    fn choose() -> PipeKind {
        choice::for_current_task()
    }

    /// The caller never sees an error from this, but gets Linux's pipe.
    fn pipe(&self, flags: u32, is_bulk: bool) -> Result<[ARef<File>; 2]> {
        if flags & O_NOTIFICATION_PIPE != 0 {
            count_fallback(Fallback::Notification);
            return Err(EINVAL);
        }
        let pair = self.make_pair(flags, Origin::Takeover, is_bulk);
        pair.inspect_err(|&error| stats::note_refusal(error))
    }

    /// A FIFO that is open already keeps its kind, whatever this task would have chosen.
    fn open_fifo(fifo: &Fifo, flags: u32) -> Result<FifoOpen<End, Claim>> {
        let kind = choice::for_current_task();
        let wants_bsdpipe = kind != PipeKind::Linux && early_opens::have_ended();
        let mut is_refused = false;
        loop {
            let (claim, node) = Claim::new(fifo, wants_bsdpipe && !is_refused)?;
            let Some(node) = node else {
                match kind {
                    PipeKind::Linux => {}
                    _ if is_refused => stats::note_refusal(ENFILE),
                    _ => count_fallback(Fallback::FifoOpen),
                }
                return Ok(FifoOpen::Linux(claim));
            };
            match End::open_with_flags(node, flags, kind == PipeKind::BsdBulk) {
                Err(error) if error == ENFILE => drop(claim),
                result => return result.map(|end| FifoOpen::Bsd(end.with_claim(claim))),
            }
            // The user is past a limit, and gets Linux's pipe once no other open has a claim on ours.
            if task::signal_pending() {
                return Err(ERESTARTSYS);
            }
            if is_refused || !wants_bsdpipe {
                fsleep(Delta::from_millis(1));
            }
            is_refused = true;
        }
    }

    fn pipe_size(end: &End, size: Option<u32>) -> Result<usize> {
        end.keep_hooks();
        match size {
            Some(size) => end.pipe().set_capacity(size as usize),
            None => Ok(end.pipe().capacity()),
        }
    }

    fn splice(from: Position<'_>, to: Position<'_>, len: usize, flags: u32) -> Result<usize> {
        let (source, destination) = (endpoint(from.0), endpoint(to.0));
        let offset = splice::choose_offset((&source, from.1), (&destination, to.1))?;
        splice::splice_or_tee(source, destination, offset, len, SpliceOp::Splice, flags)
    }

    fn tee(from: &LocalFile, to: &LocalFile, len: usize, flags: u32) -> Result<usize> {
        splice::splice_or_tee(
            endpoint(from),
            endpoint(to),
            None,
            len,
            SpliceOp::Tee,
            flags,
        )
    }

    fn vmsplice(file: &LocalFile, address: u64, count: u64, flags: u32) -> Result<usize> {
        match endpoint(file) {
            _ if flags & !uapi::SPLICE_F_ALL != 0 => Err(EINVAL),
            Endpoint::Bsd(pipe) => splice::vmsplice(pipe, address, count, may_wait(flags)),
            _ => Err(EBADF),
        }
    }

    fn sendfile(from: SourceFile<'_>, to: &LocalFile, len: usize) -> Result<usize> {
        match (Endpoint::of(from.file()), endpoint(to)) {
            (Endpoint::Other(_), Endpoint::Bsd(pipe)) => splice::sendfile(from, pipe, len),
            _ => Err(EINVAL),
        }
    }
}

/// A program that has seen one such call work will not fall back to `read` and `write` when the next
/// fails. So the pipe now keeps the hooks installed, even if takeover is turned off.
fn endpoint(file: &LocalFile) -> Endpoint<'_> {
    let endpoint = Endpoint::of(file);
    if let Endpoint::Bsd(pipe) = endpoint {
        pipe.end.keep_hooks();
    }
    endpoint
}
