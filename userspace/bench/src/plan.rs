// SPDX-License-Identifier: GPL-2.0

//! Turns the options into a list of cells to measure.

use std::hash::Hash;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bsdpipe::parameters::NODES;
use bsdpipe_harness::{Cpus, Peer, Placement, Shape};
use itertools::{Itertools, iproduct};

use crate::case::Case;
use crate::options::{PEERS, Selection, Way};
use crate::pipelines::takeover::Takeover;
use crate::work::{Method, STREAM, WORKS, Work};

/// Rounds, and the time of each. The main cells are the streams and round trips that have a target.
const MAIN: (usize, Duration) = (9, Duration::from_millis(80));
const OTHER: (usize, Duration) = (6, Duration::from_millis(50));
/// A round of the memory work takes seconds, and varies little.
const MEMORY_ROUNDS: usize = 1;

/// What a machine with one CPU leaves out.
pub const NEEDS_TWO_CPUS: &str = "two-CPU and unpinned cells, since there is only one CPU";

pub fn cases(selection: &Selection) -> Result<Vec<Case>> {
    let works = match (&selection.work[..], &selection.size[..]) {
        ([], []) if !selection.policies => &WORKS[..],
        ([], _) => &[STREAM],
        (works, _) => works,
    };
    let mut cases = Vec::new();
    for &work in works.iter().unique_by(|work| work.name) {
        let sizes = Some(work.sizes).filter(|sizes| !sizes.is_empty());
        let placements = chosen(&selection.placement, work.placements());
        let (sizes, gaps) = (
            chosen(&selection.size, sizes),
            chosen(&selection.gap, work.gaps_us()),
        );
        for (placement, size, gap_us) in iproduct!(placements, sizes, gaps) {
            cases.push(Case::new(selection, work, size, gap_us, placement)?);
        }
    }
    cases.retain(|case| case.has_targets() || !selection.targets);
    ensure!(
        !cases.is_empty(),
        "none of the chosen cells has a target; leave out --targets"
    );
    Ok(cases)
}

/// Leaves out what this machine cannot measure, and gives a note for each reason.
pub fn fit_to(cases: &mut Vec<Case>, cpus: &Cpus, takeover: &Takeover) -> Result<Vec<String>> {
    let peers = cases.iter().flat_map(|case| &case.peers);
    let peers = peers.copied().unique().collect_vec();
    peers.iter().try_for_each(|peer| peer.check())?;
    let devices = match peers.contains(&Peer::BsdDevice) {
        true => NODES.get()? as usize,
        false => 0,
    };
    let mut reasons = Vec::new();
    cases.retain_mut(|case| {
        if let Method::Load(shape) = case.work.method {
            let needed = shape.channels();
            if needed > devices && case.peers.contains(&Peer::BsdDevice) {
                case.peers.retain(|&peer| peer != Peer::BsdDevice);
                let advice = format!("needs the module loaded with nodes={needed}");
                reasons.push(format!("{} on devices, which {advice}", case.work.name));
            }
        }
        let reason = case.skip_reason(cpus, takeover);
        reasons.extend(reason.clone());
        reason.is_none()
    });
    let note = |reason| format!("Left out: {reason}.");
    let mut notes = reasons.iter().unique().map(note).collect_vec();
    if let Some(why) = takeover.why_unavailable() {
        notes.push(format!(
            "Real pipelines have only the preload library: {why}."
        ));
    }
    let why = notes.join(" ");
    ensure!(!cases.is_empty(), "nothing can be measured. {why}");
    Ok(notes)
}

impl Case {
    fn new(
        selection: &Selection,
        work: Work,
        size: Option<usize>,
        gap_us: Option<u64>,
        placement: Option<Placement>,
    ) -> Result<Self> {
        if let (Method::Load(shape), Some(size)) = (work.method, size) {
            if let Some(max) = shape.max_size().filter(|&max| size > max) {
                bail!(
                    "{} cannot be checked with writes of {size} bytes; give a --size up to {max}",
                    work.name
                );
            }
        }
        let mut case = Self {
            work,
            size,
            placement,
            gap_us,
            peers: Vec::new(),
            rounds: 0,
            time: Duration::ZERO,
        };
        let (rounds, time) = match work.method {
            Method::Memory => (MEMORY_ROUNDS, OTHER.1),
            _ if case.is_main() => MAIN,
            _ => OTHER,
        };
        case.peers = case.choose_peers(selection);
        case.rounds = selection.rounds.map_or(rounds, usize::from);
        case.time = selection.time.unwrap_or(time);
        Ok(case)
    }

    fn is_main(&self) -> bool {
        matches!(
            self.work.method,
            Method::Load(Shape::Stream | Shape::RoundTrip)
        ) && self.has_targets()
    }

    fn choose_peers(&self, selection: &Selection) -> Vec<Peer> {
        let method = self.work.method;
        let wants_all =
            selection.all_peers || self.is_main() || matches!(method, Method::Load(Shape::Call));
        let splices = matches!(method, Method::Load(shape) if shape.splices());
        let others = match &selection.peers[..] {
            [] if wants_all => &PEERS[..],
            // Programs that splice for speed enlarge their pipes.
            [] if splices => &[Peer::LargePipe],
            chosen => chosen,
        };
        let ways = match &selection.way[..] {
            [] if self.has_targets() && !selection.policies => &[Way::Pair, Way::Bulk][..],
            [] => &[Way::Pair],
            chosen => chosen,
        };
        let peers = (ways.iter().map(|way| way.peer()))
            .chain([Peer::Pipe])
            .chain(others.iter().copied())
            .chain([Peer::NullZero, Peer::CallAndCopy]);
        peers
            .filter(|&peer| self.work.suits(peer))
            .unique()
            .collect()
    }

