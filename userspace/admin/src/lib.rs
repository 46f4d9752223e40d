// SPDX-License-Identifier: GPL-2.0

//! The verbs of the `bsdpipe` command that look after a machine.

mod doctor;
mod machine;
mod rule;
mod rules;
mod status;

use std::process::ExitCode;

/// One of those verbs, with its arguments.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Choose the pipes of a service, a container or the machine
    ///
    /// While takeover is on, the rule for the nearest ancestor of a task's cgroup decides its new
    /// pipes and FIFOs, ahead of the mode. `bsdpipe run` wins over both. There may be 64 rules, in
    /// 4,000 bytes.
    ///
    /// With no arguments, it lists the mode and the rules, as they are now and as saved for the boot.
    Rule(rule::Arguments),
    /// Show the module's settings and totals, and what keeps it loaded
    Status(status::Arguments),
    /// Say whether this machine can build, load and use the module, and what to do if not
    ///
    /// Under takeover, it also checks that each hooked call reaches the module. The exit status is 0
    /// if this user can use the module now, and 1 if not.
    Doctor,
}

/// Carries out `command`.
pub fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Rule(arguments) => rule::run(arguments)?,
        Command::Status(arguments) => status::run(arguments)?,
        Command::Doctor => return doctor::run(),
    }
    Ok(ExitCode::SUCCESS)
}
