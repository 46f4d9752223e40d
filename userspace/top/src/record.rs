// SPDX-License-Identifier: GPL-2.0

//! When to sample and when to scan. The caller does the sleeping.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{io, mem, process};

use crate::activity::Activity;
use crate::blame::MIN_SAMPLES;
use crate::proc::{self, Pid};
use crate::report::Report;
use crate::sample::Sampler;
use crate::scan::{self, PipeKey, Scope, Snapshot};

const SAMPLES_PER_INTERVAL: u32 = 40;
/// With fewer, the shares are too rough, so the interval lasts up to this many times as long.
const ENOUGH_SAMPLES: u32 = 12;
const MAX_STRETCH: u32 = 3;
const SHORTEST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A job that has just begun changes quickly, so its scans start close together.
const SHORTEST_SCAN_PERIOD: Duration = Duration::from_millis(20);
const LONGEST_SCAN_PERIOD: Duration = Duration::from_millis(250);
/// A sample or a scan is followed by a pause this many times as long as the CPU time that it took.
const REST: u32 = 9;

/// Watches a process and its descendants, through `/proc` alone.
///
/// A process or a pipe that lives between two scans is missed, and a pipe's totals are those of
/// the last scan that saw it.
pub struct Recorder {
    scope: Scope,
    interval: Duration,
    inherited: BTreeSet<PipeKey>,
    snapshot: Snapshot,
    sampler: Sampler,
    /// Since `since`.
    activity: Activity,
    samples: u32,
    since: Instant,
    began: Instant,
    sample_due: Instant,
    scan_due: Instant,
}

impl Recorder {
    /// Starts to watch the descendants of this process.
    pub fn of_descendants() -> io::Result<Self> {
        Self::with_scope(Scope::Tree(process::id()), Duration::from_secs(1))
    }

    pub(crate) fn with_scope(scope: Scope, interval: Duration) -> io::Result<Self> {
        let began = Instant::now();
        let inherited = scan::own_ends().filter(|end| !end.closes_on_exec);
        Ok(Self {
            scope,
            interval,
            inherited: inherited.map(|end| end.pipe).collect(),
            snapshot: Snapshot::take(scope, &Snapshot::empty(began))?,
            sampler: Sampler::default(),
            activity: Activity::default(),
            samples: 0,
            since: began,
            began,
            sample_due: began,
            scan_due: began,
        })
    }

    /// Does what is due, and says how long to wait before the next call.
    pub fn step(&mut self) -> io::Result<Duration> {
        let age = self.began.elapsed();
        if matches!(self.scope, Scope::Tree(_)) && Instant::now() >= self.scan_due {
            let start = own_cpu_time();
            self.scan()?;
            let period = (age / 4).clamp(SHORTEST_SCAN_PERIOD, LONGEST_SCAN_PERIOD);
            self.scan_due = Instant::now() + period.max((own_cpu_time() - start) * REST);
        }
        if Instant::now() >= self.sample_due {
            let start = own_cpu_time();
            self.sampler.sample(&self.snapshot);
            self.samples += 1;
            let usual = (self.interval / SAMPLES_PER_INTERVAL).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            let rest = ((own_cpu_time() - start) * REST).min(self.interval / (3 * MIN_SAMPLES));
            // At a fixed pace, samples could fall in step with a stage.
            self.sample_due = Instant::now() + usual.max(rest).mul_f64(0.5 + fastrand::f64());
        }
        Ok(self.sample_due.saturating_duration_since(Instant::now()))
    }

    /// On all the time up to the last scan.
    pub fn report(&self) -> Report {
        Report::of(&self.activity)
    }

    /// The pipes that this process had at the start, for its children to inherit.
    pub fn inherited(&self) -> &BTreeSet<PipeKey> {
        &self.inherited
    }

    /// From the last scan: a pipe that was not inherited, whether it is a FIFO, a holder and its parent.
    pub fn holders_of_linux_pipes(&self) -> impl Iterator<Item = (PipeKey, bool, Pid, Pid)> {
        let processes = self.snapshot.processes.iter();
        let ends = processes
            .flat_map(|(&pid, it)| it.ends.iter().map(move |end| (end.pipe, pid, it.parent)));
        ends.filter_map(|(key, pid, parent)| {
            let pipe = self.snapshot.pipes.get(&key)?;
            let is_wanted = pipe.counters.is_none() && !self.inherited.contains(&key);
            is_wanted.then_some((key, pipe.path.is_some(), pid, parent))
        })
    }

    /// Until the interval is over. It lasts longer if the machine is too slow to sample it.
    pub(crate) fn time_left(&self) -> Duration {
        if self.samples < MIN_SAMPLES {
            return self.interval;
        }
        let stretch = if self.samples < ENOUGH_SAMPLES {
            MAX_STRETCH
        } else {
            1
        };
        (self.interval * stretch).saturating_sub(self.since.elapsed())
    }

    /// Ends the interval and starts the next, which includes the time of this scan.
    pub(crate) fn take_interval(&mut self) -> io::Result<Activity> {
        self.scan()?;
        (self.since, self.samples) = (self.snapshot.started, 0);
        Ok(mem::take(&mut self.activity))
    }

    /// Looks at every process now.
    pub fn scan(&mut self) -> io::Result<()> {
        let snapshot = Snapshot::take(self.scope, &self.snapshot)?;
        let tally = self.sampler.take_tally(&snapshot);
        self.activity
            .extend(Activity::between(&self.snapshot, &snapshot, &tally));
        self.snapshot = snapshot;
        Ok(())
    }
}

fn own_cpu_time() -> Duration {
    proc::cpu_time(process::id()).unwrap_or_default()
}
