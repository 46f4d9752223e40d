// SPDX-License-Identifier: GPL-2.0

//! The results file, and the estimates that are drawn from it.
//!
//! Every later release must open what this one saves. So names are strings, unknown fields and
//! metrics are ignored, and a new field needs a default. Only a change of meaning raises `VERSION`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use bsdpipe_rig::stats::Estimate;
use bsdpipe_rig::{Peer, Placement};
use serde::{Deserialize, Serialize};

use crate::machine::Machine;
use crate::units;

const FORMAT: &str = "bsdpipe-bench";
const VERSION: u64 = 1;
const FILE_NAME: &str = "results.json";

/// What a cell's rate counts.
pub mod unit {
    pub const BYTE: &str = "byte";
    pub const TRIP: &str = "trip";
    pub const WRITE: &str = "write";
    pub const CALL: &str = "call";
    pub const JOB: &str = "job";
    pub const COPY: &str = "copy";
    pub const PIPE: &str = "pipe";
}

/// What a series records in each round.
pub mod metric {
    pub const RATE: &str = "rate";
    pub const CPU_NS: &str = "cpu_ns";
    pub const MEDIAN_NS: &str = "median_ns";
    pub const P99_NS: &str = "p99_ns";
    pub const START_NS: &str = "start_ns";
    pub const KERNEL_BYTES: &str = "kernel_bytes";
    pub const DIRECT_SHARE: &str = "direct_share";
    pub const SHARED_SHARE: &str = "shared_share";
    pub const SPINS: &str = "spins_per_write";
    pub const SLEEPS: &str = "sleeps_per_write";
    pub const RECALLS: &str = "recalls_per_write";
    pub const ELAPSED_NS: &str = "elapsed_ns";
    pub const VOLUNTARY_SWITCHES: &str = "voluntary_switches";
    pub const FORCED_SWITCHES: &str = "forced_switches";
    pub const MIGRATIONS: &str = "migrations";
    pub const SAME_CPU_SHARE: &str = "same_cpu_share";
    pub const STAMPED_SHARE: &str = "stamped_share";
    pub const PIPED_BYTES: &str = "piped_bytes";
    pub const PAGES_WRITTEN_SHARE: &str = "pages_written_share";
    pub const PAGES_READ_SHARE: &str = "pages_read_share";
    pub const PAGES_BOTH_SHARE: &str = "pages_both_share";
    pub const SAMPLES: &str = "samples";
    pub const KERNEL_SHARE: &str = "kernel_share";
    pub const PIPE_SHARE: &str = "pipe_share";
    /// A function's name follows.
    pub const SHARE_IN: &str = "share_in:";
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Results {
    format: String,
    version: u64,
    pub release: String,
    /// The name of the experiment, unless this is a run of the benchmark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experiment: Option<String>,
    /// Seconds since 1970.
    pub started: u64,
    pub machine: Machine,
    pub parameters: BTreeMap<String, String>,
    #[serde(default)]
    pub notes: Vec<String>,
    pub cells: Vec<Cell>,
}

/// One kind of work at one size and placement, done through several peers in alternating rounds.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Cell {
    pub work: String,
    pub size: Option<u64>,
    pub placement: Option<String>,
    pub unit: String,
    pub floor: Option<f64>,
    pub round_ms: Option<u64>,
    pub series: Vec<Series>,
}

/// One peer's rounds in a cell.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Series {
    pub peer: String,
    pub role: Role,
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
            Peer::BsdPair | Peer::BsdFifo | Peer::BsdDevice => Self::Subject,
            Peer::Pipe => Self::Baseline,
            Peer::LargePipe | Peer::Fifo | Peer::Socket => Self::Rival,
            Peer::Vmsplice => Self::Shown,
            Peer::NullZero => Self::Limit,
        }
    }
}

impl Results {
    pub fn new(machine: Machine, parameters: BTreeMap<String, String>) -> Self {
        Self {
            format: FORMAT.to_owned(),
            version: VERSION,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            experiment: None,
            started: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            machine,
            parameters,
            notes: Vec::new(),
            cells: Vec::new(),
        }
    }

    /// A folder stands for the `results.json` in it.
    pub fn load(path: &Path) -> Result<Self> {
        let path = if path.is_dir() {
            &path.join(FILE_NAME)
        } else {
            path
        };
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&bytes).with_context(|| path.display().to_string())
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let path = &folder.join(FILE_NAME);
        let text = serde_json::to_string_pretty(self)? + "\n";
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        const DAMAGED: &str =
            "the file is damaged; make it again with `bsdpipe bench --output DIR`";
        const FOREIGN: &str = "this is not a results file; `bsdpipe bench --output DIR` makes one";
        ensure!(bytes.trim_ascii_start().starts_with(b"{"), FOREIGN);
        let outline: serde_json::Value = serde_json::from_slice(bytes).context(DAMAGED)?;
        ensure!(outline["format"] == FORMAT, FOREIGN);
        let version = outline["version"].as_u64().filter(|&version| version > 0);
        let version = version.context("it has no version").context(DAMAGED)?;
        ensure!(
            version <= VERSION,
            "its format is version {version}, and this bsdpipe knows only up to {VERSION}; use a newer one"
        );
        let results: Self = serde_json::from_slice(bytes).context(DAMAGED)?;
        results
            .cells
            .iter()
            .try_for_each(Cell::check)
            .context(DAMAGED)?;
        Ok(results)
    }

    /// Every series, with its cell.
    pub fn series(&self) -> impl Iterator<Item = (&Cell, &Series)> {
        self.cells
            .iter()
            .flat_map(|cell| cell.series.iter().map(move |series| (cell, series)))
    }

    pub fn cells_of<'a>(&'a self, work: &'a str) -> impl Iterator<Item = &'a Cell> {
        self.cells.iter().filter(move |cell| cell.work == work)
    }

    pub fn cells_in<'a>(
        &'a self,
        work: &'a str,
        placement: Placement,
    ) -> impl Iterator<Item = &'a Cell> {
        self.cells_of(work)
            .filter(move |cell| cell.placement.as_deref() == Some(placement.name()))
    }

    /// Every series of one kind of work, with its cell.
    pub fn series_of<'a>(&'a self, work: &'a str) -> impl Iterator<Item = (&'a Cell, &'a Series)> {
        self.series().filter(move |(cell, _)| cell.work == work)
    }

    /// Every subject, with its cell.
    pub fn subjects(&self) -> impl Iterator<Item = (&Cell, &Series)> {
        self.series()
            .filter(|(_, series)| series.role == Role::Subject)
    }
}

