// SPDX-License-Identifier: GPL-2.0

//! The results as tables.

mod pipelines;
mod targets;

use bsdpipe_harness::Peer;
use bsdpipe_harness::stats::Estimate;

use crate::experiments::Experiment;
use crate::options::Style;
use crate::policies;
use crate::results::{Cell, Results, Role, Series, metric, unit};
use crate::table::{Page, Row};
use crate::units::{self, number, percent, ratio, whole};

pub fn render(results: &Results, style: Style) -> String {
    let mut page = Page::new(style);
    let parameters = results
        .parameters
        .iter()
        .map(|(name, value)| format!(" {name}={value}"));
    page.lines([
        results.describe(),
        format!("Parameters:{}.", parameters.collect::<String>()),
    ]);
    let conclusions = match Experiment::of(results) {
        Some(experiment) => {
            page.lines([
                format!("Experiment {}: {}.", experiment.name, experiment.about),
                "A range in brackets is the 95% interval of the median before it.".to_owned(),
            ]);
            (experiment.report)(&mut page, results);
            Vec::new()
        }
        None => {
            let tables = [
                speeds,
                policies::table,
                pipelines::stages,
                pipelines::starts,
                splices,
                round_trips,
                trickles,
                waits,
                calls,
                memory,
                limits,
                targets::table,
            ];
            tables.iter().for_each(|table| table(&mut page, results));
            summary(results)
        }
    };
    if style.detail {
        details(&mut page, results);
    }
    let notes = results.notes.iter().cloned();
    page.lines(notes.chain(conclusions).chain(results.machine.warning()));
    page.finish()
}

/// Adds a series' rate and its interval, lowest figure first even where it is shown as a time.
fn with_rate(row: Row, cell: &Cell, series: &Series) -> Row {
    let mut rate = series.estimate(metric::RATE);
    if let Some(rate) = rate.as_mut().filter(|_| cell.unit != unit::BYTE) {
        rate.interval = rate.interval.map(|(low, high)| (high, low));
    }
    let format = |rate| units::rate(rate, &cell.unit);
    row.median("Median", rate, format).interval(rate, format)
}

fn over_linux(cell: &Cell, series: &Series, metric: &str) -> Option<Estimate> {
    cell.ratio(series, metric)
        .filter(|_| series.role != Role::Baseline)
}

fn timed_subjects(results: &Results) -> impl Iterator<Item = (&Cell, &Series, Estimate)> {
    // Paced work has the speed that it is given.
    let subjects = results.subjects().filter(|(cell, _)| cell.gap_us.is_none());
    subjects.filter_map(|(cell, subject)| Some((cell, subject, cell.ratio(subject, metric::RATE)?)))
}

fn has_other_ways(results: &Results) -> bool {
    results
        .subjects()
        .any(|(_, subject)| subject.peer != "bsdpipe")
}

fn speeds(page: &mut Page, results: &Results) {
    let names_the_way = has_other_ways(results);
    let rows = timed_subjects(results).map(|(cell, subject, speed)| {
        let rate = |rate| units::rate(rate, &cell.unit);
        let linux = cell
            .with_role(Role::Baseline)
            .and_then(|linux| linux.estimate(metric::RATE));
        let best = cell.best_rival();
        let over_best = best.and_then(|best| subject.over(best, metric::RATE));
        Row::of(cell)
            .words("Way", if names_the_way { &subject.peer } else { "" })
            .median("bsdpipe", subject.estimate(metric::RATE), rate)
            .median("Linux", linux, rate)
            .ratio("Speed", Some(speed))
            .figure(
                "Floor",
                cell.floor_of(subject).map(|floor| floor.to_string()),
            )
            .median(
                "Of limit",
                cell.speed(&subject.peer, Peer::CallAndCopy.name()),
                percent,
            )
            .median("Over best", over_best, ratio)
            .words("Rival", best.map_or("", |best| &best.peer))
            .median("CPU", cell.ratio(subject, metric::CPU_NS), ratio)
            .median("Direct", subject.estimate(metric::DIRECT_SHARE), percent)
            .words("Losses", &losses(cell, subject, speed).join(", "))
    });
    page.table(
        "Speed and CPU time, over those of Linux's default pipe",
        rows,
    );
}

