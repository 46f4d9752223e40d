// SPDX-License-Identifier: GPL-2.0

//! The `struct file_operations` of a stream.
//!
//! Each operation converts its pointers, calls safe code, and maps the result.

use super::kiocb::Kiocb;
use crate::sys::{
    glue,
    module::THIS_MODULE,
    splice::{LinuxPipe, LockedLinuxPipe},
    sync::{FasyncList, FasyncLists, PollTable},
    to_errno, to_ssize, Invariant, Static,
};
use core::{marker::PhantomData, ptr};
use kernel::{
    bindings,
    fs::LocalFile,
    iov::{IovIterDest, IovIterSource},
    prelude::*,
    seq_file::SeqFile,
    sync::Arc,
    types::ForeignOwnable,
};

/// What an open file holds, and does. Dropping it is the release.
///
/// The file cannot seek. It takes `O_DIRECT` from `F_SETFL`.
pub(crate) trait FileOperations: Send + Sync + Sized + 'static {
    /// What an inode or a device holds.
    type Node: Send + Sync + 'static;

    /// The one table for this type, by whose address [`private_data`] knows its files.
    fn table() -> &'static OperationsTable<Self>;

    /// What a new named FIFO holds.
    fn mknod() -> Result<Arc<Self::Node>>;

    /// Opens `node` with these `O_*` flags. The file is not shown, as it is not yet whole.
    fn open(node: Arc<Self::Node>, flags: u32) -> Result<Self>;

    /// The `st_blksize` of an inode of this module's that holds `node`.
    fn block_size(node: &Self::Node) -> u32;

    fn read_iter(&self, kiocb: Kiocb<'_>, dest: &mut IovIterDest<'_>) -> Result<usize>;

    fn write_iter(&self, kiocb: Kiocb<'_>, source: &mut IovIterSource<'_>) -> Result<usize>;

    fn poll<'open>(&'open self, table: &PollTable<'_, 'open>) -> u32;

    /// The lists that `O_ASYNC` puts the file on. This is asked once, at the open.
    fn fasync_lists(&self) -> [Option<&FasyncList>; 2];

    /// Serves 32-bit callers too.
    fn ioctl(&self, file: &LocalFile, command: u32, argument: u64) -> Result<usize>;

    fn splice_read(
        &self,
        file: &LocalFile,
        to: LockedLinuxPipe<'_>,
        len: usize,
        flags: u32,
    ) -> Result<usize>;

    fn splice_write(
        &self,
        file: &LocalFile,
        from: LinuxPipe<'_>,
        len: usize,
        flags: u32,
    ) -> Result<usize>;

    fn show_fdinfo(&self, out: &SeqFile);
}

/// The operations of `T`, to be kept in a `static`.
///
/// # Invariants
///
/// A file with these operations has null in `private_data`, or from its open to its release an
/// [`OpenFile<T>`]. An inode with them has an `Arc<T::Node>` in `i_private`.
pub(crate) struct OperationsTable<T>(Static<bindings::file_operations>, Invariant<T>);

impl<T: FileOperations> OperationsTable<T> {
    pub(crate) const fn new() -> Self {
        let operations = bindings::file_operations {
            owner: THIS_MODULE,
            open: Some(open::<T>),
            release: Some(release::<T>),
            read_iter: Some(read_iter::<T>),
            write_iter: Some(write_iter::<T>),
            poll: Some(poll::<T>),
            fasync: Some(fasync::<T>),
            unlocked_ioctl: Some(unlocked_ioctl::<T>),
            compat_ioctl: Some(unlocked_ioctl::<T>),
            splice_read: Some(splice_read::<T>),
            splice_write: Some(splice_write::<T>),
            show_fdinfo: Some(show_fdinfo::<T>),
            ..pin_init::zeroed()
        };
        Self(Static::new(operations), PhantomData)
    }

    pub(in crate::sys) fn as_raw(&'static self) -> *const bindings::file_operations {
        self.0.get()
    }
}

