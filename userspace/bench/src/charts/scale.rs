// SPDX-License-Identifier: GPL-2.0

//! Logarithmic axes.

use std::ops::Range;

use itertools::Itertools;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::results::unit;
use crate::units;

/// What can be drawn. A file may hold a zero, or any other number.
const BOUNDS: (f64, f64) = (1e-3, 1e13);
const MOST_MARKS: usize = 13;

/// Round numbers: each of the steps times each power of the base.
#[derive(Clone, Copy)]
struct Ladder(f64, &'static [f64]);

const BINARY: &[Ladder] = &[Ladder(2.0, &[1.0]), Ladder(4.0, &[1.0])];
const DECIMAL: &[Ladder] = &[Ladder(10.0, &[1.0, 2.0, 5.0]), Ladder(10.0, &[1.0])];

/// How one kind of quantity is marked.
#[derive(Clone, Copy)]
pub struct Scale {
    /// The finest first.
    ladders: &'static [Ladder],
    /// A value that is always in view and marked with a line.
    pub(super) anchor: Option<f64>,
    label: fn(f64) -> String,
}

impl Scale {
    pub const RATIO: Self = Self {
        anchor: Some(1.0),
        ..Self::new(BINARY, |ratio| format!("{ratio}x"))
    };
    pub const TIME: Self = Self::new(DECIMAL, units::time);
    pub const RATE: Self = Self::new(DECIMAL, |rate| units::rate(rate, unit::BYTE));
    pub const SIZE: Self = Self::new(BINARY, |size| units::size(size.round() as u64));
    pub const COUNT: Self = Self::new(DECIMAL, |count| format!("{}", count as f32));

    const fn new(ladders: &'static [Ladder], label: fn(f64) -> String) -> Self {
        Self {
            ladders,
            anchor: None,
            label,
        }
    }

    /// An axis that encloses `values`.
    pub(super) fn axis(self, values: impl Iterator<Item = f64>) -> Axis {
        let ends = values
            .chain(self.anchor)
            .map(bounded)
            .minmax()
            .into_option();
        let mut marks = Vec::new();
        for ladder in self.ladders {
            marks = ladder.around(ends.unwrap_or(BOUNDS));
            if marks.len() <= MOST_MARKS {
                break;
            }
        }
        Axis {
            marks,
            label: self.label,
        }
    }
}

impl Ladder {
    /// Two rungs or more, from the last one up to `low` to the first one from `high`.
    fn around(self, (low, high): (f64, f64)) -> Vec<f64> {
        let Self(base, steps) = self;
        let powers = (-12..48).map(|exponent| base.powi(exponent));
        let rungs: Vec<f64> = powers
            .cartesian_product(steps)
            .map(|(power, step)| power * step)
            .collect();
        let first = rungs.partition_point(|&rung| rung <= low) - 1;
        let last = rungs.partition_point(|&rung| rung < high).max(first + 1);
        rungs[first..=last].to_vec()
    }
}

fn bounded(value: f64) -> f64 {
    if value.is_nan() {
        BOUNDS.0
    } else {
        value.clamp(BOUNDS.0, BOUNDS.1)
    }
}

/// Unlike the logarithmic axis of `plotters`, it begins and ends on a mark, in any base.
#[derive(Clone)]
pub(super) struct Axis {
    marks: Vec<f64>,
    label: fn(f64) -> String,
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, (start, end): (i32, i32)) -> i32 {
        let range = self.range();
        let share = (bounded(value) / range.start).ln() / (range.end / range.start).ln();
        start + (share * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        match hint.weight().allow_light_points() {
            true => Vec::new(),
            false => self.marks.clone(),
        }
    }

    fn range(&self) -> Range<f64> {
        self.marks[0]..self.marks[self.marks.len() - 1]
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, &value: &f64) -> String {
        (self.label)(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_enclose_the_values_and_thin_out() {
        let marks = |scale: Scale, values: [f64; 2]| scale.axis(values.into_iter()).marks;
        assert_eq!(
            marks(Scale::TIME, [30.0, 200.0]),
            [20.0, 50.0, 100.0, 200.0]
        );
        assert_eq!(
            marks(Scale::TIME, [1.0, 9e4]),
            [1.0, 1e1, 1e2, 1e3, 1e4, 1e5]
        );
        assert_eq!(marks(Scale::RATIO, [2.5, 3.0]), [1.0, 2.0, 4.0]);
        assert_eq!(marks(Scale::SIZE, [64.0, 64.0]), [64.0, 128.0]);
    }
}
