// SPDX-License-Identifier: GPL-2.0

//! What the report says. These structures are its JSON.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use bsdpipe::Counters;
use itertools::Itertools;
use serde::Serialize;

use super::cause::Cause;
use super::ledger::{HolderId, Ledger, Pipe, Side};
use super::process::Calls;
use crate::run::kind::Way;

/// The size of stdio's buffer on a pipe. Calls that average no more than this are small.
const SMALL_CALL: u64 = 4096;
/// Fewer calls than this cost too little to mention.
const MANY_CALLS: u64 = 1000;

#[derive(Serialize)]
pub struct Summary {
    pub seconds: f64,
    pub way: Way,
    /// Why `--fallback` acted.
    pub launcher_error: Option<String>,
    /// Those that carried the most come first.
    pub pipes: Vec<PipeGroup>,
    /// How many of them were bulk pipes.
    pub bulk_pipes: usize,
    /// The job had too many pipes and processes, and the later ones are left out.
    pub truncated: bool,
    pub hidden_pipes: usize,
    pub inherited_bsdpipes: usize,
    pub inherited_linux_pipes: usize,
    pub fallbacks: Vec<Fallback>,
    /// Those that used the most CPU come first.
    pub pipelines: Vec<Pipeline>,
    pub hints: Vec<Hint>,
}

/// The pipes of one kind between programs of the same names.
#[derive(Serialize)]
pub struct PipeGroup {
    #[serde(flatten)]
    pub ends: Ends,
    pub count: usize,
    /// `None` for Linux's pipes, which count nothing.
    pub bytes: Option<Bytes>,
}

#[derive(Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Ends {
    pub kind: &'static str,
    pub writers: Vec<String>,
    pub readers: Vec<String>,
    pub path: Option<String>,
}

/// What was delivered. The three paths add up to the total.
#[derive(Serialize)]
pub struct Bytes {
    pub total: u64,
    pub ring: u64,
    pub direct: u64,
    pub pages: u64,
    /// If not, a pipe was last seen while it could still deliver, and these are lower bounds.
    pub exact: bool,
}

#[derive(Serialize)]
pub struct Fallback {
    pub cause: Cause,
    pub program: String,
    pub count: usize,
    pub explanation: &'static str,
}

#[derive(Serialize)]
pub struct Pipeline {
    pub stages: Vec<bsdpipe_top::Stage>,
    pub slowest: Option<bsdpipe_top::Slowest>,
    /// Both sides of one of its pipes waited in turn, and that was not a bulk pipe.
    pub needs_bulk: bool,
}

/// A program that moves its data in small calls.
#[derive(Serialize)]
pub struct Hint {
    pub program: String,
    /// `read` or `write`.
    pub call: &'static str,
    pub calls: u64,
    pub mean_bytes: u64,
}

impl Summary {
    pub fn new(
        ledger: &Ledger,
        sampled: bsdpipe_top::Report,
        seconds: f64,
        launcher_error: Option<String>,
    ) -> Self {
        let inherited_bsdpipes = ledger
            .inherited
            .values()
            .filter(|&&is_ours| is_ours)
            .count();
        let counters = ledger.pipes.values().filter_map(|pipe| pipe.counters);
        Self {
            seconds,
            way: ledger.way,
            launcher_error,
            pipes: groups(ledger),
            bulk_pipes: counters.filter(|counters| counters.bulk != 0).count(),
            truncated: ledger.is_truncated,
            hidden_pipes: ledger.hidden,
            inherited_bsdpipes,
            inherited_linux_pipes: ledger.inherited.len() - inherited_bsdpipes,
            fallbacks: fallbacks(ledger),
            pipelines: pipelines(sampled),
            hints: hints(ledger),
        }
    }
}

