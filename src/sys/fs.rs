// SPDX-License-Identifier: GPL-2.0

//! What the VFS calls: file operations, two kinds of device, two file systems and a file in `/proc`.

mod chrdev;
mod fifo_fs;
mod file_operations;
mod inode;
mod kiocb;
mod misc;
mod mount_options;
mod pipe_fs;
mod proc;

pub(super) use self::file_operations::OpenFile;
pub(crate) use self::{
    chrdev::{CharDevices, Chrdev},
    fifo_fs::{FifoFsType, FsRegistration},
    file_operations::{private_data, FileOperations, OperationsTable},
    kiocb::Kiocb,
    misc::{Ioctl, MiscDevice, MiscFile},
    pipe_fs::{PipeFs, PipeFsType},
    proc::ProcFile,
};
