// SPDX-License-Identifier: GPL-2.0

//! The ioctls of `include/uapi/bsdpipe.h` that an end of a pipe takes.

use super::{
    argument::{copy_from_user, copy_to_user, refuse_unknown},
    end::PipeFile,
    splice::{self, Endpoint},
};
use crate::{
    pipe::{Origin, SpliceOp},
    sys::{splice::may_wait, task, uapi},
};
use kernel::{fs::LocalFile, prelude::*};

pub(super) fn dispatch(file: PipeFile<'_>, command: u32, argument: u64) -> Result<usize> {
    let pipe = file.end.pipe();
    if command != uapi::FIONREAD {
        respect_seccomp(file)?;
    }
    match command {
        uapi::FIONREAD => {
            let queued = i32::try_from(pipe.queued()?).unwrap_or(i32::MAX);
            copy_to_user(argument, &queued).map(|()| 0)
        }
        uapi::BSDPIPE_GET_SIZE => Ok(pipe.capacity()),
        // Like `fcntl`, this looks at the low half only.
        uapi::BSDPIPE_SET_SIZE => pipe.set_capacity(argument as u32 as usize),
        uapi::BSDPIPE_VMSPLICE => {
            let request: uapi::bsdpipe_vmsplice = copy_from_user(argument)?;
            refuse_unknown(request.flags, uapi::SPLICE_F_ALL, &request.reserved)?;
            splice::vmsplice(file, request.iov, request.count, may_wait(request.flags))
        }
        uapi::BSDPIPE_SPLICE => transfer(copy_from_user(argument)?, SpliceOp::Splice),
        uapi::BSDPIPE_TEE => transfer(copy_from_user(argument)?, SpliceOp::Tee),
        _ => Err(ENOTTY),
    }
}

/// A filter that denies `vmsplice`, `splice`, `tee` or `fcntl` knows nothing of these ioctls. So on a
/// pipe that stands in for Linux's, a filtered task has only the calls themselves.
fn respect_seccomp(file: PipeFile<'_>) -> Result {
    match file.end.pipe().origin() == Origin::Takeover && task::has_seccomp() {
        true => Err(ENOTTY),
        false => Ok(()),
    }
}

fn transfer(request: uapi::bsdpipe_splice, op: SpliceOp) -> Result<usize> {
    refuse_unknown(request.flags, uapi::SPLICE_F_ALL, &request.reserved)?;
    if op == SpliceOp::Tee && (request.off_in, request.off_out) != (0, 0) {
        return Err(EINVAL);
    }
    if request.len == 0 {
        return Ok(0);
    }
    let input = LocalFile::fget(request.fd_in as u32)?;
    let output = LocalFile::fget(request.fd_out as u32)?;
    let (from, to) = (Endpoint::of(&input), Endpoint::of(&output));
    for side in [&from, &to] {
        if let Endpoint::Bsd(file) = side {
            respect_seccomp(*file)?;
        }
    }

    let given = |address| (address != 0).then_some(address);
    let address = splice::choose_offset(
        (&from, given(request.off_in)),
        (&to, given(request.off_out)),
    )?;
    let mut offset: Option<i64> = address.map(copy_from_user).transpose()?;
    if let (SpliceOp::Splice, Endpoint::Linux(..), _) | (SpliceOp::Splice, _, Endpoint::Linux(..)) =
        (op, &from, &to)
    {
        // `splice(2)` itself does this.
        return splice::check_directions(&from, &to).and(Err(EINVAL));
    }
    let (len, flags) = (request.len as usize, request.flags);
    let moved = splice::splice_or_tee(from, to, offset.as_mut(), len, op, flags)?;
    if let Some((address, offset)) = address.zip(offset) {
        copy_to_user(address, &offset)?;
    }
    Ok(moved)
}
