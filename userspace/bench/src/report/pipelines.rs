// SPDX-License-Identifier: GPL-2.0

//! What the report says only of real pipelines.

use bsdpipe_harness::stats::Estimate;

use crate::results::{Results, Role, metric};
use crate::table::{Page, Row};
use crate::units::{self, percent, ratio};

pub fn stages(page: &mut Page, results: &Results) {
    let names_the_way = super::has_other_ways(results);
    let rows = results.subjects().filter_map(|(cell, subject)| {
        let source = match subject.median(metric::TAKEOVER)? > 0.0 {
            true => "takeover",
            false => "library",
        };
        let stage = cell.slowest_stage();
        // One rate over another is the second's time over the first's.
        let over_stage = |series| stage?.over(series, metric::RATE);
        let linux = cell.with_role(Role::Baseline).and_then(over_stage);
        let ours = over_stage(subject);
        let removed = linux.zip(ours).and_then(removed);
        let row = Row::of(cell)
            .words("Way", if names_the_way { &subject.peer } else { "" })
            .words("Pipes from", source)
            .median("Speed", cell.ratio(subject, metric::RATE), ratio)
            .words("Slowest stage", stage.map_or("", |stage| &stage.peer))
            .ratio("Linux", linux)
            .ratio("bsdpipe", ours)
            .figure("Removed", removed.map(percent));
        Some(row)
    });
    page.table(
        "Real pipelines: speed over Linux's pipe, and time over that of the slowest stage alone",
        rows,
    );
}

/// The share of the time that Linux's pipe adds, and bsdpipe does not. A share of noise means nothing.
/// It passes 100% if a stage reads a pipe faster than the file that it reads when alone.
fn removed((linux, ours): (Estimate, Estimate)) -> Option<f64> {
    linux
        .is_above(1.0)
        .then(|| (linux.median - ours.median) / (linux.median - 1.0))
}

pub fn starts(page: &mut Page, results: &Results) {
    let start = |role| {
        let series = results.series().filter(|(_, series)| series.role == role);
        let starts = series.flat_map(|(_, series)| series.values(metric::START_NS));
        Estimate::of(starts.copied()).map(|start| units::time(start.median))
    };
    if let (Some(with), Some(without)) = (start(Role::Subject), start(Role::Baseline)) {
        page.lines([format!(
            "Real pipelines leave out the start of their shell: \
             {with} with the launcher, {without} without."
        )]);
    }
}
