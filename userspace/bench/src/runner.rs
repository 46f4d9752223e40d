// SPDX-License-Identifier: GPL-2.0

//! Measures the cells of a plan in alternating rounds, and shows its progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use bsdpipe_rig::{Cpus, Layout, Load, Peer, Placement, Sample, limits, memory, stats};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::pipelines::Stage;
use crate::plan::{Case, Plan};
use crate::results::{Cell, Results, Role, Series, metric, unit};
use crate::units;
use crate::work::{Method, Work};

/// One peer's figures from one round.
type Figures = Vec<(&'static str, f64)>;

struct Runner<'a> {
    cpus: &'a Cpus,
    emulated: bool,
    interrupted: Arc<AtomicBool>,
    progress: ProgressBar,
}

/// Adds each cell to `results` as it is finished, so that they outlast a failure.
pub fn run(plan: Plan, cpus: &Cpus, results: &mut Results) -> Result<()> {
    results.notes.extend(plan.notes);
    let turns = plan
        .cases
        .iter()
        .map(|case| case.rounds * case.peers.len().max(1));
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed:>3}  {wide_msg}")?;
    let runner = Runner {
        cpus,
        emulated: results.machine.emulated,
        interrupted: catch_interrupts()?,
        progress: ProgressBar::new(turns.sum::<usize>() as u64)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear),
    };
    for (index, case) in plan.cases.iter().enumerate() {
        let mut cell = empty_cell(case);
        let title = cell.title();
        runner.progress.set_message(title.clone());
        let outcome = runner.fill(&mut cell, case);
        // The terminal's signal also reaches a pipeline's programs, which then fail.
        runner.check_interrupt()?;
        outcome.with_context(|| title.clone())?;
        if runner.progress.is_hidden() {
            let speeds = cell
                .subjects()
                .filter_map(|subject| cell.ratio(subject, metric::RATE));
            let speeds: String = speeds
                .map(|speed| "  ".to_owned() + &units::ratio(speed.median))
                .collect();
            let elapsed = runner.progress.elapsed().as_secs();
            eprintln!(
                "[{}/{}, {elapsed} s] {title}{speeds}",
                index + 1,
                plan.cases.len()
            );
        }
        results.cells.push(cell);
    }
    Ok(())
}

/// The first signal ends the run after the current round, and a second one at once.
fn catch_interrupts() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}

impl Runner<'_> {
    fn fill(&self, cell: &mut Cell, case: &Case) -> Result<()> {
        let (layout, time) = (self.layout(case)?, case.time);
        let size = case.size.unwrap_or(1);
        let bytes_per_unit = if case.work.unit() == unit::BYTE {
            1
        } else {
            size
        };
        let figures = |sample| figures_of(sample, size, bytes_per_unit);
        match case.work.method() {
            Method::Load(shape) => self.alternate(cell, case.rounds, |index| {
                Load { shape, size }
                    .measure(case.peers[index], layout, time)
                    .map(figures)
            }),
            Method::Memory => self.alternate(cell, case.rounds, |index| {
                Ok(vec![(
                    metric::KERNEL_BYTES,
                    memory::idle_bytes(case.peers[index])?,
                )])
            }),
            Method::Memcpy => self.alternate(cell, case.rounds, |_| {
                limits::memcpy(size, layout, time).map(figures)
            }),
            Method::NullCall => self.alternate(cell, case.rounds, |_| {
                limits::null_call(layout, time).map(figures)
            }),
            Method::Pipeline(pipeline) => {
                let stage = Stage::new(pipeline, layout, time, self.emulated)?;
                self.alternate(cell, case.rounds, |index| stage.measure(case.peers[index]))
            }
        }
    }

    /// Gives every series of the cell one turn in each round.
    fn alternate(
        &self,
        cell: &mut Cell,
        rounds: usize,
        measure: impl Fn(usize) -> Result<Figures>,
    ) -> Result<()> {
        for round in 0..rounds {
            for index in stats::turns(cell.series.len(), round) {
                self.check_interrupt()?;
                let series = &mut cell.series[index];
                for (name, value) in measure(index).with_context(|| series.peer.clone())? {
                    series.record(name, value);
                }
                self.progress.inc(1);
            }
        }
        Ok(())
    }

    fn layout(&self, case: &Case) -> Result<Layout> {
        let placement = case.placement.unwrap_or(Placement::One);
        let layout = match case.work {
            // It would be no crowd on a larger machine.
            Work::Crowd => self.cpus.only_pinned().layout(placement),
            _ => self.cpus.layout(placement),
        };
        layout.context("there is only one CPU")
    }

    fn check_interrupt(&self) -> Result<()> {
        ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }
}

fn empty_cell(case: &Case) -> Cell {
    let series = match &case.peers[..] {
        [] => vec![Series::new(&case.work.name(), Role::Limit)],
        peers => peers
            .iter()
            .map(|&peer| Series::new(peer.name(), role_of(peer)))
            .collect(),
    };
    Cell {
        work: case.work.name(),
        size: case.size.map(|size| size as u64),
        placement: case.placement.map(|placement| placement.name().to_owned()),
        unit: case.work.unit().to_owned(),
        floor: case.floor,
        round_ms: Some(case.time.as_millis() as u64),
        series,
    }
}

fn role_of(peer: Peer) -> Role {
    match peer {
        Peer::BsdPair | Peer::BsdFifo | Peer::BsdDevice => Role::Subject,
        Peer::Pipe => Role::Baseline,
        Peer::LargePipe | Peer::Fifo | Peer::Socket => Role::Rival,
        Peer::Vmsplice => Role::Shown,
        Peer::NullZero => Role::Limit,
    }
}

fn figures_of(sample: Sample, write_size: usize, bytes_per_unit: usize) -> Figures {
    let mut figures = vec![
        (
            metric::RATE,
            sample.bytes_per_second / bytes_per_unit as f64,
        ),
        (
            metric::CPU_NS,
            sample.cpu_ns_per_byte * bytes_per_unit as f64,
        ),
    ];
    if let Some(latency) = sample.latency {
        figures.push((metric::MEDIAN_NS, latency.median_ns as f64));
        figures.push((metric::P99_NS, latency.p99_ns as f64));
    }
    if let Some(traffic) = sample.traffic {
        let per_byte = |count: u64| count as f64 / traffic.bytes.max(1) as f64;
        let per_write = |count| per_byte(count) * write_size as f64;
        figures.extend([
            (metric::DIRECT_SHARE, traffic.direct_share()),
            (metric::SHARED_SHARE, per_byte(traffic.shared_bytes)),
            (metric::SPINS, per_write(traffic.spins)),
            (metric::SLEEPS, per_write(traffic.sleeps)),
            (metric::RECALLS, per_write(traffic.recalls)),
        ]);
    }
    figures
}
