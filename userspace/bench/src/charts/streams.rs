// SPDX-License-Identifier: GPL-2.0

//! Throughput by write size: a line for each peer, and for `memcpy`.

use anyhow::Result;
use bsdpipe_rig::stats::Estimate;
use plotters::prelude::*;

use super::scale::Scale;
use super::{FONT, GREY, GRID, LOSS, WIN, draw, ends};
use crate::results::{Results, metric};
use crate::units;

/// Okabe and Ito's colours, which most colour-blind readers can tell apart.
const COLOURS: [RGBColor; 8] = [
    WIN,
    BLACK,
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    LOSS,
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    GREY,
];

pub fn by_size(results: &Results, placement: &str) -> Result<Option<String>> {
    let mut lines: Vec<(&str, Vec<(f64, Estimate)>)> = Vec::new();
    for (cell, series) in results.series() {
        let belongs = match cell.work.as_str() {
            "stream" => cell.placement.as_deref() == Some(placement),
            work => work == "memcpy" && !lines.is_empty(),
        };
        let Some((size, rate)) = cell
            .size
            .zip(series.estimate(metric::RATE))
            .filter(|_| belongs)
        else {
            continue;
        };
        match lines.iter_mut().find(|(peer, _)| *peer == series.peer) {
            Some((_, points)) => points.push((size as f64, rate)),
            None => lines.push((&series.peer, vec![(size as f64, rate)])),
        }
    }
    if lines.is_empty() {
        return Ok(None);
    }
    lines
        .iter_mut()
        .for_each(|(_, points)| points.sort_by(|a, b| a.0.total_cmp(&b.0)));
    let points = || lines.iter().flat_map(|(_, points)| points);
    let (sizes, size_marks) = Scale::SIZE.range(points().map(|&(size, _)| size));
    let (rates, rate_marks) =
        Scale::RATE.range(points().flat_map(|&(_, rate)| <[f64; 2]>::from(ends(rate))));
    let at = |size, rate| (Scale::SIZE.exponent(size), Scale::RATE.exponent(rate));

    let title = format!("Throughput by write size, {}", units::placement(placement));
    draw(
        results,
        [&title, "Median and 95% interval"],
        520,
        |canvas| {
            let mut chart = ChartBuilder::on(canvas)
                .margin(10)
                .margin_right(40)
                .x_label_area_size(30)
                .y_label_area_size(90)
                .build_cartesian_2d(sizes, rates)?;
            chart
                .configure_mesh()
                .x_labels(size_marks)
                .y_labels(rate_marks)
                .x_label_formatter(&|&x| Scale::SIZE.label_at(x))
                .y_label_formatter(&|&y| Scale::RATE.label_at(y))
                .max_light_lines(0)
                .bold_line_style(GRID)
                .label_style((FONT, 15))
                .draw()?;
            for ((peer, points), &colour) in lines.iter().zip(COLOURS.iter().cycle()) {
                let medians = points.iter().map(|&(size, rate)| at(size, rate.median));
                chart
                    .draw_series(
                        LineSeries::new(medians, colour.filled().stroke_width(2)).point_size(3),
                    )?
                    .label(units::printable(peer))
                    .legend(move |(x, y)| {
                        PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(3))
                    });
                chart.draw_series(points.iter().map(|&(size, rate)| {
                    let (low, high) = ends(rate);
                    PathElement::new([at(size, low), at(size, high)], colour)
                }))?;
            }
            let mut legend = chart.configure_series_labels();
            legend
                .position(SeriesLabelPosition::LowerRight)
                .label_font((FONT, 16));
            Ok(legend.background_style(WHITE).border_style(GRID).draw()?)
        },
    )
}
