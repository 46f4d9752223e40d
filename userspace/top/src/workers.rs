// SPDX-License-Identifier: GPL-2.0

//! Folds like workers into one stage, since no one of them alone is the slow one.
//!
//! Workers are siblings of one name that run at the same time. They share their ends, as under
//! `xargs -P` or in a pool, or run one command on pipes from their parent, as under `parallel --pipe`.
//! Siblings with pipes of their own to other programs are separate stages.

use std::collections::{BTreeMap, BTreeSet};

use crate::activity::Activity;
use crate::holders::Claim;
use crate::proc::Pid;
use crate::process::ProcessActivity;
use crate::scan::{PipeKey, Process, SIDES, Side};

type End = (PipeKey, Side);
/// The ends that each process has held.
type Held = BTreeMap<Pid, BTreeMap<End, Claim>>;

/// What one of a process's ends asks of another process, for the two to be like workers.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Likeness<'a> {
    Any,
    /// The same standard input or output.
    Shares(End),
    /// One of its own from the parent, and the same command: `tee >(xz -1) >(xz -9)` has two stages.
    Runs(Side, &'a str),
    /// Each worker runs a pipeline, and this is the neighbour in it. The commands have that many words.
    NextTo(Side, &'a str, usize),
}

/// Each set of workers becomes one process, with the lowest of their ids.
pub fn fold(activity: &Activity) -> Activity {
    let mut activity = activity.clone();
    // Once workers are one, their children are siblings, and may be workers in turn.
    while let Some(folded) = fold_siblings(&activity) {
        activity = folded;
    }
    activity
}

/// `None` if there are no workers.
fn fold_siblings(activity: &Activity) -> Option<Activity> {
    let mut held = Held::new();
    for (&key, pipe) in &activity.pipes {
        for side in SIDES {
            for (&pid, &claim) in &pipe.claims[side as usize] {
                held.entry(pid).or_default().insert((key, side), claim);
            }
        }
    }
    let mut folded = activity.clone();
    let mut leaders = BTreeMap::new();
    for pids in sets(activity, &held) {
        let members = Vec::from_iter(pids.iter().map(|pid| &activity.processes[pid]));
        if members.len() > 1 && at_once(&members) > 1 {
            pids.iter()
                .for_each(|pid| drop(folded.processes.remove(pid)));
            (folded.processes).insert(pids[0], merge(&pids, activity, &held));
            leaders.extend(pids.iter().map(|&pid| (pid, pids[0])));
        }
    }
    let leader = |pid| *leaders.get(&pid).unwrap_or(&pid);
    for it in folded.processes.values_mut() {
        it.process.parent = leader(it.process.parent);
    }
    for claims in folded.pipes.values_mut().flat_map(|pipe| &mut pipe.claims) {
        for (pid, claim) in std::mem::take(claims) {
            let best = claims.entry(leader(pid)).or_insert(claim);
            *best = claim.max(*best);
        }
    }
    (!leaders.is_empty()).then_some(folded)
}

fn sets(activity: &Activity, held: &Held) -> Vec<Vec<Pid>> {
    let process = |pid: Pid| &activity.processes[&pid].process;
    let family = |pid: Pid| (process(pid).parent, &process(pid).name);
    let mut holders = BTreeMap::<_, usize>::new();
    for (&pid, ends) in held {
        (ends.keys()).for_each(|end| *holders.entry((family(pid), end)).or_default() += 1);
    }
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    for (&pid, ends) in held {
        let likeness = ends
            .iter()
            .map(|(&end, claim)| match holders[&(family(pid), &end)] {
                1 => likeness_of_own(pid, end, claim, activity),
                _ if claim.is_standard => Some(Likeness::Shares(end)),
                _ => Some(Likeness::Any),
            });
        if let Some(mut likeness) = likeness.collect::<Option<BTreeSet<_>>>() {
            likeness.remove(&Likeness::Any);
            sets.entry((family(pid), likeness)).or_default().push(pid);
        }
    }
    sets.into_values().collect()
}

/// For an end that none of its siblings holds. `None` if that makes the process a stage of its own.
fn likeness_of_own<'a>(
    pid: Pid,
    (key, side): End,
    claim: &Claim,
    activity: &'a Activity,
) -> Option<Likeness<'a>> {
    let get = |pid| activity.processes.get(&pid);
    let (claims, own) = (&activity.pipes[&key].claims, &get(pid)?.process);
    let (peers, parent) = (&claims[side.opposite() as usize], get(own.parent));
    let siblings = peers.keys().filter_map(|&peer| Some(&get(peer)?.process));
    let mut siblings = siblings.filter(|it| it.parent == own.parent);
    // A shell holds each end of its pipeline too, but only in passing.
    let has_it = |pid| {
        claims
            .iter()
            .any(|it| it.get(&pid).is_some_and(Claim::is_use))
            || get(pid).is_some_and(|it| it.process.ends.iter().any(|end| end.pipe == key))
    };
    let is_fork = |it: &Process| parent.is_some_and(|parent| parent.process.command == it.command);
    let is_fed_by_fork = |peer| [is_fork(own), is_fork(peer)] == SIDES.map(|it| it == side);
    if peers.is_empty()
        || (peers.keys()).any(|&peer| peer == pid || activity.parent(peer) == Some(pid))
        || activity.ancestors(pid).any(has_it)
        || siblings.clone().any(is_fed_by_fork)
    {
        let runs = Likeness::Runs(side, &own.command);
        return Some(if claim.is_standard {
            runs
        } else {
            Likeness::Any
        });
    }
    let has_output = |it: &Process| it.ends.iter().any(|end| end.fd == 1);
    parent.filter(|it| it.workers > 1 && has_output(&it.process))?;
    let words = own.command.split(' ').count();
    Some(Likeness::NextTo(side, &siblings.next()?.name, words))
}