/// The `T` that `file` holds, if it is such a file.
pub(crate) fn private_data<T: FileOperations>(file: &LocalFile) -> Option<&T> {
    // SAFETY: The file is valid, and its operations change only while it is being opened.
    if !ptr::eq(unsafe { (*file.as_ptr()).f_op }, T::table().as_raw()) {
        return None;
    }
    // SAFETY: By the table's invariant it is null or an `OpenFile<T>`, which lasts while the file is
    // borrowed.
    let open = unsafe { (*file.as_ptr()).private_data.cast::<OpenFile<T>>().as_ref() };
    open.map(|open| &open.value)
}

/// What `private_data` points to.
///
/// # Invariants
///
/// `fasync` has lists that are borrowed from `value`, which is never borrowed mutably.
#[pin_data]
#[repr(C)]
pub(in crate::sys) struct OpenFile<T> {
    value: T,
    fasync: FasyncLists,
}

impl<T: FileOperations> OpenFile<T> {
    pub(in crate::sys) fn new(data: T) -> Result<Pin<KBox<Self>>> {
        let open = try_pin_init!(Self {
            value: data,
            fasync: FasyncLists::new(value.fasync_lists())?,
        });
        KBox::pin_init(open, GFP_KERNEL_ACCOUNT)
    }

    /// Gives the value to `file`.
    ///
    /// # Safety
    ///
    /// `file` must have the operations of `T` and no private data, and be known to no other task.
    pub(in crate::sys) unsafe fn install(this: Pin<KBox<Self>>, file: *mut bindings::file) {
        // SAFETY: It stays in its allocation until `release` drops it there.
        let this = KBox::into_raw(unsafe { Pin::into_inner_unchecked(this) });
        // SAFETY: By the caller's promise, the file is valid and ours to change.
        unsafe {
            bindings::stream_open((*file).f_inode, file);
            (*file).f_mode |= glue::BSDPIPE_FMODE_CAN_ODIRECT;
            (*file).private_data = this.cast();
        }
    }

    /// Opens `node` as `file`.
    ///
    /// # Safety
    ///
    /// As for [`Self::install`].
    pub(in crate::sys) unsafe fn open(node: Arc<T::Node>, file: *mut bindings::file) -> Result {
        // SAFETY: By the caller's promise, the file is valid, and nobody changes its flags.
        let this = Self::new(T::open(node, unsafe { (*file).f_flags })?)?;
        // SAFETY: By the caller's promise.
        unsafe { Self::install(this, file) };
        Ok(())
    }

    /// # Safety
    ///
    /// `file` must have been opened with the operations of `T`, and not be released during `'a`.
    unsafe fn of<'a>(file: *mut bindings::file) -> &'a Self {
        // SAFETY: By the caller's promise, and the table's invariant.
        unsafe { &*(*file).private_data.cast() }
    }
}

/// The arguments that most operations share.
///
/// # Safety
///
/// `file` must have the operations of `T`, and stay open for `'a`.
unsafe fn borrow<'a, T: FileOperations>(file: *mut bindings::file) -> (&'a T, &'a LocalFile) {
    // SAFETY: By the caller's promise; and a `LocalFile` stays with this task.
    unsafe { (&OpenFile::of(file).value, LocalFile::from_raw_file(file)) }
}

/// # Safety
///
/// For the VFS alone, as `file_operations::open`.
unsafe extern "C" fn open<T: FileOperations>(
    inode: *mut bindings::inode,
    file: *mut bindings::file,
) -> c_int {
    // SAFETY: By the table's invariant, the inode holds a node, until it is evicted.
    let node = unsafe { Arc::<T::Node>::borrow((*inode).i_private) };
    // SAFETY: The file is being opened, with these operations.
    to_errno(unsafe { OpenFile::<T>::open(node.into(), file) })
}

/// # Safety
///
/// For the VFS alone, as `file_operations::release`.
unsafe extern "C" fn release<T>(_inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
    // SAFETY: `install` put the box there, and this is the last use of the file.
    drop(unsafe { KBox::<OpenFile<T>>::from_raw((*file).private_data.cast()) });
    0
}

