// SPDX-License-Identifier: GPL-2.0

//! Makes one thread's calls on Linux's pipe and on bsdpipe, and demands the same outcome of each.
//!
//! A failure prints its seed, and the shortest sequence found that still fails.

mod generate;
mod limits;
mod sockets;
mod step;
mod trial;
mod world;

use clap::ValueEnum;
use generate::Feature;
use step::Step;
use suite::prelude::*;
use trial::{Report, Trials};

use crate::kind::{Access, Kind, Tuning};

const LENGTH: u64 = 150;

#[derive(Clone, clap::Args)]
#[group(id = "sequence_options")]
pub struct Options {
    /// How many calls the sequences make, in all. Each case runs at least one sequence
    #[arg(long, default_value_t = 48_000 / u64::from(system::slowdown()), overrides_with = "calls")]
    calls: u64,
    /// Leave these out of the sequences
    #[arg(long, value_delimiter = ',')]
    without: Vec<Feature>,
}

pub fn add_cases(suite: &mut Suite, access: Access, first_seed: u64, options: Options) {
    let kinds = Kind::all(access);
    let cases = kinds.len() as u64;
    let sequences = options.calls.div_ceil(LENGTH).max(cases);
    suite.time_limit = Duration::from_secs(300 + sequences);
    for (number, kind) in (0..).zip(kinds) {
        let name = format!("{}::sequences_agree/{}", access.prefix(), kind.name());
        let (case, without) = (name.clone(), options.without.clone());
        suite.once(&name, move || {
            let trials = Trials::new(kind);
            // The cases share the seeds out, so that no two run the same sequence.
            let seeds = (0..sequences).map(|count| first_seed.wrapping_add(count));
            for seed in seeds.filter(|seed| seed % cases == number) {
                if !check(&trials, seed, &without) {
                    let command = repeating_command(access, seed, &without);
                    panic!("seed {seed} failed; to repeat it: {command} {case}");
                }
            }
        });
    }
}

fn repeating_command(access: Access, seed: u64, without: &[Feature]) -> String {
    let mut command = format!("{} --seed {seed} --calls 1", access.command());
    for feature in without {
        command += " --without ";
        command += feature.to_possible_value().unwrap().get_name();
    }
    command
}

fn check(trials: &Trials, seed: u64, without: &[Feature]) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let tuning = Tuning::choose(&mut random);
    tuning.apply();
    let mut steps = generate::sequence(random, trials.kind.is_bulk, without, LENGTH);
    // The difference is told at once, as one that depends on timing may not come again.
    let Err(last) = trials.run(&steps, Report::Difference) else {
        return true;
    };
    println!("# that was step {last} of seed {seed}, with {tuning:?}");
    steps.truncate(last + 1);

    let deadline = Instant::now() + system::scaled(Duration::from_secs(30));
    let shortest = shrink(steps, |steps| {
        Instant::now() < deadline && trials.run(steps, Report::Nothing).is_err()
    });
    println!(
        "# A and B are of the kind under test, and L is Linux's. End 0 reads and end 1 writes, until reopened."
    );
    if trials.run(&shortest, Report::EveryStep).is_ok() {
        println!("# this time there was no difference");
    }
    false
}

/// Leaves out ever smaller stretches of steps, and then simplifies each step, for as long as what remains still fails.
fn shrink(mut steps: Vec<Step>, fails: impl Fn(&[Step]) -> bool) -> Vec<Step> {
    let mut stretch = steps.len() / 2;
    while stretch > 0 {
        let before = steps.len();
        let mut end = before;
        while end > 0 {
            let start = end.saturating_sub(stretch);
            let shorter = [&steps[..start], &steps[end..]].concat();
            if fails(&shorter) {
                steps = shorter;
            }
            end = start;
        }
        if stretch > 1 || steps.len() == before {
            stretch /= 2;
        }
    }
    for index in 0..steps.len() {
        for simplify in Step::SIMPLIFICATIONS {
            let mut simpler = steps.clone();
            simplify(&mut simpler[index]);
            if simpler != steps && fails(&simpler) {
                steps = simpler;
            }
        }
    }
    steps
}