impl Cell {
    /// One with no size or placement.
    pub fn new(work: &str, unit: &str, series: impl IntoIterator<Item = Series>) -> Self {
        Self {
            work: work.to_owned(),
            size: None,
            placement: None,
            unit: unit.to_owned(),
            floor: None,
            round_ms: None,
            series: series.into_iter().collect(),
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
        let placement = self.placement.as_deref().map(units::placement);
        let parts = [
            Some(self.work.clone()),
            self.size.map(units::size),
            placement,
        ];
        units::printable(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Series> {
        self.series
            .iter()
            .filter(|series| series.role == Role::Subject)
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

    /// The rate of one peer over that of another.
    pub fn speed(&self, peer: &str, other: &str) -> Option<Estimate> {
        self.named(peer)?.over(self.named(other)?, metric::RATE)
    }

    /// The CPU time of one peer, less that of another.
    pub fn extra_cost(&self, peer: &str, other: &str) -> Option<Estimate> {
        let costs = |peer| Some(self.named(peer)?.values(metric::CPU_NS));
        Estimate::of_differences(costs(peer)?, costs(other)?)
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

    fn check(&self) -> Result<()> {
        for name in [metric::RATE, metric::CPU_NS, metric::KERNEL_BYTES] {
            let recorded: Vec<_> = self
                .series
                .iter()
                .filter_map(|series| series.metrics.get(name))
                .collect();
            for values in &recorded {
                let paired = !values.is_empty() && values.len() == recorded[0].len();
                ensure!(paired, "rounds of {name} are missing in {}", self.title());
                ensure!(
                    values.iter().all(|&value| value >= 0.0),
                    "{name} is negative in {}",
                    self.title()
                );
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

#[cfg(test)]
pub mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../fixtures/version-1.json");

    pub fn fixture() -> Results {
        Results::parse(FIXTURE.as_bytes()).unwrap()
    }

    fn complaint(text: &str) -> String {
        format!("{:#}", Results::parse(text.as_bytes()).unwrap_err())
    }

    #[test]
    fn version_1_opens() {
        let results = fixture();
        assert!(results.machine.emulated);
        assert_eq!(results.parameters["direct"], "adaptive");
        let (cell, subject) = results.subjects().next().unwrap();
        assert_eq!(cell.title(), "stream, 64 KiB, two CPUs");
        assert_eq!(cell.ratio(subject, metric::RATE).unwrap().median, 3.0);
        // vmsplice is faster, but no rival.
        assert_eq!(cell.best_rival().unwrap().peer, "socket");
    }

    #[test]
    fn what_is_saved_loads_unchanged() {
        let folder = tempfile::tempdir().unwrap();
        let mut results = fixture();
        results.cells[0].series[0].record("new", 1234.56789);
        results.save(folder.path()).unwrap();
        assert_eq!(Results::load(folder.path()).unwrap(), results);
        assert_eq!(results.cells[0].series[0].values("new"), [1234.57]);
    }

    #[test]
    fn additions_by_a_later_release_are_ignored() {
        let later = FIXTURE
            .replace("\"shown\"", "\"mascot\"")
            .replace("\"work\"", "\"colour\": [1], \"work\"");
        assert_eq!(Results::parse(later.as_bytes()).unwrap(), fixture());
    }

    #[test]
    fn a_newer_format_asks_for_a_newer_bsdpipe() {
        let complaint = complaint(r#"{"format": "bsdpipe-bench", "version": 2}"#);
        assert!(complaint.contains("version 2") && complaint.contains("use a newer one"));
    }

    #[test]
    fn other_files_are_told_from_damaged_ones() {
        for text in ["", "[]", "{}", "<svg/>"] {
            assert!(complaint(text).contains("not a results file"), "{text}");
        }
        for text in [
            &FIXTURE[..FIXTURE.len() / 2],
            &FIXTURE.replace("\"version\"", "\"v\""),
            &FIXTURE.replace("\"cells\"", "\"c\""),
            &FIXTURE.replacen("\"rate\": [", "\"rate\": [1, ", 1),
            &FIXTURE.replacen("\"rate\": [", "\"rate\": [-", 1),
        ] {
            assert!(complaint(text).contains("damaged"), "{text}");
        }
    }
}
