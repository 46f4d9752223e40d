// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sending a file into a pipe.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind};
use std::os::fd::AsRawFd;
use std::ptr;

use crate::ends::{PipeWriter, is_bsdpipe};
use crate::sys::{BSDPIPE_SPLICE, bsdpipe_splice};

/// What one splice asks for. The pipe takes what fits.
const SPLICE_SIZE: u64 = 1 << 30;
/// What one read and write move, where there is no splice.
const BUFFER_SIZE: usize = 256 << 10;

/// Sends the rest of `file` into the pipe, and gives the number of bytes.
///
/// Write it in place of [`io::copy`], which moves a file into any pipe by reads and writes of
/// 8 KiB, and lets no writer change that. This splices, so the data never leaves the kernel.
/// [`SPLICE`](crate::parameters::SPLICE) says whether a later change to the file can reach the
/// reader: by default it cannot, on a pipe from [`pipe`](crate::pipe). For Linux's pipe, and a
/// file that cannot be spliced, it makes reads and writes of 256 KiB.
///
/// ```no_run
/// let (reader, writer) = bsdpipe::pipe()?;
/// let mut child = std::process::Command::new("sha256sum").stdin(reader).spawn()?;
/// bsdpipe::copy(&std::fs::File::open("/etc/services")?, &writer)?;
/// drop(writer);
/// child.wait()?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`io::copy`]. As there, an interrupted call is made again.
pub fn copy(file: &File, mut writer: &PipeWriter) -> io::Result<u64> {
    let mut total = 0;
    // Linux's pipe would always refer to the file's pages.
    if is_bsdpipe(writer) {
        loop {
            match splice(file, writer) {
                Ok(0) => return Ok(total),
                Ok(count) => total += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if cannot_splice(&error) => break,
                Err(error) => return Err(error),
            }
        }
    }
    // `io::copy` uses the buffer of a `BufReader` in place of its own.
    let mut reader = BufReader::with_capacity(BUFFER_SIZE, file);
    Ok(total + io::copy(&mut reader, &mut writer)?)
}

/// `EINVAL` is for a file with no `splice_read`. The others are how seccomp filters deny a call.
fn cannot_splice(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EINVAL | libc::EPERM | libc::EACCES | libc::ENOSYS)
    )
}

fn splice(file: &File, writer: &PipeWriter) -> io::Result<u64> {
    let request = bsdpipe_splice {
        fd_in: file.as_raw_fd(),
        fd_out: writer.as_raw_fd(),
        len: SPLICE_SIZE,
        ..Default::default()
    };
    // SAFETY: The ioctl only reads `request`, which has no pointer to an offset.
    let mut count = unsafe { libc::ioctl(request.fd_out, BSDPIPE_SPLICE as _, &request) } as isize;
    // Under a seccomp filter, a pipe that takeover made takes only the call itself.
    if count == -1 && io::Error::last_os_error().raw_os_error() == Some(libc::ENOTTY) {
        let (from, to, no_offset) = (request.fd_in, request.fd_out, ptr::null_mut());
        // SAFETY: The call's only pointers are null.
        count = unsafe { libc::splice(from, no_offset, to, no_offset, SPLICE_SIZE as usize, 0) };
    }
    u64::try_from(count).map_err(|_| io::Error::last_os_error())
}
