// SPDX-License-Identifier: GPL-2.0

//! The job's pipes, added up by the names of the programs that used them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bsdpipe_top::{Kind, Pid, Pipe, Stage};
use itertools::Itertools;

use super::records::{self, Records};

/// Any program reads less than this as it starts, so it says nothing about a pipe.
const MANY_BYTES: u64 = 64 << 10;
/// The size of stdio's buffer on a pipe. Calls that average no more than this are small.
const SMALL_CALL: u64 = 4096;
/// Fewer calls than this cost too little to mention.
const MANY_CALLS: u64 = 1000;

pub type Stages<'a> = BTreeMap<Pid, &'a Stage>;
/// The kind, the names of the writers and of the readers, and a FIFO's path.
pub type Ends = (Kind, [BTreeSet<String>; 2], Option<String>);

#[derive(Default)]
pub struct Totals {
    pub count: usize,
    pub bulk: usize,
    /// All that was delivered, and how: through the ring, direct, and as pages.
    pub bytes: [u64; 4],
    /// A pipe was last seen while it could still deliver.
    pub is_partial: bool,
}

/// Those that carried the most come first. A pipe's record replaces its samples.
pub fn totals(pipes: &[&Pipe], stages: &Stages<'_>, records: &Records) -> Vec<(Ends, Totals)> {
    let mut groups = BTreeMap::<Ends, Totals>::new();
    let mut add = |ends, [ring, direct, pages]: [u64; 3], is_bulk, is_partial| {
        let sum = groups.entry(ends).or_default();
        let pages = pages.min(ring);
        let bytes = [ring + direct, ring - pages, direct, pages];
        sum.bytes = [0, 1, 2, 3].map(|at| sum.bytes[at] + bytes[at]);
        sum.count += 1;
        sum.bulk += usize::from(is_bulk);
        sum.is_partial |= is_partial;
    };
    let mut closed = BTreeMap::new();
    for pipe in pipes {
        if pipe.id.is_some_and(|id| records.closed.contains_key(&id)) {
            closed.insert(pipe.id, pipe);
            continue;
        }
        let names = |pids: &[Pid]| pids.iter().map(|pid| stages[pid].name.clone()).collect();
        let ends = (pipe.kind, pipe.sides().map(names), pipe.path.clone());
        let it = pipe.counters.unwrap_or_default();
        let bytes = [it.ring_bytes, it.direct_bytes, it.page_bytes];
        let is_partial = it.readers > 0 && (it.writers > 0 || it.queued > 0);
        add(ends, bytes, it.bulk != 0, is_partial);
    }
    for it in records.closed.values() {
        // It names one user of each side. Another counts only if its own traffic fits the pipe's.
        let (pipe, total) = (closed.get(&Some(it.id)), it.ring_bytes + it.direct_bytes);
        let fitting = MANY_BYTES.max(total / 10)..=total + total / 2;
        let names = [(0, &it.writer), (1, &it.reader)].map(|(side, user)| {
            let others = pipe.iter().flat_map(|pipe| pipe.sides()[side]);
            let others = others.filter(|pid| fitting.contains(&stages[pid].io.bytes[side]));
            let others = others.map(|pid| stages[pid].name.clone());
            others.chain(records::name(user)).collect()
        });
        let ends = (Kind::Bsdpipe, names, pipe.and_then(|it| it.path.clone()));
        let bytes = [it.ring_bytes, it.direct_bytes, it.page_bytes];
        let is_bulk = it.flags & bsdpipe_sys::BSDPIPE_BULK != 0;
        add(ends, bytes, is_bulk, false);
    }
    let groups = groups.into_iter();
    groups.sorted_by_key(|it| Reverse(it.1.bytes[0])).collect()
}

/// The calls and bytes of each program and side that moves its data in small calls. The kernel
/// counts a process's calls on all files together, so its pipes must have carried half of the bytes.
pub fn small_calls(pipes: &[&Pipe], stages: &Stages<'_>) -> BTreeMap<(String, usize), [u64; 2]> {
    let mut carried = BTreeMap::<_, u64>::new();
    for pipe in pipes {
        let writes = pipe.writers.iter().map(|pid| stages[pid].io.calls[0]).max();
        for side in [0, 1] {
            // Reads are small too if that is all there is to read, which is the writer's doing.
            let is_its_doing = |pid: &&Pid| side == 0 || writes < Some(stages[pid].io.calls[1] / 2);
            for pid in pipe.sides()[side].iter().filter(is_its_doing) {
                *carried.entry((pid, side)).or_default() += pipe.bytes.unwrap_or(0);
            }
        }
    }
    let mut sums = BTreeMap::<_, [u64; 2]>::new();
    for ((pid, side), piped) in carried {
        let (calls, bytes) = (stages[pid].io.calls[side], stages[pid].io.bytes[side]);
        if calls >= MANY_CALLS && bytes / calls <= SMALL_CALL && piped >= bytes / 2 {
            let sum = sums.entry((stages[pid].name.clone(), side)).or_default();
            *sum = [sum[0] + calls, sum[1] + bytes];
        }
    }
    sums
}
