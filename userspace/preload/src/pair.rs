// SPDX-License-Identifier: GPL-2.0

//! `pipe2`, from the control device.

use core::ffi::c_int;

use bsdpipe_sys::{
    BSDPIPE_BULK, BSDPIPE_CONTROL_PATH, BSDPIPE_PAIR_AND_CLOSE, bsdpipe_pair_and_close,
};
use libc::O_CLOEXEC;

use crate::bulk;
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
    // The module would take this flag, which `pipe2` must refuse.
    if flags as u32 & BSDPIPE_BULK != 0 {
        return false;
    }
    // Opened afresh each time, as the program may close or replace any descriptor.
    let control = kernel::open(BSDPIPE_CONTROL_PATH, libc::O_RDONLY | O_CLOEXEC);
    if control < 0 {
        return false;
    }
    // The ends take the control descriptor's place, so they are the two lowest and need no third.
    let mut request = bsdpipe_pair_and_close {
        fds: fds as u64,
        flags: flags as u32 | bulk::flag(),
        control,
        ..Default::default()
    };
    let address = &raw mut request as u64;
    // SAFETY: `request` outlives the call, and the caller lets `fds` be written.
    let status = unsafe {
        kernel::ioctl(
            control,
            BSDPIPE_PAIR_AND_CLOSE,
            address,
            Cancellation::Never,
        )
    };
    if request.control >= 0 {
        kernel::close(control);
    }
    status == 0
}
