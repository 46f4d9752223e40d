// SPDX-License-Identifier: GPL-2.0

//! How the command comes to get one kind of pipe or the other: by a mark, or by the library.
//!
//! These change the environment, so the process must have one thread.

use std::os::fd::{FromRawFd, OwnedFd};
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use bsdpipe::Mark;
use bsdpipe::parameters::{BATCH_US, NODES, TAKEOVER, Takeover};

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

/// The mark is set in every mode but `off`, since it must win over a rule for the cgroup.
pub fn choose_bsdpipe(bulk: bool) -> Result<Way> {
    // `batch_us` came with bulk pipes. Without them, the library would give Linux's pipes unseen.
    ensure!(
        !bulk || BATCH_US.get().is_ok() || NODES.get().is_err(),
        "the loaded module is too old for --bulk: `bsdpipe status` says how to unload it"
    );
    let marked = mark_for_takeover().and_then(|is_on| match is_on {
        true => Mark::set_bulk(bulk).map(|_| true),
        false => Ok(false),
    });
    if let Ok(true) = marked {
        drop_library();
        return Ok(Way::Takeover);
    }
    match preload_library(bulk) {
        Ok(()) => Ok(Way::Library),
        // By the mode or by a rule, a sandbox that allows neither way may still have bsdpipes.
        Err(_) if kernel_gives_bsdpipes() => Ok(Way::Takeover),
        Err(error) if marked.is_err() && TAKEOVER.get().is_ok() => {
            let kind = if bulk { "bulk" } else { "default" };
            bail!("{error:#}\n{}", denied("Takeover", kind))
        }
        Err(error) => Err(error),
    }
}

/// Why a mark could not be set, and the cure.
fn denied(subject: &str, kind: &str) -> String {
    format!(
        "{subject} needs personality(2), which a seccomp filter denies, such as that of systemd's \
         LockPersonality= or of a container; as root, choose by cgroup in place of any launcher: \
         bsdpipe rule UNIT-OR-PATH {kind}"
    )
}

/// Fails if takeover makes the command's pipes, and they would be bulk against its wish, or the reverse.
pub fn check_bulk(way: Way, bulk: bool) -> Result<()> {
    ensure!(
        way != Way::Takeover || Mark::is_bulk().unwrap_or(false) == bulk,
        match bulk {
            true => denied("--bulk", "bulk"),
            false => denied("undoing an outer --bulk", "default"),
        }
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
    // With no mark, the mode or a rule may give Linux's pipes all the same.
    let is_linux = marked.is_ok() || !kernel_gives_bsdpipes();
    ensure!(is_linux, denied("takeover is on, so --linux", "linux"));
    Ok(Way::Linux)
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
fn mark_for_takeover() -> io::Result<bool> {
    match TAKEOVER.get() {
        Ok(Takeover::Off) => Ok(false),
        Ok(Takeover::Launched | Takeover::All) => Mark::Launched.set().map(|_| true),
        // The module is missing or old, or a sandbox hides /sys.
        Err(_) => Mark::Launched.set().map(|before| {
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
        (Mark::Unmarked.set()).context(denied("undoing an outer --linux", "default"))?;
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
