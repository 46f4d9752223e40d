// SPDX-License-Identifier: GPL-2.0

//! The benchmark's charts.

use anyhow::Result;
use bsdpipe_harness::Placement;

use super::frame::Files;
use super::lines;
use super::rows::{self, Row};
use super::scale::Scale;
use crate::results::{Results, metric, unit};
use crate::units;

pub fn all(results: &Results) -> Result<Files> {
    let mut charts = vec![
        ("speed.svg".to_owned(), speeds(results, false)?),
        ("floors.svg".to_owned(), speeds(results, true)?),
        ("round-trips.svg".to_owned(), round_trips(results)?),
    ];
    for placement in Placement::ALL {
        let name = format!("stream-{}.svg", placement.name());
        charts.push((name, streams(results, placement)?));
    }
    Ok(charts)
}

fn speeds(results: &Results, only_floors: bool) -> Result<Option<String>> {
    let subjects = results
        .subjects()
        .filter(|(cell, subject)| cell.floor_of(subject).is_some() || !only_floors);
    let rows = subjects.filter_map(|(cell, subject)| {
        let way = subject.peer.trim_start_matches("bsdpipe");
        let label = match way.trim_start_matches('-') {
            "" => cell.title(),
            way => format!("{}, {way}", cell.title()),
        };
        let speed = cell.ratio(subject, metric::RATE)?;
        Some(Row::speed(label, speed, cell.floor_of(subject)))
    });
    let titles = [
        "Speed of bsdpipe over Linux's default pipe",
        "Median and 95% interval; a black tick is a floor",
    ];
    rows::draw(results, titles, Scale::RATIO, rows)
}

fn round_trips(results: &Results) -> Result<Option<String>> {
    let rows = results.series().filter_map(|(cell, series)| {
        let middle = series
            .median(metric::MEDIAN_NS)
            .filter(|_| cell.unit == unit::TRIP)?;
        let tail = series.median(metric::P99_NS)?;
        let label = format!("{}: {}", cell.title(), series.peer);
        Some(Row::new(label, middle, units::time, series.role).spanning((middle, tail)))
    });
    let titles = [
        "Time of a round trip",
        "From the median to the 99th percentile; less is better",
    ];
    rows::draw(results, titles, Scale::TIME, rows)
}

/// A line for each peer, and beside them one for `memcpy`.
fn streams(results: &Results, placement: Placement) -> Result<Option<String>> {
    let mut cells: Vec<_> = results.cells_in("stream", placement).collect();
    if !cells.is_empty() {
        cells.extend(results.cells_of("memcpy"));
    }
    lines::throughput(results, &cells, placement)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::results::tests::fixture;

    fn chart(results: &Results, name: &str) -> Option<String> {
        BTreeMap::from_iter(all(results).unwrap())[name].clone()
    }

    #[test]
    fn charts_name_their_data_and_the_emulation() {
        for (name, expected) in [
            ("speed.svg", "3.00x"),
            ("floors.svg", "stream, 64 KiB, two CPUs"),
            ("round-trips.svg", "19.0 µs"),
            ("stream-two.svg", "vmsplice"),
        ] {
            let svg = chart(&fixture(), name).unwrap();
            assert!(
                svg.contains(expected) && svg.contains("Machine: emulated."),
                "{name}"
            );
        }
    }

    #[test]
    fn any_text_and_any_number_can_be_drawn() {
        let mut results = fixture();
        let subject = &mut results.cells[0].series[0];
        subject.peer = "<script>\0".to_owned();
        subject
            .metrics
            .insert(metric::RATE.to_owned(), [[0.0; 3], [f64::MAX; 3]].concat());
        for name in ["speed.svg", "stream-two.svg"] {
            let svg = chart(&results, name).unwrap();
            assert!(svg.contains(r"&lt;script&gt;\u{0}"));
        }
    }
}
