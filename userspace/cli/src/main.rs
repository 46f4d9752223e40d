// SPDX-License-Identifier: GPL-2.0

//! The `bsdpipe` command.

mod run;

use std::process::ExitCode;

use clap::Parser;

/// Run programs on the BSD pipe, watch them and measure it
#[derive(Parser)]
#[command(name = "bsdpipe", version)]
enum Command {
    /// Run a command and its children with bsdpipe behind pipe, pipe2 and popen
    Run(run::Arguments),
    /// Watch pipelines, and find the slow stage of each
    Top(bsdpipe_top::Arguments),
    /// Print the path of the library that `run` preloads
    Library,
    /// Measure bsdpipe beside Linux's pipe, FIFO and socket pair
    Bench(Box<bsdpipe_bench::Arguments>),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(arguments) => Ok(run::run(&arguments)),
        Command::Top(arguments) => bsdpipe_top::run(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Library => run::print_library(),
        Command::Bench(arguments) => bsdpipe_bench::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("bsdpipe: {error:#}");
        ExitCode::FAILURE
    })
}
