// SPDX-License-Identifier: GPL-2.0

//! Logarithmic axes.

use std::ops::Range;

use crate::results::unit;
use crate::units;

/// A logarithmic axis. Charts are drawn in its exponents.
#[derive(Clone, Copy)]
pub struct Scale {
    base: f64,
    /// A value that is always in view and marked with a line.
    pub anchor: Option<f64>,
    label: fn(f64) -> String,
}

impl Scale {
    pub const RATIO: Self = Self {
        base: 2.0,
        anchor: Some(1.0),
        label: |ratio| format!("{ratio}x"),
    };
    pub const TIME: Self = Self {
        base: 10.0,
        anchor: None,
        label: units::time,
    };
    pub const RATE: Self = Self {
        base: 10.0,
        anchor: None,
        label: |rate| units::rate(rate, unit::BYTE),
    };
    pub const SIZE: Self = Self {
        base: 4.0,
        anchor: None,
        label: |size| units::size(size.round() as u64),
    };

    /// Bounded, since a file may hold a zero or any other number.
    pub fn exponent(self, value: f64) -> f64 {
        value.clamp(1e-3, 1e13).log2() / self.base.log2()
    }

    /// Whole exponents that enclose `values`, and how many there are.
    pub fn range(self, values: impl Iterator<Item = f64>) -> (Range<f64>, usize) {
        let exponents = values.chain(self.anchor).map(|value| self.exponent(value));
        let (low, high) = exponents.fold((f64::MAX, f64::MIN), |(low, high), x| {
            (low.min(x), high.max(x))
        });
        let (low, high) = (low.floor(), high.ceil().max(low.floor() + 1.0));
        (low..high, (high - low) as usize + 1)
    }

    pub fn label_at(self, exponent: f64) -> String {
        (self.label)(self.base.powf(exponent))
    }
}
