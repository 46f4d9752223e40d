// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe run`. The launcher becomes the command, which so keeps its process id, terminal,
//! signals and exit status with nothing in between. Only for `--report` does it stay, as the parent.

mod advice;
mod arguments;
mod inherited;
mod kind;
mod ld_preload;
mod library;
mod place;
mod report;

use std::ffi::{CString, OsString};
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::{env, ptr};

use anyhow::Result;

pub use self::arguments::Arguments;
use self::kind::Way;
pub use self::kind::drop_library;
use self::library::{EXTRAS, Library, PRELOAD};

// As `env` and the shells give them.
const LAUNCHER_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Without `--report`, it returns only if the command could not be started.
pub fn run(arguments: &Arguments) -> ExitCode {
    let status = launch(arguments).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        LAUNCHER_FAILED
    });
    status.into()
}

/// `bsdpipe library`.
pub fn print_library(extras: bool) -> Result<()> {
    // Both, so that one run by root serves every user who has no place for them.
    let [preload, second] = [PRELOAD, EXTRAS].map(Library::locate);
    let path = if extras { second } else { preload }?;
    Ok(io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?)
}

fn launch(arguments: &Arguments) -> Result<u8> {
    let (way, failure) = match prepare(arguments) {
        Ok(way) => (way, None),
        Err(error) if arguments.fallback => {
            say(format_args!("warning: running on Linux's pipes: {error:#}"));
            (Way::Fallback, Some(format!("{error:#}")))
        }
        Err(error) => return Err(error),
    };
    match kind::check_bulk(way, arguments.bulk) {
        Err(error) if arguments.fallback => say(format_args!("warning: {error}")),
        outcome => outcome?,
    }
    if matches!(way, Way::Takeover | Way::Library) && arguments.line.is_none() {
        advice::warn_of_outer_pipes();
    }
    let command = arguments.command();
    match arguments.report {
        None => Ok(execute(&command)),
        Some(format) => {
            let file = arguments.report_file.as_deref();
            report::run(format, file, way, failure, || execute(&command))
        }
    }
}

/// Gives this process the mark and the environment that the command is to inherit.
fn prepare(arguments: &Arguments) -> Result<Way> {
    if let Some(size) = arguments.buffer {
        // SAFETY: The launcher has one thread.
        unsafe {
            ld_preload::add(EXTRAS)?;
            env::set_var("BSDPIPE_BUFFER", size.to_string());
        }
    }
    match arguments.linux {
        true => kind::choose_linux(),
        false => kind::choose_bsdpipe(arguments.bulk),
    }
}

/// Unlike `eprintln!`, it does not panic: a full or closed standard error must not stop the job.
fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("bsdpipe: {message}\n").as_bytes());
}

/// Becomes the command, or says why not and gives the exit status.
fn execute(command: &[OsString]) -> u8 {
    let error = exec(command);
    let program = &command[0];
    let (status, cause) = match error.kind() {
        ErrorKind::NotFound => (NOT_FOUND, "it, or its interpreter, was not found".into()),
        _ => (CANNOT_EXECUTE, error.to_string()),
    };
    let cure = advice::cure_for_shell_line(program).unwrap_or_default();
    say(format_args!("cannot run {program:?}: {cause}{cure}"));
    status
}

/// Not `Command::exec`, which would reset `SIGPIPE` even if the caller had ignored it.
fn exec(command: &[OsString]) -> io::Error {
    let to_c = |word: &OsString| CString::new(word.as_bytes()).expect("an argument holds no NUL");
    let words: Vec<_> = command.iter().map(to_c).collect();
    let pointers: Vec<_> = words
        .iter()
        .map(|word| word.as_ptr())
        .chain([ptr::null()])
        .collect();
    inherited::restore();
    // SAFETY: `pointers` lists C strings that outlive the call, and ends in null.
    unsafe { libc::execvp(pointers[0], pointers.as_ptr()) };
    io::Error::last_os_error()
}
