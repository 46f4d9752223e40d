// SPDX-License-Identifier: GPL-2.0

//! What changed between two runs.
//!
//! A machine's speed drifts between runs, so this compares each run's ratio to its own baseline.
//! A change counts when the two 95% intervals do not overlap.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use bsdpipe_harness::stats::Estimate;

use crate::options::Style;
use crate::results::{Cell, Results, Series, metric};
use crate::table::{Page, Row};

/// Each metric that is compared, with its name and the words for a rise and a fall.
const FIGURES: [(&str, &str, [&str; 2]); 4] = [
    (metric::RATE, "speed", ["faster", "slower"]),
    (metric::CPU_NS, "CPU", ["more CPU", "less CPU"]),
    (
        metric::WAITER_CPU_NS,
        "waiter's CPU",
        ["more CPU", "less CPU"],
    ),
    (
        metric::KERNEL_BYTES,
        "memory",
        ["more memory", "less memory"],
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Rose,
    Fell,
    Noise,
    TooFewRounds,
}

impl Verdict {
    fn of(before: Estimate, after: Estimate) -> Self {
        match (before.interval, after.interval) {
            (Some((_, high)), _) if after.is_above(high) => Self::Rose,
            (Some((low, _)), _) if after.is_below(low) => Self::Fell,
            (Some(_), Some(_)) => Self::Noise,
            _ => Self::TooFewRounds,
        }
    }
}

pub fn render(before: &Results, after: &Results, style: Style) -> Result<String> {
    let pairs: Vec<_> = before
        .subjects()
        .filter_map(|old| Some((old, after.subjects().find(|&new| is_same(old, new))?)))
        .collect();
    ensure!(
        !pairs.is_empty(),
        "the two runs have no cell in common; run both with the same options"
    );

    let (mut rows, mut changed, mut noise, mut unjudged) = (Vec::new(), 0, 0, 0);
    for &((old_cell, old), (new_cell, new)) in &pairs {
        for (metric, figure, [rise, fall]) in FIGURES {
            let Some((was, is)) = old_cell.ratio(old, metric).zip(new_cell.ratio(new, metric))
            else {
                continue;
            };
            let verdict = Verdict::of(was, is);
            let (words, count) = match verdict {
                Verdict::Rose => (rise, &mut changed),
                Verdict::Fell => (fall, &mut changed),
                Verdict::Noise => ("within noise", &mut noise),
                Verdict::TooFewRounds => ("too few rounds", &mut unjudged),
            };
            *count += 1;
            if style.detail || verdict != Verdict::Noise {
                let change = (is.median / was.median - 1.0) * 100.0;
                let row = Row::of(new_cell)
                    .words("Way", &new.peer)
                    .words("Figure", figure)
                    .ratio("Before", Some(was))
                    .ratio("After", Some(is))
                    .figure("Change", Some(format!("{change:+.0}%")))
                    .words("Verdict", words);
                rows.push(row);
            }
        }
    }

    let mut page = Page::new(style);
    page.lines(setups(before, after));
    if pairs
        .iter()
        .any(|((old, _), (new, _))| old.round_ms != new.round_ms)
    {
        page.lines(["The runs had different --time options.".to_owned()]);
    }
    page.table("Ratios to Linux's default pipe in the same run", rows);
    let unmatched =
        (before.subjects().count() + after.subjects().count()).saturating_sub(2 * pairs.len());
    page.lines([format!(
        "Figures: {changed} changed, {noise} within noise, {unjudged} with too few rounds to tell. \
         Cells in only one run: {unmatched}."
    )]);
    Ok(page.finish())
}

fn is_same((a, a_series): (&Cell, &Series), (b, b_series): (&Cell, &Series)) -> bool {
    (&a.work, a.size, a.gap_us, &a.placement, &a_series.peer)
        == (&b.work, b.size, b.gap_us, &b.placement, &b_series.peer)
}

fn setups(before: &Results, after: &Results) -> Vec<String> {
    let mut lines = vec![
        format!("Before: {}", before.describe()),
        format!("After: {}", after.describe()),
    ];
    if before.machine != after.machine {
        lines.push(
            "The machines or their settings differ, which may explain any change.".to_owned(),
        );
    }
    let [was, is] = [before, after].map(|run| run.machine.erms_text().unwrap_or("unknown"));
    if was != is {
        lines.push(format!("The processor went from {was} to {is}."));
    }
    for name in BTreeSet::from_iter(before.parameters.keys().chain(after.parameters.keys())) {
        let [was, is] =
            [before, after].map(|run| run.parameters.get(name).map_or("absent", String::as_str));
        if was != is {
            lines.push(format!("The parameter {name} went from {was} to {is}."));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::fixture;

    /// Compares the fixture with itself, after multiplying the rates of its first cell's series.
    fn after_scaling(factors: &[f64]) -> String {
        let mut after = fixture();
        for (series, factor) in after.cells[0].series.iter_mut().zip(factors) {
            let rates = series.metrics.get_mut(metric::RATE).unwrap();
            rates.iter_mut().for_each(|rate| *rate *= factor);
        }
        render(&fixture(), &after, Style::default()).unwrap()
    }

    #[test]
    fn a_change_beyond_noise_is_reported() {
        assert!(after_scaling(&[1.5]).contains("+50%  faster"));
        assert!(after_scaling(&[0.5]).contains("-50%  slower"));
        assert!(after_scaling(&[0.5]).contains("Figures: 1 changed"));
    }

    #[test]
    fn noise_and_a_slower_machine_are_not() {
        assert!(after_scaling(&[1.05]).contains("Figures: 0 changed"));
        assert!(after_scaling(&[0.5, 0.5]).contains("Figures: 0 changed"));
    }

    #[test]
    fn few_rounds_prove_nothing() {
        let [few, many] = [
            Estimate::of([1.0; 5]).unwrap(),
            Estimate::of([9.0; 6]).unwrap(),
        ];
        assert_eq!(
            [Verdict::of(few, many), Verdict::of(many, few)],
            [Verdict::TooFewRounds; 2]
        );
    }

    #[test]
    fn a_different_setup_is_pointed_out() {
        let mut after = fixture();
        after.machine.cpu_count = 8;
        after
            .parameters
            .insert("direct".to_owned(), "always".to_owned());
        after.cells.remove(0);
        let text = render(&fixture(), &after, Style::default()).unwrap();
        assert!(
            text.contains("settings differ")
                && text.contains("direct went from adaptive to always")
        );
        assert!(text.contains("only one run: 1."));
        after.cells.clear();
        assert!(render(&fixture(), &after, Style::default()).is_err());
    }

    #[test]
    fn a_change_of_processor_is_pointed_out() {
        let between = |erms: [Option<bool>; 2]| {
            let mut runs = [fixture(), fixture()];
            [runs[0].machine.erms, runs[1].machine.erms] = erms;
            render(&runs[0], &runs[1], Style::default()).unwrap()
        };
        let text = between([Some(true), Some(false)]);
        assert!(text.contains("Test CPU without ERMS, emulated."));
        assert!(text.contains("went from with ERMS to without ERMS"));
        assert!(between([None, Some(true)]).contains("went from unknown to with ERMS"));
        assert!(!between([Some(false); 2]).contains("went from"));
    }
}