fn groups(ledger: &Ledger) -> Vec<PipeGroup> {
    let names = |side: &Side| {
        let names = side.users().iter().map(|id| &ledger.holders[id].name);
        names.sorted().dedup().cloned().collect()
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for pipe in ledger.pipes.values() {
        let ends = Ends {
            kind: pipe.counters.map_or("linux", |_| "bsdpipe"),
            writers: names(&pipe.writers),
            readers: names(&pipe.readers),
            path: pipe.path.clone(),
        };
        groups.entry(ends).or_default().push(pipe.counters);
    }
    let groups = groups.into_iter().map(|(ends, counters)| PipeGroup {
        ends,
        count: counters.len(),
        bytes: counters
            .into_iter()
            .collect::<Option<Vec<_>>>()
            .as_deref()
            .map(Bytes::of),
    });
    groups
        .sorted_by_key(|group| Reverse(group.bytes.as_ref().map(|bytes| bytes.total)))
        .collect()
}

impl Bytes {
    fn of(pipes: &[Counters]) -> Self {
        let sum = |count: fn(&Counters) -> u64| pipes.iter().map(count).sum();
        let is_finished =
            |pipe: &Counters| pipe.readers == 0 || (pipe.writers == 0 && pipe.queued == 0);
        Self {
            total: sum(Counters::delivered_bytes),
            ring: sum(|pipe| pipe.ring_bytes.saturating_sub(pipe.page_bytes)),
            direct: sum(|pipe| pipe.direct_bytes),
            pages: sum(|pipe| pipe.page_bytes.min(pipe.ring_bytes)),
            exact: pipes.iter().all(is_finished),
        }
    }
}

fn fallbacks(ledger: &Ledger) -> Vec<Fallback> {
    let causes = ledger
        .pipes
        .values()
        .filter_map(|pipe| pipe.fallback.as_ref());
    let counted = causes.sorted().dedup_with_count();
    counted
        .map(|(count, (cause, program))| Fallback {
            cause: *cause,
            program: program.clone(),
            count,
            explanation: cause.explain(),
        })
        .collect()
}

fn pipelines(sampled: bsdpipe_top::Report) -> Vec<Pipeline> {
    let cpu = |pipeline: &Pipeline| {
        pipeline
            .stages
            .iter()
            .map(|stage| stage.cpu_seconds)
            .sum::<f64>()
    };
    // One stage alone holds only an inherited pipe, or a pipe to itself.
    let pipelines = sampled
        .pipelines
        .into_iter()
        .filter(|pipeline| pipeline.stages.len() > 1);
    pipelines
        .map(|pipeline| Pipeline {
            needs_bulk: pipeline.pipes.iter().any(bsdpipe_top::Pipe::is_too_small),
            stages: pipeline.stages,
            slowest: pipeline.slowest,
        })
        .sorted_by(|a, b| cpu(b).total_cmp(&cpu(a)))
        .collect()
}

/// The kernel counts a process's calls on all files together, so they are laid to its pipes only if
/// those carried at least half of the bytes.
fn hints(ledger: &Ledger) -> Vec<Hint> {
    let calls = |id: &HolderId, writes: bool| ledger.holders[id].calls[usize::from(writes)];
    // Reads are small too if that is all there is to read, which is the writer's doing.
    let keeps_up = |reader: &HolderId, pipe: &Pipe| {
        let mut writers = pipe.writers.users().iter();
        writers.any(|writer| calls(writer, true).count >= calls(reader, false).count / 2)
    };
    let mut carried = HashMap::<(HolderId, bool), u64>::new();
    for pipe in ledger.pipes.values() {
        let bytes = pipe
            .counters
            .map_or(0, |counters| counters.delivered_bytes());
        let writers = pipe.writers.users().iter().map(|&id| (id, true));
        let readers = pipe.readers.users().iter().filter(|id| !keeps_up(id, pipe));
        for user in writers.chain(readers.map(|&id| (id, false))) {
            *carried.entry(user).or_default() += bytes;
        }
    }

    let mut totals = BTreeMap::<_, Calls>::new();
    for ((id, writes), piped) in carried {
        let Calls { count, bytes } = calls(&id, writes);
        if count >= MANY_CALLS && bytes / count <= SMALL_CALL && piped >= bytes / 2 {
            let total = totals
                .entry((&ledger.holders[&id].name, writes))
                .or_default();
            total.count += count;
            total.bytes += bytes;
        }
    }
    let hints = totals.into_iter().map(|((name, writes), total)| Hint {
        program: name.clone(),
        call: if writes { "write" } else { "read" },
        calls: total.count,
        mean_bytes: (total.bytes + total.count / 2) / total.count,
    });
    hints.sorted_by_key(|hint| Reverse(hint.calls)).collect()
}