/// A floor is judged by the median. The others count only beyond noise.
fn losses(cell: &Cell, subject: &Series, speed: Estimate) -> Vec<&'static str> {
    let over_rival = cell
        .best_rival()
        .filter(|best| best.role == Role::Rival)
        .and_then(|best| subject.over(best, metric::RATE));
    let cpu = cell.ratio(subject, metric::CPU_NS);
    let is_under_floor = cell
        .floor_of(subject)
        .is_some_and(|floor| speed.median < floor);
    let is_behind = over_rival.is_some_and(|speed| speed.is_below(1.0));
    let losses = [
        speed.is_below(1.0).then_some("slower"),
        is_under_floor.then_some("under floor"),
        is_behind.then_some("behind rival"),
        cpu.filter(|cpu| cpu.is_above(1.0)).and(Some("more CPU")),
    ];
    losses.into_iter().flatten().collect()
}

fn splices(page: &mut Page, results: &Results) {
    let names_the_way = has_other_ways(results);
    let spliced = results
        .subjects()
        .filter(|(_, subject)| !subject.values(metric::COPIES_IN).is_empty());
    let rows = spliced.map(|(cell, subject)| {
        let over_large = |metric| subject.over(cell.named(Peer::LargePipe.name())?, metric);
        let copies = |count| format!("{count:.2}");
        Row::of(cell)
            .words("Way", if names_the_way { &subject.peer } else { "" })
            .ratio("Speed", over_large(metric::RATE))
            .ratio("CPU", over_large(metric::CPU_NS))
            .median("Copies in", subject.estimate(metric::COPIES_IN), copies)
            .median("Between", subject.estimate(metric::COPIES_BETWEEN), copies)
            .median("Out", subject.estimate(metric::COPIES_OUT), copies)
    });
    page.table(
        "Splicing: speed and CPU time over those of Linux's 1 MiB pipe, and copies of each byte",
        rows,
    );
}

fn in_unit<'a>(results: &'a Results, unit: &str) -> impl Iterator<Item = (&'a Cell, &'a Series)> {
    results.series().filter(move |(cell, _)| cell.unit == unit)
}

fn round_trips(page: &mut Page, results: &Results) {
    let rows = in_unit(results, unit::TRIP).map(|(cell, series)| {
        let [middle, tail] = [metric::MEDIAN_NS, metric::P99_NS].map(|name| series.estimate(name));
        Row::of(cell)
            .words("Peer", &series.peer)
            .median("Median", middle, units::time)
            .interval(middle, units::time)
            .median("99th percentile", tail, units::time)
            .interval(tail, units::time)
    });
    page.table("Single round trips", rows);
}

fn trickles(page: &mut Page, results: &Results) {
    let rows = in_unit(results, unit::WRITE).map(|(cell, series)| {
        Row::of(cell)
            .words("Peer", &series.peer)
            .median("CPU a write", series.estimate(metric::CPU_NS), units::time)
            .ratio("Over Linux", over_linux(cell, series, metric::CPU_NS))
    });
    page.table("CPU time of one write a millisecond", rows);
}

fn waits(page: &mut Page, results: &Results) {
    let rows = in_unit(results, unit::MESSAGE).map(|(cell, series)| {
        let cost = series.estimate(metric::WAITER_CPU_NS);
        let rate = series.estimate(metric::RATE);
        let share = cost
            .zip(rate)
            .map(|(cost, rate)| cost.median * rate.median / 1e9);
        Row::of(cell)
            .words("Peer", &series.peer)
            .median("Period", rate, |rate| units::rate(rate, &cell.unit))
            .median("CPU a message", cost, units::time)
            .figure("Of a CPU", share.map(percent))
            .ratio(
                "Over Linux",
                over_linux(cell, series, metric::WAITER_CPU_NS),
            )
    });
    page.table("CPU time of the side that waits", rows);
}

