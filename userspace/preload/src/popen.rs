// SPDX-License-Identifier: GPL-2.0

//! `popen` and `pclose`. glibc's own make their pipe where no library can step in.

use core::ffi::{CStr, c_char, c_int};
use core::mem::MaybeUninit;
use core::ptr;

use libc::{FILE, pid_t};

use crate::{kernel, next, pair, streams};

// The `libc` crate lacks these for glibc.
unsafe extern "C" {
    static mut environ: *const *mut c_char;
    fn __fpending(stream: *mut FILE) -> usize;
}

/// An `errno` value.
type Error = c_int;

#[derive(Clone, Copy)]
struct Mode {
    reads: bool,
    close_on_exec: bool,
}

impl Mode {
    /// As in glibc, letters may repeat and come in any order.
    fn parse(mode: &CStr) -> Result<Self, Error> {
        let (mut reads, mut writes, mut close_on_exec) = (false, false, false);
        for letter in mode.to_bytes() {
            match letter {
                b'r' => reads = true,
                b'w' => writes = true,
                b'e' => close_on_exec = true,
                _ => return Err(libc::EINVAL),
            }
        }
        if reads == writes {
            return Err(libc::EINVAL);
        }
        Ok(Self {
            reads,
            close_on_exec,
        })
    }
}

/// # Safety
///
/// `command` and `mode` are C strings.
pub unsafe fn open(command: *const c_char, mode: *const c_char) -> *mut FILE {
    let errno = kernel::errno();
    // SAFETY: The caller passes two C strings.
    let (command, mode) = unsafe { (CStr::from_ptr(command), CStr::from_ptr(mode)) };
    let stream = Mode::parse(mode).and_then(|mode| start(command, mode));
    kernel::set_errno(stream.err().unwrap_or(errno));
    stream.unwrap_or(ptr::null_mut())
}

fn start(command: &CStr, mode: Mode) -> Result<*mut FILE, Error> {
    let mut fds = [-1; 2];
    // Until the stream is on the list, only `O_CLOEXEC` keeps it from other threads' children.
    // SAFETY: `fds` is ours.
    if unsafe { pair::create(&mut fds, libc::O_CLOEXEC) } < 0 {
        return Err(kernel::errno());
    }
    let (ours, theirs, target, direction) = match mode.reads {
        true => (fds[0], fds[1], libc::STDOUT_FILENO, c"r"),
        false => (fds[1], fds[0], libc::STDIN_FILENO, c"w"),
    };

    // SAFETY: `direction` is a C string, and nothing else owns `ours`.
    let stream = unsafe { libc::fdopen(ours, direction.as_ptr()) };
    if stream.is_null() {
        kernel::close(ours);
        kernel::close(theirs);
        return Err(libc::ENOMEM);
    }

    let started = streams::with_lock(|list| {
        let slot = list.free_slot().ok_or(libc::ENOMEM)?;
        let child = spawn_shell(command, theirs, target, list.open_descriptors())?;
        slot.fill(stream, ours, child);
        kernel::set_close_on_exec(ours, mode.close_on_exec);
        Ok(stream)
    });
    kernel::close(theirs);
    if started.is_err() {
        // SAFETY: The stream is open, and nothing else has seen it.
        unsafe { next::fclose()(stream) };
    }
    started
}

/// Starts `command` with `end` as its descriptor `target`, and without `earlier_streams`.
fn spawn_shell(
    command: &CStr,
    end: c_int,
    target: c_int,
    earlier_streams: impl Iterator<Item = c_int>,
) -> Result<pid_t, Error> {
    let check = |error| if error == 0 { Ok(()) } else { Err(error) };
    let mut storage = MaybeUninit::uninit();
    let actions = storage.as_mut_ptr();
    // SAFETY: `actions` has room for the object.
    check(unsafe { libc::posix_spawn_file_actions_init(actions) })?;

    let spawn = || {
        // If the two are equal, this clears close-on-exec.
        // SAFETY: `actions` is initialised.
        check(unsafe { libc::posix_spawn_file_actions_adddup2(actions, end, target) })?;
        for fd in earlier_streams.filter(|&fd| fd != target) {
            // SAFETY: `actions` is initialised.
            check(unsafe { libc::posix_spawn_file_actions_addclose(actions, fd) })?;
        }
        let [name, option, last_option] = [c"sh", c"-c", c"--"].map(CStr::as_ptr);
        let words = [name, option, last_option, command.as_ptr(), ptr::null()];
        let (shell, words) = (c"/bin/sh".as_ptr(), words.as_ptr().cast());
        let mut child = 0;
        // SAFETY: `actions` is initialised, and both lists are of C strings and end in null.
        check(unsafe {
            libc::posix_spawn(&mut child, shell, actions, ptr::null(), words, environ)
        })?;
        Ok(child)
    };
    let child = spawn();
    // SAFETY: `actions` is initialised, and is not used again.
    unsafe { libc::posix_spawn_file_actions_destroy(actions) };
    child
}

/// Closes any stream. For one from [`open`], it gives the child's wait status, or if that is 0,
/// the result of the last write.
///
/// # Safety
///
/// `stream` is open, and is not used again.
pub unsafe fn close(stream: *mut FILE) -> c_int {
    let Some(slot) = streams::find(stream) else {
        // SAFETY: The caller gives up an open stream.
        return unsafe { next::fclose()(stream) };
    };
    // This may block and be cancelled, so it comes while the stream is still whole.
    // SAFETY: The stream is open.
    let flush_failed = unsafe { __fpending(stream) > 0 && libc::fflush(stream) != 0 };

    // Once off the list, the end could leak to another thread's child and hold the pipe open.
    let was_open = kernel::set_close_on_exec(slot.fd(), true);
    let child = slot.release();
    // SAFETY: The caller gives up an open stream.
    let closed = unsafe { next::fclose()(stream) };
    if !was_open {
        return closed;
    }
    match kernel::wait_for(child) {
        0 if flush_failed => libc::EOF,
        0 => closed,
        status => status,
    }
}
