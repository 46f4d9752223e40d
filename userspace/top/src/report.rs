// SPDX-License-Identifier: GPL-2.0

//! The pipelines and their verdicts. These types are also the JSON output.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::activity::Activity;
use crate::blame::{Judge, Reason};
use crate::flow::Flow;
use crate::group::{self, Group};
use crate::pipe::Pipe;
use crate::proc::{Io, Pid};
use crate::scan::Kind;
use crate::workers;

/// What happened over some time.
#[derive(Serialize)]
pub struct Report {
    /// That time.
    pub seconds: f64,
    /// Those that moved data come first.
    pub pipelines: Vec<Pipeline>,
}

/// Processes that pipes join, in any shape.
#[derive(Clone, Serialize)]
pub struct Pipeline {
    /// Nothing moves, nothing is held up, and no stage is at work.
    pub idle: bool,
    /// `None` if the evidence points at no one stage.
    pub slowest: Option<Slowest>,
    /// In order of process id. The writer of a shared log is in the log's pipeline too.
    pub stages: Vec<Stage>,
    /// bsdpipes first, and the oldest first.
    pub pipes: Vec<Pipe>,
}

/// A verdict.
#[derive(Clone, Serialize)]
pub struct Slowest {
    /// The stage that the others wait for.
    #[serde(flatten)]
    pub stage: Stage,
    /// What it does meanwhile.
    pub reason: Reason,
}

/// A process, or like workers. Its name and command are untrusted text.
#[derive(Clone, Serialize)]
pub struct Stage {
    /// The lowest of `pids`, by which its pipes name it.
    pub pid: Pid,
    /// How many processes it was at once.
    pub workers: usize,
    /// All of them.
    pub pids: Vec<Pid>,
    /// As in `/proc/PID/comm`.
    pub name: String,
    /// Its arguments, joined with spaces.
    pub command: String,
    /// While it was watched; 1 is one CPU. `None` if it has only just begun.
    pub cpu_share: Option<f64>,
    /// Since it began.
    pub cpu_seconds: f64,
    /// The share of the time that it waited on its pipes.
    pub wait_share: Option<f64>,
    /// Since it began.
    #[serde(skip)]
    pub io: Io,
}

impl Report {
    pub(crate) fn of(activity: &Activity) -> Self {
        let activity = &workers::fold(activity);
        let flows = Vec::from_iter(activity.pipes.keys().map(|&key| Flow::new(key, activity)));
        let judge = Judge::new(activity, &flows);
        let mut groups = group::groups(&flows, activity);
        let is_chosen = |pid: Pid| activity.processes[&pid].process.is_chosen;
        // Not by rate, which would shuffle the live view at every report.
        groups.sort_by_cached_key(|group| {
            !group.flows.iter().any(|it| !it.is_loop() && it.has_moved())
        });
        let pipelines = groups
            .iter()
            .map(|group| Pipeline::new(group, activity, &judge));
        Self {
            seconds: activity.seconds,
            pipelines: pipelines
                .filter(|it| it.stages.iter().any(|stage| is_chosen(stage.pid)))
                .collect(),
        }
    }

    /// Leaves out Linux's pipes, and the stages that have no other. The verdicts still rest on them.
    pub(crate) fn keep_only_bsdpipes(&mut self) {
        self.pipelines.retain_mut(|pipeline| {
            let users = |pipes: &[Pipe]| BTreeSet::from_iter(pipes.iter().flat_map(Pipe::users));
            let before = users(&pipeline.pipes);
            pipeline.pipes.retain(|pipe| pipe.kind == Kind::Bsdpipe);
            let gone = &before - &users(&pipeline.pipes);
            pipeline.stages.retain(|it| !gone.contains(&it.pid));
            pipeline.slowest.take_if(|it| gone.contains(&it.stage.pid));
            !pipeline.pipes.is_empty()
        });
    }
}

