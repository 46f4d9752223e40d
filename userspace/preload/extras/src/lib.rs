// SPDX-License-Identifier: GPL-2.0

//! The library that `bsdpipe run --buffer` preloads, which enlarges stdio's buffers on pipes.
//! It makes no pipe, so it serves under takeover too.

#![no_std]

use core::ffi::{CStr, c_char, c_int};
use core::{mem, ptr::NonNull};

// The `libc` crate lacks these for glibc.
unsafe extern "C" {
    static stdin: *mut libc::FILE;
    static stdout: *mut libc::FILE;
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = enlarge_buffers;

extern "C" fn enlarge_buffers() {
    let errno = interpose::errno();
    // SAFETY: A variable's value is a C string.
    let size = variable(c"BSDPIPE_BUFFER").map_or(0, |it| unsafe { libc::atol(it.as_ptr()) });
    // SAFETY: libc has set both before any constructor runs.
    let streams = unsafe { [(stdin, 0, c"_STDBUF_I"), (stdout, 1, c"_STDBUF_O")] };
    for (stream, fd, stdbuf_variable) in streams {
        // `stdbuf` on one stage is the more particular request.
        if size > 0 && is_pipe(fd) && variable(stdbuf_variable).is_none() {
            // glibc ignores a size that comes without a buffer. This one lasts as long as the process.
            let size = size as usize;
            // SAFETY: The stream is open and unused, and the buffer is null or has `size` bytes.
            unsafe { libc::setvbuf(stream, libc::malloc(size).cast(), libc::_IOFBF, size) };
        }
    }
    interpose::set_errno(errno);
}

fn variable(name: &CStr) -> Option<NonNull<c_char>> {
    // SAFETY: The name is a C string.
    NonNull::new(unsafe { libc::getenv(name.as_ptr()) })
}

fn is_pipe(fd: c_int) -> bool {
    // SAFETY: Zeros are a valid `stat`, and the call only fills it.
    unsafe {
        let mut status = mem::zeroed();
        libc::fstat(fd, &mut status) == 0 && status.st_mode & libc::S_IFMT == libc::S_IFIFO
    }
}
