// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe run --report`. The `job` is a child, which `top` samples and nothing holds up. The
//! module's `records` complete the totals of its `pipes`. `fallbacks` says why some are Linux's.

mod fallbacks;
mod job;
mod pipes;
mod records;
mod sentinel;
mod summary;

use std::fs::{self, File};
use std::io::{self, Write};
use std::{path::Path, process, time::Duration};

use anyhow::{Context, Result, ensure};
use bsdpipe_top::Recorder;

use self::{fallbacks::Fallbacks, job::Job, records::Records};
use super::{kind::Way, say};

/// Of each kind of pipe. It bounds the launcher's memory under a long service.
const MAX_PIPES: usize = 100_000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Calls `execute` in a child, reports on it, and ends as it did. `failure` is why `--fallback` acted.
pub fn run(
    format: Format,
    file: Option<&Path>,
    way: Way,
    failure: Option<String>,
    execute: impl FnOnce() -> u8,
) -> Result<u8> {
    ensure!(
        fs::read_link("/proc/self").is_ok_and(|link| link == Path::new(&process::id().to_string())),
        "--report needs this PID namespace's /proc: mount it, or leave the option out"
    );
    let mut output: Box<dyn Write> = Box::new(io::stderr());
    if let Some(path) = file {
        let file = File::create(path);
        output = Box::new(file.with_context(|| format!("cannot write the report to {path:?}"))?);
    }
    let mut recorder = Recorder::of_descendants().context("cannot list /proc")?;
    let (mut records, mut fallbacks) = (Records::watch(), Fallbacks::default());
    // SAFETY: The launcher has one thread, and all that it has opened closes on `exec`.
    let mut job = unsafe { Job::start(execute) }.context("cannot start the command")?;

    // From here on, nothing may end the launcher before the job.
    let mut pause = Duration::ZERO;
    let status = loop {
        let status = job.wait(pause);
        // If `/proc` has gone, the earlier scans still stand.
        match status {
            None => pause = recorder.step().unwrap_or(Duration::from_millis(100)),
            Some(_) => drop(recorder.scan()),
        }
        records.drain();
        fallbacks.add(way, &recorder, &records);
        if let Some(status) = status {
            break status;
        }
    };
    // Dying of the job's signal runs no destructor.
    drop(job);
    let (mut json, text) = summary::of(way, &recorder, &records, &fallbacks);
    json["launcher_error"] = failure.into();
    let report = match format {
        Format::Text => text + "\n",
        Format::Json => escape::json(&json.to_string()) + "\n",
    };
    let written = output.write_all(report.as_bytes());
    written.unwrap_or_else(|error| say(format_args!("cannot give the report: {error}")));
    Ok(job::end_like(status))
}
