// SPDX-License-Identifier: GPL-2.0

//! Makes one thread's calls, and records each between two tickets.

use std::hint::black_box;

use suite::prelude::*;

use super::{
    record::{Call, Record},
    script::Burst,
};
use crate::{
    buffer::{Buffer, Memory},
    calls::Descriptor,
    kind::{Ends, Kind},
};

const NONBLOCK: u32 = libc::SPLICE_F_NONBLOCK;

/// One script's pipe, and what its threads share.
pub struct Stage {
    pub reader: Descriptor,
    clock: AtomicUsize,
    arrivals: AtomicUsize,
}

impl Stage {
    pub fn new(reader: Descriptor) -> Self {
        Self {
            reader,
            clock: AtomicUsize::new(0),
            arrivals: AtomicUsize::new(0),
        }
    }

    fn ticket(&self) -> usize {
        self.clock.fetch_add(1, Ordering::SeqCst)
    }

    /// Waits for the other threads, and takes the time from `patience`.
    pub fn wait_for(&self, threads: usize, share_processors: bool, patience: &mut Duration) {
        let start = Instant::now();
        self.arrivals.fetch_add(1, Ordering::Relaxed);
        let all_came = || self.arrivals.load(Ordering::Relaxed) == threads;
        let mut waited = Duration::ZERO;
        while waited < *patience && !(0..2000).any(|_| all_came()) {
            if share_processors {
                thread::yield_now();
            }
            waited = start.elapsed();
        }
        *patience = patience.saturating_sub(waited);
    }
}

/// What one thread makes its calls with.
pub struct Caller<'a> {
    pub kind: Kind,
    source: &'a Memory,
    destination: Memory,
    /// The Linux pipe that splices go to, which is empty between calls.
    sink: Ends,
}

impl<'a> Caller<'a> {
    pub fn new(kind: Kind, source: &'a Memory, sink_size: usize) -> Self {
        let sink = Kind::LINUX.open();
        sink.0.set_capacity(sink_size).unwrap();
        sink.0.set_flags(OFlag::O_NONBLOCK);
        let destination = Memory::blank();
        Self {
            kind,
            source,
            destination,
            sink,
        }
    }

    pub fn make(&self, call: Call, stage: &Stage, writer: &mut Option<Descriptor>) -> Record {
        let vector = match call {
            Call::Write(position, length) | Call::VmspliceIn(position, length) => {
                self.source.vector(Buffer::at(position, length))
            }
            Call::Read(length) | Call::VmspliceOut(length) => {
                self.destination.vector(Buffer::at(0, length))
            }
            _ => self.destination.vector(Buffer::at(0, MIB)),
        };
        let (reader, writing) = (&stage.reader, || writer.as_ref().unwrap());

        let start = stage.ticket();
        let result = match call {
            Call::Write(..) => writing().write(&vector, 0),
            Call::VmspliceIn(..) => writing().vmsplice(&vector, NONBLOCK),
            Call::Read(_) => reader.read(&vector, 0),
            Call::VmspliceOut(_) => reader.vmsplice(&vector, NONBLOCK),
            Call::SpliceOut(length) => reader.splice(&self.sink.1, None, length, NONBLOCK),
            Call::SpliceOneSlot => reader.splice(&self.sink.1, None, MIB, NONBLOCK),
            Call::Fionread => Ok(reader.queued()),
            Call::PollIn => Ok(reader.events().contains(PollFlags::POLLIN).into()),
            Call::PollOut => Ok(writing().events().contains(PollFlags::POLLOUT).into()),
            Call::SetSize(size) => reader.set_capacity(size),
            Call::OpenWriter => {
                *writer = Some(self.kind.reopen(reader, OFlag::O_WRONLY).unwrap());
                Ok(0)
            }
            Call::CloseWriter => {
                *writer = None;
                Ok(0)
            }
        };
        let end = stage.ticket();

        let taken = match (call, result) {
            (Call::Read(_) | Call::VmspliceOut(_), Ok(count)) => count,
            (Call::SpliceOut(_) | Call::SpliceOneSlot, Ok(count @ 1..)) => {
                assert_eq!(
                    self.sink.0.read(&vector, 0),
                    Ok(count),
                    "what {call:?} moved"
                );
                count
            }
            _ => 0,
        };
        let bytes = self.destination.load(0, taken);
        Record {
            call,
            start,
            end,
            result,
            bytes,
        }
    }

    pub fn burst(
        &self,
        burst: &Burst,
        stage: &Stage,
        writer: &mut Option<Descriptor>,
    ) -> Vec<Record> {
        let mut lane = Vec::with_capacity(burst.calls.len());
        (0..burst.delay).for_each(|turn| _ = black_box(turn));
        lane.extend(
            burst
                .calls
                .iter()
                .map(|&call| self.make(call, stage, writer)),
        );
        while let Some(last) = lane
            .last()
            .filter(|last| burst.drains && matches!(last.result, Ok(1..)))
        {
            lane.push(self.make(last.call, stage, writer));
        }
        lane
    }

    /// Shows the pipe's slots: whether the last has the room that its length suggests, and then the length of each.
    pub fn probe(&self, stage: &Stage, writer: &mut Option<Descriptor>, lane: &mut Vec<Record>) {
        let mut make = |call| {
            lane.push(self.make(call, stage, writer));
            lane[lane.len() - 1].result.unwrap_or(0)
        };
        let queued = make(Call::Fionread);
        make(Call::PollIn);
        make(Call::PollOut);
        make(Call::Write(0, PAGE - (queued % PAGE).max(1)));
        make(Call::Write(PAGE, 1));
        while make(Call::SpliceOneSlot) > 0 {}
    }
}
