// SPDX-License-Identifier: GPL-2.0

//! One cell of the benchmark, and how it is measured.

use std::time::Duration;

use anyhow::{Context, Result};
use bsdpipe_harness::{Cpus, Layout, Load, Peer, Placement, Shape, limits, memory};

use crate::figures::Figures;
use crate::pipelines::workload::Workload;
use crate::results::{Cell, Role, Series, metric};
use crate::runner::Trial;
use crate::targets;
use crate::work::{Method, Work};

#[derive(Debug)]
pub struct Case {
    pub work: Work,
    pub size: Option<usize>,
    pub placement: Option<Placement>,
    pub gap_us: Option<u64>,
    /// Empty for a limit.
    pub peers: Vec<Peer>,
    pub rounds: usize,
    pub time: Duration,
}

impl Case {
    pub fn trial(self, cpus: &Cpus, emulated: bool) -> Result<Trial> {
        let (cell, layout) = (self.empty_cell(), self.layout(cpus)?);
        let load = self.load();
        let (peers, rounds, time) = (self.peers, self.rounds, self.time);
        let size = self.size.unwrap_or(1);
        let figures = move |sample| Figures::of_sample(sample, size, self.work.unit);
        Ok(match self.work.method {
            Method::Load(shape) => Trial::new(cell, rounds, move |index| {
                let sample = load(shape).measure(peers[index], layout, time)?;
                Ok(figures(sample))
            }),
            Method::Memory => Trial::new(cell, rounds, move |index| {
                let bytes = memory::idle_bytes(peers[index])?;
                Ok(Figures::default().with(metric::KERNEL_BYTES, bytes))
            }),
            Method::Memcpy => Trial::new(cell, rounds, move |_| {
                limits::memcpy(size, layout, time).map(figures)
            }),
            Method::NullCall => Trial::new(cell, rounds, move |_| {
                limits::repeat(layout, time, || Ok(rustix::process::getppid())).map(figures)
            }),
            Method::Pipeline(pipeline) => Trial::prepared(cell, rounds, move || {
                let workload = Workload::new(pipeline, layout, time, emulated)?;
                Ok(move |index: usize| match peers.get(index) {
                    Some(&peer) => workload.measure(peer),
                    None => workload.measure_stage(index - peers.len()),
                })
            }),
        })
    }

    /// Gives a shape this cell's size and gap.
    pub fn load(&self) -> impl Fn(Shape) -> Load + use<> {
        let size = self.size.unwrap_or(1);
        let gap = Duration::from_micros(self.gap_us.unwrap_or(0));
        move |shape| Load { shape, size, gap }
    }

    pub fn has_targets(&self) -> bool {
        !targets::of(self, Peer::BsdPair).is_empty()
    }

    pub fn is_pipeline(&self) -> bool {
        matches!(self.work.method, Method::Pipeline(_))
    }

    pub fn layout(&self, cpus: &Cpus) -> Result<Layout> {
        let placement = self.placement.unwrap_or(Placement::One);
        let layout = match self.work.method {
            // It would be no crowd on a larger machine.
            Method::Load(Shape::Crowd) => cpus.only_pinned().layout(placement),
            _ => cpus.layout(placement),
        };
        layout.context("there is only one CPU")
    }

    pub fn empty_cell(&self) -> Cell {
        let series_of = |peer| Series {
            targets: targets::of(self, peer),
            ..Series::of(peer)
        };
        let mut series = match &self.peers[..] {
            [] => vec![Series::new(self.work.name, Role::Limit)],
            peers => peers.iter().copied().map(series_of).collect(),
        };
        if let Method::Pipeline(pipeline) = self.work.method {
            series.extend(pipeline.stages());
        }
        let mut cell = Cell::new(self.work.name, self.work.unit, series).lasting(self.time);
        cell.floor = cell.floor_of(&series_of(Peer::BsdPair));
        cell.gap_us = self.gap_us;
        cell.sized(self.size).placed(self.placement)
    }
}