/// By CPU time, which unlike the rate leaves out whatever else ran.
fn calls(page: &mut Page, results: &Results) {
    let costs = results.machine.cost_unit();
    let compared = in_unit(results, unit::CALL).filter(|(cell, _)| cell.series.len() > 1);
    let rows = compared.map(|(cell, series)| {
        let limit = cell
            .with_role(Role::Limit)
            .filter(|_| series.role != Role::Limit);
        let excess = limit.and_then(|limit| cell.extra_cost(&series.peer, &limit.peer));
        Row::default()
            .words("Peer", &series.peer)
            .median(costs, series.estimate(metric::CPU_NS), whole)
            .median("Above null-zero", excess, whole)
            .interval(excess, whole)
    });
    page.table("A 1-byte write and read in one process", rows);
}

fn memory(page: &mut Page, results: &Results) {
    let rows = in_unit(results, unit::PIPE).map(|(cell, series)| {
        Row::default()
            .words("Peer", &series.peer)
            .median("Bytes", series.estimate(metric::KERNEL_BYTES), number)
            .ratio("Over Linux", over_linux(cell, series, metric::KERNEL_BYTES))
    });
    page.table(
        "Kernel memory of an empty pipe, 3 s after its traffic",
        rows,
    );
}

fn limits(page: &mut Page, results: &Results) {
    let alone = results
        .series()
        .filter(|(cell, series)| cell.series.len() == 1 && series.role == Role::Limit);
    let rows = alone.map(|(cell, series)| with_rate(Row::of(cell), cell, series));
    page.table("Limits", rows);
}

fn details(page: &mut Page, results: &Results) {
    let timed = results
        .series()
        .filter(|(_, series)| !series.values(metric::RATE).is_empty());
    let rows = timed.map(|(cell, series)| {
        let cpu = |nanoseconds| format!("{}/{}", units::time(nanoseconds), cell.unit);
        with_rate(Row::of(cell).words("Peer", &series.peer), cell, series)
            .median("Speed", cell.ratio(series, metric::RATE), ratio)
            .median("CPU", series.estimate(metric::CPU_NS), cpu)
            .median("Direct", series.estimate(metric::DIRECT_SHARE), percent)
            .median("Shared", series.estimate(metric::SHARED_SHARE), percent)
            .median("Spins", series.estimate(metric::SPINS), number)
            .median("Sleeps", series.estimate(metric::SLEEPS), number)
            .median("Recalls", series.estimate(metric::RECALLS), number)
    });
    page.table(
        "Every peer; spins, sleeps and recalls are for each write",
        rows,
    );
}

