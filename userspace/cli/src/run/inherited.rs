// SPDX-License-Identifier: GPL-2.0

//! What Rust's runtime changes before `main`: it ignores `SIGPIPE`, and opens `/dev/null` on any
//! standard descriptor that is closed. The command must get both as the launcher got them.

use std::sync::OnceLock;
use std::{mem, ptr};

struct Inherited {
    sigpipe: libc::sighandler_t,
    closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_THE_RUNTIME: extern "C" fn() = record;

extern "C" fn record() {
    // SAFETY: Zeros are a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: With no new action, this only fills `action`.
    unsafe { libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action) };
    // SAFETY: `F_GETFD` changes nothing.
    let closed = [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0);
    INHERITED.get_or_init(|| Inherited {
        sigpipe: action.sa_sigaction,
        closed,
    });
}

/// Call it just before `exec`.
pub fn restore() {
    let inherited = INHERITED.get().expect("it was recorded before main");
    // SAFETY: The process had this disposition when it started.
    unsafe { libc::signal(libc::SIGPIPE, inherited.sigpipe) };
    for (fd, _) in (0..).zip(inherited.closed).filter(|&(_, closed)| closed) {
        // SAFETY: The descriptor stays open for as long as this program runs.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}
