// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe bench`. The method and the results format are in `docs/benchmark.md`.
//!
//! The benchmark's `plan`, or one of the `experiments`, makes trials. `runner` measures them into
//! `results`, which keeps every round and nothing derived. `report`, `charts` and `compare` work
//! from those results alone. [`trying`] times a job of the user's own in the same way.

mod case;
mod charts;
mod child;
mod compare;
mod experiments;
mod figures;
mod machine;
pub mod model;
mod names;
mod options;
mod parameters;
mod pipelines;
mod plan;
mod policies;
mod progress;
mod report;
mod results;
mod runner;
mod table;
mod targets;
pub mod trying;
mod units;
mod work;

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use bsdpipe_harness::Cpus;
use clap::{Args, Subcommand};

use crate::case::Case;
use crate::experiments::{Experiment, Planner};
use crate::machine::Machine;
use crate::options::{RunOptions, Selection, Style};
use crate::parameters::{Tuner, Tuning};
use crate::pipelines::takeover::Takeover;
use crate::results::Results;
use crate::runner::Trial;

/// The command line of `bsdpipe bench`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(Subcommand)]
enum Action {
    /// Repeat one of the five BSD experiments that the design comes from
    Experiment {
        /// Which one
        name: Experiment,
        /// Take every step very briefly, to see that it works; the figures mean nothing
        #[arg(long)]
        quick: bool,
        #[command(flatten)]
        options: RunOptions,
    },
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
pub fn run(arguments: &Arguments) -> Result<()> {
    match &arguments.action {
        None => benchmark(&arguments.selection, &arguments.options),
        Some(Action::Experiment {
            name,
            quick,
            options,
        }) => experiment(name, *quick, options),
        Some(Action::Show {
            file,
            charts,
            style,
        }) => {
            let results = Results::load(file)?;
            if let Some(folder) = charts {
                prepare_folder(folder)?;
                save_derived(&results, folder)?;
            }
            print(&report::render(&results, *style))
        }
        Some(Action::Compare {
            before,
            after,
            style,
        }) => {
            let (before, after) = (Results::load(before)?, Results::load(after)?);
            print(&compare::render(&before, &after, *style)?)
        }
    }
}

fn benchmark(selection: &Selection, options: &RunOptions) -> Result<()> {
    let cpus = Cpus::choose(options.cpus)?;
    let mut cases = plan::cases(selection)?;
    // Before `begin`, which records the parameters.
    let mut tuner = selection.splice.map(Tuner::with_splice).transpose()?;
    if selection.policies {
        return compare_policies(cases, &cpus, tuner.map_or_else(Tuner::take, Ok)?, options);
    }
    let takeover = match cases.iter().any(Case::is_pipeline) {
        true => Takeover::obtain(&mut tuner, !selection.keep_takeover),
        false => Takeover::Untouched,
    };
    takeover.switch(cases.iter().all(Case::is_pipeline))?;
    let mut results = begin(&cpus)?;
    results.notes = plan::fit_to(&mut cases, &cpus, &takeover)?;
    let emulated = results.machine.emulated;
    let trials = cases.into_iter().map(|case| {
        let (takeover, is_pipeline) = (takeover.clone(), case.is_pipeline());
        let trial = case.trial(&cpus, emulated)?;
        Ok(trial.after(move || takeover.switch(is_pipeline)))
    });
    measure(trials.collect::<Result<_>>()?, results, options)
}

fn compare_policies(
    mut cases: Vec<Case>,
    cpus: &Cpus,
    tuner: Tuner,
    options: &RunOptions,
) -> Result<()> {
    tuner.apply(Tuning::DEFAULT)?;
    let (mut results, tuner) = (begin(cpus)?, Rc::new(tuner));
    results.notes = plan::fit_to(&mut cases, cpus, &Takeover::Untouched)?;
    let trials = cases.into_iter().map(|case| {
        let tuner = tuner.clone();
        policies::trial(case, cpus, true, move |load, peer, tuning, layout, time| {
            tuner.apply(tuning)?;
            load.measure(peer, layout, time)
        })
    });
    measure(trials.collect::<Result<_>>()?, results, options)
}

fn experiment(experiment: &Experiment, quick: bool, options: &RunOptions) -> Result<()> {
    let cpus = Cpus::choose(options.cpus)?;
    let mut results = begin(&cpus)?;
    let (trials, notes) = Planner::new(cpus, &results.machine, quick).plan(experiment)?;
    results.experiment = Some(experiment.name.to_owned());
    results.notes = notes;
    measure(trials, results, options)
}

fn begin(cpus: &Cpus) -> Result<Results> {
    bsdpipe::check_module()?;
    let mut results = Results::new(Machine::this(cpus), parameters::read_all()?);
    results.module = machine::read("/sys/module/bsdpipe/version");
    Ok(results)
}

fn measure(trials: Vec<Trial>, mut results: Results, options: &RunOptions) -> Result<()> {
    if let Some(folder) = &options.output {
        prepare_folder(folder)?;
    }
    if !machine::wait_until_idle() {
        let note = "Other work was running when the run began, which adds noise.";
        results.notes.push(note.to_owned());
    }
    let outcome = runner::run(trials, &mut results.cells);
    if results.cells.is_empty() {
        return outcome;
    }
    // What was measured before a failure or an interrupt is still worth having.
    if let Err(error) = &outcome {
        results
            .notes
            .push(format!("The run ended early: {error:#}."));
    }
    let saved = options.output.as_ref().map_or(Ok(()), |folder| {
        results.save(folder)?;
        save_derived(&results, folder)
    });
    let printed = print(&report::render(&results, options.style));
    outcome.and(saved).and(printed)
}

/// Writes the files that are made from the results, and removes any that would now be stale.
fn save_derived(results: &Results, folder: &Path) -> Result<()> {
    let make =
        Experiment::of(results).map_or(charts::of_benchmark as _, |experiment| experiment.files);
    for (name, text) in make(results)? {
        let path = folder.join(name);
        match text {
            Some(text) => fs::write(&path, text),
            None if path.exists() => fs::remove_file(&path),
            None => Ok(()),
        }
        .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::fixture;

    #[test]
    fn a_chart_with_no_data_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("stream-one.svg"), "stale").unwrap();
        save_derived(&fixture(), folder.path()).unwrap();
        assert!(folder.path().join("stream-two.svg").exists());
        assert!(!folder.path().join("stream-one.svg").exists());
    }
}
