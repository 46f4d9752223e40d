// SPDX-License-Identifier: GPL-2.0

//! Ring or direct: the pipe times its own stream on each path, and keeps to the faster.
//!
//! A loan saves a copy. It costs holding the pages, two wake-ups, and the overlap of the two sides,
//! and it moves the writer's buffer to the reader's cache. The sum depends on the machine and on both
//! programs, so it is measured whole, as the time of a *lap* of the stream.
//!
//! ```text
//!  favourite: hold ──► timed lap ──► other path: warm-up ──► timed lap ──► score ─┐
//!              ▲                                                                  │
//!              └─────────── longer each time that the same path wins ─────────────┘
//! ```

use super::MAX_GROWTH;

/// The least length of a lap. It is also what a ring needs to grow and fill.
pub(crate) const LAP: usize = 2 * MAX_GROWTH;

/// The least time of a lap, so that one interrupt does not decide it.
const LAP_NS: usize = 1_000_000;

/// At this score a path holds for 64 laps, so the other's trials cost about 1%.
const MAX_SCORE: i32 = 3;

/// How far the stream had come at some time. Both wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) bytes: usize,
    pub(crate) ns: usize,
}

/// A stretch of the stream, and its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Lap(Mark);

impl Lap {
    /// Racy totals, or the clocks of two CPUs, may run backwards. That counts as nothing.
    fn between(start: Mark, end: Mark) -> Self {
        let since = |start: usize, end: usize| (end.wrapping_sub(start) as isize).max(0) as usize;
        Self(Mark {
            bytes: since(start.bytes, end.bytes),
            ns: since(start.ns, end.ns),
        })
    }

    /// How long `bytes` take at its pace.
    fn ns_for(self, bytes: usize) -> usize {
        self.0.ns.saturating_mul(bytes >> 10) / (self.0.bytes >> 10).max(1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    /// No write could have been lent yet.
    #[default]
    New,
    Holding,
    TimingFavourite {
        start: Mark,
    },
    WarmingUp {
        par: Lap,
    },
    TimingOther {
        start: Mark,
        par: Lap,
    },
}

/// What a pipe has learnt of its two paths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Duel {
    stage: Stage,
    favours_direct: bool,
    /// Up for each duel that direct writes win, and down for each that they lose.
    score: i32,
}

impl Duel {
    /// Whether writes are lent for now.
    pub(crate) fn lends(self) -> bool {
        let is_trial = matches!(
            self.stage,
            Stage::WarmingUp { .. } | Stage::TimingOther { .. }
        );
        self.favours_direct != is_trial
    }

    /// Moves on, between two writes. Gives the bytes to write before the next step.
    ///
    /// Until anything has been timed, writes are lent if that `looks_better`.
    pub(crate) fn step(&mut self, now: Mark, looks_better: bool) -> usize {
        match self.stage {
            Stage::New => {
                (self.stage, self.favours_direct) = (Stage::Holding, looks_better);
                // Otherwise a loan has to win twice, so that one pause of the writer's is not enough.
                self.score = if looks_better { 0 } else { -2 };
                self.warm_up()
            }
            Stage::Holding => {
                self.stage = Stage::TimingFavourite { start: now };
                LAP
            }
            Stage::TimingFavourite { start } => match Lap::between(start, now) {
                Lap(so_far) if so_far.ns < LAP_NS => LAP,
                par => {
                    self.stage = Stage::WarmingUp { par };
                    self.warm_up()
                }
            },
            Stage::WarmingUp { par } => {
                self.stage = Stage::TimingOther { start: now, par };
                self.stride(par)
            }
            Stage::TimingOther { start, par } => {
                let lap = Lap::between(start, now);
                let (ns, par_ns) = (lap.0.ns, par.ns_for(lap.0.bytes));
                let is_left_behind = ns > par_ns.saturating_add(par.0.ns / 4);
                if lap.0.bytes < par.0.bytes && !is_left_behind {
                    return self.stride(par);
                }
                let points = match self.favours_direct {
                    true => points(par_ns, ns),
                    false => points(ns, par_ns),
                };
                self.hold(self.score + points, points, par.0.bytes.max(LAP))
            }
        }
    }

    /// Gives up lending, after a loan that made its writer wait for nothing. As for [`Self::step`].
    pub(crate) fn forfeit(&mut self) -> usize {
        self.hold(self.score.min(0) - 1, -1, LAP)
    }

    /// The ring has to grow and fill. A loan only has to wait for it to empty, which one write does.
    fn warm_up(self) -> usize {
        match self.lends() {
            true => 1,
            false => LAP,
        }
    }

    /// How often a trial is looked at. Small loans can be many times slower, so those are watched closely.
    fn stride(self, par: Lap) -> usize {
        match self.lends() {
            true => 1,
            false => par.0.bytes / 4,
        }
    }

    fn hold(&mut self, score: i32, points: i32, lap: usize) -> usize {
        self.score = score.clamp(-MAX_SCORE, MAX_SCORE);
        (self.stage, self.favours_direct) = (Stage::Holding, self.score > 0);
        // After an upset, either the work has changed or the lap was disturbed. The next duel tells.
        let is_upset = self.favours_direct != (points > 0);
        let laps = if is_upset {
            1
        } else {
            1 << (2 * self.score.abs())
        };
        lap.min(32 * LAP) * laps
    }
}

/// The score for direct writes, from the times of the same number of bytes.
///
/// A tie goes to the ring, which never makes the writer wait for the reader.
fn points(direct_ns: usize, ring_ns: usize) -> i32 {
    if direct_ns < ring_ns / 4 * 3 {
        2
    } else if direct_ns < ring_ns / 16 * 15 {
        1
    } else if direct_ns / 4 * 3 <= ring_ns {
        -1
    } else {
        -2
    }
}
