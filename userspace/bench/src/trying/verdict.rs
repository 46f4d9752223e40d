// SPDX-License-Identifier: GPL-2.0

//! What the runs show.

use bsdpipe_harness::stats::Estimate;
use itertools::Itertools;
use serde::Serialize;

use super::job::Run;
use super::{BULK, DEFAULT, LINUX};

/// A gain's whole interval must be above this. A smaller one is not worth a change, or is chance.
const LEAST_GAIN: f64 = 1.02;

/// Takes one figure from a run.
pub type Figure = fn(&Run) -> f64;
pub const TIME: Figure = |run| run.elapsed.as_secs_f64();
pub const CPU: Figure = |run| run.usage.cpu().as_secs_f64();

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The output or the status depends on the kind of pipe.
    Differs,
    /// Only Linux's pipes were tried.
    Bound,
    /// The job had bsdpipes even when it was given Linux's.
    OwnBsdpipes,
    NoBsdpipes,
    TooFewRuns,
    NoDifference,
    Linux,
    Default,
    Bulk,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Same,
    /// Between runs on Linux's pipes, so nothing can be told.
    Varies,
    Differs,
}

/// Each round has one run on each kind of pipe that is tried.
pub struct Rounds {
    all: Vec<Vec<Run>>,
    warmup: usize,
}

impl Rounds {
    pub fn new(warmup: usize) -> Self {
        let all = Vec::new();
        Self { all, warmup }
    }

    pub fn push(&mut self, round: Vec<Run>) {
        self.all.push(round);
    }

    pub fn kinds(&self) -> usize {
        self.all.first().map_or(0, Vec::len)
    }

    /// A kind's runs, those of the warm-up included.
    pub fn runs(&self, kind: usize) -> impl Iterator<Item = &Run> {
        self.all.iter().filter_map(move |round| round.get(kind))
    }

    pub fn timed(&self, kind: usize, figure: impl Fn(&Run) -> f64) -> Vec<f64> {
        self.runs(kind).skip(self.warmup).map(figure).collect()
    }

    pub fn ratio(&self, kind: usize, over: usize, figure: Figure) -> Option<Estimate> {
        Estimate::of_ratios(&self.timed(kind, figure), &self.timed(over, figure))
    }

    pub fn output(&self) -> Agreement {
        self.agreement(|run| run.output)
    }

    pub fn status(&self) -> Agreement {
        self.agreement(|run| run.status)
    }

    /// Whether every run on this kind is known to have had such pipes.
    pub fn is_proven(&self, kind: usize) -> bool {
        self.runs(kind).all(|Run { proof, .. }| match kind {
            LINUX => !proof.has_bsdpipes(),
            // Pipes that left no record are of no known kind.
            BULK if proof.pipes > 0 => proof.bulk_pipes > 0,
            _ => proof.has_bsdpipes(),
        })
    }

    pub fn verdict(&self) -> Verdict {
        let proven = Vec::from_iter([DEFAULT, BULK].into_iter().filter(|&it| self.is_proven(it)));
        let gaining = proven.iter().filter(|&&kind| self.is_better(kind, LINUX));
        let speed = self.ratio(LINUX, LINUX, TIME);
        match gaining.collect_vec()[..] {
            _ if [self.output(), self.status()].contains(&Agreement::Differs) => Verdict::Differs,
            _ if speed.is_none() => Verdict::TooFewRuns,
            _ if self.kinds() == 1 => Verdict::Bound,
            _ if !self.is_proven(LINUX) => Verdict::OwnBsdpipes,
            _ if proven.is_empty() => Verdict::NoBsdpipes,
            _ if speed.is_some_and(|speed| speed.interval.is_none()) => Verdict::TooFewRuns,
            [&BULK] => Verdict::Bulk,
            // Bulk pipes delay output and take more memory, so they must beat the default too.
            [_, _] if self.is_better(BULK, DEFAULT) => Verdict::Bulk,
            [_, ..] => Verdict::Default,
            [] if proven.iter().any(|&kind| self.is_better(LINUX, kind)) => Verdict::Linux,
            [] => Verdict::NoDifference,
        }
    }

