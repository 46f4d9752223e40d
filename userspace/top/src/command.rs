// SPDX-License-Identifier: GPL-2.0

//! The command line.

use std::ffi::OsString;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::activity::Activity;
use crate::job::Job;
use crate::live;
use crate::proc::{Directory, Pid};
use crate::record::Recorder;
use crate::report::Report;
use crate::scan::Scope;
use crate::table::Table;

/// The width of output that does not go to a terminal.
const FILE_WIDTH: usize = 120;

/// The options of `bsdpipe top`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Watch for one interval, print the table and exit; the default without a terminal
    #[arg(long)]
    once: bool,
    /// As --once, in JSON, and with bsdpipes only
    #[arg(long)]
    json: bool,
    /// Put Linux's pipes in the JSON too, as the table always does
    #[arg(long)]
    all: bool,
    /// The time that each report covers
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_interval)]
    interval: Duration,
    /// Show only the pipelines of this process and its descendants
    #[arg(short, long, value_parser = clap::value_parser!(Pid).range(1..=i32::MAX.into()))]
    pid: Option<Pid>,
    /// Start this command as `run` does, show only its pipelines, and exit with its status
    #[arg(last = true, value_name = "CMD", conflicts_with = "pid")]
    command: Vec<OsString>,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds @ 0.1..=3600.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give a number of seconds from 0.1 to 3600"),
    }
}

/// Runs the command.
pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    if arguments.json && !arguments.all {
        bsdpipe::check_module().context("without --all, --json shows only bsdpipes")?;
    }
    if let Some(pid) = arguments.pid {
        ensure!(Directory::of(pid).is_some(), "there is no process {pid}");
    }
    let is_live = io::stdout().is_terminal() && !arguments.once && !arguments.json;
    let start = if is_live {
        Job::start_in_background
    } else {
        Job::start
    };
    let job = (!arguments.command.is_empty()).then(|| start(&arguments.command));
    let mut job = job.transpose().context("cannot start the command")?;
    let scope = match (&job, arguments.pid) {
        (Some(job), _) => Scope::Tree(job.pid()),
        (None, Some(pid)) => Scope::Job(pid),
        (None, None) => Scope::Machine,
    };
    let recorder = Recorder::with_scope(scope, arguments.interval).context("cannot list /proc");

    if !is_live {
        let activity = one_interval(recorder?, job.as_mut())?;
        print(&activity, arguments)?;
        return Ok(job.map_or(Ok(ExitCode::SUCCESS), Job::finish)?);
    }
    let watched =
        recorder.and_then(|it| live::watch(it, job.as_mut()).context("cannot show the live view"));
    let Some(mut job) = job else {
        return watched.map(|_| ExitCode::SUCCESS);
    };
    if watched.is_err() {
        job.terminate();
    }
    let status = job.finish()?;
    print(&watched?, arguments)?;
    Ok(status)
}

/// Or less, if the job ends sooner.
fn one_interval(mut recorder: Recorder, mut job: Option<&mut Job>) -> io::Result<Activity> {
    while !recorder.time_left().is_zero() && !job.as_mut().is_some_and(|job| job.has_ended()) {
        thread::sleep(recorder.step()?.min(recorder.time_left()));
    }
    recorder.take_interval()
}

fn print(activity: &Activity, arguments: &Arguments) -> anyhow::Result<()> {
    let mut report = Report::of(activity);
    let wants_stdout = arguments.command.is_empty() || arguments.once || arguments.json;
    // As in `top -- tar -c . >FILE`, where the table would spoil the job's output.
    let uses_stderr = !wants_stdout && !io::stdout().is_terminal() && io::stderr().is_terminal();
    let output = if arguments.json {
        if !arguments.all {
            report.keep_only_bsdpipes();
        }
        escape::json(&serde_json::to_string_pretty(&report)?)
    } else if uses_stderr || io::stdout().is_terminal() {
        Table::new(&report, live::size().0).to_plain_text()
    } else {
        Table::new(&report, FILE_WIDTH).to_plain_text()
    };
    let written = match uses_stderr {
        true => writeln!(io::stderr(), "{output}"),
        false => writeln!(io::stdout(), "{output}"),
    };
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot print the report"),
    }
}
