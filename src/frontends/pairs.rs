// SPDX-License-Identifier: GPL-2.0

//! `/dev/bsdpipe-control`, which does what `pipe2` does, and gives a process the records of its job's pipes.

use crate::{
    pipe::Origin,
    stats::{self, records::LogOwner},
    sys::{
        fs::{Ioctl, MiscDevice, MiscFile, PipeFs, PipeFsType},
        task, uapi,
    },
    vfs::{
        argument::{copy_from_user, copy_to_user, refuse_unknown},
        Access, End, Kind, Node,
    },
};
use core::mem::offset_of;
use kernel::{
    fs::{
        file::{flags, FileDescriptorReservation},
        File,
    },
    prelude::*,
    sync::{aref::ARef, Arc, SetOnce},
};

pub(crate) struct Control {
    /// Gives each pair an inode.
    fs: PipeFs<End>,
}

pub(crate) fn register(control: Arc<Control>) -> impl PinInit<MiscDevice<Control>, Error> {
    MiscDevice::register(c"bsdpipe-control", 0o666, control)
}

impl Ioctl for Control {
    type State = SetOnce<LogOwner>;

    fn ioctl(
        &self,
        owner: &Self::State,
        file: &mut MiscFile<'_>,
        command: u32,
        argument: u64,
    ) -> Result<usize> {
        const FLAGS: u32 =
            flags::O_CLOEXEC | flags::O_NONBLOCK | flags::O_DIRECT | uapi::BSDPIPE_BULK;
        let make_pair =
            |flags| self.make_pair(flags, Origin::Explicit, flags & uapi::BSDPIPE_BULK != 0);
        match command {
            uapi::BSDPIPE_PAIR => {
                let request: uapi::bsdpipe_pair = copy_from_user(argument)?;
                refuse_unknown(request.flags, FLAGS, &request.reserved)?;
                install(make_pair(request.flags)?, request.fds, request.flags)
            }
            uapi::BSDPIPE_PAIR_AND_CLOSE => {
                let request: uapi::bsdpipe_pair_and_close = copy_from_user(argument)?;
                refuse_unknown(request.flags, FLAGS, &request.reserved)?;
                if !file.is_named_by(request.control as u32) {
                    return Err(EBADF);
                }
                if task::personality() & uapi::BSDPIPE_PER_LINUX != 0 {
                    return Err(EPERM);
                }
                // The preload library makes one of Linux's if this fails.
                let pair =
                    make_pair(request.flags).inspect_err(|&error| stats::note_refusal(error))?;
                let field = offset_of!(uapi::bsdpipe_pair_and_close, control) as u64;
                copy_to_user(argument.wrapping_add(field), &-1i32)?;
                file.close_fd(request.control as u32);
                install(pair, request.fds, request.flags)
            }
            uapi::BSDPIPE_WATCH => owner.populate(LogOwner::new()?).then_some(0).ok_or(EBUSY),
            uapi::BSDPIPE_RECORDS => take_records(owner.as_ref().ok_or(EINVAL)?, argument),
            _ => Err(ENOTTY),
        }
    }
}

impl Control {
    pub(crate) fn new() -> Result<Arc<Self>> {
        static TYPE: PipeFsType<End> = PipeFsType::new();
        Ok(Arc::new(Self { fs: TYPE.mount()? }, GFP_KERNEL)?)
    }

    /// The reading end and the writing end of a new pipe.
    pub(crate) fn make_pair(
        &self,
        flags: u32,
        origin: Origin,
        is_bulk: bool,
    ) -> Result<[ARef<File>; 2]> {
        let (nonblock, packets) = (flags & flags::O_NONBLOCK, flags & flags::O_DIRECT);
        let node = Node::new(Kind::Pair, origin)?;
        self.fs.with_inode(node.clone(), |inode| {
            let open = |access, flags| {
                let attachment = node.clone().open(access, false, is_bulk)?;
                inode.open(End::new(attachment), flags)
            };
            Ok([
                open(Access::Read, flags::O_RDONLY | nonblock)?,
                open(Access::Write, flags::O_WRONLY | nonblock | packets)?,
            ])
        })
    }
}

/// Gives both ends a descriptor, and stores the two at `address`.
fn install([reader, writer]: [ARef<File>; 2], address: u64, flags: u32) -> Result<usize> {
    // Installing a descriptor cannot be undone, so it comes after all that can fail.
    let reserve = || FileDescriptorReservation::get_unused_fd_flags(flags);
    let (read_fd, write_fd) = (reserve()?, reserve()?);
    copy_to_user(address, &[read_fd.reserved_fd(), write_fd.reserved_fd()])?;
    read_fd.fd_install(reader);
    write_fd.fd_install(writer);
    Ok(0)
}

fn take_records(owner: &LogOwner, argument: u64) -> Result<usize> {
    let request: uapi::bsdpipe_records = copy_from_user(argument)?;
    refuse_unknown(0, 0, &request.reserved)?;
    let missed = argument.wrapping_add(offset_of!(uapi::bsdpipe_records, missed) as u64);
    copy_to_user(missed, &u32::try_from(owner.missed()).unwrap_or(u32::MAX))?;
    let most = request.count.min(uapi::BSDPIPE_MAX_RECORDS) as usize;
    for index in 0..most {
        let offset = (index * size_of::<uapi::bsdpipe_record>()) as u64;
        match owner.take(|record| copy_to_user(request.records.wrapping_add(offset), record)) {
            Ok(true) => {}
            Err(error) if index == 0 => return Err(error),
            _ => return Ok(index),
        }
    }
    Ok(most)
}
