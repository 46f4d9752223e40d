// SPDX-License-Identifier: GPL-2.0

//! Holds bsdpipe to the answers of Linux's pipe, under seeded random calls.
//!
//! [`sequences`] makes one thread's calls on both, and [`histories`] makes calls from several threads at once.
//! Each also runs on Linux's pipe alone, which shows that the test asks for nothing that Linux does not do.

mod buffer;
mod calls;
mod histories;
mod kind;
mod sequences;

use std::process::ExitCode;

use clap::Parser;
use kind::Access;
use suite::{harness, prelude::*};

#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Make pipes and calls by the system calls alone; the module must have takeover=all
    #[arg(long)]
    takeover: bool,
    #[command(flatten)]
    sequences: sequences::Options,
    #[command(flatten)]
    histories: histories::Options,
    #[command(flatten)]
    harness: harness::Arguments,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let mappings = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(
        !mappings.contains("libbsdpipe_preload"),
        "the launcher's library would translate the calls"
    );
    let access = match arguments.takeover {
        true => Access::Takeover,
        false => Access::Ioctls,
    };

    let mut suite = Suite::default();
    sequences::add_cases(&mut suite, access, arguments.seed, arguments.sequences);
    histories::add_cases(&mut suite, access, arguments.seed, arguments.histories);
    suite.run_with(arguments.harness)
}
