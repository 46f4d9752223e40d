// SPDX-License-Identifier: GPL-2.0

//! Charts of one quantity against another.

use anyhow::Result;
use bsdpipe_harness::{Placement, stats::Estimate};
use itertools::Itertools;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::frame::{FONT, GREY, GRID, LOSS, WIDTH, WIN, ends, frame};
use super::scale::Scale;
use crate::results::{Cell, Results, metric};
use crate::units;

/// The legend has a margin of its own, where it hides no data.
const LEGEND: u32 = 190;

/// Okabe and Ito's colours, which most colour-blind readers can tell apart, and Tol's indigo.
const COLOURS: [RGBColor; 9] = [
    WIN,
    BLACK,
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    LOSS,
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    GREY,
    RGBColor(51, 34, 136),
];

/// Points of one colour.
pub struct Line {
    label: String,
    points: Vec<(f64, Estimate)>,
    is_joined: bool,
}

impl Line {
    /// A figure of each cell, against the cell's size.
    pub fn of(label: &str, cells: &[&Cell], figure: impl Fn(&Cell) -> Option<Estimate>) -> Self {
        let point = |cell: &&Cell| Some((cell.size? as f64, figure(cell)?));
        let points = cells.iter().filter_map(point);
        Self {
            label: label.to_owned(),
            points: points.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect(),
            is_joined: true,
        }
    }

    /// Single values, which are not joined.
    pub fn scattered(label: &str, points: impl Iterator<Item = (f64, f64)>) -> Self {
        Self {
            label: label.to_owned(),
            points: points
                .filter_map(|(x, y)| Some((x, Estimate::of([y])?)))
                .collect(),
            is_joined: false,
        }
    }
}

/// A line for each peer, of one metric against the cells' sizes.
pub fn by_size(
    results: &Results,
    title: &str,
    cells: &[&Cell],
    metric: &str,
    scale: Scale,
) -> Result<Option<String>> {
    let series = cells.iter().flat_map(|cell| &cell.series);
    let peers = series.map(|series| &series.peer).unique();
    let line = |peer: &String| Line::of(peer, cells, |cell| cell.estimate(peer, metric));
    let titles = [title, "Median and 95% interval"];
    draw(
        results,
        titles,
        [Scale::SIZE, scale],
        &peers.map(line).collect_vec(),
    )
}

pub fn throughput(results: &Results, cells: &[&Cell], cpus: Placement) -> Result<Option<String>> {
    let cpus = units::placement(cpus.name());
    let title = format!("Throughput by write size, {cpus}");
    by_size(results, &title, cells, metric::RATE, Scale::RATE)
}

/// Gives `None` if there is no point to draw.
pub fn draw(
    results: &Results,
    titles: [&str; 2],
    [x, y]: [Scale; 2],
    lines: &[Line],
) -> Result<Option<String>> {
    let points = || lines.iter().flat_map(|line| &line.points);
    if points().next().is_none() {
        return Ok(None);
    }
    let across = x.axis(points().map(|&(x, _)| x));
    let up = y.axis(points().flat_map(|&(_, y)| <[f64; 2]>::from(ends(y))));
    frame(results, titles, 440, |canvas| {
        let mut chart = ChartBuilder::on(canvas)
            .margin(10)
            .margin_right(LEGEND)
            .x_label_area_size(30)
            .y_label_area_size(90)
            .build_cartesian_2d(across, up)?;
        chart
            .configure_mesh()
            .bold_line_style(GRID)
            .label_style((FONT, 15))
            .draw()?;
        if let Some(anchor) = y.anchor {
            let span = chart.x_range();
            chart.draw_series([PathElement::new(
                [(span.start, anchor), (span.end, anchor)],
                GREY,
            )])?;
        }
        let text = TextStyle::from((FONT, 16)).pos(Pos::new(HPos::Left, VPos::Center));
        let drawn = lines.iter().filter(|line| !line.points.is_empty());
        for ((line, &colour), index) in drawn.zip(COLOURS.iter().cycle()).zip(0..) {
            let medians = || line.points.iter().map(|&(x, y)| (x, y.median));
            if line.is_joined {
                chart.draw_series(LineSeries::new(medians(), colour.stroke_width(2)))?;
            }
            chart.draw_series(medians().map(|point| Circle::new(point, 3, colour.filled())))?;
            chart.draw_series(line.points.iter().map(|&(x, y)| {
                let (low, high) = ends(y);
                PathElement::new([(x, low), (x, high)], colour)
            }))?;
            let entry = EmptyElement::at(((WIDTH - LEGEND) as i32 + 24, 20 + 22 * index))
                + Circle::new((0, 0), 5, colour.filled())
                + Text::new(escape::text(&line.label), (12, 0), text.clone());
            canvas.draw(&entry)?;
        }
        Ok(())
    })
}
