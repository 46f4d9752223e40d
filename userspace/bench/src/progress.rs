// SPDX-License-Identifier: GPL-2.0

//! Takes turns in rounds, with a progress bar, until an interrupt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use bsdpipe_harness::stats;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

pub struct Progress {
    bar: ProgressBar,
    interrupted: Arc<AtomicBool>,
}

impl Progress {
    /// From now on, the first signal ends the run after the current turn, and a second one at once.
    pub fn new(turns: usize) -> Result<Self> {
        let interrupted = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let template = "{bar:30} {percent:>3}% {elapsed:>3}  {wide_msg}";
        let bar = ProgressBar::new(turns as u64)
            .with_style(ProgressStyle::with_template(template)?)
            .with_finish(ProgressFinish::AndClear);
        Ok(Self { bar, interrupted })
    }

    pub fn begin(&self, title: &str) {
        self.bar.set_message(title.to_owned());
    }

    /// Where there is no terminal for the bar, a line for each step stands in for it.
    pub fn end(&self, number: usize, count: usize, title: &str) {
        if self.bar.is_hidden() {
            let elapsed = self.bar.elapsed().as_secs();
            eprintln!("[{number}/{count}, {elapsed} s] {title}");
        }
    }

    /// Gives each of `count` peers one turn.
    pub fn round(
        &self,
        round: usize,
        count: usize,
        mut turn: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        for index in stats::turns(count, round) {
            self.unless_interrupted(Ok(()))?;
            self.unless_interrupted(turn(index))?;
            self.bar.inc(1);
        }
        Ok(())
    }

    /// The terminal's signal also reaches a pipeline's programs, whose failure then means nothing.
    pub fn unless_interrupted<T>(&self, outcome: Result<T>) -> Result<T> {
        ensure!(!self.is_interrupted(), "interrupted");
        outcome
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}
