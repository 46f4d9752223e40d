// SPDX-License-Identifier: GPL-2.0

//! Charts with a row for each measurement.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::scale::Scale;
use super::{FONT, GREY, GRID, LOSS, WIN, draw, ends};
use crate::results::{Results, Role, metric};
use crate::units;

/// One row of a chart: a dot on a line, and perhaps a tick to compare it with.
struct Row {
    label: String,
    dot: f64,
    line: (f64, f64),
    tick: Option<f64>,
    colour: RGBColor,
    figure: String,
}

pub fn speeds(results: &Results, only_floors: bool) -> Result<Option<String>> {
    let subjects = results
        .subjects()
        .filter(|(cell, _)| cell.floor.is_some() || !only_floors);
    let rows = subjects.filter_map(|(cell, subject)| {
        let speed = cell.ratio(subject, metric::RATE)?;
        let way = subject
            .peer
            .strip_prefix("bsdpipe")
            .unwrap_or(&subject.peer)
            .trim_start_matches('-');
        let colour = match (speed.is_above(1.0), speed.is_below(1.0)) {
            (true, _) => WIN,
            (_, true) => LOSS,
            _ => GREY,
        };
        Some(Row {
            label: if way.is_empty() {
                cell.title()
            } else {
                format!("{}, {way}", cell.title())
            },
            dot: speed.median,
            line: ends(speed),
            tick: cell.floor,
            colour,
            figure: units::ratio(speed.median),
        })
    });
    let titles = [
        "Speed of bsdpipe over Linux's default pipe",
        "Median and 95% interval; a black tick is a floor",
    ];
    draw_rows(results, titles, &rows.collect::<Vec<_>>(), Scale::RATIO)
}

pub fn round_trips(results: &Results) -> Result<Option<String>> {
    let rows = results.series().filter_map(|(cell, series)| {
        let (middle, tail) = (
            series.median(metric::MEDIAN_NS)?,
            series.median(metric::P99_NS)?,
        );
        Some(Row {
            label: format!("{}: {}", cell.title(), series.peer),
            dot: middle,
            line: (middle, tail),
            tick: None,
            colour: if series.role == Role::Subject {
                WIN
            } else {
                GREY
            },
            figure: units::time(middle),
        })
    });
    let titles = [
        "Time of a round trip",
        "From the median to the 99th percentile; less is better",
    ];
    draw_rows(results, titles, &rows.collect::<Vec<_>>(), Scale::TIME)
}

fn draw_rows(
    results: &Results,
    titles: [&str; 2],
    rows: &[Row],
    scale: Scale,
) -> Result<Option<String>> {
    if rows.is_empty() {
        return Ok(None);
    }
    let (range, marks) = scale.range(
        rows.iter()
            .flat_map(|row| [row.line.0, row.line.1].into_iter().chain(row.tick)),
    );
    let top = rows.len() as f64;
    draw(results, titles, 20 * rows.len() as u32 + 44, |canvas| {
        let mut chart = ChartBuilder::on(canvas)
            .margin_left(300)
            .margin_right(90)
            .margin_top(4)
            .x_label_area_size(40)
            .build_cartesian_2d(range.clone(), 0.0..top)?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .x_labels(marks)
            .x_label_formatter(&|&x| scale.label_at(x))
            .max_light_lines(0)
            .bold_line_style(GRID)
            .label_style((FONT, 15))
            .draw()?;
        let plot = chart.plotting_area();
        if let Some(anchor) = scale.anchor.map(|anchor| scale.exponent(anchor)) {
            plot.draw(&PathElement::new([(anchor, 0.0), (anchor, top)], GREY))?;
        }
        let text = TextStyle::from((FONT, 15)).pos(Pos::new(HPos::Right, VPos::Center));
        for (index, row) in rows.iter().enumerate() {
            let y = top - index as f64 - 0.5;
            let at = |value| (scale.exponent(value), y);
            plot.draw(&PathElement::new(
                [(range.start, y), (range.end, y)],
                GRID.mix(0.5),
            ))?;
            plot.draw(&PathElement::new(
                [at(row.line.0), at(row.line.1)],
                row.colour.stroke_width(2),
            ))?;
            plot.draw(&Circle::new(at(row.dot), 4, row.colour.filled()))?;
            if let Some(tick) = row.tick {
                plot.draw(
                    &(EmptyElement::at(at(tick))
                        + PathElement::new([(0, -6), (0, 6)], BLACK.stroke_width(2))),
                )?;
            }
            let label = Text::new(units::printable(&row.label), (-10, 0), text.clone());
            plot.draw(&(EmptyElement::at((range.start, y)) + label))?;
            plot.draw(
                &(EmptyElement::at((range.end, y))
                    + Text::new(row.figure.clone(), (70, 0), text.clone())),
            )?;
        }
        Ok(())
    })
}
