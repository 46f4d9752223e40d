// SPDX-License-Identifier: GPL-2.0

//! Which stage holds a pipeline back, and why.
//!
//! The slow stage is the one that others wait for, and that itself waits for none of them. If that
//! fits no stage, or fits two equally, there is no verdict. Where nothing moves and nothing is
//! held up, only a stage that is at work can be slow.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Serialize, Serializer};

use crate::activity::Activity;
use crate::flow::Flow;
use crate::group::Group;
use crate::proc::Pid;
use crate::process::ProcessActivity;
use crate::scan::{SIDES, Side};

/// With fewer samples than this, a stage is not judged.
pub const MIN_SAMPLES: u32 = 5;
/// A slow stage spends at least this share of the time on something other than its pipes.
const MIN_OWN_SHARE: f64 = 0.6;
/// The pressure that points at a stage, and the pressure that clears it.
const POINTS: f64 = 0.25;
const CLEARS: f64 = -0.15;
/// How far ahead of the next suspect the slow stage must be, in its own share of the time.
const MARGIN: f64 = 0.25;

/// What the slow stage does with its time.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reason {
    /// It runs, or waits for a CPU.
    CpuBound,
    /// It waits for processes that it started, as `xargs` does.
    Children,
    /// A signal stopped it.
    Stopped,
    /// A disk, the network, a timer or a person.
    SomethingElse,
}

/// What holds across pipelines: a stage may be waiting on a log that belongs to another.
pub struct Judge<'a> {
    activity: &'a Activity,
    wait_shares: BTreeMap<Pid, f64>,
    ancestors_of_stages: BTreeSet<Pid>,
    ancestors_of_working: BTreeSet<Pid>,
}

/// What a stage's pipes say of it.
#[derive(Clone, Copy, Default)]
struct Evidence {
    is_cleared: bool,
    strength: Strength,
}

#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd)]
enum Strength {
    #[default]
    None,
    /// A pipe points at it and at others too.
    Shared,
    /// Its reader starves.
    Starves,
    /// Its input piles up. That outweighs a source that is busy filling a buffer on the way.
    Backlog,
}

impl<'a> Judge<'a> {
    pub fn new(activity: &'a Activity, flows: &[Flow<'_>]) -> Self {
        let mut wait_shares = BTreeMap::new();
        for flow in flows.iter().filter(|flow| is_stream(flow)) {
            for side in SIDES {
                for &pid in flow.users(side) {
                    let share = flow.wait_share_of(pid, side) * flow.part_of(pid, side);
                    *wait_shares.entry(pid).or_default() += share;
                }
            }
        }
        let lasting = wait_shares
            .keys()
            .filter(|pid| activity.processes[pid].seconds > 0.0);
        let ancestors_of_stages = lasting.flat_map(|&pid| activity.ancestors(pid)).collect();
        let working = activity.processes.iter().filter(|it| it.1.is_working());
        Self {
            ancestors_of_working: working.flat_map(|it| activity.ancestors(*it.0)).collect(),
            activity,
            wait_shares,
            ancestors_of_stages,
        }
    }

    /// The share of its time that a stage waited on its pipes.
    pub fn wait_share(&self, pid: Pid) -> Option<f64> {
        let share = self
            .wait_shares
            .get(&pid)
            .map_or(0.0, |share| share.min(1.0));
        (self.activity.processes[&pid].states.total > 0).then_some(share)
    }

    /// Whether nothing moves, nothing is held up, and no stage is at work.
    pub fn is_idle(&self, group: &Group<'_>) -> bool {
        let is_sampled = |pid| self.activity.processes[pid].states.total >= MIN_SAMPLES;
        let mut users = group
            .flows
            .iter()
            .flat_map(|flow| SIDES.map(|side| flow.users(side)))
            .flatten();
        is_still(group)
            && group.flows.iter().any(|flow| !flow.is_loop())
            && users.clone().any(is_sampled)
            && !users.any(|&pid| self.is_at_work(pid))
    }

    pub fn slowest(&self, group: &Group<'_>) -> Option<(Pid, Reason)> {
        let seconds = |pid: &Pid| self.activity.processes[pid].seconds;
        let longest = group.members.iter().map(seconds).fold(0.0, f64::max);
        let (mut suspects, is_still) = (Vec::new(), is_still(group));
        for (pid, evidence) in evidence(group) {
            // A stage that came late or left early answers only for that part of the time.
            let own_share = self.own_share(pid).unwrap_or(0.0) * seconds(&pid) / longest;
            let is_pointed_at = !evidence.is_cleared && evidence.strength > Strength::None;
            if is_pointed_at && own_share >= MIN_OWN_SHARE && group.members.contains(&pid) {
                let pid = self.busy_workers_of(pid).unwrap_or(pid);
                suspects.push((evidence.strength, own_share, pid));
            }
        }
        suspects.retain(|suspect| !is_still || self.is_at_work(suspect.2));
        suspects.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        let (&(strength, own_share, pid), others) = suspects.split_first()?;
        let is_rival = |&(its_strength, its_share, _): &(Strength, f64, Pid)| {
            let lead = own_share - its_share;
            lead < if its_strength == strength {
                MARGIN
            } else {
                -MARGIN
            }
        };
        (!others.iter().filter(|it| it.2 != pid).any(is_rival))
            .then(|| (pid, self.reason(pid, own_share)))
    }

    fn is_at_work(&self, pid: Pid) -> bool {
        let it = &self.activity.processes[&pid];
        let through_children =
            it.is_mostly_on_children() && self.ancestors_of_working.contains(&pid);
        it.is_working() || it.process.is_stopped || through_children
    }

    fn workers_of(&self, parent: Pid) -> impl Iterator<Item = (&Pid, &ProcessActivity)> {
        let all = self.activity.processes.iter().filter(|it| it.1.workers > 1);
        all.filter(move |it| self.activity.dispatcher(*it.0) == Some(parent))
    }

    /// A dispatcher that computes less than each of these is waiting for them, in whatever call it sleeps.
    fn busy_workers_of(&self, pid: Pid) -> Option<Pid> {
        let busy = self
            .workers_of(pid)
            .filter(|&(&pid, it)| match self.own_share(pid) {
                Some(share) => share >= MIN_OWN_SHARE,
                None => it.process.is_running,
            });
        let (&workers, it) = busy.max_by_key(|(_, it)| it.process.cpu_time)?;
        let each = it.cpu_share().map_or(0.0, |all| all / it.workers as f64);
        (self.activity.processes[&pid].cpu_share() < Some(each.max(0.5))).then_some(workers)
    }

    /// `None` for a stage that cannot be the slow one.
    fn own_share(&self, pid: Pid) -> Option<f64> {
        let process = &self.activity.processes[&pid];
        // A script is not slow because its pipelines are: they have their own verdicts.
        let is_supervisor =
            process.is_mostly_on_children() && self.ancestors_of_stages.contains(&pid);
        let waited = self.wait_share(pid)?;
        (process.states.total >= MIN_SAMPLES && !is_supervisor).then_some(1.0 - waited)
    }

    fn reason(&self, pid: Pid, own_share: f64) -> Reason {
        let process = &self.activity.processes[&pid];
        let running = match process.states.total {
            0 => f64::from(u8::from(process.process.is_running)),
            _ => process.states.share(process.states.running),
        };
        let has_brief_workers = self
            .workers_of(pid)
            .any(|(_, it)| it.states.total < MIN_SAMPLES);
        if running.max(process.cpu_share().unwrap_or(0.0)) > own_share / 2.0 {
            Reason::CpuBound
        } else if process.process.is_stopped {
            Reason::Stopped
        } else if process.is_mostly_on_children() || has_brief_workers {
            Reason::Children
        } else {
            Reason::SomethingElse
        }
    }
}

