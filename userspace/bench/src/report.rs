// SPDX-License-Identifier: GPL-2.0

//! The results as tables.

use std::iter;

use bsdpipe_rig::stats::Estimate;

use crate::options::Style;
use crate::results::{Cell, Results, Role, Series, metric, unit};
use crate::table::{Page, interval, median};
use crate::units::{self, number, percent, ratio};

pub fn render(results: &Results, style: Style) -> String {
    let mut page = Page::new(style);
    let parameters = results
        .parameters
        .iter()
        .map(|(name, value)| format!(" {name}={value}"));
    page.lines([
        format!(
            "bsdpipe {} on {}.",
            results.release,
            results.machine.describe()
        ),
        format!("Parameters:{}.", parameters.collect::<String>()),
    ]);
    speeds(&mut page, results);
    round_trips(&mut page, results);
    trickles(&mut page, results);
    calls(&mut page, results);
    memory(&mut page, results);
    limits(&mut page, results);
    if style.detail {
        details(&mut page, results);
    }
    page.lines(results.notes.iter().cloned().chain(summary(results)));
    page.finish()
}

/// A row that begins with the cell's work, size and placement.
fn row<const N: usize>(cell: &Cell, rest: [String; N]) -> Vec<String> {
    let size = cell.size.map(units::size).unwrap_or_default();
    [
        cell.work.clone(),
        size,
        cell.placement.clone().unwrap_or_default(),
    ]
    .into_iter()
    .chain(rest)
    .collect()
}

fn rate(cell: &Cell, series: Option<&Series>) -> String {
    median(
        series.and_then(|series| series.estimate(metric::RATE)),
        |rate| units::rate(rate, &cell.unit),
    )
}

fn timed_subjects(results: &Results) -> impl Iterator<Item = (&Cell, &Series, Estimate)> {
    results
        .subjects()
        .filter_map(|(cell, subject)| Some((cell, subject, cell.ratio(subject, metric::RATE)?)))
}

fn speeds(page: &mut Page, results: &Results) {
    let names_the_way = results
        .subjects()
        .any(|(_, subject)| subject.peer != "bsdpipe");
    let rows = timed_subjects(results).map(|(cell, subject, speed)| {
        let best = cell.best_rival();
        row(
            cell,
            [
                if names_the_way {
                    subject.peer.clone()
                } else {
                    String::new()
                },
                rate(cell, Some(subject)),
                rate(cell, cell.with_role(Role::Baseline)),
                ratio(speed.median),
                interval(Some(speed), number),
                cell.floor
                    .map(|floor| floor.to_string())
                    .unwrap_or_default(),
                median(
                    best.and_then(|best| subject.over(best, metric::RATE)),
                    ratio,
                ),
                best.map(|best| best.peer.clone()).unwrap_or_default(),
                median(cell.ratio(subject, metric::CPU_NS), ratio),
                median(subject.estimate(metric::DIRECT_SHARE), percent),
                losses(cell, subject, speed).join(", "),
            ],
        )
    });
    page.table(
        "Speed and CPU time, over those of Linux's default pipe",
        &[
            "<Work",
            "Size",
            "<CPUs",
            "<Way",
            "bsdpipe",
            "Linux",
            "Speed",
            "95% interval",
            "Floor",
            "Over best",
            "<Rival",
            "CPU",
            "Direct",
            "<Losses",
        ],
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
    let losses = [
        ("slower", speed.is_below(1.0)),
        (
            "under floor",
            cell.floor.is_some_and(|floor| speed.median < floor),
        ),
        (
            "behind rival",
            over_rival.is_some_and(|speed| speed.is_below(1.0)),
        ),
        ("more CPU", cpu.is_some_and(|cpu| cpu.is_above(1.0))),
    ];
    losses
        .into_iter()
        .filter_map(|(loss, holds)| holds.then_some(loss))
        .collect()
}

fn in_unit<'a>(results: &'a Results, unit: &str) -> impl Iterator<Item = (&'a Cell, &'a Series)> {
    results.series().filter(move |(cell, _)| cell.unit == unit)
}