    fn skip_reason(&self, cpus: &Cpus, takeover: &Takeover) -> Option<String> {
        let work = self.work.name;
        if self.layout(cpus).is_err() {
            return Some(NEEDS_TWO_CPUS.to_owned());
        }
        if !self.peers.is_empty() && !self.peers.iter().any(|peer| peer.is_bsdpipe()) {
            return Some(format!("{work}, which needs --way pair"));
        }
        match self.work.method {
            Method::Pipeline(pipeline) => match takeover.why_unavailable() {
                Some(_) if pipeline.needs_takeover() => {
                    Some(format!("{work}, which needs takeover"))
                }
                _ => pipeline.skip_reason(&[]),
            },
            Method::Load(shape) => shape.check().err().map(|why| format!("{work} ({why:#})")),
            _ => None,
        }
    }
}

/// The values along one axis of a work: those asked for, else its own; `None` if it lacks the axis.
fn chosen<T: Copy + Eq + Hash>(asked: &[T], own: Option<&[T]>) -> Vec<Option<T>> {
    match own {
        None => vec![None],
        Some(own) => {
            let values = if asked.is_empty() { own } else { asked };
            values.iter().copied().unique().map(Some).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;
    use crate::options::RunOptions;
    use crate::results::Target;

    fn cases(options: &str) -> Result<Vec<Case>> {
        let command = Command::new("bench").no_binary_name(true);
        let command = RunOptions::augment_args(Selection::augment_args(command));
        let matches = command.try_get_matches_from(options.split_whitespace())?;
        super::cases(&Selection::from_arg_matches(&matches)?)
    }

    #[test]
    fn the_default_has_every_work() {
        let cases = cases("").unwrap();
        for work in WORKS {
            assert!(cases.iter().any(|case| case.work.name == work.name));
        }
    }

    #[test]
    fn the_main_cells_get_both_kinds_every_rival_and_seven_rounds() {
        use Peer::*;
        let cases = cases("--targets -w stream,round-trip").unwrap();
        assert_eq!(cases.len(), 10);
        for case in cases {
            assert!(case.rounds >= 7);
            assert_eq!(
                case.peers[..6],
                [BsdPair, BsdBulk, Pipe, LargePipe, Fifo, Socket]
            );
        }
    }

    #[test]
    fn work_that_splices_meets_both_sizes_of_pipe() {
        use Peer::*;
        let cases =
            cases("-f -w sendfile,splice,splice-null,vmsplice,vmsplice-huge,relay").unwrap();
        assert_eq!(cases.len(), 14);
        for case in cases {
            assert_eq!(case.peers, [BsdPair, BsdBulk, Pipe, LargePipe]);
        }
    }

    #[test]
    fn each_kind_has_its_own_targets() {
        let targets = |options| {
            let cell = cases(options).unwrap()[0].empty_cell();
            let show = |it: &Target| format!("{} {:.2} {}", it.metric, it.bound, it.over);
            [0, 1].map(|index| cell.series[index].targets.iter().map(show).join(", "))
        };
        assert_eq!(
            targets("-s 64K -p one"),
            ["rate 1.60 pipe", "rate 3.50 pipe"]
        );
        assert_eq!(targets("-s 64K -p unpinned --way pair,bulk"), ["", ""]);
        assert_eq!(targets("-w relay"), ["rate 1.00 pipe", "rate 1.00 pipe-1m"]);
        assert_eq!(targets("-w wait-room"), ["waiter_cpu_ns 1.10 pipe"; 2]);
        assert_eq!(
            targets("-w seq"),
            [
                "rate 0.97 pipe, cpu_ns 1.03 pipe",
                "rate 0.91 slowest stage, cpu_ns 1.00 pipe"
            ]
        );
        assert_eq!(targets("-w tr")[1], "cpu_ns 1.00 pipe");
    }

    #[test]
    fn filters_choose_one_cell() {
        let cases = cases("-s 3K,3k -p one --peers socket --way device,fifo -r 2 -t 7ms").unwrap();
        let [case] = &cases[..] else {
            panic!("{cases:?}")
        };
        assert_eq!(
            (case.work.name, case.size, case.placement),
            ("stream", Some(3072), Some(Placement::One))
        );
        assert_eq!(
            case.peers,
            [
                Peer::BsdDevice,
                Peer::BsdFifo,
                Peer::Pipe,
                Peer::Socket,
                Peer::CallAndCopy
            ]
        );
        assert_eq!((case.rounds, case.time), (2, Duration::from_millis(7)));
    }

    #[test]
    fn impossible_choices_say_what_to_do() {
        for (options, advice) in [
            ("-w many-writers -s 8K", "--size up to 4096"),
            ("-w epoll --floors", "leave out --targets"),
            ("--cpus 1,1", "two different"),
        ] {
            assert!(
                cases(options).unwrap_err().to_string().contains(advice),
                "{options}"
            );
        }
    }
}
