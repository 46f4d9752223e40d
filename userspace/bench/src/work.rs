// SPDX-License-Identifier: GPL-2.0

//! The catalogue of work: how each kind is measured, at which sizes, and the speed expected of it.

use bsdpipe_rig::{Peer, Placement, Shape};
use clap::ValueEnum;

use crate::pipelines::Pipeline;
use crate::results::unit;

const K: usize = 1 << 10;
const M: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum Work {
    /// One writer and one reader
    Stream,
    /// Both sides hash every byte
    Computing,
    /// A message and its echo
    RoundTrip,
    /// Reads of a sixteenth of the write size
    ShortReads,
    /// Reads of sixteen times the write size
    LongReads,
    /// A non-blocking reader that waits in epoll
    Epoll,
    /// Four writers and one reader
    ManyWriters,
    /// Sixteen streams on two CPUs
    Crowd,
    /// A file sent in by sendfile
    Sendfile,
    /// A file sent in by splice
    Splice,
    /// A stream through a process that only splices
    Relay,
    /// One write a millisecond
    Trickle,
    /// A 1-byte write and read in one process, beside /dev/null and /dev/zero
    Call,
    /// Kernel memory of an empty pair, 3 seconds after its traffic
    Memory,
    /// A limit: copying memory
    Memcpy,
    /// A limit: a system call that does nothing
    NullCall,
    /// A real pipeline: cat of a large file into cksum
    Cat,
    /// A real pipeline: tar into zstd
    Tar,
    /// A real pipeline: raw video between two ffmpegs
    Ffmpeg,
    /// A real pipeline: five stages of text tools
    Text,
    /// A real pipeline: a parallel make
    Make,
    /// A real pipeline: a shell loop of short pipelines
    Loop,
    /// A real pipeline: pv as a relay
    Pv,
}

/// What measures a kind of work.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Method {
    Load(Shape),
    Memory,
    Memcpy,
    NullCall,
    Pipeline(Pipeline),
}

impl Work {
    pub fn name(self) -> String {
        let value = self.to_possible_value().unwrap_or_default();
        value.get_name().to_owned()
    }

    pub fn method(self) -> Method {
        match self {
            Self::Stream => Method::Load(Shape::Stream),
            Self::Computing => Method::Load(Shape::Computing),
            Self::RoundTrip => Method::Load(Shape::RoundTrip),
            Self::ShortReads => Method::Load(Shape::ShortReads),
            Self::LongReads => Method::Load(Shape::LongReads),
            Self::Epoll => Method::Load(Shape::Epoll),
            Self::ManyWriters => Method::Load(Shape::ManyWriters),
            Self::Crowd => Method::Load(Shape::Crowd),
            Self::Sendfile => Method::Load(Shape::Sendfile),
            Self::Splice => Method::Load(Shape::Splice),
            Self::Relay => Method::Load(Shape::Relay),
            Self::Trickle => Method::Load(Shape::Trickle),
            Self::Call => Method::Load(Shape::Call),
            Self::Memory => Method::Memory,
            Self::Memcpy => Method::Memcpy,
            Self::NullCall => Method::NullCall,
            Self::Cat => Method::Pipeline(Pipeline::Cat),
            Self::Tar => Method::Pipeline(Pipeline::Tar),
            Self::Ffmpeg => Method::Pipeline(Pipeline::Ffmpeg),
            Self::Text => Method::Pipeline(Pipeline::Text),
            Self::Make => Method::Pipeline(Pipeline::Make),
            Self::Loop => Method::Pipeline(Pipeline::Loop),
            Self::Pv => Method::Pipeline(Pipeline::Pv),
        }
    }

    /// The sizes of a default run. Work that has none takes none from `--size` either.
    pub fn sizes(self) -> &'static [usize] {
        match self {
            Self::Stream => &[
                1,
                64,
                512,
                4 * K,
                8 * K,
                16 * K,
                64 * K,
                128 * K,
                256 * K,
                M,
                4 * M,
            ],
            Self::RoundTrip => &[1],
            Self::Trickle => &[64],
            Self::ManyWriters | Self::LongReads => &[4 * K],
            Self::Computing | Self::ShortReads | Self::Epoll | Self::Crowd => &[64 * K],
            Self::Sendfile | Self::Splice | Self::Relay => &[128 * K],
            Self::Memcpy => &[4 * K, 64 * K, M],
            _ => &[],
        }
    }

    /// The placements of a default run, or `None` for work of one process.
    pub fn placements(self) -> Option<&'static [Placement]> {
        match self.method() {
            Method::Load(Shape::Call) | Method::Memory | Method::Memcpy | Method::NullCall => None,
            Method::Load(_) => Some(&Placement::ALL),
            Method::Pipeline(_) => Some(&[Placement::Unpinned]),
        }
    }

    /// What its rate counts.
    pub fn unit(self) -> &'static str {
        match self {
            Self::RoundTrip => unit::TRIP,
            Self::Trickle => unit::WRITE,
            Self::Call | Self::NullCall => unit::CALL,
            Self::Memory => unit::PIPE,
            Self::Make | Self::Loop => unit::JOB,
            _ => unit::BYTE,
        }
    }

    pub fn suits(self, peer: Peer) -> bool {
        match self.method() {
            Method::Load(shape) => shape.suits(peer),
            Method::Memory | Method::Pipeline(_) => matches!(peer, Peer::BsdPair | Peer::Pipe),
            Method::Memcpy | Method::NullCall => false,
        }
    }

    /// The least speed, over Linux's default pipe, that bsdpipe is meant to reach.
    pub fn floor(self, size: usize, placement: Placement) -> Option<f64> {
        const FLOORS: [(Work, usize, f64, f64); 8] = [
            (Work::Stream, 512, 1.5, 1.5),
            (Work::Stream, 4 * K, 1.8, 1.8),
            (Work::Stream, 8 * K, 2.0, 1.8),
            (Work::Stream, 64 * K, 2.5, 2.0),
            (Work::Stream, 128 * K, 3.0, 2.0),
            (Work::Stream, M, 4.0, 3.0),
            (Work::Computing, 64 * K, 1.2, 1.0),
            (Work::RoundTrip, 1, 15.0, 1.0),
        ];
        let &(_, _, on_two, on_one) = FLOORS.iter().find(|row| (row.0, row.1) == (self, size))?;
        match placement {
            Placement::Two => Some(on_two),
            Placement::One => Some(on_one),
            Placement::Unpinned => None,
        }
    }
}
