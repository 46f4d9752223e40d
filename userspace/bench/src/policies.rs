// SPDX-License-Identifier: GPL-2.0

//! `--policies`: the default choice between ring and direct, beside each of the two alone.

use std::time::Duration;

use anyhow::{Result, bail};
use bsdpipe::parameters::Direct;
use bsdpipe_harness::{Cpus, Layout, Load, Peer, Sample};

use crate::case::Case;
use crate::figures::Figures;
use crate::parameters::Tuning;
use crate::results::{Results, Role, Series, metric};
use crate::runner::Trial;
use crate::table::{Page, Row};
use crate::units::{percent, ratio};
use crate::work::Method;

const ALWAYS: Tuning = Tuning {
    direct: Direct::Always,
    ..Tuning::DEFAULT
};

/// The names of the added series, and what they run under.
const FIXED: [(&str, Tuning); 2] = [("mindirect=0", Tuning::RING), ("direct=always", ALWAYS)];

/// A trial whose turns are taken by `measure`. If `compares`, it has a series for each fixed policy,
/// on its first way into bsdpipe.
pub fn trial(
    case: Case,
    cpus: &Cpus,
    compares: bool,
    measure: impl Fn(Load, Peer, Tuning, Layout, Duration) -> Result<Sample> + 'static,
) -> Result<Trial> {
    let Method::Load(shape) = case.work.method else {
        bail!(
            "--policies cannot measure {}; choose a --work such as stream",
            case.work.name
        );
    };
    let (mut cell, layout) = (case.empty_cell(), case.layout(cpus)?);
    let mut turns = Vec::from_iter(case.peers.iter().map(|&peer| (peer, Tuning::DEFAULT)));
    for (name, tuning) in FIXED.into_iter().filter(|_| compares) {
        cell.series.push(Series::new(name, Role::Shown));
        turns.push((case.peers[0], tuning));
    }
    let load = case.load()(shape);
    Ok(Trial::new(cell, case.rounds, move |index| {
        let (peer, tuning) = turns[index];
        let sample = measure(load, peer, tuning, layout, case.time)?;
        Ok(Figures::of_sample(sample, load.size, case.work.unit))
    }))
}

pub fn table(page: &mut Page, results: &Results) {
    let rows = results.cells.iter().filter_map(|cell| {
        let subject = cell.with_role(Role::Subject)?;
        let [ring, direct] = FIXED.map(|(name, _)| cell.named(name));
        let (ring, direct) = (ring?, direct?);
        let ring_wins = ring.median(metric::RATE) >= direct.median(metric::RATE);
        let better = if ring_wins { ring } else { direct };
        let speed = |series| cell.ratio(series, metric::RATE);
        let row = Row::of(cell)
            .median(FIXED[0].0, speed(ring), ratio)
            .median(FIXED[1].0, speed(direct), ratio)
            .median("Default", speed(subject), ratio)
            .ratio("Over the better", subject.over(better, metric::RATE))
            .median("Direct", subject.estimate(metric::DIRECT_SHARE), percent);
        Some(row)
    });
    page.table("Policies: speed over that of Linux's default pipe", rows);
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::options::Style;
    use crate::results::{Cell, unit};

    #[test]
    fn the_default_is_set_against_the_better_fixed_policy() {
        let cell = |rates: [f64; 4]| {
            let fixed = FIXED.map(|(name, _)| Series::new(name, Role::Shown));
            let peers = [Peer::BsdPair, Peer::Pipe].map(Series::of);
            let mut cell = Cell::new("stream", unit::BYTE, peers.into_iter().chain(fixed));
            for (series, rate) in cell.series.iter_mut().zip(rates) {
                series.record(metric::RATE, rate);
            }
            cell
        };
        let (mut results, mut page) = (Results::default(), Page::new(Style::default()));
        results.cells = vec![cell([3.0, 1.0, 4.0, 2.0]), cell([9.0, 1.0, 2.0, 6.0])];
        table(&mut page, &results);
        let text = page.finish().split_whitespace().join(" ");
        let rows = "stream 4.00x 2.00x 3.00x 0.75x stream 2.00x 6.00x 9.00x 1.50x";
        assert!(text.ends_with(rows), "{text}");
    }
}
