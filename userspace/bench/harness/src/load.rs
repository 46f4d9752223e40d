// SPDX-License-Identifier: GPL-2.0

//! The kinds of traffic, and how one round of each is put together and verified.

use std::fs::File;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::end::End;
use crate::jobs::splicing::{self, FileCall};
use crate::jobs::{self, Side};
use crate::limits;
use crate::meter::Meter;
use crate::pages::Pages;
use crate::pattern::Pattern;
use crate::peer::{Channel, Peer};
use crate::placement::Layout;
use crate::splice::PipeEnd;
use crate::traffic::Channels;
use crate::workers::{Role, Sample, Spawn, Worker, Workers};

const WRITERS: usize = 4;
const CROWD_STREAMS: usize = 16;
const READ_SIZE_FACTOR: usize = 16;
const REQUEST_WRITES: usize = 8;
/// The least that a paced writer's reader asks for, so that it can take a batch of messages at once.
const STDIO_BUFFER: usize = 4096;
const TRICKLE_PAUSE: Duration = Duration::from_millis(1);

/// Who sends and who receives, and with which calls.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Shape {
    /// One writer and one reader, with buffers of the same size.
    Stream,
    /// A stream where both sides also hash every byte.
    Computing,
    /// A stream read in sixteenths of a write.
    ShortReads,
    /// A stream read into a buffer of sixteen writes.
    LongReads,
    /// A stream whose reader waits in `epoll`.
    Epoll,
    /// Four writers and one reader.
    ManyWriters,
    /// Sixteen streams at once.
    Crowd,
    /// A stream with a millisecond's sleep after each write.
    Trickle,
    /// A file sent in by `sendfile`.
    Sendfile,
    /// A file sent in by `splice`.
    Splice,
    /// A file sent in by `splice`, and spliced out to `/dev/null`.
    SpliceToNull,
    /// A stream sent in by `vmsplice`.
    Vmsplice,
    /// Huge pages sent in by `vmsplice`, and spliced out to `/dev/null`.
    HugePagesToNull,
    /// A stream through a third process that only splices. It runs beside the writer.
    Relay,
    /// A message and its echo, through two channels.
    RoundTrip,
    /// Eight writes, and an echo of the last.
    Request,
    /// A stream whose writer is busy for the gap before each write, so that the reader waits.
    PacedWriter,
    /// A stream whose reader is busy for the gap after each read, so that the writer waits for room.
    PacedReader,
    /// A round trip whose echo is busy for the gap before it answers.
    PacedEcho,
    /// A small write and its read, in one process.
    Call,
}

impl Shape {
    /// This traffic, in writes of `size`.
    pub fn of(self, size: usize) -> Load {
        Load {
            shape: self,
            size,
            gap: Duration::ZERO,
        }
    }

    /// How many channels are open at once.
    pub fn channels(self) -> usize {
        match self {
            Self::Crowd => CROWD_STREAMS,
            Self::Relay | Self::RoundTrip | Self::Request | Self::PacedEcho => 2,
            _ => 1,
        }
    }

    /// Whether one side keeps the pace of [`Load::gap`], and the other waits for it.
    pub fn is_paced(self) -> bool {
        matches!(
            self,
            Self::PacedWriter | Self::PacedReader | Self::PacedEcho
        )
    }

    /// Whether `peer` can carry this traffic.
    pub fn suits(self, peer: Peer) -> bool {
        match peer {
            Peer::NullZero => self == Self::Call,
            Peer::CallAndCopy => self == Self::Stream,
            Peer::Socket => self == Self::Sendfile || !self.splices(),
            // It takes the place of a sender that only writes.
            Peer::Vmsplice => match self {
                Self::Trickle | Self::RoundTrip | Self::Request | Self::Call => false,
                _ if self.is_paced() => false,
                _ => self == Self::Relay || !self.splices(),
            },
            _ => true,
        }
    }

    /// Whether any worker uses `splice`, `sendfile` or `vmsplice` on every peer.
    pub fn splices(self) -> bool {
        matches!(
            self,
            Self::Sendfile
                | Self::Splice
                | Self::SpliceToNull
                | Self::Vmsplice
                | Self::HugePagesToNull
                | Self::Relay
        )
    }

    /// Whether it takes two workers or more, and nothing but `read` and `write`.
    pub fn suits_threads(self) -> bool {
        !self.splices() && self != Self::Call
    }

    /// Fails, with the cause, if this machine lacks something that the traffic needs.
    pub fn check(self) -> Result<()> {
        match self {
            Self::HugePagesToNull => Pages::huge(1).map(drop),
            _ => Ok(()),
        }
    }

