// SPDX-License-Identifier: GPL-2.0

//! The command that `top -- CMD` starts.

use std::ffi::{OsString, c_int};
use std::io::{self, IsTerminal, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::proc::Pid;

/// How much of the job's output may wait for the terminal. With more, the live view ends.
const MAX_HELD_MIB: usize = 16;
const CHUNK: usize = 64 * 1024;
const READ_TIMEOUT: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};
/// The reads that follow the job's end. A process that it left behind may hold the pipe for good.
const LAST_READS: u32 = 10;

pub struct Job {
    child: Child,
    output: Option<Output>,
}

/// What the job would have put on the terminal.
struct Output {
    /// Set by the reader at its limit, or by the job's owner to stop the reader.
    is_due: Arc<AtomicBool>,
    reader: thread::JoinHandle<(OwnedFd, Vec<u8>)>,
}

impl Job {
    /// With the caller's input and output.
    pub fn start(words: &[OsString]) -> io::Result<Self> {
        Ok(Self {
            child: launcher(words)?.spawn()?,
            output: None,
        })
    }

    /// Away from the terminal, and in a process group that [`Job::terminate`] can end.
    pub fn start_in_background(words: &[OsString]) -> io::Result<Self> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
        let mut command = launcher(words)?;
        if io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        if io::stderr().is_terminal() {
            command.stderr(writer.try_clone()?);
        }
        let child = command.stdout(writer).process_group(0).spawn()?;
        pass_on(SIGHUP, &child)?;
        Ok(Self {
            child,
            output: Some(Output::hold(reader)),
        })
    }

    pub fn pid(&self) -> Pid {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Whether no more of its output can be held.
    pub fn needs_terminal(&self) -> bool {
        (self.output.as_ref()).is_some_and(|output| output.is_due.load(Relaxed))
    }

    pub fn terminate(&mut self) {
        if self.has_ended() {
            return;
        }
        let group = process::Pid::from_child(&self.child);
        // A stopped process acts on the first only after the second. The group may have gone.
        for signal in [Signal::TERM, Signal::CONT] {
            let _ = process::kill_process_group(group, signal);
        }
    }

    /// Prints the job's output, and waits for it. The status is as a shell gives it.
    pub fn finish(mut self) -> io::Result<ExitCode> {
        if let Some(output) = self.output.take() {
            self.print(output)?;
        }
        let status = self.child.wait()?;
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(code.map_or(ExitCode::FAILURE, |code| (code as u8).into()))
    }

    /// First what was held, and then the rest as it comes.
    fn print(&mut self, output: Output) -> io::Result<()> {
        for signal in [SIGINT, SIGQUIT, SIGTERM] {
            pass_on(signal, &self.child)?;
        }
        let interrupted = Arc::new(AtomicBool::new(false));
        flag::register(SIGINT, Arc::clone(&interrupted))?;
        let was_full = output.is_due.swap(true, Relaxed);
        let (pipe, held) = output.reader.join().expect("the reader does not panic");
        let mut terminal = io::stdout();
        // A slow terminal may take minutes over it, so Ctrl-C cuts it short.
        for chunk in held
            .chunks(CHUNK)
            .take_while(|_| !interrupted.load(Relaxed))
        {
            terminal.write_all(chunk)?;
        }
        let mut reads_left = LAST_READS;
        while let Some(chunk) = read(&pipe) {
            terminal.write_all(&chunk)?;
            terminal.flush()?;
            reads_left -= u32::from(self.has_ended());
            if reads_left == 0 {
                // It outlives this process, for those that the job left behind.
                Command::new("cat").stdin(pipe).spawn()?;
                break;
            }
        }
        if was_full {
            writeln!(
                terminal,
                "\nbsdpipe: the live view ended after {MAX_HELD_MIB} MiB of output; \
                 to keep it, redirect inside the job: sh -c 'CMD >FILE'"
            )?;
        }
        Ok(())
    }
}

/// `bsdpipe run`, on Linux's pipes if there is no module.
fn launcher(words: &[OsString]) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    let on_linux = bsdpipe::check_module().is_err().then_some("--linux");
    command.arg("run").args(on_linux).arg("--").args(words);
    Ok(command)
}

/// The terminal's signals reach only this process's group. A hang-up ends this process too.
fn pass_on(signal: c_int, job: &Child) -> io::Result<()> {
    let group = job.id() as libc::pid_t;
    let handler = move || {
        // SAFETY: It takes no pointer.
        unsafe { libc::kill(-group, signal) };
        if signal == SIGHUP {
            let _ = low_level::emulate_default_handler(signal);
        }
    };
    // SAFETY: both of the handler's calls are async-signal-safe.
    unsafe { low_level::register(signal, handler) }.map(drop)
}

impl Output {
    fn hold(pipe: OwnedFd) -> Self {
        let is_due = Arc::new(AtomicBool::new(false));
        let shared = Arc::clone(&is_due);
        let reader = thread::spawn(move || {
            let mut held = Vec::new();
            while let Some(chunk) = read(&pipe) {
                held.extend(chunk);
                if held.len() >= MAX_HELD_MIB << 20 || shared.load(Relaxed) {
                    shared.store(true, Relaxed);
                    break;
                }
            }
            (pipe, held)
        });
        Self { is_due, reader }
    }
}

/// What comes within the timeout, which may be nothing. `None` at the end of file.
fn read(pipe: &OwnedFd) -> Option<Vec<u8>> {
    if poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&READ_TIMEOUT)) != Ok(1) {
        return Some(Vec::new());
    }
    let mut chunk = Vec::with_capacity(CHUNK);
    let length = rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut chunk)).ok()?;
    (length > 0).then_some(chunk)
}
