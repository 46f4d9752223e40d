// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe top`: which stage of a pipeline is slow? [`Recorder`] answers that for other commands.
//!
//! - Gathering: `record` takes a `scan` of `proc` at each end of an interval, and between them has
//!   `sample` count each thread's `wait`. They add up to the `activity` of each pipe and `process`.
//! - Judging: like `workers` become one stage, `holders` picks who really uses each end, `flow` works
//!   out how long they waited, `group` makes pipelines, and `blame` names the slow stage. The result is
//!   a `report`, with an `estimate` of each Linux `pipe`'s rate.
//! - Showing: `chain` puts the stages in order, `table` fits them to a width, and `live` keeps that
//!   on the screen. `command` is the command line, which may start a `job`.

mod activity;
mod blame;
mod chain;
mod command;
mod estimate;
#[cfg(test)]
mod fixture;
mod flow;
mod group;
mod holders;
mod job;
mod live;
mod pipe;
mod proc;
mod process;
mod record;
mod report;
mod sample;
mod scan;
mod table;
mod text;
mod wait;
mod workers;

pub use blame::Reason;
pub use command::{Arguments, run};
pub use pipe::Pipe;
pub use proc::{Directory, Io, Pid, Stat};
pub use record::Recorder;
pub use report::{Pipeline, Report, Slowest, Stage};
pub use scan::{Kind, PipeKey};
pub use text::{count, percent};
