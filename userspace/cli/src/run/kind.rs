// SPDX-License-Identifier: GPL-2.0

//! How the command comes to get one kind of pipe or the other: by a mark, or by the library.
//!
//! These change the environment, so the process must have one thread.

use std::env;
use std::os::fd::{FromRawFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use bsdpipe::Mark;
use bsdpipe::parameters::{TAKEOVER, Takeover};

use super::{ld_preload, library::PRELOAD};

/// Asks the library for bulk pipes, if it is 1.
const BULK_VARIABLE: &str = "BSDPIPE_BULK";

/// What makes the command's pipes.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    Takeover,
    Library,
    /// `--linux`.
    Linux,
    /// `--fallback`, and bsdpipes could not be had.
    Fallback,
}

pub fn choose_bsdpipe(bulk: bool) -> Result<Way> {
    if mark_for_takeover() && Mark::set_bulk(bulk).is_ok() {
        drop_library();
        return Ok(Way::Takeover);
    }
    match preload_library(bulk) {
        Ok(()) => Ok(Way::Library),
        // With `takeover=all`, a container that allows neither way still has bsdpipes.
        Err(_) if kernel_gives_bsdpipes() => Ok(Way::Takeover),
        Err(error) => Err(error),
    }
}

/// Fails if takeover makes the command's pipes, and they would be bulk against its wish, or the reverse.
pub fn check_bulk(way: Way, bulk: bool) -> Result<()> {
    let subject = match bulk {
        true => "--bulk",
        false => "undoing an outer --bulk",
    };
    ensure!(
        way != Way::Takeover || Mark::is_bulk().unwrap_or(false) == bulk,
        "{subject} needs personality(2), or else /dev/bsdpipe-control and the preload library; \
         this sandbox must allow one of them"
    );
    Ok(())
}

pub fn choose_linux() -> Result<Way> {
    let marked = Mark::Linux.set();
    // Where the module heeds the mark, an outer launcher's library makes Linux's pipes. It then
    // stays, to translate the calls on bsdpipes that the command inherits.
    if marked.is_err() || TAKEOVER.get().is_err() {
        drop_library();
    }
    match marked {
        Err(error) if kernel_gives_bsdpipes() => Err(error).context(
            "takeover is on, so --linux needs personality(2), which this sandbox must allow",
        ),
        _ => Ok(Way::Linux),
    }
}

/// Keeps an outer launcher's library from this process's children.
pub fn drop_library() {
    // SAFETY: The command has started no thread.
    unsafe {
        ld_preload::remove(PRELOAD);
        env::remove_var(BULK_VARIABLE);
    }
}

/// Tells whether takeover is on, and this process now marked for it.
fn mark_for_takeover() -> bool {
    match TAKEOVER.get() {
        Ok(Takeover::Off) => false,
        Ok(Takeover::Launched | Takeover::All) => Mark::Launched.set().is_ok(),
        // The module is missing or old, or a sandbox hides /sys.
        Err(_) => Mark::Launched.set().is_ok_and(|before| {
            let is_on = kernel_gives_bsdpipes();
            if !is_on {
                let _ = before.set();
            }
            is_on
        }),
    }
}

fn preload_library(bulk: bool) -> Result<()> {
    bsdpipe::check_module()?;
    if Mark::get().is_ok_and(|mark| mark == Mark::Linux) {
        Mark::Unmarked.set().context(
            "undoing an outer --linux needs personality(2), which this sandbox must allow",
        )?;
    }
    if !bulk {
        // An outer launcher's mark matters only to programs that the library cannot reach.
        let _ = Mark::set_bulk(false);
    }
    // SAFETY: The launcher has one thread.
    unsafe {
        ld_preload::add(PRELOAD)?;
        match bulk {
            true => env::set_var(BULK_VARIABLE, "1"),
            false => env::remove_var(BULK_VARIABLE),
        }
    }
    Ok(())
}

/// Asks by the system call itself, which an outer launcher's library does not see.
fn kernel_gives_bsdpipes() -> bool {
    let mut fds = [-1; 2];
    // SAFETY: The call writes two ints to `fds`.
    if unsafe { libc::syscall(libc::SYS_pipe2, fds.as_mut_ptr(), libc::O_CLOEXEC) } != 0 {
        return false;
    }
    // SAFETY: The kernel has just opened both descriptors, and nothing else owns them.
    let [reader, _writer] = fds.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) });
    bsdpipe::is_bsdpipe(reader)
}