    /// The largest size that makes sense, where there is one.
    pub fn max_size(self) -> Option<usize> {
        match self {
            // Larger writes may interleave, and then cannot be checked.
            Self::ManyWriters => Some(libc::PIPE_BUF),
            Self::Call => Some(jobs::MAX_CALL),
            _ => None,
        }
    }

    /// How many bytes the channels deliver for each that the receiver counts.
    fn deliveries(self) -> usize {
        match self {
            Self::Relay | Self::RoundTrip | Self::PacedEcho => 2,
            Self::Request => REQUEST_WRITES + 1,
            _ => 1,
        }
    }
}

/// Traffic of one shape and size.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// What the workers do.
    pub shape: Shape,
    /// Bytes in each write.
    pub size: usize,
    /// How long the busy side of a paced shape takes over each message.
    pub gap: Duration,
}

impl Load {
    /// Runs one round on new channels and new workers: a warm-up, and then `time`.
    ///
    /// # Errors
    ///
    /// If any data is wrong or missing, or bsdpipe's counters do not account for every byte.
    pub fn measure(self, peer: Peer, layout: Layout, time: Duration) -> Result<Sample> {
        self.run(peer, layout, time, Spawn::Process, Round::workers)
    }

    /// As [`Self::measure`], on threads of this process that use ends of type `E`.
    pub fn measure_in_threads<E: End>(
        self,
        peer: Peer,
        layout: Layout,
        time: Duration,
    ) -> Result<Sample> {
        let suits = self.shape.suits_threads() && peer != Peer::Vmsplice;
        ensure!(suits, "threads cannot carry {self:?} through {peer:?}");
        self.run::<E>(peer, layout, time, Spawn::Thread, |round, channels| {
            round.assemble(channels, Round::writer, Round::reader)
        })
    }

    fn run<E: End>(
        self,
        peer: Peer,
        layout: Layout,
        time: Duration,
        spawn: Spawn,
        workers: fn(Round, &mut Channels<E>) -> Result<Vec<Worker>>,
    ) -> Result<Sample> {
        let fits = (1..=self.shape.max_size().unwrap_or(usize::MAX)).contains(&self.size);
        ensure!(
            fits && self.shape.suits(peer),
            "{peer:?} cannot carry {self:?}"
        );
        let mut channels = Channels::new(peer);
        let round = Round {
            load: self,
            peer,
            layout,
        };
        let workers = match peer {
            Peer::CallAndCopy => vec![limits::call_and_copy(self.size, layout)?],
            _ => workers(round, &mut channels)?,
        };
        let workers = Workers::warm_up(workers, spawn, time)?;
        channels.begin()?;
        let mut sample = workers.measure(time)?;
        let receiver = sample.receiver_cpu_ns_per_byte;
        sample.waiter_cpu_ns_per_byte = match self.shape {
            Shape::PacedWriter | Shape::PacedEcho => Some(receiver),
            Shape::PacedReader => Some(sample.cpu_ns_per_byte - receiver),
            _ => None,
        };
        if self.shape.splices() {
            sample.copies = channels.copies()?;
        }
        sample.traffic = channels.verify(sample.total_bytes * self.shape.deliveries() as u64)?;
        Ok(sample)
    }
}

/// Makes the workers of one round.
#[derive(Clone, Copy)]
struct Round {
    load: Load,
    peer: Peer,
    layout: Layout,
}

impl Round {
    fn workers(self, channels: &mut Channels) -> Result<Vec<Worker>> {
        let Self { load, peer, layout } = self;
        Ok(match load.shape {
            Shape::Call => {
                let ends = channels.open()?;
                vec![Worker::new(Role::Receiver, layout.readers, move |meter| {
                    jobs::write_and_read(meter, peer, ends, load.size)
                })]
            }
            Shape::Relay => {
                let (outer, inner) = cross(channels.open()?, channels.open()?);
                let relay = Worker::new(Role::Relay, layout.writers, move |meter| {
                    splicing::forward(meter, self.end(inner.reader), inner.writer, load.size)
                });
                vec![
                    self.sender(outer.writer),
                    self.receiver(outer.reader),
                    relay,
                ]
            }
            _ => self.assemble(channels, Self::sender, Self::receiver)?,
        })
    }

