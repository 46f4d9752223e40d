// SPDX-License-Identifier: GPL-2.0

//! The library that `bsdpipe run` preloads. It puts bsdpipe behind `pipe`, `pipe2` and `popen`,
//! and turns the calls that the kernel keeps for its own pipes into the module's ioctls.
//!
//! Every process loads it, and calls it wherever libc may be called: in a signal handler, after
//! `vfork`, on a thread that is being cancelled. So, outside `popen`, it takes no lock, allocates
//! nothing and remembers no descriptor. No frame owns anything that needs dropping, since
//! cancellation unwinds through these functions without running destructors.
//!
//! This file holds the exported functions. Each has the contract of its namesake in libc. The
//! variadic ones name their arguments, which 64-bit Linux passes in the same way.

#![no_std]
#![expect(clippy::missing_safety_doc, reason = "libc documents each contract")]

mod bulk;
mod cancel;
mod kernel;
mod next;
mod pair;
mod popen;
mod streams;
mod translate;

use core::ffi::{c_char, c_int, c_long, c_uint};

use libc::{FILE, iovec, loff_t};

use bulk::Strings;
use kernel::Cancellation;
use translate::Call;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, Strings, Strings) = at_load;

/// glibc gives a constructor the arguments of `main`.
unsafe extern "C" fn at_load(_count: c_int, _arguments: Strings, environment: Strings) {
    next::look_up_all();
    // SAFETY: It is the process's environment.
    unsafe { bulk::read_from(environment) };
}

/// `pipe(2)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pipe(fds: *mut [c_int; 2]) -> c_int {
    // SAFETY: The caller lets `fds` be written.
    unsafe { pair::create(fds, 0) }
}

/// `pipe2(2)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pipe2(fds: *mut [c_int; 2], flags: c_int) -> c_int {
    // SAFETY: The caller lets `fds` be written.
    unsafe { pair::create(fds, flags) }
}

/// `popen(3)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: The caller passes two C strings.
    unsafe { popen::open(command, mode) }
}

/// `pclose(3)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pclose(stream: *mut FILE) -> c_int {
    // SAFETY: The caller gives up an open stream.
    unsafe { popen::close(stream) }
}

/// `fclose(3)`, which in glibc is `pclose` too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fclose(stream: *mut FILE) -> c_int {
    // SAFETY: The caller gives up an open stream.
    unsafe { popen::close(stream) }
}

/// `fcntl(2)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcntl(fd: c_int, command: c_int, argument: c_long) -> c_int {
    // SAFETY: These are the caller's arguments.
    unsafe { fcntl_through(next::fcntl(), fd, command, argument) }
}

/// `fcntl(2)`, as programs built with large-file support name it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcntl64(fd: c_int, command: c_int, argument: c_long) -> c_int {
    // SAFETY: These are the caller's arguments.
    unsafe { fcntl_through(next::fcntl64(), fd, command, argument) }
}

unsafe fn fcntl_through(next: next::Fcntl, fd: c_int, command: c_int, argument: c_long) -> c_int {
    // SAFETY: These are the caller's arguments.
    let native = || unsafe { next(fd, command, argument) };
    match Call::fcntl(fd, command, argument) {
        // SAFETY: The call holds no pointer.
        Some(call) => unsafe { call.run(Cancellation::Never, || native().into()) as c_int },
        None => native(),
    }
}

/// `vmsplice(2)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmsplice(
    fd: c_int,
    iov: *const iovec,
    count: usize,
    flags: c_uint,
) -> c_long {
    let call = Call::vmsplice(fd, iov as u64, count as u64, flags);
    // SAFETY: Both forms of the call have the caller's arguments.
    unsafe {
        call.run(Cancellation::Point, || {
            next::vmsplice()(fd, iov, count, flags)
        })
    }
}

/// `tee(2)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tee(from: c_int, to: c_int, length: usize, flags: c_uint) -> c_long {
    let call = Call::tee(from, to, length as u64, flags);
    // SAFETY: Both forms of the call have the caller's arguments.
    unsafe { call.run(Cancellation::Point, || next::tee()(from, to, length, flags)) }
}

/// `splice(2)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn splice(
    from: c_int,
    from_offset: *mut loff_t,
    to: c_int,
    to_offset: *mut loff_t,
    length: usize,
    flags: c_uint,
) -> c_long {
    let call = Call::splice(
        from,
        from_offset as u64,
        to,
        to_offset as u64,
        length as u64,
        flags,
    );
    // SAFETY: These are the caller's arguments.
    let native = || unsafe { next::splice()(from, from_offset, to, to_offset, length, flags) };
    // SAFETY: So are these.
    unsafe { call.run(Cancellation::Point, native) }
}

/// `syscall(2)`. `SYS_pipe` and `SYS_pipe2` pass through, as the way to ask the kernel itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syscall(
    number: c_long,
    a: c_long,
    b: c_long,
    c: c_long,
    d: c_long,
    e: c_long,
    f: c_long,
) -> c_long {
    // SAFETY: These are the caller's arguments. The kernel ignores those that it did not pass.
    let native = || unsafe { next::syscall()(number, a, b, c, d, e, f) };
    // The casts narrow each argument as the kernel does.
    let call = match number {
        libc::SYS_fcntl => Call::fcntl(a as _, b as _, c),
        libc::SYS_vmsplice => Some(Call::vmsplice(a as _, b as _, c as _, d as _)),
        libc::SYS_tee => Some(Call::tee(a as _, b as _, c as _, d as _)),
        libc::SYS_splice => Some(Call::splice(a as _, b as _, c as _, d as _, e as _, f as _)),
        _ => None,
    };
    match call {
        // SAFETY: The call has the caller's arguments.
        Some(call) => unsafe { call.run(Cancellation::Never, native) },
        None => native(),
    }
}
