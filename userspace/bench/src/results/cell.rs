// SPDX-License-Identifier: GPL-2.0

//! One cell's rounds, and the estimates that are drawn from them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use bsdpipe_harness::stats::Estimate;
use bsdpipe_harness::{Peer, Placement};
use serde::{Deserialize, Serialize};

use super::Target;
use crate::names::metric;
use crate::units;

/// One kind of work at one size and placement, done through several peers in alternating rounds.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Cell {
    pub work: String,
    pub size: Option<u64>,
    pub placement: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap_us: Option<u64>,
    pub unit: String,
    /// The least speed over the baseline's, for a subject that has no targets of its own.
    pub floor: Option<f64>,
    pub round_ms: Option<u64>,
    pub series: Vec<Series>,
}

/// One peer's rounds in a cell.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Series {
    pub peer: String,
    pub role: Role,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    /// A value for each round, so that equal indices in a cell are from the same round.
    pub metrics: BTreeMap<String, Vec<f64>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// What is being judged.
    Subject,
    /// What ratios are taken over. It is a rival too.
    Baseline,
    /// What the subject should be as fast as.
    Rival,
    /// What nothing can beat.
    Limit,
    /// For interest only, as is any role that this release does not know.
    #[serde(other)]
    Shown,
}

impl Role {
    pub fn of(peer: Peer) -> Self {
        match peer {
            Peer::BsdPair | Peer::BsdBulk | Peer::BsdFifo | Peer::BsdDevice => Self::Subject,
            Peer::Pipe => Self::Baseline,
            Peer::LargePipe | Peer::Fifo | Peer::Socket => Self::Rival,
            Peer::Vmsplice => Self::Shown,
            Peer::NullZero | Peer::CallAndCopy => Self::Limit,
        }
    }
}

impl Cell {
    /// One with no size or placement.
    pub fn new(work: &str, unit: &str, series: impl IntoIterator<Item = Series>) -> Self {
        Self {
            work: work.to_owned(),
            unit: unit.to_owned(),
            series: series.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn sized(self, size: impl Into<Option<usize>>) -> Self {
        let size = size.into().map(|size| size as u64);
        Self { size, ..self }
    }

    pub fn placed(self, placement: impl Into<Option<Placement>>) -> Self {
        let placement = placement
            .into()
            .map(|placement| placement.name().to_owned());
        Self { placement, ..self }
    }

    pub fn lasting(self, turn: Duration) -> Self {
        let round_ms = Some(turn.as_millis() as u64);
        Self { round_ms, ..self }
    }

    /// Such as "stream, 4 KiB, two CPUs".
    pub fn title(&self) -> String {
        let mut parts = vec![self.work.clone()];
        parts.extend(self.size.map(units::size));
        parts.extend(self.gap_us.map(|gap| format!("every {}", units::gap(gap))));
        parts.extend(self.placement.as_deref().map(units::placement));
        escape::text(&parts.join(", "))
    }

    pub fn with_role(&self, role: Role) -> Option<&Series> {
        self.series.iter().find(|series| series.role == role)
    }

    pub fn named(&self, peer: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.peer == peer)
    }

    /// A metric of one peer.
    pub fn estimate(&self, peer: &str, metric: &str) -> Option<Estimate> {
        self.named(peer)?.estimate(metric)
    }

    /// The CPU time of one peer.
    pub fn cost(&self, peer: &str) -> Option<Estimate> {
        self.estimate(peer, metric::CPU_NS)
    }

    /// The rate of one peer over that of another.
    pub fn speed(&self, peer: &str, other: &str) -> Option<Estimate> {
        self.named(peer)?.over(self.named(other)?, metric::RATE)
    }

    /// The CPU time of one peer, less that of another, round by round.
    pub fn extra_cost(&self, peer: &str, other: &str) -> Option<Estimate> {
        let costs = |peer| Some(self.named(peer)?.values(metric::CPU_NS));
        let rounds = costs(peer)?.iter().zip(costs(other)?);
        Estimate::of(rounds.map(|(cost, less)| cost - less))
    }

    /// A metric of `series` over the baseline's.
    pub fn ratio(&self, series: &Series, metric: &str) -> Option<Estimate> {
        series.over(self.with_role(Role::Baseline)?, metric)
    }

    /// The fastest of the baseline and the rivals, if any rival was measured.
    pub fn best_rival(&self) -> Option<&Series> {
        self.with_role(Role::Rival)?;
        let rate = |series: &Series| series.median(metric::RATE).unwrap_or(0.0);
        let rivals = self
            .series
            .iter()
            .filter(|series| matches!(series.role, Role::Baseline | Role::Rival));
        rivals.max_by(|a, b| rate(a).total_cmp(&rate(b)))
    }

    /// Of a real pipeline, the stage that takes longest alone.
    pub fn slowest_stage(&self) -> Option<&Series> {
        let rate = |stage: &Series| stage.median(metric::RATE).unwrap_or(f64::MAX);
        let stages = self.series.iter().filter(|it| it.role == Role::Limit);
        stages.min_by(|a, b| rate(a).total_cmp(&rate(b)))
    }

    pub fn targets_of(&self, subject: &Series) -> Vec<Target> {
        match self.floor {
            Some(floor) if subject.targets.is_empty() => {
                vec![Target::new(metric::RATE, Peer::Pipe.name(), floor)]
            }
            _ => subject.targets.clone(),
        }
    }

    /// The least speed over Linux's default pipe, if that is among the subject's targets.
    pub fn floor_of(&self, subject: &Series) -> Option<f64> {
        let mut targets = self.targets_of(subject).into_iter();
        let floor = targets.find(|target| target.is_floor() && target.over == Peer::Pipe.name());
        floor.map(|floor| floor.bound)
    }

    pub(super) fn check(&self) -> Result<()> {
        for name in [metric::RATE, metric::CPU_NS, metric::KERNEL_BYTES] {
            let recorded = Vec::from_iter(self.series.iter().flat_map(|it| it.metrics.get(name)));
            for values in &recorded {
                let paired = !values.is_empty() && values.len() == recorded[0].len();
                ensure!(paired, "rounds of {name} are missing in {}", self.title());
                let is_valid = values.iter().all(|&value| value >= 0.0);
                ensure!(is_valid, "{name} is negative in {}", self.title());
            }
        }
        Ok(())
    }
}

impl Series {
    pub fn new(peer: &str, role: Role) -> Self {
        let (peer, metrics) = (peer.to_owned(), BTreeMap::new());
        Self {
            peer,
            role,
            targets: Vec::new(),
            metrics,
        }
    }

    pub fn of(peer: Peer) -> Self {
        Self::new(peer.name(), Role::of(peer))
    }

    /// Adds a round's value, to six digits: more would be noise.
    pub fn record(&mut self, metric: &str, value: f64) {
        let value = format!("{value:.5e}").parse().unwrap_or(value);
        self.metrics
            .entry(metric.to_owned())
            .or_default()
            .push(value);
    }

    pub fn values(&self, metric: &str) -> &[f64] {
        self.metrics.get(metric).map_or(&[], Vec::as_slice)
    }

    pub fn estimate(&self, metric: &str) -> Option<Estimate> {
        Estimate::of(self.values(metric).iter().copied())
    }

    pub fn median(&self, metric: &str) -> Option<f64> {
        self.estimate(metric).map(|estimate| estimate.median)
    }

    /// A metric of this series over that of `other`, round by round.
    pub fn over(&self, other: &Self, metric: &str) -> Option<Estimate> {
        Estimate::of_ratios(self.values(metric), other.values(metric))
    }
}
