// SPDX-License-Identifier: GPL-2.0

//! The file operations of a pipe. Each converts its pointers, calls safe code, and maps the result.
//!
//! A file with these operations holds a `KBox<End>` in `private_data`, from its open to its release.

use super::{
    devices, glue, inode, module, to_errno, to_ssize, Call, Dest, FileExt, LinuxPipe,
    LockedLinuxPipe, Poller, SigioRequest, Source, Static, THIS_MODULE,
};
use crate::{end::End, ioctl, pipe::Take, splice::Ours};
use core::ptr;
use kernel::{bindings, fs::LocalFile, prelude::*, seq_file::SeqFile};

pub(super) static OPERATIONS: Static<bindings::file_operations> =
    Static::new(bindings::file_operations {
        owner: THIS_MODULE,
        open: Some(open),
        release: Some(release),
        read_iter: Some(read_iter),
        write_iter: Some(write_iter),
        poll: Some(poll),
        fasync: Some(fasync),
        unlocked_ioctl: Some(unlocked_ioctl),
        // Every structure has the same layout for 32-bit callers.
        compat_ioctl: Some(unlocked_ioctl),
        splice_read: Some(splice_read),
        splice_write: Some(splice_write),
        show_fdinfo: Some(show_fdinfo),
        ..pin_init::zeroed()
    });

/// The end that `file` is, if it is one of ours.
pub(crate) fn end_of(file: &LocalFile) -> Option<&End> {
    // SAFETY: The file is valid, and its operations do not change once it is open.
    let is_ours = ptr::eq(unsafe { (*file.as_ptr()).f_op }, OPERATIONS.get());
    // SAFETY: It has our operations, and stays open while it is borrowed.
    is_ours.then(|| unsafe { ours(file.as_ptr()) }.end)
}

/// Makes `file` the given end of a pipe.
///
/// # Safety
///
/// `file` must have our operations and no end yet, and be known to no other task.
pub(super) unsafe fn install(file: *mut bindings::file, end: KBox<End>) {
    // SAFETY: By the caller's promise, the file is valid and ours to change.
    unsafe {
        bindings::stream_open((*file).f_inode, file);
        // Without the second, `F_SETFL` would refuse packets on a device.
        (*file).f_mode |= glue::BSDPIPE_FMODE_NOWAIT | glue::BSDPIPE_FMODE_CAN_ODIRECT;
        (*file).private_data = KBox::into_raw(end).cast();
    }
}

/// # Safety
///
/// `file` must have our operations, and stay open for `'a`.
unsafe fn ours<'a>(file: *mut bindings::file) -> Ours<'a> {
    // SAFETY: Such a file holds its end until it is released, and a `LocalFile` stays with this task.
    unsafe {
        Ours {
            end: &*(*file).private_data.cast(),
            file: LocalFile::from_raw_file(file),
        }
    }
}

