// SPDX-License-Identifier: GPL-2.0

//! A target, as the results file keeps it: a run is judged by those of the release that made it.

use bsdpipe_harness::stats::Estimate;
use serde::{Deserialize, Serialize};

use super::{Cell, Series, metric};

/// Stands for whichever stage of a real pipeline is slowest alone.
pub const SLOWEST_STAGE: &str = "slowest stage";

/// A bound on a series' metric over that of another series.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Target {
    pub metric: String,
    /// A peer's name, or [`SLOWEST_STAGE`].
    pub over: String,
    /// The least for a rate, and the most for any other metric.
    pub bound: f64,
}

impl Target {
    pub fn new(metric: &str, over: &str, bound: f64) -> Self {
        let (metric, over) = (metric.to_owned(), over.to_owned());
        Self {
            metric,
            over,
            bound,
        }
    }

    pub fn is_floor(&self) -> bool {
        self.metric == metric::RATE
    }

    /// The ratio that it bounds, if both sides of that were measured.
    pub fn figure(&self, cell: &Cell, series: &Series) -> Option<Estimate> {
        let other = match self.over.as_str() {
            SLOWEST_STAGE => cell.slowest_stage(),
            peer => cell.named(peer),
        };
        series.over(other?, &self.metric)
    }

    /// Goes by the median.
    pub fn is_met(&self, cell: &Cell, series: &Series) -> Option<bool> {
        let figure = self.figure(cell, series)?.median;
        Some(match self.is_floor() {
            true => figure >= self.bound,
            false => figure <= self.bound,
        })
    }
}