    /// The workers of a shape that any kind of end can carry.
    fn assemble<E: End>(
        self,
        channels: &mut Channels<E>,
        sender: fn(Self, E) -> Worker,
        receiver: fn(Self, E) -> Worker,
    ) -> Result<Vec<Worker>> {
        let Self { load, layout, .. } = self;
        let side = self.side(load.size);
        let mut workers = Vec::new();
        match load.shape {
            Shape::RoundTrip | Shape::Request | Shape::PacedEcho => {
                let writes = load.shape.deliveries() - 1;
                let busy_side = self.paced(side, Shape::PacedEcho);
                let (client, echo) = cross(channels.open()?, channels.open()?);
                workers.push(Worker::new(Role::Receiver, layout.writers, move |meter| {
                    jobs::ping(meter, client, side, writes)
                }));
                workers.push(Worker::new(Role::Sender, layout.readers, move |meter| {
                    jobs::echo(meter, echo, busy_side, writes)
                }));
            }
            Shape::ManyWriters => {
                let Channel { reader, writer } = channels.open()?;
                for _ in 0..WRITERS {
                    workers.push(sender(self, writer.duplicate()?));
                }
                workers.push(receiver(self, reader));
            }
            shape => {
                for _ in 0..shape.channels() {
                    let Channel { reader, writer } = channels.open()?;
                    workers.extend([sender(self, writer), receiver(self, reader)]);
                }
            }
        }
        Ok(workers)
    }

    /// A sender that splices, if the round has one.
    fn sender(self, writer: File) -> Worker {
        let job: fn(&mut Meter, PipeEnd, Side) -> Result<()> = match self.load.shape {
            _ if self.peer == Peer::Vmsplice => splicing::send_one_buffer,
            Shape::Sendfile => {
                |meter, end, side| splicing::send_file(meter, end, side, FileCall::Sendfile)
            }
            Shape::Splice | Shape::SpliceToNull => {
                |meter, end, side| splicing::send_file(meter, end, side, FileCall::Splice)
            }
            Shape::Vmsplice => splicing::send_small_pages,
            Shape::HugePagesToNull => splicing::send_huge_pages,
            _ => return self.writer(writer),
        };
        Worker::new(Role::Sender, self.layout.writers, move |meter| {
            job(meter, self.end(writer), self.side(self.load.size))
        })
    }

    /// A receiver that splices, if the round has one.
    fn receiver(self, reader: File) -> Worker {
        let (Shape::SpliceToNull | Shape::HugePagesToNull) = self.load.shape else {
            return self.reader(reader);
        };
        Worker::new(Role::Receiver, self.layout.readers, move |meter| {
            splicing::discard(meter, self.end(reader), self.load.size)
        })
    }

    fn writer(self, writer: impl End) -> Worker {
        let pause = (self.load.shape == Shape::Trickle).then_some(TRICKLE_PAUSE);
        let side = self.paced(self.side(self.load.size), Shape::PacedWriter);
        Worker::new(Role::Sender, self.layout.writers, move |meter| {
            jobs::send(meter, writer, side, pause)
        })
    }

    fn reader(self, reader: impl End) -> Worker {
        let Load { shape, size, .. } = self.load;
        let side = self.side(match shape {
            Shape::ShortReads => size.div_ceil(READ_SIZE_FACTOR),
            Shape::LongReads => size * READ_SIZE_FACTOR,
            Shape::PacedWriter => size.max(STDIO_BUFFER),
            _ => size,
        });
        let side = self.paced(side, Shape::PacedReader);
        Worker::new(
            Role::Receiver,
            self.layout.readers,
            move |meter| match shape {
                Shape::Epoll => jobs::receive(meter, reader.polled()?, side),
                _ => jobs::receive(meter, reader, side),
            },
        )
    }

    fn end(self, file: File) -> PipeEnd {
        let peer = self.peer;
        PipeEnd { peer, file }
    }

    fn side(self, buffer_size: usize) -> Side {
        let Load { shape, size, .. } = self.load;
        let endless = Pattern::new(size);
        let pattern = match (shape, self.peer) {
            (Shape::Sendfile | Shape::Splice, _) => endless.repeating(splicing::FILE_SIZE),
            (Shape::ManyWriters, _) | (_, Peer::Vmsplice) => endless.repeating(size),
            _ => endless,
        };
        Side {
            size: buffer_size,
            pattern,
            computes: shape == Shape::Computing,
            gap: Duration::ZERO,
        }
    }

    /// Gives `side` the gap, if the round is of the `shape` in which it keeps the pace.
    fn paced(self, mut side: Side, shape: Shape) -> Side {
        if self.load.shape == shape {
            side.gap = self.load.gap;
        }
        side
    }
}

/// Swaps the reading ends, so that each result reads what the other writes.
fn cross<E>(mut first: Channel<E>, mut second: Channel<E>) -> (Channel<E>, Channel<E>) {
    std::mem::swap(&mut first.reader, &mut second.reader);
    (first, second)
}