fn round_trips(page: &mut Page, results: &Results) {
    let rows = in_unit(results, unit::TRIP).map(|(cell, series)| {
        let (middle, tail) = (
            series.estimate(metric::MEDIAN_NS),
            series.estimate(metric::P99_NS),
        );
        row(
            cell,
            [
                series.peer.clone(),
                median(middle, units::time),
                interval(middle, units::time),
                median(tail, units::time),
                interval(tail, units::time),
            ],
        )
    });
    let headings = [
        "<Work",
        "Size",
        "<CPUs",
        "<Peer",
        "Median",
        "95% interval",
        "99th percentile",
        "95% interval",
    ];
    page.table("Single round trips", &headings, rows);
}

fn trickles(page: &mut Page, results: &Results) {
    let rows = in_unit(results, unit::WRITE).map(|(cell, series)| {
        let over_linux = cell
            .ratio(series, metric::CPU_NS)
            .filter(|_| series.role != Role::Baseline);
        row(
            cell,
            [
                series.peer.clone(),
                median(series.estimate(metric::CPU_NS), units::time),
                median(over_linux, ratio),
                interval(over_linux, number),
            ],
        )
    });
    let headings = [
        "<Work",
        "Size",
        "<CPUs",
        "<Peer",
        "CPU a write",
        "Over Linux",
        "95% interval",
    ];
    page.table("CPU time of one write a millisecond", &headings, rows);
}

fn calls(page: &mut Page, results: &Results) {
    let nanoseconds = |series: &Series| -> Vec<f64> {
        series
            .values(metric::RATE)
            .iter()
            .map(|rate| 1e9 / rate)
            .collect()
    };
    let whole = |value: f64| format!("{value:.0}");
    let rows = in_unit(results, unit::CALL)
        .filter(|(cell, _)| cell.series.len() > 1)
        .map(|(cell, series)| {
            let limit = cell
                .with_role(Role::Limit)
                .filter(|_| series.role != Role::Limit);
            let excess = limit.and_then(|limit| {
                Estimate::of(
                    iter::zip(nanoseconds(series), nanoseconds(limit))
                        .map(|(own, limit)| own - limit),
                )
            });
            vec![
                series.peer.clone(),
                median(Estimate::of(nanoseconds(series)), whole),
                median(excess, whole),
                interval(excess, whole),
            ]
        });
    let cost = if results.machine.counts_instructions() {
        "Instructions"
    } else {
        "Nanoseconds"
    };
    page.table(
        "A 1-byte write and read in one process",
        &["<Peer", cost, "Above null-zero", "95% interval"],
        rows,
    );
}

fn memory(page: &mut Page, results: &Results) {
    let rows = in_unit(results, unit::PIPE).map(|(cell, series)| {
        let over_linux = cell
            .ratio(series, metric::KERNEL_BYTES)
            .filter(|_| series.role != Role::Baseline);
        vec![
            series.peer.clone(),
            median(series.estimate(metric::KERNEL_BYTES), number),
            median(over_linux, ratio),
            interval(over_linux, number),
        ]
    });
    page.table(
        "Kernel memory of an empty pipe, 3 s after its traffic",
        &["<Peer", "Bytes", "Over Linux", "95% interval"],
        rows,
    );
}

/// The interval of a rate, lowest figure first even where it is shown as a time.
fn rate_interval(cell: &Cell, series: &Series) -> String {
    let mut estimate = series.estimate(metric::RATE);
    if let Some(estimate) = estimate.as_mut().filter(|_| cell.unit != unit::BYTE) {
        estimate.interval = estimate.interval.map(|(low, high)| (high, low));
    }
    interval(estimate, |rate| units::rate(rate, &cell.unit))
}

fn limits(page: &mut Page, results: &Results) {
    let alone = results
        .series()
        .filter(|(cell, series)| cell.series.len() == 1 && series.role == Role::Limit);
    let rows = alone.map(|(cell, series)| {
        row(
            cell,
            [rate(cell, Some(series)), rate_interval(cell, series)],
        )
    });
    page.table(
        "Limits",
        &["<Work", "Size", "<CPUs", "Median", "95% interval"],
        rows,
    );
}

