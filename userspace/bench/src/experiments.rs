// SPDX-License-Identifier: GPL-2.0

//! The five BSD experiments, which `docs/experiments.md` describes.
//!
//! Each has a file that says what is measured, and then how it is reported and drawn.

mod call_cost;
mod fifo;
mod planner;
mod profile;
mod small_copy;
mod sockets;
mod statistics;
mod timestamps;
mod variant;
mod whole_pages;

use clap::ValueEnum;
use clap::builder::PossibleValue;

pub use self::planner::{Experiment, Planner};
use crate::results::Results;

static EXPERIMENTS: [Experiment; 5] = [
    timestamps::EXPERIMENT,
    sockets::EXPERIMENT,
    fifo::EXPERIMENT,
    small_copy::EXPERIMENT,
    call_cost::EXPERIMENT,
];

impl Experiment {
    /// The one that made the results, if this release knows it.
    pub fn of(results: &Results) -> Option<&'static Self> {
        let name = results.experiment.as_deref()?;
        EXPERIMENTS
            .iter()
            .find(|experiment| experiment.name == name)
    }
}

impl ValueEnum for Experiment {
    fn value_variants<'a>() -> &'a [Self] {
        &EXPERIMENTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.about))
    }
}

#[cfg(test)]
mod tests {
    use crate::options::Style;
    use crate::report;
    use crate::results::tests::fixture;

    /// An interrupted run lacks cells, and an edited file may hold anything.
    #[test]
    fn any_cells_can_be_reported_and_drawn() {
        for experiment in &super::EXPERIMENTS {
            let mut results = fixture();
            results.experiment = Some(experiment.name.to_owned());
            let report = report::render(&results, Style::default());
            assert!(report.contains(experiment.name) && !report.contains("Targets met"));
            assert!(!(experiment.files)(&results).unwrap().is_empty());
        }
    }

    #[test]
    fn a_later_releases_experiment_is_shown_as_a_benchmark() {
        let mut results = fixture();
        results.experiment = Some("sixth".to_owned());
        assert!(report::render(&results, Style::default()).contains("3.00x"));
    }
}
