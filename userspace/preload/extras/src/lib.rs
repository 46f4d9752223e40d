// SPDX-License-Identifier: GPL-2.0

//! The library that `bsdpipe run` preloads for `--buffer` and `--report`. It makes no pipe, so it
//! serves under takeover too, and a job without those options never pays for it.
//!
//! As in the preload library, these functions may be called in a signal handler or after `vfork`,
//! and cancellation may unwind through them. Each has the contract of its namesake in libc.

#![no_std]
#![expect(clippy::missing_safety_doc, reason = "libc documents each contract")]

mod buffer;
mod notify;
mod protocol;

use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;

use libc::FILE;

mod next {
    use super::*;

    interpose::next! {
        _exit: unsafe extern "C" fn(c_int) -> !,
        close: unsafe extern "C" fn(c_int) -> c_int,
        dup2: unsafe extern "C" fn(c_int, c_int) -> c_int,
        fclose: unsafe extern "C" fn(*mut FILE) -> c_int,
        pclose: unsafe extern "C" fn(*mut FILE) -> c_int,
        pipe: unsafe extern "C" fn(*mut [c_int; 2]) -> c_int,
        pipe2: unsafe extern "C" fn(*mut [c_int; 2], c_int) -> c_int,
        popen: unsafe extern "C" fn(*const c_char, *const c_char) -> *mut FILE,
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = notify::ending;

extern "C" fn at_load() {
    next::look_up_all();
    let errno = interpose::errno();
    buffer::enlarge();
    notify::starting();
    interpose::set_errno(errno);
}

fn is_pipe(fd: c_int) -> bool {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` has room for the answer, and is read only if `fstat` has filled it.
    unsafe {
        libc::fstat(fd, status.as_mut_ptr()) == 0
            && status.assume_init_ref().st_mode & libc::S_IFMT == libc::S_IFIFO
    }
}

/// `pipe(2)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pipe(fds: *mut [c_int; 2]) -> c_int {
    // SAFETY: This is the caller's argument, and a call that succeeds has filled it.
    unsafe { after_pipe(next::pipe()(fds), fds) }
}

/// `pipe2(2)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pipe2(fds: *mut [c_int; 2], flags: c_int) -> c_int {
    // SAFETY: These are the caller's arguments, and a call that succeeds has filled `fds`.
    unsafe { after_pipe(next::pipe2()(fds, flags), fds) }
}

/// # Safety
///
/// If `status` is 0, `fds` may be read.
unsafe fn after_pipe(status: c_int, fds: *const [c_int; 2]) -> c_int {
    if status == 0 {
        // SAFETY: By the caller's promise.
        notify::made(unsafe { fds.read_unaligned() });
    }
    status
}

/// `popen(3)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: These are the caller's arguments.
    let stream = unsafe { next::popen()(command, mode) };
    if !stream.is_null() {
        // SAFETY: The stream is open.
        notify::made([unsafe { libc::fileno(stream) }, -1]);
    }
    stream
}

/// `close(2)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn close(fd: c_int) -> c_int {
    notify::closing(|| fd);
    // SAFETY: This is the caller's argument.
    unsafe { next::close()(fd) }
}

/// `dup2(2)`, with which a shell ends a redirection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dup2(from: c_int, to: c_int) -> c_int {
    notify::closing(|| to);
    // SAFETY: These are the caller's arguments.
    unsafe { next::dup2()(from, to) }
}

/// `fclose(3)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fclose(stream: *mut FILE) -> c_int {
    // SAFETY: The caller passes an open stream.
    notify::closing(|| unsafe { libc::fileno(stream) });
    // SAFETY: The caller gives it up.
    unsafe { next::fclose()(stream) }
}

/// `pclose(3)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pclose(stream: *mut FILE) -> c_int {
    // SAFETY: The caller passes an open stream.
    notify::closing(|| unsafe { libc::fileno(stream) });
    // SAFETY: The caller gives it up.
    unsafe { next::pclose()(stream) }
}

/// `_exit(2)`, which runs no destructor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn _exit(status: c_int) -> ! {
    notify::ending();
    // SAFETY: This is the caller's argument.
    unsafe { next::_exit()(status) }
}
