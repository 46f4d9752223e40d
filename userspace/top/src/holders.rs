// SPDX-License-Identifier: GPL-2.0

//! Which of the processes that hold an end are its users.
//!
//! Ends are inherited, so a waiting shell holds its child's, and a helper holds its parent's. The
//! kernel does not record who reads a pipe, so each holder's claim is ranked by what it was seen to do.

use std::collections::{BTreeMap, BTreeSet};

use crate::proc::Pid;
use crate::process::ProcessActivity;
use crate::scan::{self, End, PipeKey, Side};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Claim {
    /// A passing process, such as the `sleep` in a shell's loop, gives way to any other.
    is_lasting: bool,
    rank: Rank,
    pub is_standard: bool,
}

/// The weakest first. The standard descriptor is 0 for reading and 1 for writing. A process "moves
/// data" if `/proc/PID/io` says so, which may be through any of its files.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Rank {
    /// It holds the other end too, and has most likely just not closed this one.
    BothEnds,
    /// On some other descriptor, and it moves no data.
    Spare,
    /// As standard error.
    Log,
    /// On a descriptor that a new program seldom knows of.
    Inherited,
    /// On the standard descriptor, but it did not run.
    StandardIdle,
    /// The same, and it ran. It may be using `splice`.
    StandardRan,
    /// It opened the end itself, and moves data. From here up, every claim counts.
    Opened,
    /// On the standard descriptor, and it moves data.
    Standard,
    /// It was seen waiting on this end.
    Seen,
}

impl Claim {
    /// Whether it shows more than that the end was held.
    pub fn is_use(&self) -> bool {
        self.rank >= Rank::Opened
    }
}

/// The claim of one process on each end that it holds.
pub fn claims(holder: &ProcessActivity) -> Vec<((PipeKey, Side), Claim)> {
    let mut held: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for end in &holder.process.ends {
        held.entry((end.pipe, end.side)).or_default().push(end);
    }
    let claim = |(&(pipe, side), ends): (&(PipeKey, Side), &Vec<&End>)| {
        let rank = rank(holder, ends, held.contains_key(&(pipe, side.opposite())));
        let claim = Claim {
            is_lasting: holder.seconds > 0.0,
            rank,
            is_standard: ends.iter().any(|end| end.fd == side.standard()),
        };
        ((pipe, side), claim)
    };
    held.iter().map(claim).collect()
}

/// `ends` are the holder's descriptors for one side of one pipe.
fn rank(holder: &ProcessActivity, ends: &[&End], holds_both: bool) -> Rank {
    let End { pipe, side, .. } = *ends[0];
    let is_on = |fd| ends.iter().any(|end| end.fd == fd);
    // Output comes in bursts, so earlier writes count too. Earlier reads do not: all programs make some.
    let has_written = holder.process.io.bytes[Side::Write as usize] > 0;
    let moves_data = holder.bytes[side as usize] > 0
        || side == Side::Write && has_written && !holder.is_mostly_on_children();
    // Opening `/dev/fd/63` gives a second descriptor, and `O_CLOEXEC` cannot have been inherited.
    let is_opened = ends.iter().filter(|end| end.fd > 2).count() > 1
        || ends.iter().any(|end| end.closes_on_exec);

    if holder
        .waits
        .get(&(pipe, side))
        .is_some_and(|waits| waits.certain > 0)
    {
        Rank::Seen
    } else if is_on(side.standard()) {
        match (moves_data, holder.cpu_seconds > 0.0) {
            (true, _) => Rank::Standard,
            (false, true) => Rank::StandardRan,
            (false, false) => Rank::StandardIdle,
        }
    } else if holds_both {
        Rank::BothEnds
    } else if !moves_data {
        Rank::Spare
    } else if is_opened {
        Rank::Opened
    } else if is_on(2) {
        Rank::Log
    } else {
        Rank::Inherited
    }
}

/// The users of one end, in order of process id.
pub fn users(claims: &BTreeMap<Pid, Claim>, parent: impl Fn(Pid) -> Option<Pid>) -> Vec<Pid> {
    let Some(&best) = claims.values().max() else {
        return Vec::new();
    };
    let enough = Claim {
        rank: best.rank.min(Rank::Opened),
        is_standard: false,
        ..best
    };
    let candidates =
        BTreeSet::from_iter(claims.keys().copied().filter(|pid| claims[pid] >= enough));
    let mut users = candidates.clone();
    for &child in &candidates {
        for ancestor in scan::ancestors(child, &parent).filter(|pid| candidates.contains(pid)) {
            // A standard descriptor is handed down on purpose, and any other by accident.
            match best.rank {
                Rank::Opened | Rank::Standard | Rank::Seen => {}
                Rank::StandardIdle | Rank::StandardRan => drop(users.remove(&ancestor)),
                _ => drop(users.remove(&child)),
            }
        }
    }
    users.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use crate::fixture::{EMPTY, FULL, Fixture};

    /// Process 1 is the parent of 2 and 3, and all have the writing end as standard output.
    fn family() -> Fixture {
        Fixture::of(&[(&[1, 2, 3], &[9], EMPTY)])
            .child(2, 1)
            .child(3, 1)
    }

    fn writers(fixture: Fixture) -> Vec<u32> {
        fixture.report().pipelines[0].pipes[0].writers.clone()
    }

    #[test]
    fn a_waiting_parent_gives_way_to_its_children() {
        assert_eq!(writers(family()), [2, 3]);
        assert_eq!(writers(family().ran(1).ran(2)), [2]);
    }

    #[test]
    fn idle_and_passing_children_give_way_to_their_parent() {
        assert_eq!(writers(family().ran(1)), [1]);
        assert_eq!(writers(family().started(2).started(3).wrote(3)), [1]);
    }

    #[test]
    fn only_those_that_write_are_writers() {
        assert_eq!(writers(family().wrote(1).ran(2).wrote(3)), [1, 3]);
    }

    #[test]
    fn an_end_that_only_leaked_does_not_count() {
        let leaked = family()
            .wrote(1)
            .wrote(2)
            .wrote(3)
            .moved(2, &[63])
            .moved(3, &[2]);
        assert_eq!(writers(leaked), [1]);
    }

    #[test]
    fn the_sibling_that_opened_dev_fd_is_the_user() {
        let siblings = Fixture::of(&[(&[1, 2], &[9], EMPTY)]).wrote(1).wrote(2);
        assert_eq!(writers(siblings.moved(1, &[63]).moved(2, &[3, 63])), [2]);
    }

    #[test]
    fn a_holder_that_was_seen_waiting_counts_on_any_descriptor() {
        let fixture = Fixture::of(&[(&[2, 1], &[9], FULL)]).moved(2, &[7]);
        assert_eq!(writers(fixture), [2]);
    }

    #[test]
    fn an_end_that_was_left_open_does_not_count() {
        let fixture = Fixture::of(&[(&[1, 2], &[2], EMPTY)]);
        assert_eq!(writers(fixture.moved(1, &[4]).moved(2, &[4])), [1]);
    }
}
