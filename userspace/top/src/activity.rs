// SPDX-License-Identifier: GPL-2.0

//! The evidence: what processes and pipes did over some time. Stretches of it add up.

use std::collections::BTreeMap;

use crate::holders::{self, Claim};
use crate::proc::Pid;
use crate::process::ProcessActivity;
use crate::sample::{Fills, Tally};
use crate::scan::{self, PipeKey, PipeState, Snapshot};

/// Past this many processes and pipes that have gone, the shortest-lived are forgotten.
const MAX_GONE: usize = 4096;

#[derive(Clone, Default)]
pub struct Activity {
    pub seconds: f64,
    pub processes: BTreeMap<Pid, ProcessActivity>,
    pub pipes: BTreeMap<PipeKey, PipeActivity>,
}

#[derive(Clone)]
pub struct PipeActivity {
    /// As it was last seen.
    pub state: PipeState,
    pub seconds: f64,
    /// These three are from the module's counters, and 0 for Linux's pipe.
    pub bytes: u64,
    pub direct_bytes: u64,
    pub seconds_asleep: [f64; 2],
    pub fills: Fills,
    /// The holders of each side.
    pub claims: [BTreeMap<Pid, Claim>; 2],
}

impl Activity {
    pub fn between(before: &Snapshot, after: &Snapshot, tally: &Tally) -> Self {
        let pipe = |(&key, state)| (key, PipeActivity::new(key, state, before, tally));
        let mut activity = Self {
            seconds: (after.started - before.started).as_secs_f64(),
            processes: BTreeMap::new(),
            pipes: after.pipes.iter().map(pipe).collect(),
        };
        for &pid in after.processes.keys() {
            let process = ProcessActivity::new(pid, before, after, tally);
            for ((key, side), claim) in holders::claims(&process) {
                if let Some(pipe) = activity.pipes.get_mut(&key) {
                    pipe.claims[side as usize].insert(pid, claim);
                }
            }
            activity.processes.insert(pid, process);
        }
        activity
    }

    /// Adds the stretch that came next.
    pub fn extend(&mut self, later: Self) {
        if self.processes.len() + self.pipes.len()
            > later.processes.len() + later.pipes.len() + MAX_GONE
        {
            self.forget_the_brief(&later);
        }
        self.seconds += later.seconds;
        for (pid, process) in later.processes {
            self.processes.entry(pid).or_default().extend(process);
        }
        for (key, pipe) in later.pipes {
            match self.pipes.get_mut(&key) {
                Some(earlier) => earlier.extend(pipe),
                None => drop(self.pipes.insert(key, pipe)),
            }
        }
    }

    pub fn ancestors(&self, pid: Pid) -> impl Iterator<Item = Pid> {
        scan::ancestors(pid, |pid| self.parent(pid))
    }

    /// Of workers: the nearest ancestor that is not workers too.
    pub fn dispatcher(&self, pid: Pid) -> Option<Pid> {
        let is_single = |pid: &Pid| self.processes.get(pid).is_none_or(|it| it.workers == 1);
        (!is_single(&pid)).then(|| self.ancestors(pid).find(is_single))?
    }

    pub fn parent(&self, pid: Pid) -> Option<Pid> {
        Some(self.processes.get(&pid)?.process.parent)
    }

    /// Bounds the memory that a long build takes.
    fn forget_the_brief(&mut self, later: &Self) {
        keep_longest(&mut self.processes, &later.processes, |it| it.seconds);
        keep_longest(&mut self.pipes, &later.pipes, |it| it.seconds);
        for claims in self.pipes.values_mut().flat_map(|pipe| &mut pipe.claims) {
            claims.retain(|pid, _| self.processes.contains_key(pid));
        }
        for process in self.processes.values_mut() {
            process
                .waits
                .retain(|(key, _), _| self.pipes.contains_key(key));
        }
    }
}

fn keep_longest<K: Copy + Ord, V>(
    all: &mut BTreeMap<K, V>,
    alive: &BTreeMap<K, V>,
    seconds: fn(&V) -> f64,
) {
    let mut gone = Vec::from_iter(all.keys().copied().filter(|key| !alive.contains_key(key)));
    gone.sort_by(|a, b| seconds(&all[b]).total_cmp(&seconds(&all[a])));
    for key in gone.iter().skip(MAX_GONE / 4) {
        all.remove(key);
    }
}

impl PipeActivity {
    fn new(key: PipeKey, state: &PipeState, before: &Snapshot, tally: &Tally) -> Self {
        // A pipe that is new has done all of its work since the last scan.
        let earlier = before.pipes.get(&key);
        let since = earlier.map_or(before.started, |earlier| earlier.taken);
        let then = earlier
            .and_then(|earlier| earlier.counters)
            .unwrap_or_default();
        let now = state.counters.unwrap_or_default();
        let asleep = |now: u64, then| now.saturating_sub(then) as f64 / 1e3;
        let mut fills = tally.fills.get(&key).copied().unwrap_or_default();
        fills += Fills::of(&now);
        Self {
            state: state.clone(),
            seconds: (state.taken - since).as_secs_f64(),
            bytes: now.delivered_bytes().saturating_sub(then.delivered_bytes()),
            direct_bytes: now.direct_bytes.saturating_sub(then.direct_bytes),
            seconds_asleep: [
                asleep(now.write_wait_ms, then.write_wait_ms),
                asleep(now.read_wait_ms, then.read_wait_ms),
            ],
            fills,
            claims: Default::default(),
        }
    }

    fn extend(&mut self, later: Self) {
        self.state = later.state;
        self.seconds += later.seconds;
        self.bytes += later.bytes;
        self.direct_bytes += later.direct_bytes;
        self.fills += later.fills;
        for (side, claims) in later.claims.into_iter().enumerate() {
            self.seconds_asleep[side] += later.seconds_asleep[side];
            for (pid, claim) in claims {
                let best = self.claims[side].entry(pid).or_insert(claim);
                *best = claim.max(*best);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{EMPTY, FULL, Fixture};
    use crate::report::Report;

    #[test]
    fn stretches_add_up_and_keep_what_has_gone() {
        let mut whole = Fixture::of(&[(&[1], &[2], FULL), (&[2], &[3], EMPTY)]).activity();
        whole.extend(Fixture::of(&[(&[1], &[2], FULL)]).activity());
        let report = Report::of(&whole);
        let pipeline = &report.pipelines[0];
        assert_eq!((report.seconds, pipeline.stages.len()), (4.0, 3));
        assert_eq!(pipeline.pipes[0].bytes_per_second, Some(2e6));
        assert_eq!(pipeline.slowest.as_ref().unwrap().stage.pid, 2);
    }

    #[test]
    fn a_long_record_keeps_a_bounded_number_of_the_longest_lived() {
        let mut whole = Activity::default();
        for first in [1, 1].into_iter().chain((3..20_000).step_by(2)) {
            whole.extend(Fixture::of(&[(&[first], &[first + 1], FULL)]).activity());
        }
        assert!(whole.processes.len() < MAX_GONE + 10);
        assert_eq!(Report::of(&whole).pipelines[0].stages[0].pid, 1);
    }
}