    /// Whether `kind` takes less of the figure than `other` does, beyond noise.
    pub fn saves(&self, kind: usize, other: usize, figure: Figure) -> bool {
        let gain = self.ratio(other, kind, figure);
        gain.is_some_and(|gain| gain.is_above(LEAST_GAIN))
    }

    /// The elapsed time decides, and where that does not differ, the CPU time.
    fn is_better(&self, kind: usize, other: usize) -> bool {
        self.saves(kind, other, TIME)
            || self.saves(kind, other, CPU) && !self.saves(other, kind, TIME)
    }

    fn agreement<T: PartialEq>(&self, result: impl Fn(&Run) -> T) -> Agreement {
        if !self.runs(LINUX).map(&result).all_equal() {
            Agreement::Varies
        } else if self.all.iter().flatten().map(result).all_equal() {
            Agreement::Same
        } else {
            Agreement::Differs
        }
    }
}

#[cfg(test)]
pub mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;
    use std::time::Duration;

    use super::*;

    /// One round of warm-up and six more, in which the kinds take these milliseconds.
    pub fn rounds(time: [u64; 3], cpu: [u64; 3]) -> Rounds {
        let run = |kind: usize| {
            let mut run = Run::default();
            [run.elapsed, run.usage.user] = [time[kind], cpu[kind]].map(Duration::from_millis);
            (run.proof.pipes, run.proof.bulk_pipes) =
                ((kind != LINUX).into(), (kind == BULK).into());
            run
        };
        let all = vec![[LINUX, DEFAULT, BULK].map(run).to_vec(); 7];
        Rounds { all, warmup: 1 }
    }

    /// The verdict on a job that gains most from bulk pipes, after a change to its runs.
    fn after(change: impl Fn(&mut Vec<Vec<Run>>)) -> Verdict {
        let mut rounds = rounds([100, 80, 50], [100; 3]);
        change(&mut rounds.all);
        rounds.verdict()
    }

    #[test]
    fn time_decides_and_then_cpu_time() {
        for (time, cpu, verdict) in [
            ([100, 80, 50], [100, 100, 200], Verdict::Bulk),
            ([100, 120, 80], [100; 3], Verdict::Bulk),
            ([100, 80, 79], [100; 3], Verdict::Default),
            ([100; 3], [100, 80, 80], Verdict::Default),
            ([100, 120, 100], [100, 50, 100], Verdict::Linux),
            ([100, 99, 101], [100; 3], Verdict::NoDifference),
        ] {
            assert_eq!(rounds(time, cpu).verdict(), verdict, "{time:?} {cpu:?}");
        }
    }

    #[test]
    fn noise_is_no_difference_and_the_warm_up_is_not_timed() {
        let slow = |round: usize| {
            move |all: &mut Vec<Vec<Run>>| all[round][LINUX].elapsed = Duration::from_millis(1)
        };
        assert_eq!(after(slow(0)), Verdict::Bulk);
        assert_eq!(after(slow(3)), Verdict::NoDifference);
        assert_eq!(after(|all| all.truncate(6)), Verdict::TooFewRuns);
        assert_eq!(after(Vec::clear), Verdict::TooFewRuns);
    }

    #[test]
    fn one_other_result_counts_unless_linux_varies_too() {
        assert_eq!(after(|all| all[0][BULK].output.hash = 1), Verdict::Differs);
        assert_eq!(after(|all| all[2][LINUX].output.hash = 1), Verdict::Bulk);
        let varies_and_fails = |all: &mut Vec<Vec<Run>>| {
            all[2][LINUX].output.hash = 1;
            all[4][DEFAULT].status = ExitStatus::from_raw(1 << 8);
        };
        assert_eq!(after(varies_and_fails), Verdict::Differs);
    }

    #[test]
    fn a_kind_that_one_run_did_not_have_is_never_advised() {
        assert_eq!(
            after(|all| all[5][BULK].proof.bulk_pipes = 0),
            Verdict::Default
        );
        assert_eq!(
            after(|all| all[5][LINUX].proof.pipes = 1),
            Verdict::OwnBsdpipes
        );
        let none = |all: &mut Vec<Vec<Run>>| all[5].iter_mut().for_each(|run| run.proof.pipes = 0);
        assert_eq!(after(none), Verdict::NoBsdpipes);
    }
}
