// SPDX-License-Identifier: GPL-2.0

//! What happened between two snapshots. These types are also the JSON output.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::scan::{Pid, Sample, Snapshot};
use crate::{blame, holders};

#[derive(Serialize)]
pub struct Report {
    pub seconds: f64,
    /// Those that moved data come first.
    pub pipelines: Vec<Pipeline>,
}

/// Processes that pipes join, in any shape.
#[derive(Serialize)]
pub struct Pipeline {
    pub slowest: Option<Stage>,
    /// In order of process id.
    pub stages: Vec<Stage>,
    pub pipes: Vec<Pipe>,
}

#[derive(Clone, Serialize)]
pub struct Stage {
    pub pid: Pid,
    pub name: String,
    pub command: String,
}

/// Shares run from 0 to 1.
#[derive(Serialize)]
pub struct Pipe {
    pub id: u64,
    pub writers: Vec<Pid>,
    pub readers: Vec<Pid>,
    /// True also if the writer is a process that this user cannot see.
    pub has_writer: bool,
    pub has_reader: bool,
    pub bytes_per_second: f64,
    pub queued: u64,
    pub capacity: u64,
    pub fill: f64,
    /// `None` if nothing moved.
    pub direct_share: Option<f64>,
    pub writer_wait_share: f64,
    pub reader_wait_share: f64,
    pub idle_seconds: f64,
}

impl Report {
    pub fn between(before: &Snapshot, after: &Snapshot) -> Self {
        let pipes = after
            .pipes
            .values()
            .map(|sample| Pipe::new(sample, before, after));
        let groups = connected_groups(pipes.collect());
        let mut pipelines: Vec<_> = groups.map(|pipes| Pipeline::new(pipes, after)).collect();
        // Not by rate, which would shuffle the live view at every report.
        pipelines.sort_by_key(|line| line.pipes.iter().all(|pipe| pipe.bytes_per_second == 0.0));
        Self {
            seconds: (after.started - before.started).as_secs_f64(),
            pipelines,
        }
    }
}

impl Pipeline {
    fn new(pipes: Vec<Pipe>, snapshot: &Snapshot) -> Self {
        let stage = |pid| {
            let process = &snapshot.processes[&pid];
            Stage {
                pid,
                name: process.name.clone(),
                command: process.command.clone(),
            }
        };
        let pids: BTreeSet<_> = pipes.iter().flat_map(Pipe::users).collect();
        let stages = pids.into_iter().map(stage).collect();
        Self {
            slowest: blame::slowest(&pipes).map(stage),
            stages,
            pipes,
        }
    }
}

impl Pipe {
    fn new(sample: &Sample, before: &Snapshot, after: &Snapshot) -> Self {
        let now = sample.counters;
        // A pipe that is new has done all of its work within the interval.
        let (then, since) = match before.pipes.get(&now.id) {
            Some(earlier) => (earlier.counters, earlier.taken),
            None => (Default::default(), before.started),
        };
        let seconds = (sample.taken - since).as_secs_f64();
        let moved = now.delivered_bytes().saturating_sub(then.delivered_bytes()) as f64;
        let direct = now.direct_bytes.saturating_sub(then.direct_bytes) as f64;
        // Several sleepers, or a grown ring, can take a share past 1.
        let share = |part: f64, whole: f64| (part / whole).min(1.0);
        let waited = |now: u64, then| share(now.saturating_sub(then) as f64 / 1e3, seconds);
        let [writers, readers] = holders::users(sample, before, after);
        Self {
            id: now.id,
            writers,
            readers,
            has_writer: now.writers > 0,
            has_reader: now.readers > 0,
            bytes_per_second: moved / seconds,
            queued: now.queued,
            capacity: now.capacity,
            fill: share(now.queued as f64, now.capacity as f64),
            direct_share: (moved > 0.0).then(|| share(direct, moved)),
            writer_wait_share: waited(now.write_wait_ms, then.write_wait_ms),
            reader_wait_share: waited(now.read_wait_ms, then.read_wait_ms),
            idle_seconds: now.idle_ms as f64 / 1e3,
        }
    }

    fn users(&self) -> impl Iterator<Item = Pid> {
        self.writers.iter().chain(&self.readers).copied()
    }
}

/// Groups the pipes that share a process, the group with the oldest pipe first.
fn connected_groups(pipes: Vec<Pipe>) -> impl Iterator<Item = Vec<Pipe>> {
    let mut unvisited: BTreeMap<Pid, Vec<usize>> = BTreeMap::new();
    for (index, pipe) in pipes.iter().enumerate() {
        pipe.users()
            .for_each(|pid| unvisited.entry(pid).or_default().push(index));
    }
    let mut ungrouped: Vec<_> = pipes.into_iter().map(Some).collect();
    (0..ungrouped.len()).filter_map(move |first| {
        let (mut group, mut pending) = (Vec::new(), vec![first]);
        while let Some(index) = pending.pop() {
            let Some(pipe) = ungrouped[index].take() else {
                continue;
            };
            pending.extend(
                pipe.users()
                    .filter_map(|pid| unvisited.remove(&pid))
                    .flatten(),
            );
            group.push(pipe);
        }
        group.sort_by_key(|pipe| pipe.id);
        (!group.is_empty()).then_some(group)
    })
}

#[cfg(test)]
mod tests {
    use crate::fixture::{EMPTY, FULL, SILENT, Scene};

    #[test]
    fn figures_cover_only_the_interval() {
        let report = Scene::default().pipe(&[1], &[2], FULL).report();
        let pipe = &report.pipelines[0].pipes[0];
        assert_eq!(
            (pipe.bytes_per_second, pipe.direct_share),
            (2e6, Some(0.25))
        );
        assert_eq!(
            (pipe.writer_wait_share, pipe.reader_wait_share, pipe.fill),
            (0.9, 0.0, 1.0)
        );
    }

    #[test]
    fn pipes_that_share_a_process_are_one_pipeline_and_idle_ones_come_last() {
        let scene = Scene::default()
            .pipe(&[7], &[8], SILENT)
            .pipe(&[3], &[4], EMPTY);
        let report = scene.pipe(&[1], &[2], FULL).pipe(&[2], &[3], FULL).report();
        let pids = |index: usize| -> Vec<_> {
            report.pipelines[index]
                .stages
                .iter()
                .map(|stage| stage.pid)
                .collect()
        };
        assert_eq!(report.pipelines.len(), 2);
        assert_eq!((pids(0), pids(1)), (vec![1, 2, 3, 4], vec![7, 8]));
    }
}
