// SPDX-License-Identifier: GPL-2.0

//! The module's own `src/pipe/` on host threads, beside the host's real pipes.
//!
//! It is a model. [`backend`] is its platform, and an [`end`] stands for an open file.

#![recursion_limit = "256"]

#[path = "../../../src"]
#[allow(dead_code, unused_imports, reason = "the rest of the module uses them")]
#[allow(unexpected_cfgs, reason = "Kbuild sets `MODULE`")]
mod module {
    pub(crate) mod pipe;
    pub(crate) mod platform;
}

/// The one part of the module's `sys` that is compiled as it is, and what that imports.
#[path = "../../../src/sys"]
#[allow(dead_code, reason = "the rest of the module uses it")]
mod sys {
    pub(crate) mod queue;

    use crate::backend::{self as atomic, self as mm, self as sync, prelude};
}

mod backend;
mod costs;
mod end;
#[cfg(test)]
mod stress;

use anyhow::Result;
use bsdpipe::parameters::Direct;
use bsdpipe_bench::model::{self, Tuning};
use clap::Parser;
use module::{pipe, platform};

/// Runs the benchmark's streams on a model: the module's own core, on host threads
#[derive(Parser)]
struct Command {
    #[command(flatten)]
    arguments: model::Arguments,
}

fn tune(tuning: Tuning) {
    use backend::params;
    params::MINDIRECT.set(tuning.mindirect as usize);
    params::IS_ADAPTIVE.set((tuning.direct == Direct::Adaptive).into());
    params::LOAN_MS.set(tuning.loan_ms as usize);
}

fn main() -> Result<()> {
    let Command { arguments } = Command::parse();
    model::run::<end::End>(&arguments, tune, costs::measure()?)
}
