// SPDX-License-Identifier: GPL-2.0

//! The other side of a splice: one of Linux's pipes, or a file of any other kind.

mod linux_pipe;
mod other_file;
mod stack_pipe;

pub(crate) use self::{
    linux_pipe::{LinuxPipe, LockedLinuxPipe},
    other_file::{DestFile, SourceFile},
};

/// Whether a call with these `SPLICE_F_*` flags may wait for a pipe.
pub(crate) fn may_wait(flags: u32) -> bool {
    flags & super::uapi::SPLICE_F_NONBLOCK == 0
}
