// SPDX-License-Identifier: GPL-2.0

//! The ioctls of `include/uapi/bsdpipe.h`: their arguments, checked and taken apart.

use crate::{
    end::End,
    node::{Access, Kind, Node},
    pipe::Take,
    splice::{self, Side},
    sys::{abi, PairFileSystem},
};
use kernel::{
    fs::{
        file::{flags, FileDescriptorReservation},
        LocalFile,
    },
    prelude::*,
    transmute::{AsBytes, FromBytes},
    uaccess::UserSlice,
};

fn load<T: FromBytes>(address: u64) -> Result<T> {
    UserSlice::new(UserPtr::from_addr(address as usize), size_of::<T>())
        .reader()
        .read()
}

fn store<T: AsBytes>(address: u64, value: &T) -> Result {
    UserSlice::new(UserPtr::from_addr(address as usize), size_of::<T>())
        .writer()
        .write(value)
}

/// Refuses what a later version may give a meaning.
fn refuse_unknown(flags: u32, known: u32, reserved: &[u32]) -> Result {
    if flags & !known != 0 || reserved.iter().any(|&word| word != 0) {
        return Err(EINVAL);
    }
    Ok(())
}

/// An ioctl on the control device.
pub(crate) fn on_control(pairs: &PairFileSystem, command: u32, argument: u64) -> Result<usize> {
    match command {
        abi::BSDPIPE_PAIR => make_pair(pairs, load(argument)?).map(|()| 0),
        _ => Err(ENOTTY),
    }
}

/// An ioctl on an end of a pipe.
pub(crate) fn on_end(end: &End, file: &LocalFile, command: u32, argument: u64) -> Result<usize> {
    match command {
        abi::FIONREAD => {
            let queued = i32::try_from(end.pipe().queued()).unwrap_or(i32::MAX);
            store(argument, &queued).map(|()| 0)
        }
        abi::BSDPIPE_GET_SIZE => Ok(end.pipe().capacity()),
        // Like `fcntl`, this looks at the low half only.
        abi::BSDPIPE_SET_SIZE => end.pipe().set_capacity(argument as u32 as usize),
        abi::BSDPIPE_VMSPLICE => {
            let request: abi::bsdpipe_vmsplice = load(argument)?;
            refuse_unknown(request.flags, abi::SPLICE_F_ALL, &request.reserved)?;
            let wait = request.flags & abi::SPLICE_F_NONBLOCK == 0;
            splice::with_memory(end, file, request.iov, request.count, wait)
        }
        abi::BSDPIPE_SPLICE => transfer(load(argument)?, Take::Remove),
        abi::BSDPIPE_TEE => transfer(load(argument)?, Take::Peek),
        _ => Err(ENOTTY),
    }
}

fn make_pair(pairs: &PairFileSystem, request: abi::bsdpipe_pair) -> Result {
    let known = flags::O_CLOEXEC | flags::O_NONBLOCK | flags::O_DIRECT;
    refuse_unknown(request.flags, known, &request.reserved)?;

    let node = Node::new(Kind::Pair)?;
    let inode = pairs.new_inode(node.clone())?;
    let open = |access, file_flags| {
        let end = End::new(node.clone().open(access, false)?)?;
        inode.open(end, file_flags)
    };
    let nonblock = request.flags & flags::O_NONBLOCK;
    let packets = request.flags & flags::O_DIRECT;
    let reader = open(Access::Read, flags::O_RDONLY | nonblock)?;
    let writer = open(Access::Write, flags::O_WRONLY | nonblock | packets)?;

    // Installing a descriptor cannot be undone, so it comes after all that can fail.
    let reserve = || FileDescriptorReservation::get_unused_fd_flags(request.flags);
    let (read_fd, write_fd) = (reserve()?, reserve()?);
    store(
        request.fds,
        &[read_fd.reserved_fd(), write_fd.reserved_fd()],
    )?;
    read_fd.fd_install(reader);
    write_fd.fd_install(writer);
    Ok(())
}

fn transfer(request: abi::bsdpipe_splice, take: Take) -> Result<usize> {
    refuse_unknown(request.flags, abi::SPLICE_F_ALL, &request.reserved)?;
    if take == Take::Peek && (request.off_in, request.off_out) != (0, 0) {
        return Err(EINVAL);
    }
    if request.len == 0 {
        return Ok(0);
    }
    let input = LocalFile::fget(request.fd_in as u32)?;
    let output = LocalFile::fget(request.fd_out as u32)?;
    let (from, to) = (Side::of(&input), Side::of(&output));

    let address = match (&from, &to, request.off_in, request.off_out) {
        (Side::Other(_), _, address, 0) | (_, Side::Other(_), 0, address) => address,
        (_, _, 0, 0) => 0,
        _ => return Err(ESPIPE),
    };
    let mut offset: Option<i64> = (address != 0).then(|| load(address)).transpose()?;
    let wait = request.flags & abi::SPLICE_F_NONBLOCK == 0;
    let moved = splice::between(from, to, offset.as_mut(), request.len as usize, take, wait)?;
    if let Some(offset) = offset {
        store(address, &offset)?;
    }
    Ok(moved)
}