fn is_stream(flow: &Flow<'_>) -> bool {
    !flow.is_loop() && !flow.is_side_channel()
}

fn is_still(group: &Group<'_>) -> bool {
    let mut streams = group.flows.iter().filter(|flow| !flow.is_loop());
    !streams.any(|flow| flow.has_moved() || flow.pressure() > POINTS)
}

/// A full pipe points at its reader and clears its writer, and an empty one does the opposite.
fn evidence(group: &Group<'_>) -> BTreeMap<Pid, Evidence> {
    let mut all: BTreeMap<Pid, Evidence> = BTreeMap::new();
    for flow in group.flows.iter().filter(|flow| is_stream(flow)) {
        let pressure = flow.pressure();
        for (side, pressure, alone) in [
            (Side::Read, pressure, Strength::Backlog),
            (Side::Write, -pressure, Strength::Starves),
        ] {
            let users = flow.users(side);
            for &pid in users {
                let evidence = all.entry(pid).or_default();
                // One worker's pipe does not speak for the others.
                evidence.is_cleared |= pressure < CLEARS && flow.part_of(pid, side) > 0.75;
                if pressure > POINTS {
                    let strength = if users.len() == 1 {
                        alone
                    } else {
                        Strength::Shared
                    };
                    evidence.strength = evidence.strength.max(strength);
                }
            }
        }
    }
    all
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::CpuBound => "CPU-bound",
            Self::Children => "waiting on its children",
            Self::Stopped => "stopped",
            Self::SomethingElse => "waiting on something else",
        })
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::Reason;
    use crate::fixture::{EMPTY, FULL, Fixture, SILENT, Seen, Traffic};

    fn verdict(fixture: Fixture) -> Option<(u32, Reason)> {
        let slowest = fixture.report().pipelines.remove(0).slowest;
        slowest.map(|slowest| (slowest.stage.pid, slowest.reason))
    }

    fn slowest(pipes: &[(&[u32], &[u32], Traffic)]) -> Option<u32> {
        verdict(Fixture::of(pipes)).map(|(pid, _)| pid)
    }

    fn of_chain(first: Traffic, second: Traffic) -> Option<u32> {
        slowest(&[(&[1], &[2], first), (&[2], &[3], second)])
    }

    #[test]
    fn the_slow_stage_is_found_first_in_the_middle_and_last_however_the_waits_are_seen() {
        for (seen, is_linux) in [
            (Seen::Counted, false),
            (Seen::Sampled, false),
            (Seen::Sampled, true),
            (Seen::Never, false),
        ] {
            let [full, empty] = [FULL, EMPTY].map(|it| Traffic {
                seen,
                is_linux,
                ..it
            });
            assert_eq!(of_chain(empty, empty), Some(1));
            assert_eq!(of_chain(full, empty), Some(2));
            assert_eq!(of_chain(full, full), Some(3));
        }
    }

    #[test]
    fn a_poll_on_unknown_files_is_judged_by_the_other_side() {
        let linux = |it, seen| Traffic {
            is_linux: true,
            seen,
            ..it
        };
        let (full, empty) = (linux(FULL, Seen::Sampled), linux(EMPTY, Seen::Sampled));
        let slow_polls = Fixture::of(&[(&[1], &[2], full), (&[2], &[3], empty)]).polled(2);
        assert_eq!(verdict(slow_polls).unwrap().0, 2);
        let relay_polls =
            Fixture::of(&[(&[1], &[2], linux(EMPTY, Seen::Never)), (&[2], &[3], empty)]).polled(2);
        assert_eq!(verdict(relay_polls).unwrap().0, 1);
    }

    #[test]
    fn the_verdict_has_its_reason() {
        let pair = || Fixture::of(&[(&[1], &[2], FULL)]);
        assert_eq!(verdict(pair()), Some((2, Reason::SomethingElse)));
        assert_eq!(verdict(pair().computed(2)), Some((2, Reason::CpuBound)));
        assert_eq!(verdict(pair().supervised(2)), Some((2, Reason::Children)));
    }

    #[test]
    fn a_stage_that_has_stalled_is_found() {
        assert_eq!(
            of_chain(Traffic { moved: 0, ..FULL }, Traffic { moved: 0, ..EMPTY }),
            Some(2)
        );
    }

    #[test]
    fn nobody_is_blamed_for_an_even_or_unused_pipeline() {
        let even = Traffic {
            queued: 32_768,
            waits: [0.2, 0.22],
            ..FULL
        };
        assert_eq!(of_chain(even, even), None);
        assert_eq!(of_chain(SILENT, SILENT), None);
    }

    #[test]
    fn a_pipeline_where_nothing_moves_is_idle_unless_a_stage_is_at_work() {
        for is_linux in [false, true] {
            let waiting = || {
                Fixture::of(&[(
                    &[1],
                    &[2],
                    Traffic {
                        moved: 0,
                        is_linux,
                        ..EMPTY
                    },
                )])
            };
            let is_idle = |fixture: Fixture| fixture.report().pipelines[0].idle;
            // An idle server's processes wake now and then.
            assert!(is_idle(waiting()) && is_idle(waiting().ran(2)));
            assert!(!is_idle(waiting().computed(1)));
            assert_eq!(verdict(waiting()), None);
            assert_eq!(verdict(waiting().computed(1)), Some((1, Reason::CpuBound)));
        }
    }

    #[test]
    fn two_equal_suspects_give_no_verdict() {
        assert_eq!(slowest(&[(&[1], &[2], FULL), (&[1], &[3], FULL)]), None);
    }

    #[test]
    fn a_slow_branch_is_blamed_and_not_the_fork_or_the_join() {
        assert_eq!(
            slowest(&[(&[1], &[2], FULL), (&[2], &[3], FULL), (&[2], &[4], EMPTY)]),
            Some(3)
        );
        assert_eq!(
            slowest(&[(&[1], &[3], EMPTY), (&[2], &[3], FULL), (&[3], &[4], EMPTY)]),
            Some(1)
        );
    }

    #[test]
    fn a_source_that_fills_a_buffer_is_not_blamed() {
        assert_eq!(of_chain(EMPTY, FULL), Some(3));
    }

    #[test]
    fn waiting_on_a_jobserver_or_an_unused_input_clears_nobody() {
        let unused = (
            &[7][..],
            &[2][..],
            Traffic {
                moved: 0,
                waits: [0.0, 1.0],
                ..EMPTY
            },
        );
        let jobserver = (&[1, 2][..], &[2, 1][..], EMPTY);
        let fixture = Fixture::of(&[(&[1], &[2], FULL), unused, jobserver]).computed(2);
        assert_eq!(verdict(fixture).unwrap().0, 2);
    }

    #[test]
    fn a_script_is_not_blamed_for_its_pipelines() {
        let fixture = Fixture::of(&[(&[1], &[2], EMPTY), (&[3], &[4], FULL)]);
        assert_eq!(verdict(fixture.supervised(1).child(3, 1)), None);
    }

    #[test]
    fn the_reader_of_a_finished_writer_is_blamed() {
        let left_over = Traffic {
            queued: 100,
            has_writer: false,
            ..SILENT
        };
        assert_eq!(slowest(&[(&[], &[2], left_over)]), Some(2));
    }

    #[test]
    fn a_stage_that_waits_for_an_unseen_one_is_not_blamed() {
        assert_eq!(slowest(&[(&[], &[2], EMPTY), (&[2], &[3], EMPTY)]), None);
    }
}
