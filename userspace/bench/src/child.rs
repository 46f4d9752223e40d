// SPDX-License-Identifier: GPL-2.0

//! Starts a job under the launcher, and learns what it used.

use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{env, io};

use anyhow::{Result, ensure};
use bsdpipe_harness::Peer;
use rustix::process::Pid;

/// The option with which `bsdpipe run` gives this kind of pipe, if it needs one.
pub fn launcher_option(peer: Peer) -> Option<&'static str> {
    match peer {
        Peer::BsdPair => None,
        Peer::BsdBulk => Some("--bulk"),
        _ => Some("--linux"),
    }
}

/// `bsdpipe run`, for this kind of pipe.
pub fn launcher(peer: Peer) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("run").args(launcher_option(peer));
    Ok(command)
}

/// What a child has used so far, with the children that it has waited for.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub user: Duration,
    pub kernel: Duration,
    /// Voluntary context switches.
    pub waits: u64,
}

impl Usage {
    /// The split between the two times is sampled, but their sum is the scheduler's exact count.
    pub fn cpu(&self) -> Duration {
        self.user + self.kernel
    }
}

/// `wait4(2)`.
pub fn wait(child: Pid, options: libc::c_int) -> Result<(ExitStatus, Usage)> {
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    let pid = child.as_raw_nonzero().get();
    // SAFETY: `status` and `usage` have room for what the call writes.
    let found = unsafe { libc::wait4(pid, &mut status, options, usage.as_mut_ptr()) };
    ensure!(found == pid, io::Error::last_os_error());
    // SAFETY: The struct holds only integers, and was zeroed.
    let usage = unsafe { usage.assume_init() };
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let usage = Usage {
        user: duration(usage.ru_utime),
        kernel: duration(usage.ru_stime),
        waits: usage.ru_nvcsw as u64,
    };
    Ok((ExitStatus::from_raw(status), usage))
}
