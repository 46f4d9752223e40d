// SPDX-License-Identifier: GPL-2.0

//! What an experiment plans its trials with: the machine, and how much time to take.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bsdpipe_rig::{Burst, Cpus, Layout, Load, Peer, Placement, Shape, Traffic};

use super::Experiment;
use super::contender::Contender;
use crate::figures::Figures;
use crate::machine::Machine;
use crate::parameters::Tuner;
use crate::pipelines::{Pipeline, Stage};
use crate::plan::NEEDS_TWO_CPUS;
use crate::results::{Cell, Series, unit};
use crate::runner::Trial;

pub const PINNED: [Placement; 2] = [Placement::One, Placement::Two];

pub struct Lab {
    pub cpus: Cpus,
    pub machine: Machine,
    is_quick: bool,
    /// The timed part of a turn.
    pub time: Duration,
    tuner: Option<Rc<Tuner>>,
    trials: Vec<Trial>,
    notes: Vec<String>,
}

impl Lab {
    pub fn new(cpus: Cpus, machine: &Machine, is_quick: bool) -> Self {
        let milliseconds = match (is_quick, machine.counts_instructions()) {
            (true, _) => 1,
            (_, true) => 8,
            _ => 30,
        };
        Self {
            cpus,
            machine: machine.clone(),
            is_quick,
            time: Duration::from_millis(milliseconds),
            tuner: None,
            trials: Vec::new(),
            notes: Vec::from_iter(
                is_quick.then(|| "This was a quick run, whose figures mean nothing.".to_owned()),
            ),
        }
    }

    /// Gives the trials, and notes on what was left out. The module's parameters are restored when
    /// the last trial is dropped.
    pub fn plan(mut self, experiment: &Experiment) -> Result<(Vec<Trial>, Vec<String>)> {
        if let (Some(act), false) = (experiment.privilege, rustix::process::geteuid().is_root()) {
            bail!(
                "the {} experiment {act}, which takes root; run it with sudo",
                experiment.name
            );
        }
        (experiment.plan)(&mut self)?;
        Ok((self.trials, self.notes))
    }

    pub fn add(&mut self, trial: Trial) {
        self.trials.push(trial);
    }

    /// The first in a full run, and the second in a quick one.
    pub fn either<T>(&self, full: T, quick: T) -> T {
        if self.is_quick { quick } else { full }
    }

    /// Counts of instructions hardly vary, and are slow to take.
    pub fn rounds(&self, usual: usize) -> usize {
        self.either(
            if self.machine.counts_instructions() {
                3
            } else {
                usual
            },
            1,
        )
    }

    /// Those of the placements that this machine has.
    pub fn placements(&mut self, wanted: &[Placement]) -> Vec<Placement> {
        let (possible, impossible): (Vec<_>, Vec<_>) = wanted
            .iter()
            .partition(|&&placement| self.cpus.layout(placement).is_some());
        if !impossible.is_empty() {
            self.leave_out(NEEDS_TWO_CPUS);
        }
        possible
    }

    /// Where work of one process runs.
    pub fn alone(&self) -> Result<Layout> {
        self.layout(Placement::One)
    }

    /// Streams of writes of `size`, for a fixed time.
    pub fn stream(
        &mut self,
        work: &str,
        size: usize,
        placement: Placement,
        contenders: &'static [Contender],
        rounds: usize,
    ) -> Result<()> {
        let cell = Contender::cell(work, unit::BYTE, contenders).placed(placement);
        self.load(
            cell,
            Load {
                shape: Shape::Stream,
                size,
            },
            placement,
            contenders,
            rounds,
        )
    }

    /// A write of `size` and its read, in one process.
    pub fn call(
        &mut self,
        work: &str,
        size: usize,
        contenders: &'static [Contender],
        rounds: usize,
    ) -> Result<()> {
        let cell = Contender::cell(work, unit::CALL, contenders);
        self.load(
            cell,
            Load {
                shape: Shape::Call,
                size,
            },
            Placement::One,
            contenders,
            rounds,
        )
    }

    pub fn burst(
        &mut self,
        work: &str,
        burst: Burst,
        placement: Placement,
        contenders: &'static [Contender],
        rounds: usize,
    ) -> Result<()> {
        let layout = self.layout(placement)?;
        let cell = Contender::cell(work, unit::BYTE, contenders)
            .sized(burst.size)
            .placed(placement);
        self.contest(cell, contenders, rounds, move |peer| {
            let run = burst.measure(peer, layout)?;
            Ok((Figures::of_run(run, burst), run.traffic))
        })
    }

    /// Gives each contender its turns, under its own tuning, and checks the path that it took.
    pub fn contest(
        &mut self,
        cell: Cell,
        contenders: &'static [Contender],
        rounds: usize,
        measure: impl Fn(Peer) -> Result<(Figures, Option<Traffic>)> + 'static,
    ) -> Result<()> {
        if self.tuner.is_none()
            && contenders
                .iter()
                .any(|contender| contender.tuning.is_some())
        {
            self.tuner = Some(Rc::new(Tuner::take()?));
        }
        let (tuner, size) = (self.tuner.clone(), cell.size.unwrap_or(1));
        self.add(Trial::new(cell, rounds, move |index| {
            let contender = &contenders[index];
            if let Some((tuner, tuning)) = tuner.as_ref().zip(contender.tuning) {
                tuner.apply(tuning)?;
            }
            let (figures, traffic) = measure(contender.peer)?;
            contender.check_path(size, traffic)?;
            Ok(figures)
        }));
        Ok(())
    }

    /// A real pipeline, wherever the scheduler likes. It is left out if it or a tool is missing.
    pub fn pipeline(
        &mut self,
        pipeline: &'static Pipeline,
        tools: &[&str],
        peers: &'static [Peer],
        rounds: usize,
        measure: impl Fn(&Stage, Peer) -> Result<Figures> + 'static,
    ) -> Result<()> {
        if let Some(reason) = pipeline.obstacle(tools) {
            self.leave_out(&reason);
            return Ok(());
        }
        let layout = self.layout(Placement::Unpinned).or_else(|_| self.alone())?;
        let (time, emulated) = (self.time, self.machine.emulated);
        self.add(Trial::prepared(
            Cell::new(
                pipeline.name,
                pipeline.unit,
                peers.iter().copied().map(Series::of),
            )
            .lasting(time),
            rounds,
            move || Stage::new(pipeline, layout, time, emulated),
            move |stage, index| measure(stage, peers[index]),
        ));
        Ok(())
    }

    fn load(
        &mut self,
        cell: Cell,
        load: Load,
        placement: Placement,
        contenders: &'static [Contender],
        rounds: usize,
    ) -> Result<()> {
        let (layout, time, unit) = (self.layout(placement)?, self.time, cell.unit.clone());
        self.contest(
            cell.sized(load.size).lasting(time),
            contenders,
            rounds,
            move |peer| {
                let sample = load.measure(peer, layout, time)?;
                Ok((Figures::of_sample(sample, load.size, &unit), sample.traffic))
            },
        )
    }

    fn layout(&self, placement: Placement) -> Result<Layout> {
        self.cpus.layout(placement).context("there is only one CPU")
    }

    fn leave_out(&mut self, reason: &str) {
        self.notes.push(format!("Left out: {reason}."));
    }
}
