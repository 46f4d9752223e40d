// SPDX-License-Identifier: GPL-2.0

//! The verbs of the `bsdpipe` command that look after a machine.

mod doctor;

use std::process::ExitCode;

/// One of those verbs, with its arguments.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether this machine can build, load and use the module, and what to do if not
    ///
    /// It also shows the mode of takeover. The exit status is 0 if this user can use the module
    /// now, and 1 if not.
    Doctor,
}

/// Carries out `command`.
pub fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Doctor => doctor::run(),
    }
}
