// SPDX-License-Identifier: GPL-2.0

//! The catalogue of work: how each kind is measured, and at which sizes.

use bsdpipe_harness::{Peer, Placement, Shape};
use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::pipelines::{self, Pipeline};
use crate::results::unit;
use crate::units::{KIB, MIB};

#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub name: &'static str,
    about: &'static str,
    pub method: Method,
    /// What its rate counts.
    pub unit: &'static str,
    /// Those of a default run. Work that has none takes none from `--size` either.
    pub sizes: &'static [usize],
}

/// What measures a kind of work.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    Load(Shape),
    Memory,
    Memcpy,
    NullCall,
    Pipeline(&'static Pipeline),
}

pub const STREAM: Work = Work::load("stream", Shape::Stream, "One writer and one reader").at(&[
    1,
    64,
    512,
    4 * KIB,
    8 * KIB,
    16 * KIB,
    64 * KIB,
    128 * KIB,
    256 * KIB,
    MIB,
    4 * MIB,
]);

/// The gaps of paced work, in microseconds.
const GAPS_US: [u64; 6] = [5, 20, 50, 150, 400, 1000];

#[rustfmt::skip]
pub const WORKS: [Work; 40] = [
    STREAM,
    Work::load("computing", Shape::Computing, "Both sides hash every byte").at(&[64 * KIB]),
    Work::load("round-trip", Shape::RoundTrip, "A message and its echo").at(&[1]).counting(unit::TRIP),
    Work::load("request", Shape::Request, "Eight writes, and then a wait for their answer")
        .at(&[512, 16 * KIB]).counting(unit::TRIP),
    Work::load("short-reads", Shape::ShortReads, "Reads of a sixteenth of the write size").at(&[64 * KIB]),
    Work::load("long-reads", Shape::LongReads, "Reads of sixteen times the write size").at(&[4 * KIB]),
    Work::load("epoll", Shape::Epoll, "A non-blocking reader that waits in epoll").at(&[64 * KIB]),
    Work::load("many-writers", Shape::ManyWriters, "Four writers and one reader").at(&[4 * KIB]),
    Work::load("crowd", Shape::Crowd, "Sixteen streams on two CPUs").at(&[64 * KIB]),
    Work::load("sendfile", Shape::Sendfile, "A file sent in by sendfile").at(&[128 * KIB]),
    Work::load("splice", Shape::Splice, "A file sent in by splice").at(&[20 * KIB, 128 * KIB]),
    Work::load("splice-null", Shape::SpliceToNull, "A file spliced in, and out to /dev/null").at(&[128 * KIB]),
    Work::load("vmsplice", Shape::Vmsplice, "A stream sent in by vmsplice").at(&[128 * KIB]),
    Work::load("vmsplice-huge", Shape::HugePagesToNull, "Huge pages sent in by vmsplice, and spliced out to /dev/null")
        .at(&[128 * KIB]),
    Work::load("relay", Shape::Relay, "A stream through a process that only splices").at(&[128 * KIB]),
    Work::load("trickle", Shape::Trickle, "One write a millisecond").at(&[64]).counting(unit::WRITE),
    Work::load("wait-data", Shape::PacedWriter, "The CPU time of a reader that gets a message after each gap")
        .at(&[64]).counting(unit::MESSAGE),
    Work::load("wait-room", Shape::PacedReader, "The CPU time of a writer to a full pipe, which is read after each gap")
        .at(&[4 * KIB]).counting(unit::MESSAGE),
    Work::load("wait-answer", Shape::PacedEcho, "The CPU time of a client whose answer comes after a gap")
        .at(&[64]).counting(unit::MESSAGE),
    Work::load("call", Shape::Call, "A 1-byte write and read in one process, beside /dev/null and /dev/zero")
        .counting(unit::CALL),
    Work::new("memory", Method::Memory, "Kernel memory of an empty pair, 3 seconds after its traffic")
        .counting(unit::PIPE),
    Work::new("memcpy", Method::Memcpy, "A limit: copying memory").at(&[4 * KIB, 64 * KIB, MIB]),
    Work::new("null-call", Method::NullCall, "A limit: a system call that does nothing").counting(unit::CALL),
    Work::pipeline(&pipelines::CAT),
    Work::pipeline(&pipelines::SEQ),
    Work::pipeline(&pipelines::CUT),
    Work::pipeline(&pipelines::TR),
    Work::pipeline(&pipelines::TAR),
    Work::pipeline(&pipelines::LZ4),
    Work::pipeline(&pipelines::UNZSTD),
    Work::pipeline(&pipelines::CMP),
    Work::pipeline(&pipelines::FIFO),
    Work::pipeline(&pipelines::MBUFFER),
    Work::pipeline(&pipelines::SAMTOOLS),
    Work::pipeline(&pipelines::FFMPEG),
    Work::pipeline(&pipelines::TEXT),
    Work::pipeline(&pipelines::MAKE),
    Work::pipeline(&pipelines::LOOP),
    Work::pipeline(&pipelines::PV),
    Work::pipeline(&pipelines::UUTILS),
];

impl Work {
    const fn new(name: &'static str, method: Method, about: &'static str) -> Self {
        Self {
            name,
            about,
            method,
            unit: unit::BYTE,
            sizes: &[],
        }
    }

    const fn load(name: &'static str, shape: Shape, about: &'static str) -> Self {
        Self::new(name, Method::Load(shape), about)
    }

    const fn pipeline(pipeline: &'static Pipeline) -> Self {
        Self::new(pipeline.name, Method::Pipeline(pipeline), pipeline.about).counting(pipeline.unit)
    }

    const fn at(self, sizes: &'static [usize]) -> Self {
        Self { sizes, ..self }
    }

    const fn counting(self, unit: &'static str) -> Self {
        Self { unit, ..self }
    }

    /// The placements of a default run, or `None` for work of one process.
    pub fn placements(self) -> Option<&'static [Placement]> {
        match self.method {
            Method::Load(Shape::Call) | Method::Memory | Method::Memcpy | Method::NullCall => None,
            // On one CPU, the waiter would have no time in which to spin.
            Method::Load(shape) if shape.is_paced() => Some(&[Placement::Two]),
            Method::Load(_) => Some(&Placement::ALL),
            Method::Pipeline(_) => Some(&[Placement::Unpinned]),
        }
    }

    /// The gaps of a default run, or `None` for work that is not paced.
    pub fn gaps_us(self) -> Option<&'static [u64]> {
        matches!(self.method, Method::Load(shape) if shape.is_paced()).then_some(&GAPS_US)
    }

    pub fn suits(self, peer: Peer) -> bool {
        match self.method {
            Method::Load(shape) => shape.suits(peer),
            Method::Memory => matches!(peer, Peer::BsdPair | Peer::Pipe),
            Method::Pipeline(_) => matches!(peer, Peer::BsdPair | Peer::BsdBulk | Peer::Pipe),
            Method::Memcpy | Method::NullCall => false,
        }
    }
}

impl ValueEnum for Work {
    fn value_variants<'a>() -> &'a [Self] {
        &WORKS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.about))
    }
}
