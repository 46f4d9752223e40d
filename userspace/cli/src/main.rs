// SPDX-License-Identifier: GPL-2.0

//! The `bsdpipe` command.

mod manuals;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};

/// Run programs on the BSD pipe, watch them and measure it
#[derive(Parser)]
#[command(name = "bsdpipe", version, color = clap::ColorChoice::Never)]
enum Command {
    /// Run a command and its children on bsdpipe
    ///
    /// If the module's parameter takeover is launched or all, the launcher marks CMD, and the kernel
    /// gives bsdpipes to it and to all its descendants, for pipes and for FIFOs.
    ///
    /// Otherwise it adds a library to LD_PRELOAD, which stands in for pipe, pipe2 and popen. Static,
    /// Go and setuid programs then go on making Linux pipes.
    ///
    /// Your shell makes the pipes of the line that you type: give a pipeline as -c 'A | B'.
    ///
    /// The exit status is CMD's own, or 125 if the launcher failed, 126 if CMD cannot be executed,
    /// and 127 if it was not found.
    Run(run::Arguments),
    /// Watch pipelines, and find the slow stage of each
    ///
    /// It reads only /proc, and shows Linux's pipes too, so it needs no module. Only bsdpipes have
    /// totals and fills; the rates of Linux's pipes are estimates.
    Top(bsdpipe_top::Arguments),
    /// Print the path of the library that `run` preloads
    ///
    /// If no package has installed the libraries, it writes them where only their owner can replace
    /// them. Root's copies serve every user.
    Library {
        /// The second library, which serves --buffer
        #[arg(long)]
        extras: bool,
    },
    /// Time a job of your own on each kind of pipe, and say which to use
    ///
    /// It runs the job many times, on Linux's pipes, on bsdpipes and on bulk pipes in turn, and checks
    /// that the output and the exit status agree. With no module, it gives the most that any pipe
    /// could save.
    ///
    /// The exit status is 1 if the results differ between the kinds, or if the job fails.
    Try(bsdpipe_bench::trying::Arguments),
    /// Measure bsdpipe beside Linux's pipe, FIFO and socket pair
    Bench(Box<bsdpipe_bench::Arguments>),
    #[command(flatten)]
    Admin(bsdpipe_admin::Command),
    /// Write the manual pages and the shell completions
    Manuals {
        /// Where they go, such as ~/.local/share
        #[arg(value_name = "DIR")]
        share: PathBuf,
    },
}

fn main() -> ExitCode {
    dispatch().unwrap_or_else(|error| {
        eprintln!("bsdpipe: {error:#}");
        ExitCode::FAILURE
    })
}

fn dispatch() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Run(arguments) => return Ok(run::run(&arguments)),
        Command::Top(arguments) => return bsdpipe_top::run(&arguments),
        Command::Library { extras } => run::print_library(extras)?,
        Command::Bench(arguments) => {
            // The pipelines on Linux's pipe must not pay for loading it.
            run::drop_library();
            bsdpipe_bench::run(&arguments)?;
        }
        Command::Try(arguments) => {
            run::drop_library();
            return bsdpipe_bench::trying::run(&arguments);
        }
        Command::Admin(command) => return bsdpipe_admin::run(&command),
        Command::Manuals { share } => manuals::write_under(&share, Command::command())
            .with_context(|| format!("cannot write under {share:?}"))?,
    }
    Ok(ExitCode::SUCCESS)
}