fn details(page: &mut Page, results: &Results) {
    let timed = results
        .series()
        .filter(|(_, series)| !series.values(metric::RATE).is_empty());
    let rows = timed.map(|(cell, series)| {
        let cpu = |nanoseconds| format!("{}/{}", units::time(nanoseconds), cell.unit);
        row(
            cell,
            [
                series.peer.clone(),
                rate(cell, Some(series)),
                rate_interval(cell, series),
                median(cell.ratio(series, metric::RATE), ratio),
                median(series.estimate(metric::CPU_NS), cpu),
                median(series.estimate(metric::DIRECT_SHARE), percent),
                median(series.estimate(metric::SHARED_SHARE), percent),
                median(series.estimate(metric::SPINS), number),
                median(series.estimate(metric::SLEEPS), number),
                median(series.estimate(metric::RECALLS), number),
            ],
        )
    });
    page.table(
        "Every peer; spins, sleeps and recalls are for each write",
        &[
            "<Work",
            "Size",
            "<CPUs",
            "<Peer",
            "Median",
            "95% interval",
            "Speed",
            "CPU",
            "Direct",
            "Shared",
            "Spins",
            "Sleeps",
            "Recalls",
        ],
        rows,
    );
}

fn summary(results: &Results) -> Vec<String> {
    let (mut faster, mut slower, mut even, mut unjudged, mut floors, mut met) = (0, 0, 0, 0, 0, 0);
    for (cell, _, speed) in timed_subjects(results) {
        match speed.interval {
            None => unjudged += 1,
            _ if speed.is_above(1.0) => faster += 1,
            _ if speed.is_below(1.0) => slower += 1,
            _ => even += 1,
        }
        floors += usize::from(cell.floor.is_some());
        met += usize::from(cell.floor.is_some_and(|floor| speed.median >= floor));
    }
    let lines = [
        (
            faster + slower + even > 0,
            format!(
                "Against Linux's default pipe: {faster} faster, {slower} slower, {even} within noise."
            ),
        ),
        (
            unjudged > 0,
            format!("With under 6 rounds, and so no interval: {unjudged}."),
        ),
        (floors > 0, format!("Floors met: {met} of {floors}.")),
        (
            results.machine.emulated,
            "Emulation misprices copies and wake-ups, so hardware will give other figures."
                .to_owned(),
        ),
    ];
    lines
        .into_iter()
        .filter_map(|(applies, line)| applies.then_some(line))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::fixture;

    /// The report with each run of spaces made one.
    fn squeezed(results: &Results, markdown: bool) -> String {
        let report = render(
            results,
            Style {
                markdown,
                detail: true,
            },
        );
        report
            .split(' ')
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn every_table_has_its_figures() {
        let report = squeezed(&fixture(), false);
        for expected in [
            "2 x Test CPU, emulated.",
            "stream 64 KiB two 900 MB/s 300 MB/s 3.00x 2.84 to 3.16 2.5 1.50x socket 0.50x 75%\n",
            "round-trip 1 B one bsdpipe 19.0 µs 19.0 µs to 19.0 µs 40.0 µs",
            "trickle 64 B two bsdpipe 110 µs 1.10x",
            "bsdpipe 7000 2000",
            "bsdpipe 3000 0.25x",
            "memcpy 64 KiB 5.00 GB/s",
            "stream 64 KiB two vmsplice 1.20 GB/s",
            "Against Linux's default pipe: 1 faster, 1 slower, 0 within noise.",
            "Floors met: 1 of 2.",
        ] {
            assert!(report.contains(expected), "no {expected:?} in\n{report}");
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
        results.cells[0].work = "a|<b>\x1b[2J".to_owned();
        assert!(squeezed(&results, false).contains("a|<b>?[2J 64 KiB"));
        assert!(squeezed(&results, true).contains(r"| a\|\<b\>?\[2J | 64 KiB |"));
    }
}
