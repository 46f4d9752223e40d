// SPDX-License-Identifier: GPL-2.0

//! Sorts pipes into pipelines.
//!
//! Pipes that share a process are one pipeline. The exception is an end that several pipelines
//! share, such as a log or a jobserver: it starts a pipeline of its own, in which they are guests.

use std::collections::{BTreeMap, BTreeSet};

use crate::activity::Activity;
use crate::flow::Flow;
use crate::proc::Pid;
use crate::scan::SIDES;

#[derive(Default)]
pub struct Group<'a> {
    pub flows: Vec<&'a Flow<'a>>,
    /// The users that are not guests.
    pub members: BTreeSet<Pid>,
}

/// Disjoint sets of processes.
#[derive(Default)]
struct Sets(BTreeMap<Pid, Pid>);

/// In order of their first pipes.
pub fn groups<'a>(flows: &'a [Flow<'a>], activity: &Activity) -> Vec<Group<'a>> {
    let mut sets = Sets::default();
    for flow in flows.iter().filter(|flow| !flow.is_loop()) {
        if let [&[writer], &[reader]] = SIDES.map(|side| flow.users(side)) {
            sets.join(&[writer, reader]);
        }
    }
    let members = Vec::from_iter(flows.iter().map(|flow| members(flow, &mut sets)));
    members.iter().for_each(|members| sets.join(members));
    // Workers may be tied to their dispatcher only through files.
    let all = BTreeSet::from_iter(members.iter().flatten().copied());
    for &pid in &all {
        let pair = [pid, activity.dispatcher(pid).unwrap_or(pid)];
        if all.contains(&pair[1]) {
            sets.join(&pair);
        }
    }

    let (mut groups, mut indices) = (Vec::new(), BTreeMap::new());
    for (flow, members) in flows.iter().zip(members) {
        let index = match members.first() {
            Some(&pid) => *indices.entry(sets.root(pid)).or_insert(groups.len()),
            None => groups.len(),
        };
        if index == groups.len() {
            groups.push(Group::default());
        }
        groups[index].flows.push(flow);
        groups[index].members.extend(members);
    }
    groups
}

/// `chains` has the processes that plain pipes, of one writer and one reader, have joined.
fn members(flow: &Flow<'_>, chains: &mut Sets) -> Vec<Pid> {
    let mut members = Vec::new();
    for side in SIDES {
        let users = flow.users(side).iter();
        let (chained, lone): (Vec<Pid>, _) = users.partition(|pid| chains.0.contains_key(pid));
        members.extend(lone);
        if BTreeSet::from_iter(chained.iter().map(|&pid| chains.root(pid))).len() == 1 {
            members.extend(chained);
        }
    }
    members
}

impl Sets {
    fn root(&mut self, mut pid: Pid) -> Pid {
        loop {
            let parent = *self.0.entry(pid).or_insert(pid);
            if parent == pid {
                return pid;
            }
            // Halving the path keeps a long chain from costing its square.
            let grandparent = self.0[&parent];
            self.0.insert(pid, grandparent);
            pid = grandparent;
        }
    }

    fn join(&mut self, pids: &[Pid]) {
        for pair in pids.windows(2) {
            let (first, second) = (self.root(pair[0]), self.root(pair[1]));
            self.0.insert(second, first);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{EMPTY, FULL, Fixture};

    /// Each pipeline's stages, and its slow one.
    fn pipelines(fixture: Fixture) -> Vec<(Vec<u32>, Option<u32>)> {
        let pipelines = fixture.report().pipelines.into_iter();
        let pipelines = pipelines.map(|it| {
            let pids = it.stages.iter().map(|stage| stage.pid).collect();
            (pids, it.slowest.map(|slowest| slowest.stage.pid))
        });
        pipelines.collect()
    }

    #[test]
    fn a_shared_log_keeps_pipelines_apart_and_gets_no_verdict_of_theirs() {
        let fixture = Fixture::of(&[
            (&[1], &[2], FULL),
            (&[3], &[4], EMPTY),
            (&[2, 4], &[5], EMPTY),
        ]);
        let expected = [
            (vec![1, 2], Some(2)),
            (vec![3, 4], Some(3)),
            (vec![2, 4, 5], None),
        ];
        assert_eq!(pipelines(fixture), expected);
    }

    #[test]
    fn a_slow_log_is_blamed() {
        let fixture = Fixture::of(&[
            (&[1], &[2], FULL),
            (&[3], &[4], FULL),
            (&[2, 4], &[5], FULL),
        ]);
        // Only the log's first writer is seen waiting.
        assert_eq!(pipelines(fixture.wrote(4))[2], (vec![2, 4, 5], Some(5)));
    }

    #[test]
    fn branches_that_meet_again_and_lone_writers_are_one_pipeline() {
        let fixture = Fixture::of(&[
            (&[1], &[2], FULL),
            (&[1], &[3], EMPTY),
            (&[2, 3, 7], &[4], EMPTY),
        ]);
        assert_eq!(pipelines(fixture), [(vec![1, 2, 3, 4, 7], Some(2))]);
    }
}
