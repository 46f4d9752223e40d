// SPDX-License-Identifier: GPL-2.0

//! What the harness measures, as the metrics of the results file.

use bsdpipe_harness::{Burst, Run, Sample, Traffic};

use crate::results::{Series, metric, unit};

/// One peer's figures from one round.
#[derive(Default)]
#[must_use]
pub struct Figures(Vec<(String, f64)>);

impl Figures {
    pub fn with(mut self, metric: &str, value: f64) -> Self {
        self.0.push((metric.to_owned(), value));
        self
    }

    /// Any `unit` but a byte stands for one write of `write_size` bytes.
    pub fn of_sample(sample: Sample, write_size: usize, unit: &str) -> Self {
        let bytes_per_unit = if unit == unit::BYTE {
            1.0
        } else {
            write_size as f64
        };
        let mut figures = Self::default()
            .with(metric::RATE, sample.bytes_per_second / bytes_per_unit)
            .with(metric::CPU_NS, sample.cpu_ns_per_byte * bytes_per_unit);
        if let Some(waiter) = sample.waiter_cpu_ns_per_byte {
            figures = figures.with(metric::WAITER_CPU_NS, waiter * bytes_per_unit);
        }
        if let Some(latency) = sample.latency {
            figures = figures
                .with(metric::MEDIAN_NS, latency.median_ns as f64)
                .with(metric::P99_NS, latency.p99_ns as f64);
        }
        if let Some(copies) = sample.copies {
            figures = figures
                .with(metric::COPIES_IN, copies.entering)
                .with(metric::COPIES_OUT, copies.leaving);
            if let Some(between) = copies.between {
                figures = figures.with(metric::COPIES_BETWEEN, between);
            }
        }
        figures.with_traffic(sample.traffic, write_size)
    }

    pub fn of_run(run: Run, burst: Burst) -> Self {
        let bytes = (burst.size * burst.count) as f64;
        Self::default()
            .with(metric::RATE, bytes * 1e9 / run.elapsed_ns as f64)
            .with(metric::CPU_NS, run.cpu_ns as f64 / bytes)
            .with(metric::ELAPSED_NS, run.elapsed_ns as f64)
            .with(metric::VOLUNTARY_SWITCHES, run.voluntary_switches as f64)
            .with(metric::FORCED_SWITCHES, run.forced_switches as f64)
            .with(metric::MIGRATIONS, run.migrations as f64)
            .with(metric::SAME_CPU_SHARE, run.same_cpu_share)
            .with_traffic(run.traffic, burst.size)
    }

    fn with_traffic(self, traffic: Option<Traffic>, write_size: usize) -> Self {
        let Some(traffic) = traffic else { return self };
        let per_byte = |count: u64| count as f64 / traffic.bytes.max(1) as f64;
        let per_write = |count| per_byte(count) * write_size as f64;
        self.with(metric::DIRECT_SHARE, traffic.direct_share())
            .with(metric::SPINS, per_write(traffic.spins))
            .with(metric::SLEEPS, per_write(traffic.sleeps))
            .with(metric::RECALLS, per_write(traffic.recalls))
    }

    pub fn add_to(self, series: &mut Series) {
        for (metric, value) in self.0 {
            series.record(&metric, value);
        }
    }
}
