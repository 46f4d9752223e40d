// SPDX-License-Identifier: MIT OR Apache-2.0

//! Making a pipe.

use std::ffi::{OsStr, c_int};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::ends::{PipeReader, PipeWriter};
use crate::parameters;
use crate::sys::{
    BSDPIPE_BULK, BSDPIPE_CONTROL_PATH, BSDPIPE_PAIR, BSDPIPE_PAIR_AND_CLOSE, bsdpipe_pair,
    bsdpipe_pair_and_close,
};

/// Makes a blocking pipe. Both ends are closed on `exec`.
///
/// # Errors
///
/// Those of [`check_module`] and of `pipe(2)`. Unlike [`pipe_or_linux`], it never gives Linux's pipe.
pub fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
    PipeOptions::new().create()
}

/// Makes a bsdpipe if it can, and otherwise Linux's pipe. [`is_bsdpipe`](crate::is_bsdpipe) tells which.
///
/// ```
/// use std::io::{self, Write};
///
/// let (reader, mut writer) = bsdpipe::pipe_or_linux()?;
/// writer.write_all(b"with or without the module")?;
/// drop(writer);
/// assert_eq!(io::read_to_string(reader)?, "with or without the module");
/// # Ok::<(), io::Error>(())
/// ```
///
/// # Errors
///
/// Those of `pipe(2)`.
pub fn pipe_or_linux() -> io::Result<(PipeReader, PipeWriter)> {
    PipeOptions::new().create_or_linux()
}

/// Checks that the module is loaded and that this process may use it.
///
/// # Errors
///
/// [`ErrorKind::NotFound`] without the module. The message names the cause, and what to do.
pub fn check_module() -> io::Result<()> {
    open_control().map(drop)
}

/// The flags of `pipe2(2)` and bulk, for a pipe other than the one that [`pipe`] makes.
///
/// ```no_run
/// let (reader, writer) = bsdpipe::PipeOptions::new().nonblocking(true).create()?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct PipeOptions {
    nonblocking: bool,
    packets: bool,
    bulk: bool,
}

impl PipeOptions {
    /// A blocking stream of bytes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Both ends fail with [`ErrorKind::WouldBlock`] where they would wait (`O_NONBLOCK`).
    pub fn nonblocking(mut self, nonblocking: bool) -> Self {
        self.nonblocking = nonblocking;
        self
    }

    /// Each write of up to a page is a packet, and a read takes one packet (`O_DIRECT`).
    pub fn packets(mut self, packets: bool) -> Self {
        self.packets = packets;
        self
    }

    /// A pipe for a data pipeline: its capacity is 1 MiB, or [`MAX_SIZE`](parameters::MAX_SIZE) if that
    /// is lower, and its block size is 64 KiB.
    ///
    /// It does not suit a service's log, since programs that go by the block size write later. The
    /// pipe is an ordinary one if the user is past half of [`MAX_USER_SIZE`](parameters::MAX_USER_SIZE),
    /// or if it is Linux's. [`Counters::bulk`](crate::Counters::bulk) tells.
    pub fn bulk(mut self, bulk: bool) -> Self {
        self.bulk = bulk;
        self
    }

    /// Makes the pipe. It fails as [`pipe`] does.
    pub fn create(self) -> io::Result<(PipeReader, PipeWriter)> {
        let control = open_control()?;
        let mut fds: [c_int; 2] = [-1; 2];
        let mut request = bsdpipe_pair_and_close {
            fds: fds.as_mut_ptr() as u64,
            flags: self.flags() as u32 | if self.bulk { BSDPIPE_BULK } else { 0 },
            control: control.as_raw_fd(),
            ..Default::default()
        };
        // SAFETY: The ioctl uses `request`, writes two ints to `fds`, and may close `control`, which is ours.
        let mut status =
            unsafe { libc::ioctl(request.control, BSDPIPE_PAIR_AND_CLOSE as _, &mut request) };
        if request.control < 0 {
            let _closed = control.into_raw_fd();
        } else if let Some(libc::ENOTTY | libc::EPERM) = io::Error::last_os_error().raw_os_error() {
            // The module is older than this program, or the thread has `Mark::Linux`.
            let request = bsdpipe_pair {
                fds: request.fds,
                flags: request.flags,
                ..Default::default()
            };
            // SAFETY: The ioctl reads `request` and writes two ints to `fds`; both outlive the call.
            status = unsafe { libc::ioctl(control.as_raw_fd(), BSDPIPE_PAIR as _, &request) };
        }
        if status < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: The kernel has just opened both descriptors, and nothing else owns them.
        Ok(unsafe { adopt(fds) })
    }

    /// Makes the pipe, of either kind. It fails as [`pipe_or_linux`] does.
    pub fn create_or_linux(self) -> io::Result<(PipeReader, PipeWriter)> {
        self.create().or_else(|_| {
            let mut fds = [-1; 2];
            // SAFETY: The call writes two ints to `fds`.
            if unsafe { libc::pipe2(fds.as_mut_ptr(), self.flags()) } < 0 {
                return Err(io::Error::last_os_error());
            }
            // SAFETY: The call has just opened both descriptors, and nothing else owns them.
            Ok(unsafe { adopt(fds) })
        })
    }

    fn flags(self) -> c_int {
        let nonblocking = if self.nonblocking {
            libc::O_NONBLOCK
        } else {
            0
        };
        let packets = if self.packets { libc::O_DIRECT } else { 0 };
        libc::O_CLOEXEC | nonblocking | packets
    }
}

/// # Safety
///
/// Both descriptors are open, and nothing else owns them.
unsafe fn adopt(fds: [c_int; 2]) -> (PipeReader, PipeWriter) {
    // SAFETY: By the caller's promise.
    let [reader, writer] = fds.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) });
    (reader.into(), writer.into())
}

pub(crate) fn open_control() -> io::Result<File> {
    let path = Path::new(OsStr::from_bytes(BSDPIPE_CONTROL_PATH.to_bytes()));
    File::open(path).map_err(|error| {
        let advice = match error.kind() {
            _ if !parameters::module_is_loaded() => return parameters::not_loaded(),
            ErrorKind::NotFound => "the module is loaded, so pass the device into this container",
            ErrorKind::PermissionDenied => "its mode should be 0666",
            _ => return error,
        };
        let message = format!("cannot open {}: {error}; {advice}", path.display());
        io::Error::new(error.kind(), message)
    })
}