/// The most that any one scan saw.
fn at_once(members: &[&ProcessActivity]) -> usize {
    let alive = |time| {
        let is_alive =
            |it: &&&ProcessActivity| it.seen.as_ref().is_some_and(|it| it.contains(time));
        members.iter().filter(is_alive).map(|it| it.workers).sum()
    };
    let starts = BTreeSet::from_iter(
        members
            .iter()
            .filter_map(|it| Some(it.seen.as_ref()?.start())),
    );
    starts.into_iter().map(alive).max().unwrap_or(0)
}

fn merge(pids: &[Pid], activity: &Activity, held: &Held) -> ProcessActivity {
    let members = Vec::from_iter(pids.iter().map(|pid| &activity.processes[pid]));
    let mut sum = members[0].clone();
    for &member in &members[1..] {
        sum.add(member);
        sum.pids.extend(&member.pids);
        let (sum, it) = (&mut sum.process, &member.process);
        sum.cpu_time += it.cpu_time;
        sum.is_running |= it.is_running;
        sum.is_chosen |= it.is_chosen;
        sum.io.bytes = [0, 1].map(|side| sum.io.bytes[side] + it.io.bytes[side]);
        sum.io.calls = [0, 1].map(|side| sum.io.calls[side] + it.io.calls[side]);
    }
    let span = sum.seen.as_ref().map(|it| *it.end() - *it.start());
    let longest = members.iter().map(|it| it.seconds).fold(0.0, f64::max);
    sum.seconds = (span.unwrap_or_default().as_secs_f64()).clamp(longest, sum.seconds);
    sum.workers = at_once(&members);

    // An end holds the stage up while any of its holders waits on it: the others may be queued on a
    // lock. But an end of one worker's own holds up only that worker's part of the stage.
    let mut holders = BTreeMap::<End, Vec<_>>::new();
    for (pid, &member) in pids.iter().zip(&members) {
        (held[pid].keys()).for_each(|&end| holders.entry(end).or_default().push(member));
    }
    for (end, mut holders) in holders {
        holders.retain(|it| it.states.total > 0);
        let samples: u32 = holders.iter().map(|it| it.states.total).sum();
        let part = sum.states.share(samples);
        sum.parts.insert(end, part);
        if let Some(waits) = sum.waits.get_mut(&end) {
            let scale = at_once(&holders) as f64 / part.max(f64::MIN_POSITIVE);
            for count in [&mut waits.certain, &mut waits.possible] {
                *count = (f64::from(*count) * scale) as u32;
            }
        }
    }
    sum
}

#[cfg(test)]
mod tests {
    use crate::blame::Reason;
    use crate::fixture::{EMPTY, FULL, Fixture, Traffic};