/// # Safety
///
/// For the VFS alone, as `file_operations::open`.
unsafe extern "C" fn open(inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
    if module::is_loading() {
        return ENXIO.to_errno();
    }
    // SAFETY: These operations are only reached through one of our devices or one of our inodes,
    // and the module has loaded.
    let node = unsafe {
        match u32::from((*inode).i_mode) & bindings::S_IFMT {
            bindings::S_IFCHR => devices::node_of(inode),
            _ => inode::node_of(inode),
        }
    };
    // SAFETY: The file is valid for the call.
    let opening = unsafe { LocalFile::from_raw_file(file) };
    let end = node.ok_or(ENXIO).and_then(|node| End::open(node, opening));
    // SAFETY: The file is being opened, with our operations.
    to_errno(end.map(|end| unsafe { install(file, end) }))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::release`.
unsafe extern "C" fn release(_inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
    // SAFETY: `install` put the box there, and this is the last use of the file.
    drop(unsafe { KBox::<End>::from_raw((*file).private_data.cast()) });
    0
}

/// # Safety
///
/// For the VFS alone, as `file_operations::read_iter`.
unsafe extern "C" fn read_iter(
    kiocb: *mut bindings::kiocb,
    iter: *mut bindings::iov_iter,
) -> isize {
    // SAFETY: For the call, the request is valid, and the iterator is a destination of ours alone.
    let (call, mut dest) = unsafe { (Call::from_raw(kiocb), Dest::from_raw(iter)) };
    // SAFETY: The file has our operations, and is open for the call.
    let end = unsafe { ours(call.file.as_ptr()) }.end;
    to_ssize(end.read(call, &mut dest))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::write_iter`.
unsafe extern "C" fn write_iter(
    kiocb: *mut bindings::kiocb,
    iter: *mut bindings::iov_iter,
) -> isize {
    // SAFETY: For the call, the request is valid, and the iterator is a source of ours alone.
    let (call, mut source) = unsafe { (Call::from_raw(kiocb), Source::from_raw(iter)) };
    // SAFETY: The file has our operations, and is open for the call.
    let end = unsafe { ours(call.file.as_ptr()) }.end;
    to_ssize(end.write(call, &mut source))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::poll`.
unsafe extern "C" fn poll(file: *mut bindings::file, table: *mut bindings::poll_table) -> u32 {
    // SAFETY: The file has our operations, and is open for the call.
    let Ours { end, file } = unsafe { ours(file) };
    // SAFETY: The table is null or valid for the call. An end watches only the queues of its pipe,
    // which it keeps alive.
    end.poll(&unsafe { Poller::new(file, table) })
}

/// # Safety
///
/// For the VFS alone, as `file_operations::fasync`.
unsafe extern "C" fn fasync(fd: c_int, file: *mut bindings::file, on: c_int) -> c_int {
    // SAFETY: The file has our operations, and is not released before this returns.
    let end = unsafe { &*(*file).private_data.cast::<End>() };
    // SAFETY: The file is valid for the call. An end applies its requests one at a time, always to
    // the same lists, and the last close comes here if the file is on any.
    let request = unsafe { SigioRequest::new(file, (on != 0).then_some(fd)) };
    to_errno(end.set_sigio(request))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::unlocked_ioctl`.
unsafe extern "C" fn unlocked_ioctl(
    file: *mut bindings::file,
    command: c_uint,
    argument: c_ulong,
) -> c_long {
    // SAFETY: The file has our operations, and is open for the call.
    let Ours { end, file } = unsafe { ours(file) };
    to_ssize(ioctl::on_end(end, file, command, argument as u64))
}

fn may_wait(ours: Ours<'_>, splice_flags: c_uint) -> bool {
    ours.file.is_blocking() && splice_flags & glue::BSDPIPE_SPLICE_F_NONBLOCK == 0
}

/// # Safety
///
/// For the VFS alone, as `file_operations::splice_read`.
unsafe extern "C" fn splice_read(
    file: *mut bindings::file,
    _position: *mut bindings::loff_t,
    pipe: *mut bindings::pipe_inode_info,
    len: usize,
    flags: c_uint,
) -> isize {
    // SAFETY: The file has our operations, and is open for the call. The caller has locked the pipe.
    let (from, mut to) = unsafe { (ours(file), LockedLinuxPipe::from_raw(pipe)) };
    to_ssize(from.drain_to(&mut to, len, Take::Remove, may_wait(from, flags)))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::splice_write`.
unsafe extern "C" fn splice_write(
    pipe: *mut bindings::pipe_inode_info,
    file: *mut bindings::file,
    _position: *mut bindings::loff_t,
    len: usize,
    flags: c_uint,
) -> isize {
    // SAFETY: The pipe is valid for the call. So is the file, which has our operations.
    let (from, to) = unsafe { (LinuxPipe::from_raw(pipe), ours(file)) };
    to_ssize(to.fill_from(from, len, Take::Remove, may_wait(to, flags)))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::show_fdinfo`.
unsafe extern "C" fn show_fdinfo(out: *mut bindings::seq_file, file: *mut bindings::file) {
    // SAFETY: `out` is ours for the call. The file has our operations, and is open for the call.
    let (out, ours) = unsafe { (SeqFile::from_raw(out), ours(file)) };
    ours.end.show_fdinfo(out);
}
