// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe bench`. The method and the results format are in `docs/benchmark.md`.
//!
//! Measuring goes from `options` through `plan` and `runner` to `results`, which keeps every round
//! and nothing derived. `report`, `charts` and `compare` work from those results alone, and know
//! peers only by the roles recorded there.

mod charts;
mod compare;
mod machine;
mod options;
mod pipelines;
mod plan;
mod report;
mod results;
mod runner;
mod table;
mod units;
mod work;

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bsdpipe_rig::Cpus;
use clap::{Args, Subcommand};

use crate::machine::Machine;
use crate::options::{Selection, Style};
use crate::plan::Plan;
use crate::results::Results;

/// The command line of `bsdpipe bench`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    selection: Selection,
    /// Save results.json and the charts in this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    style: Style,
}

#[derive(Subcommand)]
enum Action {
    /// Print a saved results file again
    Show {
        /// A results.json
        file: PathBuf,
        /// Also draw the charts in this folder
        #[arg(long, value_name = "DIR")]
        charts: Option<PathBuf>,
        #[command(flatten)]
        style: Style,
    },
    /// Say what changed beyond noise between two results files
    Compare {
        /// The earlier results.json
        before: PathBuf,
        /// The later one
        after: PathBuf,
        #[command(flatten)]
        style: Style,
    },
}

/// Does what the command line asks. The process must have a single thread.
pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    match &arguments.action {
        None => measure(arguments)?,
        Some(Action::Show {
            file,
            charts,
            style,
        }) => {
            let results = Results::load(file)?;
            if let Some(folder) = charts {
                prepare_folder(folder)?;
                charts::save(&results, folder)?;
            }
            print(&report::render(&results, *style))?;
        }
        Some(Action::Compare {
            before,
            after,
            style,
        }) => {
            let (before, after) = (Results::load(before)?, Results::load(after)?);
            print(&compare::render(&before, &after, *style)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn measure(arguments: &Arguments) -> Result<()> {
    let cpus = Cpus::choose(arguments.selection.cpus)?;
    let mut plan = Plan::new(&arguments.selection)?;
    bsdpipe::check_module()?;
    plan.fit_to(&cpus)?;
    if let Some(folder) = &arguments.output {
        prepare_folder(folder)?;
    }

    let mut results = Results::new(Machine::this(&cpus), machine::module_parameters()?);
    if !machine::wait_until_idle() {
        let note = "Other work was running when the run began, which adds noise.";
        results.notes.push(note.to_owned());
    }
    let outcome = runner::run(plan, &cpus, &mut results);
    if results.cells.is_empty() {
        return outcome;
    }
    // What was measured before a failure or an interrupt is still worth having.
    if let Err(error) = &outcome {
        results
            .notes
            .push(format!("The run ended early: {error:#}."));
    }
    let saved = arguments.output.as_ref().map_or(Ok(()), |folder| {
        results.save(&folder.join("results.json"))?;
        charts::save(&results, folder)
    });
    let printed = print(&report::render(&results, arguments.style));
    outcome.and(saved).and(printed)
}

/// Finds out now, and not after minutes of measuring, whether files can be made there.
fn prepare_folder(folder: &Path) -> Result<()> {
    let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe
        .map(drop)
        .with_context(|| format!("cannot write in the folder {}", folder.display()))
}

fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot print the results"),
    }
}