/// # Safety
///
/// For the VFS alone, as `file_operations::read_iter`.
unsafe extern "C" fn read_iter<T: FileOperations>(
    kiocb: *mut bindings::kiocb,
    iter: *mut bindings::iov_iter,
) -> isize {
    // SAFETY: For the call, the request is valid, and the iterator is a destination of ours alone.
    let (kiocb, dest) = unsafe { (Kiocb::from_raw(kiocb), IovIterDest::from_raw(iter)) };
    // SAFETY: The file has these operations, and is open for the call.
    let (value, _) = unsafe { borrow::<T>(kiocb.file.as_ptr()) };
    to_ssize(value.read_iter(kiocb, dest))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::write_iter`.
unsafe extern "C" fn write_iter<T: FileOperations>(
    kiocb: *mut bindings::kiocb,
    iter: *mut bindings::iov_iter,
) -> isize {
    // SAFETY: For the call, the request is valid, and the iterator is a source of ours alone.
    let (kiocb, source) = unsafe { (Kiocb::from_raw(kiocb), IovIterSource::from_raw(iter)) };
    // SAFETY: The file has these operations, and is open for the call.
    let (value, _) = unsafe { borrow::<T>(kiocb.file.as_ptr()) };
    to_ssize(value.write_iter(kiocb, source))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::poll`.
unsafe extern "C" fn poll<T: FileOperations>(
    file: *mut bindings::file,
    table: *mut bindings::poll_table,
) -> u32 {
    // SAFETY: The file has these operations, and is open for the call.
    let (value, file) = unsafe { borrow::<T>(file) };
    // SAFETY: The table is null or valid for the call. `T::poll` must work for any `'open`, so also
    // for the one that lasts until the release: the value is only shared until then.
    value.poll(&unsafe { PollTable::new(file, table) })
}

/// # Safety
///
/// For the VFS alone, as `file_operations::fasync`.
unsafe extern "C" fn fasync<T: FileOperations>(
    fd: c_int,
    file: *mut bindings::file,
    on: c_int,
) -> c_int {
    // SAFETY: The file has these operations. It may be in its last close, but is not yet released.
    let this = unsafe { OpenFile::<T>::of(file) };
    // SAFETY: The lists are this file's own, and by the invariant live until its release. If it has
    // `FASYNC`, `__fput` calls this before that.
    to_errno(unsafe { this.fasync.update(file, (on != 0).then_some(fd)) })
}

/// # Safety
///
/// For the VFS alone, as `file_operations::unlocked_ioctl`.
unsafe extern "C" fn unlocked_ioctl<T: FileOperations>(
    file: *mut bindings::file,
    command: c_uint,
    argument: c_ulong,
) -> c_long {
    // SAFETY: The file has these operations, and is open for the call.
    let (value, file) = unsafe { borrow::<T>(file) };
    to_ssize(value.ioctl(file, command, argument as u64))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::splice_read`.
unsafe extern "C" fn splice_read<T: FileOperations>(
    file: *mut bindings::file,
    _position: *mut bindings::loff_t,
    pipe: *mut bindings::pipe_inode_info,
    len: usize,
    flags: c_uint,
) -> isize {
    // SAFETY: The file has these operations, and is open for the call. The caller has locked the pipe.
    let ((value, file), to) = unsafe { (borrow::<T>(file), LockedLinuxPipe::from_raw(pipe)) };
    to_ssize(value.splice_read(file, to, len, flags))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::splice_write`.
unsafe extern "C" fn splice_write<T: FileOperations>(
    pipe: *mut bindings::pipe_inode_info,
    file: *mut bindings::file,
    _position: *mut bindings::loff_t,
    len: usize,
    flags: c_uint,
) -> isize {
    // SAFETY: The file has these operations, and is open for the call. The pipe is valid for the call,
    // and ours alone if it has no files.
    let ((value, file), from) = unsafe { (borrow::<T>(file), LinuxPipe::from_raw(pipe)) };
    to_ssize(value.splice_write(file, from, len, flags))
}

/// # Safety
///
/// For the VFS alone, as `file_operations::show_fdinfo`.
unsafe extern "C" fn show_fdinfo<T: FileOperations>(
    out: *mut bindings::seq_file,
    file: *mut bindings::file,
) {
    // SAFETY: `out` is ours for the call. The file has these operations, and is open for the call.
    let (out, (value, _)) = unsafe { (SeqFile::from_raw(out), borrow::<T>(file)) };
    value.show_fdinfo(out);
}
