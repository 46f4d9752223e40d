// SPDX-License-Identifier: GPL-2.0

//! The command as a child. The caller knows only the launcher's process id, so the launcher passes
//! signals on, stops when the job stops, and ends as it ended. The job stays in the launcher's
//! process group, where the terminal reaches it directly.

use std::os::unix::process::{ExitStatusExt, parent_id};
use std::process::{self, ExitStatus};
use std::{ffi::c_int, io, mem, path::Path, ptr, thread, time::Duration};

use bsdpipe_top::Directory;
use libc::{SIGCHLD, SIGCONT, SIGINT, SIGKILL, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
use rustix::process::{self as task, DumpableBehavior, Signal};

use super::sentinel::Sentinel;

/// What a terminal sends to a whole process group.
const FROM_TERMINAL: [c_int; 6] = [SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH];

pub struct Job {
    pid: libc::pid_t,
    stopped_by: Option<c_int>,
    /// Without it, a signal to the whole group reaches the job twice.
    sentinel: Option<Sentinel>,
}

impl Job {
    /// Calls `execute` in a child. From then on, the launcher blocks every signal.
    ///
    /// # Safety
    ///
    /// The process has one thread, and nothing in it owns a descriptor that outlasts `exec`.
    pub unsafe fn start(execute: impl FnOnce() -> u8) -> io::Result<Self> {
        // The job's orphans stay among the launcher's descendants, for `top` and for the module.
        let _ = task::set_child_subreaper(Some(task::getpid()));
        // SAFETY: The calls use only these sets, and no disposition here is a handler.
        let pid = unsafe {
            let mut mask = mem::zeroed();
            libc::sigprocmask(libc::SIG_BLOCK, &all_signals(), &mut mask);
            // If it is ignored, children leave no status.
            let disposition = libc::signal(SIGCHLD, libc::SIG_DFL);
            spawn(|| {
                libc::signal(SIGCHLD, disposition);
                libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
                execute()
            })?
        };
        // Held here, an end of a pipe would delay end-of-file or SIGPIPE. But closing a plain file
        // would release the caller's POSIX lock on it.
        for fd in Directory::of(process::id()).map_or(Vec::new(), |own| own.numbers("fd")) {
            let is_kept = fd == 2 || Path::new(&format!("/proc/self/fd/{fd}")).is_file();
            // SAFETY: Nothing owns it, and the launcher does not use its standard input or output.
            unsafe {
                if !is_kept && libc::fcntl(fd as _, libc::F_GETFD) == 0 {
                    libc::close(fd as _);
                }
            }
        }
        Ok(Self {
            pid,
            stopped_by: None,
            sentinel: Sentinel::start(),
        })
    }

    /// Stands in for the job for at most that long, and gives its status once it has ended.
    pub fn wait(&mut self, time: Duration) -> Option<ExitStatus> {
        if self.sentinel.as_ref().is_some_and(Sentinel::is_spent) {
            self.sentinel = Sentinel::start();
        }
        let timeout = libc::timespec {
            tv_sec: time.as_secs() as _,
            tv_nsec: time.subsec_nanos().into(),
        };
        // SAFETY: Zeros are a valid `siginfo_t`.
        let mut signal = unsafe { mem::zeroed() };
        // SAFETY: The call reads the set and the time, and fills `signal`.
        if unsafe { libc::sigtimedwait(&all_signals(), &mut signal, &timeout) } > 0 {
            self.pass_on(&signal);
        } else if let Some(signal) = self.stopped_by.take().filter(|_| self.is_stopped()) {
            // Only with none pending, as stopping discards a SIGCONT.
            self.stop(signal);
        }
        let (mut status, flags) = (0, libc::WNOHANG | libc::WUNTRACED);
        // SAFETY: The call writes only `status`. It reaps orphans too.
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &mut status, flags) } {
            match ExitStatus::from_raw(status).stopped_signal() {
                None if pid != self.pid => {
                    drop(self.sentinel.take_if(|it| it.0.id() == pid as u32))
                }
                _ if pid != self.pid => {}
                None => return Some(ExitStatus::from_raw(status)),
                signal => self.stopped_by = signal,
            }
        }
        None
    }

    fn pass_on(&self, signal: &libc::siginfo_t) {
        let (number, code) = (signal.si_signo, signal.si_code);
        // SAFETY: The kernel has filled the whole structure, and no call here takes a pointer.
        unsafe {
            let group = libc::getpgid(self.pid);
            let sentinel = self.sentinel.as_ref().filter(|_| group == libc::getpgrp());
            match number {
                // The kernel's news of a child, or what the job sent to its own group.
                SIGCHLD if code > 0 => 0,
                _ if code <= 0 && signal.si_pid() == self.pid => 0,
                SIGCONT if !self.is_stopped() => 0,
                _ if code == libc::SI_QUEUE => libc::sigqueue(self.pid, number, signal.si_value()),
                // The job has had it too, unless it has made a group of its own, as `timeout` does.
                _ if code == libc::SI_KERNEL && FROM_TERMINAL.contains(&number) => match group {
                    _ if group == libc::getpgrp() => 0,
                    _ => libc::killpg(group, number),
                },
                SIGCONT if group == self.pid => libc::killpg(group, number),
                _ if number != SIGCONT && sentinel.is_some_and(|it| it.has(number)) => 0,
                _ => libc::kill(self.pid, number),
            };
        }
    }

    /// Stops by the job's signal. A child wakes the launcher if the job alone is continued or killed.
    fn stop(&self, signal: c_int) {
        let wake = || loop {
            thread::sleep(Duration::from_millis(100));
            if let Some(launcher) = task::getppid().filter(|_| !self.is_stopped()) {
                let _ = task::kill_process(launcher, Signal::CONT);
            }
        };
        // SAFETY: The launcher has one thread.
        if let Ok(waker) = unsafe { spawn(wake) } {
            raise_by_default(signal);
            // SAFETY: It takes no pointer. `wait` reaps the child.
            unsafe { libc::kill(waker, SIGKILL) };
        }
    }

    fn is_stopped(&self) -> bool {
        Directory::of(self.pid as u32).is_some_and(|job| job.stat().is_some_and(|it| it.is_stopped))
    }
}

/// Dies of the job's signal, or gives its exit status.
pub fn end_like(status: ExitStatus) -> u8 {
    if let Some(signal) = status.signal() {
        // The launcher's core would replace the job's.
        let _ = task::set_dumpable_behavior(DumpableBehavior::NotDumpable);
        raise_by_default(signal);
    }
    // The first process of a PID namespace cannot signal itself.
    status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8
}

/// Calls `child` in a process that dies with this one, since SIGKILL cannot be passed on.
///
/// # Safety
///
/// The process has one thread.
unsafe fn spawn(child: impl FnOnce() -> u8) -> io::Result<libc::pid_t> {
    let launcher = process::id();
    // SAFETY: With one thread, the child may do anything.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            let _ = task::set_parent_process_death_signal(Some(Signal::KILL));
            process::exit(if parent_id() == launcher { child() } else { 1 }.into())
        }
        pid => Ok(pid),
    }
}

fn all_signals() -> libc::sigset_t {
    // SAFETY: Zeros are a valid set, and the call only fills it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigfillset(&mut set);
        set
    }
}

/// Has a blocked signal stop or end this process.
fn raise_by_default(signal: c_int) {
    let mut others = all_signals();
    // SAFETY: The calls use only these sets, and install no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::sigdelset(&mut others, signal);
        libc::sigprocmask(libc::SIG_SETMASK, &others, ptr::null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &all_signals(), ptr::null_mut());
    }
}
