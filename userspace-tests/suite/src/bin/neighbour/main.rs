// SPDX-License-Identifier: GPL-2.0

//! bsdpipe is never a worse neighbour than Linux's pipe: in memory, in fairness, or in how often a task waits.
//!
//! Cases run on both kinds of pipe and compare counts, never times. Most print their figures.

mod batching;
mod fairness;
mod footprint;
mod held_pages;
mod kind;
mod limits;
mod memory_errors;
mod mixes;
mod pressure;
mod quiet;
mod shared_memory;
mod timestamps;
mod turns;
mod waiting;

fn main() -> std::process::ExitCode {
    let mut suite = suite::harness::Suite::default();
    shared_memory::add(&mut suite);
    held_pages::add(&mut suite);
    memory_errors::add(&mut suite);
    pressure::add(&mut suite);
    footprint::add(&mut suite);
    quiet::add(&mut suite);
    limits::add(&mut suite);
    fairness::add(&mut suite);
    waiting::add(&mut suite);
    batching::add(&mut suite);
    timestamps::add(&mut suite);
    mixes::add(&mut suite);
    suite.run()
}
