// SPDX-License-Identifier: GPL-2.0

//! The results as SVG charts. Every scale is logarithmic, so that a loss looks as large as a win.

mod benchmark;
pub mod lines;
pub mod rows;
mod scale;

use anyhow::Result;
use bsdpipe_rig::stats::Estimate;
use plotters::coord::Shift;
use plotters::prelude::*;

pub use self::benchmark::all as of_benchmark;
pub use self::scale::Scale;
use crate::results::Results;

const WIDTH: u32 = 900;
const FONT: &str = "sans-serif";
const WIN: RGBColor = RGBColor(0, 114, 178);
const LOSS: RGBColor = RGBColor(213, 94, 0);
const GREY: RGBColor = RGBColor(120, 120, 120);
const GRID: RGBColor = RGBColor(225, 225, 225);

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

fn ends(estimate: Estimate) -> (f64, f64) {
    estimate
        .interval
        .unwrap_or((estimate.median, estimate.median))
}

/// Draws the title, a subtitle that says whether the run was emulated, and `body` under them.
fn frame(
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
