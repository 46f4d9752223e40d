// SPDX-License-Identifier: GPL-2.0

//! The targets, with the default and a bulk pipe side by side.

use bsdpipe_harness::Peer;
use itertools::{Itertools, iproduct};

use crate::results::{Cell, Results, Series, Target, metric};
use crate::table::{Page, Row};
use crate::units::{number, ratio};

/// The metrics that can have a target, and their names.
const FIGURES: [(&str, &str); 3] = [
    (metric::RATE, "speed"),
    (metric::CPU_NS, "CPU"),
    (metric::WAITER_CPU_NS, "waiter's CPU"),
];

const KINDS: [(&str, Peer); 2] = [("Default", Peer::BsdPair), ("Bulk", Peer::BsdBulk)];

pub fn table(page: &mut Page, results: &Results) {
    let rows = iproduct!(&results.cells, FIGURES).filter_map(|(cell, figure)| row(cell, figure));
    page.table(
        "Targets: over Linux's default pipe, unless the target names another",
        rows,
    );
}

/// Gives `None` if neither kind has a target for the metric.
fn row(cell: &Cell, (metric, figure): (&str, &str)) -> Option<Row> {
    let mut row = Row::of(cell).words("Figure", figure);
    let (mut has_target, mut missed) = (false, Vec::new());
    for (kind, peer) in KINDS {
        let series = cell.named(peer.name());
        let judged = series.and_then(|series| Some((series, target_for(cell, series, metric)?)));
        let measured = match &judged {
            Some((series, target)) => target.figure(cell, series),
            None => series.and_then(|series| cell.ratio(series, metric)),
        };
        let bound = judged.as_ref().map(|(_, target)| describe(target));
        row = row
            .spread(kind, measured, ratio)
            .words("Target", &bound.unwrap_or_default());
        has_target |= judged.is_some();
        if judged.is_some_and(|(series, target)| target.is_met(cell, series) == Some(false)) {
            missed.push(kind.to_lowercase());
        }
    }
    has_target.then(|| row.words("Missed", &missed.join(", ")))
}

fn target_for(cell: &Cell, series: &Series, metric: &str) -> Option<Target> {
    cell.targets_of(series)
        .into_iter()
        .find(|target| target.metric == metric)
}

fn describe(target: &Target) -> String {
    let sign = if target.is_floor() { ">=" } else { "<=" };
    let bound = format!("{sign} {}", number(target.bound));
    match target.over == Peer::Pipe.name() {
        true => bound,
        false => format!("{bound} of {}", target.over),
    }
}

/// Counts those of every way into bsdpipe, but not one whose other side was left out of the run.
pub fn summary(results: &Results) -> Option<String> {
    let verdicts = results.subjects().flat_map(|(cell, subject)| {
        let targets = cell.targets_of(subject).into_iter();
        targets.filter_map(move |target| target.is_met(cell, subject))
    });
    let verdicts = verdicts.collect_vec();
    let met = verdicts.iter().filter(|&&is_met| is_met).count();
    (!verdicts.is_empty()).then(|| format!("Targets met: {met} of {}.", verdicts.len()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Style;
    use crate::results::{Role, SLOWEST_STAGE, unit};

    #[test]
    fn each_kind_is_judged_by_its_own_targets() {
        let peers = [Peer::BsdPair, Peer::BsdBulk, Peer::Pipe].map(Series::of);
        let stage = Series::new("1:seq", Role::Limit);
        let mut cell = Cell::new("seq", unit::BYTE, peers.into_iter().chain([stage]));
        for (series, (rate, cpu)) in
            cell.series
                .iter_mut()
                .zip([(2.0, 3.0), (3.0, 1.0), (1.0, 2.0), (4.0, 1.0)])
        {
            series.record(metric::RATE, rate);
            series.record(metric::CPU_NS, cpu);
        }
        cell.series[0].targets = vec![
            Target::new(metric::RATE, "pipe", 2.0),
            Target::new(metric::CPU_NS, "pipe", 1.0),
        ];
        cell.series[1].targets = vec![Target::new(metric::RATE, SLOWEST_STAGE, 0.9)];
        let (mut results, mut page) = (Results::default(), Page::new(Style::default()));
        results.cells = vec![cell];
        table(&mut page, &results);
        let text = page.finish().split_whitespace().join(" ");
        let rows = "seq speed 2.00x >= 2.00 0.75x >= 0.90 of slowest stage bulk \
                    seq CPU 1.50x <= 1.00 0.50x default";
        assert!(text.ends_with(rows), "{text}");
        assert_eq!(summary(&results).unwrap(), "Targets met: 1 of 3.");
    }
}
