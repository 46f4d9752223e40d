// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe try`, which `docs/try.md` describes.
//!
//! `job` makes one run, with `proof` of its bsdpipes or what `bound` needs. `verdict` judges the
//! rounds, and `report` prints them.

mod bound;
mod job;
mod proof;
mod report;
mod verdict;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bsdpipe::Mark;
use bsdpipe::parameters::{TAKEOVER, Takeover};
use bsdpipe_harness::{Cpus, Peer};
use clap::{Args, value_parser};
use rustix::fs::{FileType, fstat};

use self::job::{Job, Run};
use self::proof::Watch;
use self::report::Report;
use self::verdict::{Rounds, Verdict};
use crate::machine::Machine;
use crate::progress::Progress;

/// The kinds of pipe, with the names that a cgroup rule has for them.
const KINDS: [(&str, Peer); 3] = [
    ("linux", Peer::Pipe),
    ("default", Peer::BsdPair),
    ("bulk", Peer::BsdBulk),
];
const LINUX: usize = 0;
const DEFAULT: usize = 1;
const BULK: usize = 2;

/// As a shell gives it after Ctrl-C.
const INTERRUPTED: u8 = 130;

/// The command line of `bsdpipe try`.
#[derive(Args)]
#[command(args_override_self = true)]
pub struct Arguments {
    /// The job, which /bin/sh runs with no input
    #[arg(short = 'c', value_name = "LINE")]
    line: OsString,
    /// Timed runs on each kind of pipe; a verdict on speed needs 6
    #[arg(short, long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..=1000))]
    runs: u16,
    /// Runs on each kind before those, which are compared but not timed
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(0..=1000))]
    warmup: u16,
    /// Run LINE before every run, untimed: to remove the job's files, say
    #[arg(short, long, value_name = "LINE")]
    prepare: Option<OsString>,
    /// Go on if the job fails on Linux's pipes
    #[arg(short, long)]
    ignore_failure: bool,
    /// Print JSON, with every run's times
    #[arg(long)]
    json: bool,
}

/// Does what the command line asks.
pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let has_line = !arguments.line.to_string_lossy().trim().is_empty();
    ensure!(has_line, "the line is empty; give a job: -c 'A | B'");
    // The pipe that takes the job's output must be Linux's in every mode, as must those of --prepare.
    let can_mark = Mark::Linux.set().is_ok();
    let unavailable = Watch::begin().err().map(|error| format!("{error:#}"));
    let kinds = match unavailable {
        None => &KINDS[..],
        Some(_) => &KINDS[..1],
    };
    for &(_, peer) in kinds {
        job::check_launcher(peer)?;
    }
    let machine = Machine::this(&Cpus::choose(None)?);
    announce(arguments, kinds.len());

    let mut rounds = Rounds::new(arguments.warmup.into());
    let interrupted = measure(arguments, kinds, &mut rounds)?;
    let report = Report {
        line: &arguments.line,
        rounds: &rounds,
        machine,
        unavailable,
        by_takeover: can_mark && TAKEOVER.get().is_ok_and(|mode| mode != Takeover::Off),
        interrupted,
    };
    crate::print(&match arguments.json {
        true => report.json(),
        false => report.text(),
    })?;
    Ok(match rounds.verdict() {
        Verdict::Differs => ExitCode::FAILURE,
        _ if interrupted => INTERRUPTED.into(),
        _ => ExitCode::SUCCESS,
    })
}

fn announce(arguments: &Arguments, kinds: usize) {
    let each = usize::from(arguments.warmup + arguments.runs);
    match kinds {
        1 => eprintln!("The job will run {each} times, on Linux's pipes alone."),
        _ => eprintln!(
            "The job will run {} times: {each} each on Linux's pipes, on bsdpipes and on bulk pipes.",
            each * kinds
        ),
    }
    let input = fstat(io::stdin()).map(|status| FileType::from_raw_mode(status.st_mode));
    if let Ok(FileType::Fifo | FileType::RegularFile) = input {
        eprintln!(
            "It gets no standard input, which one run would use up: write <FILE in the line."
        );
    }
}

/// Adds each whole round to `rounds`, and tells whether an interrupt cut them short.
fn measure(arguments: &Arguments, kinds: &[(&str, Peer)], rounds: &mut Rounds) -> Result<bool> {
    let count = usize::from(arguments.warmup + arguments.runs);
    let progress = Progress::new(count * kinds.len())?;
    let job = Job {
        arguments,
        has_module: kinds.len() > 1,
    };
    for number in 0..count {
        let title = match number.checked_sub(arguments.warmup.into()) {
            None => "warm-up".to_owned(),
            Some(timed) => format!("round {}", timed + 1),
        };
        progress.begin(&title);
        let mut round = vec![Run::default(); kinds.len()];
        let outcome = progress.round(number, kinds.len(), |kind| {
            progress.unless_interrupted(job.prepare())?;
            round[kind] = job.run(kinds[kind].1)?;
            Ok(())
        });
        if outcome.is_err() && progress.is_interrupted() {
            return Ok(true);
        }
        outcome?;
        rounds.push(round);
        progress.end(number + 1, count, &title);
    }
    Ok(false)
}
