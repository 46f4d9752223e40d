// SPDX-License-Identifier: GPL-2.0

//! The rate of a Linux pipe, from what its users wrote and read.
//!
//! `/proc/PID/io` covers all of a process's files, so each side's count is only an upper bound. The
//! lower one is the estimate if the two agree, or if a side has no other file to use.

use crate::flow::Flow;
use crate::process::ProcessActivity;
use crate::scan::{PipeKey, SIDES, Side};

/// Two sides agree if one counts at least this share of the other's bytes.
const AGREEMENT: f64 = 0.8;

/// In bytes a second.
pub fn rate(flow: &Flow<'_>) -> Option<f64> {
    let is_asleep = |it: &ProcessActivity| it.seconds > 0.0 && it.cpu_seconds == 0.0;
    if flow.processes(Side::Read).len() > 0 && flow.processes(Side::Read).all(is_asleep) {
        return Some(0.0);
    }
    let rates = SIDES.map(|side| {
        // What `splice` moves is not counted, nor what a worker did that has gone.
        let rate = |it: &ProcessActivity| {
            let bytes = it.bytes[side as usize] as f64;
            let is_whole = it.seconds > 0.0 && it.workers == 1 && (bytes > 0.0 || is_asleep(it));
            is_whole.then(|| bytes / it.seconds)
        };
        let sum = flow.processes(side).map(rate).sum::<Option<f64>>();
        sum.filter(|&sum| sum > 0.0)
    });
    let is_sure = |side: Side| {
        let mut users = flow.processes(side);
        rates[side as usize].is_some() && users.all(|it| uses_only(it, flow.key, side))
    };
    let agree = matches!(rates, [Some(a), Some(b)] if a.min(b) >= AGREEMENT * a.max(b));
    let lower = rates.into_iter().flatten().reduce(f64::min);
    lower.filter(|_| !flow.is_loop() && (agree || SIDES.into_iter().any(is_sure)))
}

/// Whether that is its standard input or output, and it has no other but standard error and pipes to itself.
fn uses_only(user: &ProcessActivity, pipe: PipeKey, side: Side) -> bool {
    let ends = &user.process.ends;
    let holds = |pipe, side| ends.iter().any(|it| (it.pipe, it.side) == (pipe, side));
    let mut others = ends
        .iter()
        .filter(|it| it.side == side && it.pipe != pipe && it.fd != 2);
    !user.process.has_other_files
        && ends
            .iter()
            .any(|it| it.pipe == pipe && it.fd == side.standard())
        && others.all(|it| holds(it.pipe, side.opposite()))
}

#[cfg(test)]
mod tests {
    use crate::fixture::{Fixture, LINUX, Traffic};

    /// 4 MB go from 1 to 2 in two seconds, and each moves that much more through other files.
    fn rate(elsewhere: [u64; 2]) -> Option<f64> {
        let mut fixture = Fixture::of(&[(&[1], &[2], LINUX)]);
        for side in [0, 1].into_iter().filter(|&side| elsewhere[side] > 0) {
            fixture = fixture.change(side as u32 + 1, |it| {
                it.has_other_files = true;
                it.io.bytes[side] += elsewhere[side];
            });
        }
        fixture.report().pipelines[0].pipes[0].bytes_per_second
    }

    #[test]
    fn a_rate_needs_one_side_with_no_other_file_or_two_that_agree() {
        for elsewhere in [[0, 0], [9_000_000, 0], [0, 9_000_000], [1000, 2000]] {
            assert_eq!(rate(elsewhere).map(|it| (it / 1e3) as u32), Some(2000));
        }
        assert_eq!(rate([1_000_000, 9_000_000]), None);
    }

    #[test]
    fn splice_hides_the_rate_and_a_sleeping_reader_makes_it_zero() {
        let still = || Fixture::of(&[(&[1], &[2], Traffic { moved: 0, ..LINUX })]);
        let rate = |it: Fixture| it.report().pipelines[0].pipes[0].bytes_per_second;
        assert_eq!(rate(still().ran(1).ran(2)), None);
        assert_eq!(rate(still().wrote(1)), Some(0.0));
    }
}
