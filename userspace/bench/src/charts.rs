// SPDX-License-Identifier: GPL-2.0

//! The results as SVG charts. Every scale is logarithmic, so that a loss looks as large as a win.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use bsdpipe_rig::Placement;
use bsdpipe_rig::stats::Estimate;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::results::{Results, Role, metric, unit};
use crate::units;

const WIDTH: u32 = 900;
const FONT: &str = "sans-serif";
const WIN: RGBColor = RGBColor(0, 114, 178);
const LOSS: RGBColor = RGBColor(213, 94, 0);
const GREY: RGBColor = RGBColor(120, 120, 120);
const GRID: RGBColor = RGBColor(225, 225, 225);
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

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Draws every chart that the results have data for, and removes the others, which would be stale.
pub fn save(results: &Results, folder: &Path) -> Result<()> {
    for (name, chart) in draw_all(results)? {
        let path = folder.join(name);
        match chart {
            Some(svg) => fs::write(&path, svg),
            None if path.exists() => fs::remove_file(&path),
            None => Ok(()),
        }
        .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn draw_all(results: &Results) -> Result<Vec<(String, Option<String>)>> {
    let mut charts = vec![
        ("speed.svg".to_owned(), speeds(results, false)?),
        ("floors.svg".to_owned(), speeds(results, true)?),
        ("round-trips.svg".to_owned(), round_trips(results)?),
    ];
    for placement in Placement::ALL.map(Placement::name) {
        charts.push((
            format!("stream-{placement}.svg"),
            streams(results, placement)?,
        ));
    }
    Ok(charts)
}

/// One row of a chart: a dot on a line, and perhaps a tick to compare it with.
struct Row {
    label: String,
    dot: f64,
    line: (f64, f64),
    tick: Option<f64>,
    colour: RGBColor,
    figure: String,
}

fn speeds(results: &Results, only_floors: bool) -> Result<Option<String>> {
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
        Some(Row {
            label: if way.is_empty() {
                cell.title()
            } else {
                format!("{}, {way}", cell.title())
            },
            dot: speed.median,
            line: ends(speed),
            tick: cell.floor,
            colour: match () {
                () if speed.is_above(1.0) => WIN,
                () if speed.is_below(1.0) => LOSS,
                () => GREY,
            },
            figure: units::ratio(speed.median),
        })
    });
    let titles = [
        "Speed of bsdpipe over Linux's default pipe",
        "Median and 95% interval; a black tick is a floor",
    ];
    draw_rows(results, titles, &rows.collect::<Vec<_>>(), Scale::RATIO)
}

fn round_trips(results: &Results) -> Result<Option<String>> {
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

/// A logarithmic axis. Charts are drawn in its exponents.
#[derive(Clone, Copy)]
struct Scale {
    base: f64,
    /// A value that is always in view and marked with a line.
    anchor: Option<f64>,
    label: fn(f64) -> String,
}

impl Scale {
    const RATIO: Self = Self {
        base: 2.0,
        anchor: Some(1.0),
        label: |ratio| format!("{ratio}x"),
    };
    const TIME: Self = Self {
        base: 10.0,
        anchor: None,
        label: units::time,
    };
    const RATE: Self = Self {
        base: 10.0,
        anchor: None,
        label: |rate| units::rate(rate, unit::BYTE),
    };
    const SIZE: Self = Self {
        base: 4.0,
        anchor: None,
        label: |size| units::size(size.round() as u64),
    };

    /// Bounded, since a file may hold a zero or any other number.
    fn exponent(self, value: f64) -> f64 {
        value.clamp(1e-3, 1e13).log2() / self.base.log2()
    }

    /// Whole exponents that enclose `values`, and how many there are.
    fn range(self, values: impl Iterator<Item = f64>) -> (Range<f64>, usize) {
        let exponents = values.chain(self.anchor).map(|value| self.exponent(value));
        let (low, high) = exponents.fold((f64::MAX, f64::MIN), |(low, high), x| {
            (low.min(x), high.max(x))
        });
        let (low, high) = (low.floor(), high.ceil().max(low.floor() + 1.0));
        (low..high, (high - low) as usize + 1)
    }

    fn label_at(self, exponent: f64) -> String {
        (self.label)(self.base.powf(exponent))
    }
}

fn ends(estimate: Estimate) -> (f64, f64) {
    estimate
        .interval
        .unwrap_or((estimate.median, estimate.median))
}

/// Draws the title, a subtitle that says whether the run was emulated, and `body` under them.
fn draw(
    results: &Results,
    [title, subtitle]: [&str; 2],
    height: u32,
    body: impl FnOnce(&Canvas) -> Result<()>,
) -> Result<Option<String>> {
    const HEADER: u32 = 64;
    let mut svg = String::new();
    {
        let canvas =
            SVGBackend::with_string(&mut svg, (WIDTH, HEADER + height)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let subtitle = format!(
            "{subtitle}. Measured {}.",
            results.machine.nature().replacen(
                "emulated",
                "under emulation",
                usize::from(results.machine.emulated)
            )
        );
        canvas.draw_text(title, &(FONT, 24).into_font().color(&BLACK), (16, 14))?;
        canvas.draw_text(&subtitle, &(FONT, 16).into_font().color(&GREY), (16, 42))?;
        body(&canvas.margin(HEADER, 0, 0, 0))?;
        canvas.present()?;
    }
    Ok(Some(svg))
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

/// Throughput by write size: a line for each peer, and for `memcpy`.
fn streams(results: &Results, placement: &str) -> Result<Option<String>> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::fixture;

    fn chart(results: &Results, name: &str) -> Option<String> {
        draw_all(results)
            .unwrap()
            .into_iter()
            .find(|chart| chart.0 == name)
            .unwrap()
            .1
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
                svg.contains(expected) && svg.contains("under emulation"),
                "{name}"
            );
        }
    }

    #[test]
    fn a_chart_with_no_data_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("stream-one.svg"), "stale").unwrap();
        save(&fixture(), folder.path()).unwrap();
        assert!(folder.path().join("stream-two.svg").exists());
        assert!(!folder.path().join("stream-one.svg").exists());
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
            assert!(chart(&results, name).unwrap().contains("&lt;script&gt;?"));
        }
    }
}