fn summary(results: &Results) -> Vec<String> {
    let (mut faster, mut slower, mut even, mut unjudged) = (0, 0, 0, 0);
    for (_, _, speed) in timed_subjects(results) {
        match speed.interval {
            None => unjudged += 1,
            _ if speed.is_above(1.0) => faster += 1,
            _ if speed.is_below(1.0) => slower += 1,
            _ => even += 1,
        }
    }
    let mut lines = Vec::new();
    if faster + slower + even > 0 {
        let counts = format!("{faster} faster, {slower} slower, {even} within noise");
        lines.push(format!("Against Linux's default pipe: {counts}."));
    }
    if unjudged > 0 {
        lines.push(format!(
            "With under 6 rounds, and so no interval: {unjudged}."
        ));
    }
    lines.extend(targets::summary(results));
    lines
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::results::tests::fixture;

    /// The report with each run of spaces made one.
    fn squeezed(results: &Results, markdown: bool) -> String {
        let detail = true;
        let report = render(results, Style { markdown, detail });
        report.split(' ').filter(|word| !word.is_empty()).join(" ")
    }

    #[test]
    fn every_table_has_its_figures() {
        let report = squeezed(&fixture(), false);
        for expected in [
            "2 x Test CPU, emulated.",
            "stream 64 KiB two 900 MB/s 300 MB/s 3.00x 2.84 to 3.16 2.5 1.50x socket 0.50x 75%\n",
            "round-trip 1 B one bsdpipe 19.0 µs 19.0 µs to 19.0 µs 40.0 µs 40.0 µs to 40.0 µs",
            "trickle 64 B two bsdpipe 110 µs 1.10x",
            "bsdpipe 7000 2000",
            "bsdpipe 3000 0.25x",
            "memcpy 64 KiB 5.00 GB/s",
            "stream 64 KiB two vmsplice 1.20 GB/s",
            "Against Linux's default pipe: 1 faster, 1 slower, 0 within noise.",
            "Targets met: 1 of 2.",
        ] {
            assert!(report.contains(expected), "no {expected:?} in\n{report}");
        }
    }

    #[test]
    fn splicing_is_set_against_the_large_pipe() {
        let mut results = fixture();
        assert!(!squeezed(&results, false).contains("Splicing"));
        let mut series = [Peer::BsdPair, Peer::Pipe, Peer::LargePipe].map(Series::of);
        for (series, rate) in series.iter_mut().zip([8.0, 1.0, 4.0]) {
            series.record(metric::RATE, rate);
            series.record(metric::CPU_NS, 1.0 / rate);
        }
        series[0].record(metric::COPIES_IN, 1.0);
        series[0].record(metric::COPIES_BETWEEN, 0.0);
        series[0].record(metric::COPIES_OUT, 0.25);
        results.cells = vec![Cell::new("relay", unit::BYTE, series)];
        let report = squeezed(&results, false);
        assert!(
            report.contains("relay 2.00x 0.50x 1.00 0.00 0.25\n"),
            "{report}"
        );
    }

    #[test]
    fn a_pipeline_is_set_against_its_slowest_stage() {
        let mut results = fixture();
        assert!(!squeezed(&results, false).contains("slowest stage"));
        let mut report_for = |seconds: [f64; 4]| {
            let peers = [Peer::BsdPair, Peer::Pipe].map(Series::of);
            let stages = ["1:cat", "2:wc"].map(|name| Series::new(name, Role::Limit));
            let mut series = [peers, stages].concat();
            for _ in 0..6 {
                series[0].record(metric::TAKEOVER, 1.0);
                for (series, seconds) in series.iter_mut().zip(seconds) {
                    series.record(metric::RATE, 60.0 / seconds);
                }
            }
            results.cells = vec![Cell::new("cat", unit::BYTE, series)];
            squeezed(&results, false)
        };
        for (seconds, expected) in [
            (
                [3.0, 6.0, 1.0, 2.0],
                "2.00x 2:wc 3.00x 3.00 to 3.00 1.50x 1.50 to 1.50 75%",
            ),
            (
                [5.0, 4.0, 2.0, 1.0],
                "0.80x 1:cat 2.00x 2.00 to 2.00 2.50x 2.50 to 2.50 -50%",
            ),
            // Linux's pipe adds nothing.
            (
                [3.0, 3.0, 4.0, 1.0],
                "1.00x 1:cat 0.75x 0.75 to 0.75 0.75x 0.75 to 0.75",
            ),
        ] {
            let report = report_for(seconds);
            assert!(
                report.contains(&format!("cat takeover {expected}\n")),
                "{report}"
            );
        }
    }

    #[test]
    fn a_loss_is_named() {
        assert!(squeezed(&fixture(), false).contains(
            "0.50x 0.50 to 0.50 1 0.40x fifo 2.00x 0% slower, under floor, behind rival, more CPU"
        ));
    }

    #[test]
    fn text_from_the_file_stays_text() {
        let mut results = fixture();
        results.cells[0].work = "a|<b>\x1b[2J\u{202e}".to_owned();
        assert!(squeezed(&results, false).contains(r"a|<b>\u{1b}[2J\u{202e} 64 KiB"));
        assert!(squeezed(&results, true).contains(r"| a\|\<b\>\\u{1b}\[2J\\u{202e} | 64 KiB |"));
    }
}