    /// Processes 2, 3 and 4 are like children of 1.
    fn family(pipes: &[(&[u32], &[u32], Traffic)]) -> Fixture {
        let with_child = |it: Fixture, pid| it.child(pid, 1).command(pid, "xz");
        [2, 3, 4].into_iter().fold(Fixture::of(pipes), with_child)
    }

    /// Of the one pipeline: the slow stage's id, its number of workers, and the reason.
    fn verdict(fixture: Fixture) -> Option<(u32, usize, Reason)> {
        let mut pipelines = fixture.report().pipelines;
        assert_eq!(pipelines.len(), 1);
        let slowest = pipelines.remove(0).slowest?;
        Some((slowest.stage.pid, slowest.stage.workers, slowest.reason))
    }

    #[test]
    fn workers_that_share_an_output_are_one_stage() {
        let fixture = family(&[(&[2, 3, 4], &[9], EMPTY)]).computed(2);
        assert_eq!(verdict(fixture), Some((2, 3, Reason::CpuBound)));
    }

    #[test]
    fn workers_are_not_blamed_while_one_waits_for_input_and_the_rest_for_its_lock() {
        let input = Traffic {
            is_linux: true,
            ..EMPTY
        };
        let fixture = family(&[(&[1], &[2, 3, 4], input), (&[2, 3, 4], &[9], EMPTY)]);
        assert_eq!(verdict(fixture), Some((1, 1, Reason::SomethingElse)));
    }

    /// As under `parallel --pipe`: forks of the parent feed its workers, while it sleeps.
    fn dispatched() -> Fixture {
        let pipes = [
            (&[8][..], &[1][..], FULL),
            (&[5], &[2], FULL),
            (&[6], &[3], FULL),
            (&[7], &[4], EMPTY),
        ];
        let with_fork = |it: Fixture, pid| it.child(pid, 1).command(pid, "parallel");
        [5, 6, 7]
            .into_iter()
            .fold(family(&pipes).command(1, "parallel"), with_fork)
    }

    #[test]
    fn a_dispatcher_and_its_workers_are_one_pipeline_and_only_they_are_blamed() {
        assert_eq!(verdict(dispatched()), Some((2, 3, Reason::SomethingElse)));
    }

    #[test]
    fn workers_too_brief_to_sample_are_blamed_if_they_run() {
        let brief = || dispatched().started(2).started(3).started(4);
        assert_eq!(verdict(brief().computed(3)), Some((2, 3, Reason::CpuBound)));
        assert_eq!(verdict(brief()), Some((1, 1, Reason::Children)));
    }

    #[test]
    fn workers_that_each_run_a_pipeline_are_one_pipeline() {
        let mut fixture = family(&[
            (&[5], &[7], FULL),
            (&[6], &[8], FULL),
            (&[7, 8, 2, 3, 4], &[9], EMPTY),
        ]);
        for (pid, parent, name) in [(5, 2, "cat"), (6, 3, "cat"), (7, 2, "grep"), (8, 3, "grep")] {
            fixture = fixture.child(pid, parent).command(pid, name);
        }
        assert_eq!(verdict(fixture), Some((7, 2, Reason::SomethingElse)));
    }

    #[test]
    fn unlike_pipelines_of_like_shells_stay_apart() {
        let mut fixture = family(&[
            (&[5], &[7], FULL),
            (&[6], &[8], FULL),
            (&[2, 3, 4], &[9], EMPTY),
        ]);
        for (pid, parent, command) in [
            (5, 2, "cat a"),
            (6, 3, "cat -n b"),
            (7, 2, "wc"),
            (8, 3, "wc -l"),
        ] {
            let name = command.split(' ').next().unwrap();
            fixture = fixture
                .child(pid, parent)
                .command(pid, command)
                .change(pid, |it| it.name = name.into());
        }
        assert_eq!(fixture.report().pipelines.len(), 3);
    }

    #[test]
    fn siblings_in_a_chain_or_in_separate_pipelines_stay_apart() {
        let chain = family(&[(&[2], &[3], FULL), (&[3], &[4], EMPTY)]);
        assert_eq!(verdict(chain), Some((3, 1, Reason::SomethingElse)));
        let apart = family(&[(&[2], &[5], FULL), (&[3], &[6], FULL), (&[4], &[7], FULL)]);
        assert_eq!(apart.report().pipelines.len(), 3);
    }
}