impl Stage {
    /// A name or a command, after the number of workers if there are several.
    pub fn label(&self, name: &str) -> String {
        match self.workers {
            1 => escape::text(name),
            workers => format!("{workers}× {}", escape::text(name)),
        }
    }
}

impl Pipeline {
    fn new(group: &Group<'_>, activity: &Activity, judge: &Judge<'_>) -> Self {
        let stage = |pid| {
            let watched = &activity.processes[&pid];
            Stage {
                pid,
                workers: watched.workers,
                pids: watched.pids.clone(),
                name: watched.process.name.clone(),
                command: watched.process.command.clone(),
                cpu_share: watched.cpu_share(),
                cpu_seconds: watched.process.cpu_time.as_secs_f64(),
                wait_share: judge.wait_share(pid),
                io: watched.process.io,
            }
        };
        let pipes = Vec::from_iter(group.flows.iter().map(|flow| Pipe::new(flow)));
        let slowest = judge.slowest(group);
        // Brief workers may be the slow stage, though they are no pipe's users.
        let pids = pipes.iter().flat_map(Pipe::users);
        let pids = BTreeSet::from_iter(pids.chain(slowest.map(|it| it.0)));
        Self {
            idle: judge.is_idle(group),
            slowest: slowest.map(|(pid, reason)| Slowest {
                stage: stage(pid),
                reason,
            }),
            stages: pids.into_iter().map(stage).collect(),
            pipes,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::fixture::{EMPTY, FULL, Fixture, LINUX, SILENT};

    #[test]
    fn rates_and_shares_cover_only_the_interval() {
        let report = Fixture::of(&[(&[1], &[2], FULL)]).computed(2).report();
        let pipeline = &report.pipelines[0];
        let pipe = &pipeline.pipes[0];
        assert_eq!(
            (pipe.bytes_per_second, pipe.direct_share, pipe.bytes),
            (Some(2e6), Some(0.25), Some(4_016_000))
        );
        assert_eq!(
            [pipe.writer_wait_share, pipe.reader_wait_share, pipe.fill],
            [0.9, 0.0, 1.0].map(Some)
        );
        assert_eq!(pipeline.stages[0].wait_share, Some(0.9));
        assert_eq!(pipeline.stages[1].cpu_share, Some(1.5));
    }

    #[test]
    fn pipes_that_share_a_process_are_one_pipeline_and_idle_ones_come_last() {
        let report = Fixture::of(&[
            (&[7], &[8], SILENT),
            (&[3], &[4], EMPTY),
            (&[1], &[2], FULL),
            (&[2], &[3], LINUX),
        ])
        .report();
        let pids = |at: usize| Vec::from_iter(report.pipelines[at].stages.iter().map(|it| it.pid));
        assert_eq!(report.pipelines.len(), 2);
        assert_eq!((pids(0), pids(1)), (vec![1, 2, 3, 4], vec![7, 8]));
    }

    #[test]
    fn what_linux_does_not_tell_is_null() {
        let report = Fixture::of(&[(&[1], &[], LINUX)]).report();
        let expected = json!({
            "kind": "linux", "id": null, "inode": 0, "path": null, "writers": [1], "readers": [],
            "has_writer": true, "has_reader": null, "bytes": null, "bytes_per_second": 2e6, "estimated": true,
            "queued": null, "capacity": null, "fill": null, "direct_share": null,
            "writer_wait_share": 0.9, "reader_wait_share": null, "idle_seconds": null,
        });
        assert_eq!(json!(report.pipelines[0].pipes[0]), expected);
    }

    #[test]
    fn without_linuxs_pipes_no_stage_is_left_dangling() {
        let mut report =
            Fixture::of(&[(&[1], &[2], FULL), (&[2], &[3], LINUX), (&[4], &[5], LINUX)]).report();
        report.keep_only_bsdpipes();
        let [pipeline] = &report.pipelines[..] else {
            panic!("not one pipeline")
        };
        assert_eq!((pipeline.pipes.len(), pipeline.stages.len()), (1, 2));
        assert!(pipeline.slowest.is_none());
    }
}
