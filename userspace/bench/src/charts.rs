// SPDX-License-Identifier: GPL-2.0

//! The results as SVG charts. Every scale is logarithmic, so that a loss looks as large as a win.

mod rows;
mod scale;
mod streams;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use bsdpipe_rig::Placement;
use bsdpipe_rig::stats::Estimate;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::results::Results;

const WIDTH: u32 = 900;
const FONT: &str = "sans-serif";
const WIN: RGBColor = RGBColor(0, 114, 178);
const LOSS: RGBColor = RGBColor(213, 94, 0);
const GREY: RGBColor = RGBColor(120, 120, 120);
const GRID: RGBColor = RGBColor(225, 225, 225);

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
        ("speed.svg".to_owned(), rows::speeds(results, false)?),
        ("floors.svg".to_owned(), rows::speeds(results, true)?),
        ("round-trips.svg".to_owned(), rows::round_trips(results)?),
    ];
    for placement in Placement::ALL.map(Placement::name) {
        charts.push((
            format!("stream-{placement}.svg"),
            streams::by_size(results, placement)?,
        ));
    }
    Ok(charts)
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
        let subtitle = format!("{subtitle}. Machine: {}.", results.machine.nature());
        canvas.draw_text(title, &(FONT, 24).into_font().color(&BLACK), (16, 14))?;
        canvas.draw_text(&subtitle, &(FONT, 16).into_font().color(&GREY), (16, 42))?;
        body(&canvas.margin(HEADER, 0, 0, 0))?;
        canvas.present()?;
    }
    Ok(Some(svg))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::metric;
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
                svg.contains(expected) && svg.contains("Machine: emulated."),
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
