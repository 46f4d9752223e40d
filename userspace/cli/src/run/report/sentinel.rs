// SPDX-License-Identifier: GPL-2.0

//! A signal does not say whether it was sent to the launcher alone, or to its whole process group
//! or cgroup, and so to the job too. The sentinel is an idle child that blocks every signal, so
//! those of the second kind stay pending in it.

use std::os::unix::process::{CommandExt, parent_id};
use std::process::{self, Child, Command, Stdio};
use std::{ffi::c_int, io, thread, time::Duration};

use bsdpipe_top::Directory;
use rustix::process::{Signal, set_parent_process_death_signal};

/// To end a job, `timeout` and systemd signal the launcher first, and the others just after.
const GRACE: Duration = Duration::from_millis(100);
const ENDING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

pub struct Sentinel(pub Child);

impl Sentinel {
    /// It inherits the launcher's mask. It is no mere fork, which `pkill -f bsdpipe` would signal too.
    pub fn start() -> Option<Self> {
        let launcher = process::id();
        let mut sleep = Command::new("/bin/sleep");
        sleep.arg(i32::MAX.to_string()).env_clear();
        sleep
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let die_with_launcher = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            (parent_id() == launcher)
                .then_some(())
                .ok_or(io::ErrorKind::NotFound.into())
        };
        // SAFETY: The closure only makes system calls.
        unsafe { sleep.pre_exec(die_with_launcher) }
            .spawn()
            .ok()
            .map(Self)
    }

    pub fn has(&self, signal: c_int) -> bool {
        if ENDING.contains(&signal) {
            thread::sleep(GRACE);
        }
        pending(self.0.id()) & (1 << (signal - 1)) != 0
    }

    /// Whether it has signals, and the launcher has dealt with its own copies of them.
    pub fn is_spent(&self) -> bool {
        let signals = pending(self.0.id());
        signals != 0 && signals & pending(process::id()) == 0
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        // If it has died and been reaped, this fails, and its id may be another's.
        if let Ok(None) = self.0.try_wait() {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
}

fn pending(pid: u32) -> u64 {
    let status = Directory::of(pid)
        .and_then(|it| it.long_text("status"))
        .unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("ShdPnd:\t"));
    mask.and_then(|mask| u64::from_str_radix(mask, 16).ok())
        .unwrap_or(0)
}
