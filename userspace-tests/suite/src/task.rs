// SPDX-License-Identifier: GPL-2.0

//! Threads and processes whose calls may block, and waiting for conditions.

use std::{
    fs,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    panic::{self, AssertUnwindSafe},
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{ForkResult, Pid, fork, getpid, gettid},
};

use crate::system;

/// Well under the 10 seconds of a held loan, so that its recall cannot be what ends a wait on the stock kernel.
fn patience() -> Duration {
    system::scaled(Duration::from_secs(8))
}

pub fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !condition() {
        if Instant::now() > deadline {
            return condition();
        }
        thread::sleep(Duration::from_micros(500));
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(
        holds_within(patience(), condition),
        "gave up waiting until {what}"
    );
}

/// Makes a signal interrupt calls and do nothing else.
pub fn catch(signal: Signal) {
    extern "C" fn nothing(_: libc::c_int) {}
    let action = SigAction::new(
        SigHandler::Handler(nothing),
        SaFlags::empty(),
        SigSet::empty(),
    );
    // SAFETY: The handler does nothing, and the old one is not used.
    unsafe { sigaction(signal, &action) }.unwrap();
}

/// A field of a thread's or process's /proc status, unless that is gone.
fn status(task: Pid, key: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{task}/status")).ok()?;
    text.lines()
        .find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
}

fn sleeps(task: Pid) -> bool {
    status(task, "State:").is_some_and(|state| state.starts_with(['S', 'D']))
}

/// A function that runs in another thread.
pub struct Call<T> {
    thread: JoinHandle<T>,
    id: Pid,
}

impl<T: Send + 'static> Call<T> {
    pub fn start(function: impl FnOnce() -> T + Send + 'static) -> Self {
        let id = Arc::new(OnceLock::new());
        let own_id = Arc::clone(&id);
        let thread = thread::spawn(move || {
            own_id.get_or_init(gettid);
            function()
        });
        wait_until("the thread runs", || id.get().is_some());
        Self {
            thread,
            id: *id.get().unwrap(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.thread.is_finished()
    }

    #[track_caller]
    pub fn asleep(self) -> Self {
        wait_until("the call sleeps", || self.is_done() || sleeps(self.id));
        assert!(!self.is_done(), "the call returned instead of blocking");
        self
    }

    /// Sends the thread a signal that has a handler.
    pub fn interrupt(&self) {
        catch(Signal::SIGUSR1);
        // SAFETY: The call takes no pointer.
        unsafe {
            libc::syscall(
                libc::SYS_tgkill,
                getpid().as_raw(),
                self.id.as_raw(),
                libc::SIGUSR1,
            )
        };
    }

    /// How often the thread has gone to sleep.
    pub fn sleep_count(&self) -> usize {
        status(self.id, "voluntary_ctxt_switches:")
            .unwrap()
            .parse()
            .unwrap()
    }

    /// The result of a call that has nothing left to wait for.
    #[track_caller]
    pub fn finish(self) -> T {
        wait_until("the call returns", || self.is_done());
        self.join()
    }

    /// The result, however long the work takes.
    pub fn join(self) -> T {
        self.thread
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}

/// A function that runs in a child process, which fails if that panics.
pub struct Process {
    id: Pid,
}

impl Process {
    /// The child closes all but the standard descriptors and `keep`, so that it holds no pipe open by accident.
    pub fn start(keep: &[BorrowedFd<'_>], function: impl FnOnce()) -> Self {
        // SAFETY: Beside system calls the child uses only the allocator, which glibc keeps usable across a fork, and
        // standard error, which other threads lock only once the test has failed.
        if let ForkResult::Parent { child } = unsafe { fork() }.unwrap() {
            return Self { id: child };
        }
        let mut kept: Vec<_> = keep
            .iter()
            .map(|fd| fd.as_raw_fd() as u32)
            .chain([u32::MAX])
            .collect();
        kept.sort_unstable();
        let mut first = 3;
        for fd in kept {
            // SAFETY: The owners of these descriptors are never used or dropped, as the child ends in `_exit`.
            unsafe { libc::close_range(first, fd - 1, 0) };
            first = fd.saturating_add(1);
        }
        // A panic in any thread fails the process at once, where the others might wait for it for ever.
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |information| {
            report(information);
            exit(1)
        }));
        exit(
            panic::catch_unwind(AssertUnwindSafe(function))
                .is_err()
                .into(),
        )
    }

    pub fn id(&self) -> Pid {
        self.id
    }

    #[track_caller]
    pub fn asleep(self) -> Self {
        wait_until("the process sleeps", || sleeps(self.id));
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.id, signal).unwrap();
    }

    #[track_caller]
    pub fn stop(&self) {
        self.signal(Signal::SIGSTOP);
        let flags = Some(WaitPidFlag::WUNTRACED | WaitPidFlag::WNOHANG);
        wait_until("the process stops", || {
            matches!(waitpid(self.id, flags), Ok(WaitStatus::Stopped(..)))
        });
    }

    /// Kills the process, and checks that this is what ended it.
    #[track_caller]
    pub fn kill(self) {
        self.signal(Signal::SIGKILL);
        assert!(self.ends_within(patience()), "the process cannot be killed");
        assert_eq!(
            waitpid(self.id, None),
            Ok(WaitStatus::Signaled(self.id, Signal::SIGKILL, false))
        );
    }

    pub fn ends_within(&self, limit: Duration) -> bool {
        // SAFETY: The call takes no pointer.
        let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, self.id.as_raw(), 0) })
            .unwrap();
        // SAFETY: The call has just opened it, and nothing else owns it.
        let handle = unsafe { OwnedFd::from_raw_fd(fd as i32) };
        poll(
            &mut [PollFd::new(handle.as_fd(), PollFlags::POLLIN)],
            PollTimeout::try_from(limit).unwrap(),
        ) == Ok(1)
    }

    pub fn wait(self) -> WaitStatus {
        waitpid(self.id, None).unwrap()
    }

    pub fn succeeds(self) -> bool {
        let status = self.wait();
        // A panic has said why already.
        if let WaitStatus::Signaled(id, signal, _) = status {
            eprintln!("process {id} was killed by {signal}");
        }
        matches!(status, WaitStatus::Exited(_, 0))
    }

    #[track_caller]
    pub fn finish(self) {
        assert!(self.succeeds(), "the child process failed");
    }
}

fn exit(status: i32) -> ! {
    // SAFETY: Ending the process at once breaks no invariant.
    unsafe { libc::_exit(status) }
}
