// SPDX-License-Identifier: GPL-2.0

//! Measures cells in alternating rounds.

use anyhow::{Context, Result};

use crate::figures::Figures;
use crate::progress::Progress;
use crate::results::{Cell, Role, metric};
use crate::units;

/// Measures the series that has this index in its cell, once.
type Turn = Box<dyn Fn(usize) -> Result<Figures>>;

/// An empty cell, and how to fill it.
pub struct Trial {
    cell: Cell,
    rounds: usize,
    prepare: Box<dyn FnOnce() -> Result<Turn>>,
}

impl Trial {
    pub fn new(
        cell: Cell,
        rounds: usize,
        turn: impl Fn(usize) -> Result<Figures> + 'static,
    ) -> Self {
        Self::prepared(cell, rounds, || Ok(turn))
    }

    /// `prepare` makes the turn, so a large input exists only while the cell is being measured.
    pub fn prepared<T: Fn(usize) -> Result<Figures> + 'static>(
        cell: Cell,
        rounds: usize,
        prepare: impl FnOnce() -> Result<T> + 'static,
    ) -> Self {
        let prepare = Box::new(|| Ok(Box::new(prepare()?) as Turn));
        Self {
            cell,
            rounds,
            prepare,
        }
    }

    /// Has `step` come before anything else is done for the cell.
    pub fn after(self, step: impl FnOnce() -> Result<()> + 'static) -> Self {
        let prepare = Box::new(move || step().and_then(|()| (self.prepare)()));
        Self { prepare, ..self }
    }
}

/// Adds each cell to `finished` at once, so that they outlast a failure.
pub fn run(trials: Vec<Trial>, finished: &mut Vec<Cell>) -> Result<()> {
    let count = trials.len();
    let turns = trials
        .iter()
        .map(|trial| trial.rounds * trial.cell.series.len());
    let progress = Progress::new(turns.sum())?;
    for (trial, number) in trials.into_iter().zip(1..) {
        let mut title = trial.cell.title();
        progress.begin(&title);
        let outcome = fill(trial, &progress).with_context(|| title.clone());
        let cell = progress.unless_interrupted(outcome)?;
        let subjects = cell.series.iter().filter(|it| it.role == Role::Subject);
        for speed in subjects.filter_map(|subject| cell.ratio(subject, metric::RATE)) {
            title += &format!("  {}", units::ratio(speed.median));
        }
        progress.end(number, count, &title);
        finished.push(cell);
    }
    Ok(())
}

/// Gives every series of the cell one turn in each round.
fn fill(trial: Trial, progress: &Progress) -> Result<Cell> {
    let (mut cell, turn) = (trial.cell, (trial.prepare)()?);
    for round in 0..trial.rounds {
        progress.round(round, cell.series.len(), |index| {
            let series = &mut cell.series[index];
            let figures = turn(index).with_context(|| series.peer.clone())?;
            figures.add_to(series);
            Ok(())
        })?;
    }
    Ok(cell)
}
