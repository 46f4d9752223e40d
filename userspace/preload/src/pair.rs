// SPDX-License-Identifier: GPL-2.0

//! `pipe2`, from the control device.

use core::ffi::c_int;

use bsdpipe_sys::{BSDPIPE_CONTROL_PATH, BSDPIPE_PAIR, bsdpipe_pair};
use libc::O_CLOEXEC;

use crate::kernel::{self, Cancellation};

/// Makes a bsdpipe if it can, and otherwise a Linux pipe. So every error is Linux's own.
///
/// # Safety
///
/// `fds` may be written, if it is mapped.
pub unsafe fn create(fds: *mut [c_int; 2], flags: c_int) -> c_int {
    let errno = kernel::errno();
    // SAFETY: The caller lets `fds` be written.
    let created = unsafe { create_bsdpipe(fds, flags) };
    kernel::set_errno(errno);
    if created {
        return 0;
    }
    // SAFETY: As above.
    unsafe { kernel::pipe2(fds, flags) }
}

/// Tells whether it made a pair. If not, it left nothing open.
unsafe fn create_bsdpipe(fds: *mut [c_int; 2], flags: c_int) -> bool {
    // Opened afresh each time, as the program may close or replace any descriptor.
    let control = kernel::open(BSDPIPE_CONTROL_PATH, libc::O_RDONLY | O_CLOEXEC);
    if control < 0 {
        return false;
    }
    // The kernel stores to `fds` first, so a bad pointer is an error and not a crash.
    let request = bsdpipe_pair {
        fds: fds as u64,
        flags: (flags | O_CLOEXEC) as u32,
        ..Default::default()
    };
    let address = &raw const request as u64;
    // SAFETY: `request` outlives the call, and the caller lets `fds` be written.
    if unsafe { kernel::ioctl(control, BSDPIPE_PAIR, address, Cancellation::Never) } != 0 {
        kernel::close(control);
        return false;
    }
    // SAFETY: The kernel has just written there.
    let [reader, writer] = unsafe { fds.read_unaligned() };

    // The ends belong on the two lowest free descriptors, so each moves down one place. A number
    // is replaced and never freed on the way, which leaves another thread no chance to take it.
    let moved = kernel::duplicate(reader, control, flags & O_CLOEXEC)
        && kernel::duplicate(writer, reader, flags & O_CLOEXEC);
    kernel::close(writer);
    if moved {
        // SAFETY: The kernel has just written there.
        unsafe { fds.write_unaligned([control, reader]) };
    } else {
        kernel::close(reader);
        kernel::close(control);
    }
    moved
}
