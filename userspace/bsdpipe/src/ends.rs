// SPDX-License-Identifier: MIT OR Apache-2.0

//! The two ends of a pipe.

use std::ffi::{c_uint, c_ulong};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::process::Stdio;

use crate::counters::Counters;
use crate::sys::{BSDPIPE_GET_SIZE, BSDPIPE_SET_SIZE};

/// The reading end of a pipe. A read gives 0 once the pipe is empty and every writer is gone.
#[derive(Debug)]
pub struct PipeReader(File);

/// The writing end of a pipe. A write of up to 4,096 bytes is never interleaved with another.
#[derive(Debug)]
pub struct PipeWriter(File);

/// Gives the capacity, after setting it if there is a `size`.
fn capacity(end: &File, size: Option<c_uint>) -> io::Result<usize> {
    let (command, request) = match size {
        Some(_) => (libc::F_SETPIPE_SZ, BSDPIPE_SET_SIZE),
        None => (libc::F_GETPIPE_SZ, BSDPIPE_GET_SIZE),
    };
    let (fd, size) = (end.as_raw_fd(), c_ulong::from(size.unwrap_or(0)));
    // SAFETY: Both commands take a plain number, and touch no memory.
    let mut capacity = unsafe { libc::fcntl(fd, command, size) };
    // Without takeover, the kernel does not know a bsdpipe for a pipe.
    if capacity == -1 && io::Error::last_os_error().raw_os_error() == Some(libc::EBADF) {
        // SAFETY: So do both requests.
        capacity = unsafe { libc::ioctl(fd, request as _, size) };
    }
    // The largest capacity, 2 GiB, looks negative as an int.
    match capacity {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(capacity as c_uint as usize),
    }
}

/// Whether `fd` is an end of a bsdpipe, and not Linux's pipe or any other file.
///
/// Under a seccomp filter, it needs `/proc` to recognise a pipe that takeover made.
pub fn is_bsdpipe(fd: impl AsFd) -> bool {
    let raw = fd.as_fd().as_raw_fd();
    // SAFETY: The request takes no argument.
    let answers = unsafe { libc::ioctl(raw, BSDPIPE_GET_SIZE as _, 0) } != -1;
    // SAFETY: Nor does the command.
    let is_pipe = || unsafe { libc::fcntl(raw, libc::F_GETPIPE_SZ) } != -1;
    // Under a filter, takeover's pipes refuse the ioctl just as Linux's do.
    answers || (is_pipe() && Counters::of(fd).is_ok())
}

macro_rules! impl_end {
    ($end:ident) => {
        impl $end {
            /// Makes another handle to this end, which stays open until the last one is dropped.
            pub fn try_clone(&self) -> io::Result<Self> {
                self.0.try_clone().map(Self)
            }

            /// The number of bytes that fit in the pipe with no reader running.
            pub fn capacity(&self) -> io::Result<usize> {
                capacity(&self.0, None)
            }

            /// Sets the capacity to `bytes` rounded up to a power of two, and returns the result.
            ///
            /// # Errors
            ///
            /// `ResourceBusy` if the pipe holds more than that, `PermissionDenied` past
            /// [`MAX_SIZE`](crate::parameters::MAX_SIZE), and `InvalidInput` past 2 GiB.
            pub fn set_capacity(&self, bytes: usize) -> io::Result<usize> {
                let bytes = c_uint::try_from(bytes).unwrap_or(c_uint::MAX);
                capacity(&self.0, Some(bytes))
            }

            /// What the pipe has done so far. Both ends give the same answer.
            ///
            /// # Errors
            ///
            /// `InvalidInput` on Linux's pipe, which counts nothing.
            pub fn counters(&self) -> io::Result<Counters> {
                Counters::of(self)
            }
        }

        impl AsFd for $end {
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.0.as_fd()
            }
        }

        impl AsRawFd for $end {
            fn as_raw_fd(&self) -> RawFd {
                self.0.as_raw_fd()
            }
        }

        impl IntoRawFd for $end {
            fn into_raw_fd(self) -> RawFd {
                self.0.into_raw_fd()
            }
        }

        /// Adopts an inherited end, an open named FIFO or an open `/dev/bsdpipeN`.
        impl From<OwnedFd> for $end {
            fn from(fd: OwnedFd) -> Self {
                Self(fd.into())
            }
        }

        impl From<$end> for OwnedFd {
            fn from(end: $end) -> Self {
                end.0.into()
            }
        }

        impl From<$end> for Stdio {
            fn from(end: $end) -> Self {
                end.0.into()
            }
        }
    };
}

impl_end!(PipeReader);
impl_end!(PipeWriter);

macro_rules! impl_read_and_write {
    ($reader:ty, $writer:ty) => {
        impl Read for $reader {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                (&self.0).read(buffer)
            }

            fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
                (&self.0).read_vectored(buffers)
            }
        }

        impl Write for $writer {
            fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
                (&self.0).write(buffer)
            }

            fn write_vectored(&mut self, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
                (&self.0).write_vectored(buffers)
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
    };
}

impl_read_and_write!(PipeReader, PipeWriter);
impl_read_and_write!(&PipeReader, &PipeWriter);
