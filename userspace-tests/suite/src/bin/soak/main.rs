// SPDX-License-Identifier: GPL-2.0

//! Runs checked traffic of every kind for a long time, while disturbing it in every way.
//!
//! Each worker runs one session after another on pipes of its own. Other processes meanwhile change the parameters, flip
//! `takeover` and press on memory, and this one watches them all. The seed repeats the choices, but not the timing.

mod calls;
mod flips;
mod fuse;
mod hang;
mod parameters;
mod pipes;
mod pressure;
mod progress;
mod relay;
mod session;
mod shared;
mod sockets;
mod state;
mod tally;
mod traffic;
mod worker;

use std::process::ExitCode;

use clap::Parser;
use fastrand::Rng;
use suite::{harness, prelude::*};

use crate::{
    hang::{STALL, Watched},
    shared::Shared,
    state::State,
};

const WORKERS: usize = 4;
/// How much longer a short run, or one on a slow kernel, may take to show all that it must.
const OVERTIME: Duration = Duration::from_secs(240);

#[derive(Parser)]
struct Arguments {
    /// How long to run, at least
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// Repeats an earlier run's choices
    #[arg(long, default_value_t = fastrand::u32(..).into())]
    seed: u64,
    #[command(flatten)]
    harness: harness::Arguments,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let (seconds, seed) = (arguments.seconds, arguments.seed);
    println!("# soaking for {seconds} seconds, with seed {seed}");
    let duration = Duration::from_secs(seconds);
    let mut suite = Suite::default();
    suite.time_limit = duration + OVERTIME + 4 * STALL;
    suite.once("soak", move || soak(duration, seed));
    suite.run_with(arguments.harness)
}

fn soak(duration: Duration, seed: u64) {
    let (mut random, state) = (Rng::with_seed(seed), Shared::<State>::new());
    pipes::mount_folders();
    system::prepare_tcp();
    flips::begin(&state);

    let start = Instant::now();
    let mut tasks = vec![
        Watched::start("the parameters", &mut random, |random, pulse| {
            parameters::run(&state, random, pulse)
        }),
        Watched::start("the flips", &mut random, |random, pulse| {
            flips::run(&state, random, pulse)
        }),
        Watched::start("the memory pressure", &mut random, |random, pulse| {
            pressure::run(&state, random, pulse)
        }),
    ];
    tasks.extend((0..WORKERS).map(|number| {
        Watched::start("a worker", &mut random, |random, pulse| {
            worker::run(number, &state, random, pulse)
        })
    }));

    let mut missing = Vec::new();
    while !tasks.is_empty() {
        thread::sleep(Duration::from_millis(500));
        tasks = tasks.into_iter().filter_map(Watched::check).collect();
        if start.elapsed() >= duration && state.goes_on() {
            missing = state.tally.missing();
            if missing.is_empty() || start.elapsed() >= duration + OVERTIME {
                state.stop();
            }
        }
    }
    println!("# ran for {} seconds", start.elapsed().as_secs());
    state.tally.print();
    // The sessions that were still running count too.
    let at_the_end = state.tally.missing();
    missing.retain(|what| at_the_end.contains(what));
    assert!(missing.is_empty(), "never seen: {}", missing.join("; "));
}
