// SPDX-License-Identifier: GPL-2.0

//! The loops that workers run. Each does its set-up first, and then calls [`Meter::start`].

pub mod splicing;

use std::hint::black_box;
use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};
use std::{array, thread};

use anyhow::{Context, Result, ensure};
use memmap2::MmapMut;

use crate::end::End;
use crate::meter::{Latency, Meter};
use crate::pattern::Pattern;
use crate::peer::{Channel, Peer};
use crate::stats::percentile;

/// The most that [`write_and_read`] writes at once.
pub const MAX_CALL: usize = 256;
/// Percentiles are of this many round trips at most, the latest.
const KEPT_TRIPS: usize = 1 << 16;

/// Page-aligned memory that has been touched, so that no page fault is timed.
pub fn buffer(size: usize) -> Result<MmapMut> {
    let mut buffer = MmapMut::map_anon(size).context("cannot allocate a buffer")?;
    buffer.fill(0x55);
    Ok(buffer)
}

/// What one side of a stream does with each buffer.
#[derive(Clone, Copy)]
pub struct Side {
    pub size: usize,
    pub pattern: Pattern,
    pub computes: bool,
    /// How long it stays busy over each buffer.
    pub gap: Duration,
}

impl Side {
    /// A side of an endless stream, which only stamps or checks.
    pub fn plain(size: usize) -> Self {
        Self {
            size,
            pattern: Pattern::new(size),
            computes: false,
            gap: Duration::ZERO,
        }
    }

    pub fn produce(&mut self, buffer: &mut [u8]) {
        self.pattern.stamp(buffer);
        self.compute(buffer);
    }

    pub fn consume(&mut self, buffer: &[u8]) -> Result<()> {
        self.compute(buffer);
        self.pattern.check(buffer)
    }

    /// FNV-1a takes a few cycles a byte, as a checksum or a fast compressor does.
    fn compute(&self, buffer: &[u8]) {
        if self.computes {
            let step = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
            black_box(buffer.iter().fold(0xcbf2_9ce4_8422_2325, step));
        }
        // Not a sleep, which cannot keep a pace of microseconds.
        if !self.gap.is_zero() {
            let end = Instant::now() + self.gap;
            while Instant::now() < end {}
        }
    }
}

/// Writes until it is stopped, with a pause after each write if one is given.
pub fn send(
    meter: &mut Meter,
    mut writer: impl Write,
    mut side: Side,
    pause: Option<Duration>,
) -> Result<()> {
    let mut buffer = buffer(side.size)?;
    meter.start();
    while meter.is_running() {
        side.produce(&mut buffer);
        writer.write_all(&buffer).context("write")?;
        meter.count(side.size);
        if let Some(pause) = pause {
            thread::sleep(pause);
        }
    }
    Ok(())
}

/// Reads to the end of the stream.
pub fn receive(meter: &mut Meter, mut reader: impl Read, mut side: Side) -> Result<()> {
    let mut buffer = buffer(side.size)?;
    meter.start();
    while let count @ 1.. = reader.read(&mut buffer).context("read")? {
        side.consume(&buffer[..count])?;
        meter.count(count);
    }
    Ok(())
}

/// Sends `writes` messages and waits for the last to come back, over and over.
pub fn ping(
    meter: &mut Meter,
    mut ends: Channel<impl End>,
    mut side: Side,
    writes: usize,
) -> Result<()> {
    let (mut message, mut reply) = (buffer(side.size)?, buffer(side.size)?);
    let mut trips_ns = vec![u32::MAX; KEPT_TRIPS];
    let mut trips = 0;
    meter.start();
    let mut began = Instant::now();
    while meter.is_running() {
        for _ in 0..writes {
            side.produce(&mut message);
            ends.writer.write_all(&message).context("write")?;
        }
        ends.reader.read_exact(&mut reply).context("read")?;
        ensure!(*reply == *message, "the answer is not what was sent");
        let now = Instant::now();
        trips_ns[trips % KEPT_TRIPS] = (now - began).as_nanos().try_into().unwrap_or(u32::MAX);
        trips += usize::from(meter.is_timing());
        began = now;
        meter.count(side.size);
    }
    trips_ns.truncate(trips);
    let mut within =
        |percent| percentile(&mut trips_ns, percent).context("no round trip was timed");
    meter.report(Latency {
        median_ns: within(50)?.into(),
        p99_ns: within(99)?.into(),
    });
    Ok(())
}

/// Reads `writes` whole messages and sends back the last, over and over.
pub fn echo(
    meter: &mut Meter,
    mut ends: Channel<impl End>,
    mut side: Side,
    writes: usize,
) -> Result<()> {
    let mut message = buffer(side.size)?;
    meter.start();
    loop {
        for _ in 0..writes {
            match ends.reader.read_exact(&mut message) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
                outcome => outcome.context("read")?,
            }
            side.consume(&message)?;
        }
        ends.writer.write_all(&message).context("write")?;
        meter.count(side.size);
    }
}

/// Writes `size` bytes and reads them back. The loop takes the same instructions for every peer
/// and size, since it checks only the first byte; the last message is checked whole.
pub fn write_and_read(meter: &mut Meter, peer: Peer, mut ends: Channel, size: usize) -> Result<()> {
    let mut buffers = [array::from_fn(|index| index as u8), [0; MAX_CALL]];
    let [sent, received] = buffers.each_mut().map(|buffer| &mut buffer[..size]);
    let mut difference = 0;
    meter.start();
    while meter.is_running() {
        sent[0] = sent[0].wrapping_add(1);
        ends.writer.write_all(sent).context("write")?;
        ends.reader.read_exact(received).context("read")?;
        difference |= sent[0] ^ received[0];
        meter.count(size);
    }
    ensure!(
        (difference == 0 && sent == received) || peer == Peer::NullZero,
        "a wrong byte was read"
    );
    Ok(())
}
