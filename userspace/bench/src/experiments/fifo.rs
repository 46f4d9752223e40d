// SPDX-License-Identifier: GPL-2.0

//! What does a named FIFO gain by sharing the pipe's code, in place of a socket's? (2012)

use anyhow::Result;
use bsdpipe_rig::{Burst, Peer};
use itertools::{Itertools, iproduct};

use super::contender::Contender;
use super::lab::PINNED;
use super::statistics::{Difference, mean};
use super::{Experiment, Lab};
use crate::charts::Scale;
use crate::charts::rows;
use crate::pipelines::{BUILD, Stage};
use crate::results::{Cell, Results, Series, metric};
use crate::table::{Page, Row};
use crate::{Files, units};

pub const EXPERIMENT: Experiment = Experiment {
    name: "fifo",
    about: "A FIFO on the pipe's code against a socket, by Student's t (2012)",
    privilege: Some("mounts a bsdpipe file system"),
    plan,
    report,
    files,
};

const CHUNKS: &str = "chunks";
const SIZES: [usize; 3] = [128, 512, 4096];
const COUNT: usize = 1000;

const SUBJECT: Contender = Contender::plain(Peer::BsdFifo);
const CONTENDERS: [Contender; 4] = [
    SUBJECT,
    Contender::BSDPIPE,
    Contender::plain(Peer::Fifo),
    Contender::SOCKET,
];
const BUILDERS: [Peer; 2] = [Peer::BsdPair, Peer::Pipe];

fn plan(lab: &mut Lab) -> Result<()> {
    // Student's t needs three.
    let (runs, sizes) = lab.either((15, &SIZES[..]), (3, &[512]));
    for (placement, &size) in iproduct!(lab.placements(&PINNED), sizes) {
        lab.burst(
            CHUNKS,
            Burst { size, count: COUNT },
            placement,
            &CONTENDERS,
            runs,
        )?;
    }
    lab.pipeline(&BUILD, &[], &BUILDERS, lab.rounds(5), Stage::measure)
}

/// The time of each run: of the whole burst, or of each file of the build.
fn nanoseconds(series: &Series) -> Vec<f64> {
    match series.values(metric::ELAPSED_NS) {
        [] => series
            .values(metric::RATE)
            .iter()
            .map(|rate| 1e9 / rate)
            .collect(),
        times => times.to_vec(),
    }
}

fn compare(cell: &Cell, subject: &str, other: &Series) -> Option<Row> {
    let subject = cell
        .named(subject)
        .filter(|subject| subject.peer != other.peer)?;
    let (ours, theirs) = (nanoseconds(subject), nanoseconds(other));
    let difference = Difference::of(&ours, &theirs);
    let change = difference.map(
        |Difference {
             amount,
             margin,
             reference,
         }| {
            format!(
                "{:+.1}% ± {:.1}%",
                100.0 * amount / reference,
                100.0 * margin / reference
            )
        },
    );
    let verdict = match difference {
        None => "too few runs",
        Some(difference) if !difference.is_proven() => "no difference proven",
        Some(difference) if difference.amount < 0.0 => "less time",
        Some(_) => "more time",
    };
    let row = Row::default()
        .place(cell)
        .figure("Mean", Some(units::time(mean(&ours))))
        .words("Against", &other.peer)
        .figure("Its mean", Some(units::time(mean(&theirs))))
        .figure("Change", change)
        .words("At 95%", verdict);
    Some(row)
}

fn report(page: &mut Page, results: &Results) {
    for (work, subject, title) in [
        (
            CHUNKS,
            SUBJECT.peer,
            "1,000 chunks through a bsdpipe FIFO, by Student's t",
        ),
        (
            BUILD.name,
            Peer::BsdPair,
            "A parallel build with the launcher: time for each file, by Student's t",
        ),
    ] {
        let rows = results
            .series_of(work)
            .filter_map(|(cell, other)| compare(cell, subject.name(), other));
        page.table(title, rows);
    }
}

fn files(results: &Results) -> Result<Files> {
    let speeds = results
        .series_of(CHUNKS)
        .filter(|(_, series)| series.peer != Contender::SOCKET.name);
    let speeds = speeds.filter_map(|(cell, series)| {
        let label = format!("{}: {}", cell.title(), series.peer);
        Some(rows::Row::speed(
            label,
            cell.speed(&series.peer, Contender::SOCKET.name)?,
        ))
    });
    let titles = [
        "Speed over a socket pair, for 1,000 chunks",
        "Median and 95% interval",
    ];
    let mut files = vec![(
        "fifo.svg".to_owned(),
        rows::draw(results, titles, Scale::RATIO, speeds)?,
    )];

    // No name comes from the results, which may be anyone's.
    for (placement, size, contender) in iproduct!(PINNED, SIZES, CONTENDERS) {
        let cell = results
            .cells_in(CHUNKS, placement)
            .find(|cell| cell.size == Some(size as u64));
        files.push((
            format!("{size}-{}-{}.txt", placement.name(), contender.name),
            samples(cell, contender.name),
        ));
    }
    for peer in BUILDERS.map(Peer::name) {
        files.push((
            format!("{}-{peer}.txt", BUILD.name),
            samples(results.cells_of(BUILD.name).next(), peer),
        ));
    }
    Ok(files)
}

/// Microseconds, one run to a line, as `ministat` reads them.
fn samples(cell: Option<&Cell>, peer: &str) -> Option<String> {
    let times = nanoseconds(cell?.named(peer)?);
    Some(
        times
            .iter()
            .map(|time| format!("{:.3}\n", time / 1e3))
            .join(""),
    )
}
