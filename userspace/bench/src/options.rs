// SPDX-License-Identifier: GPL-2.0

//! The options that choose what is measured and how it is printed.

use std::path::PathBuf;
use std::time::Duration;

use bsdpipe::parameters::Splice;
use bsdpipe_harness::{Peer, Placement};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, value_parser};

use crate::units;
use crate::work::Work;

/// What bsdpipe is measured against.
pub const PEERS: [Peer; 5] = [
    Peer::Pipe,
    Peer::LargePipe,
    Peer::Fifo,
    Peer::Socket,
    Peer::Vmsplice,
];

#[derive(Args)]
pub struct Selection {
    /// Kinds of work [default: all, or stream with --size]
    #[arg(short, long, value_delimiter = ',')]
    pub work: Vec<Work>,
    /// Write sizes, such as 512,64K,1M, in place of each work's own
    #[arg(short, long, value_delimiter = ',', value_parser = units::parse_size)]
    pub size: Vec<usize>,
    /// Writer and reader on two CPUs, on one, or where the scheduler likes [default: each work's own]
    #[arg(short, long, value_delimiter = ',', value_parser = one_of(&Placement::ALL, Placement::name))]
    pub placement: Vec<Placement>,
    /// For the wait-* work, the microseconds between messages [default: 5,20,50,150,400,1000]
    #[arg(short, long, value_delimiter = ',', value_parser = value_parser!(u64).range(1..=10_000))]
    pub gap: Vec<u64>,
    /// Only the cells that have a target: a speed or a CPU time that bsdpipe is meant to reach
    #[arg(short = 'f', long, visible_alias = "floors")]
    pub targets: bool,
    /// Peers, of which pipe is always one [default: all in the main cells, pipe-1m too for splicing, else pipe]
    #[arg(long, value_delimiter = ',', value_parser = one_of(&PEERS, Peer::name))]
    pub peers: Vec<Peer>,
    /// Every peer in every cell
    #[arg(long, conflicts_with = "peers")]
    pub all_peers: bool,
    /// Also run with mindirect=0 and with direct=always, to judge the default; needs root [default work: stream]
    #[arg(long)]
    pub policies: bool,
    /// Ways into bsdpipe [default: pair, and bulk too where there is a target]
    #[arg(long, value_delimiter = ',')]
    pub way: Vec<Way>,
    /// Rounds in each cell; an interval needs 6 [default: 9 in the main cells, else 6]
    #[arg(short, long, value_parser = value_parser!(u16).range(1..=1000))]
    pub rounds: Option<u16>,
    /// Time for each peer in each round, such as 50ms or 2s [default: 80ms in the main cells, else 50ms]
    #[arg(short, long, value_parser = units::parse_time)]
    pub time: Option<Duration>,
    /// Set the module's parameter `splice` for this run, and restore it afterwards; needs root [default: as it is]
    #[arg(long, value_parser = PossibleValuesParser::new(["copy", "refer"]).try_map(|word| word.parse::<Splice>()))]
    pub splice: Option<Splice>,
    /// Do not turn the module's parameter `takeover` on for the real pipelines, as a run by root otherwise does
    #[arg(long)]
    pub keep_takeover: bool,
}

// What the benchmark and the experiments have in common.
#[derive(Args)]
pub struct RunOptions {
    /// The writer's CPU and the reader's [default: the first two that do not share a core]
    #[arg(long, value_name = "A,B", value_parser = parse_cpus)]
    pub cpus: Option<[usize; 2]>,
    /// Save results.json and the charts in this folder
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub style: Style,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Way {
    /// Anonymous pairs
    Pair,
    /// Anonymous pairs that are bulk pipes, as from `bsdpipe run --bulk`
    Bulk,
    /// Named FIFOs, on a mount of its own; needs root
    Fifo,
    /// /dev/bsdpipe0 and up, which must be idle; needs access to them
    Device,
}

impl Way {
    pub fn peer(self) -> Peer {
        match self {
            Self::Pair => Peer::BsdPair,
            Self::Bulk => Peer::BsdBulk,
            Self::Fifo => Peer::BsdFifo,
            Self::Device => Peer::BsdDevice,
        }
    }
}

#[derive(Args, Clone, Copy, Default)]
pub struct Style {
    /// Print Markdown
    #[arg(long)]
    pub markdown: bool,
    /// Print more: every peer's own figures, or in a comparison what did not change
    #[arg(short, long)]
    pub detail: bool,
}

fn one_of<T>(all: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync,
{
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(move |word| {
        all.iter()
            .copied()
            .find(|&value| name(value) == word)
            .ok_or("no such name")
    })
}

fn parse_cpus(text: &str) -> Result<[usize; 2], &'static str> {
    match text.split_once(',').map(|(a, b)| (a.parse(), b.parse())) {
        Some((Ok(a), Ok(b))) if a != b => Ok([a, b]),
        _ => Err("give two different CPU numbers, such as 0,2"),
    }
}
