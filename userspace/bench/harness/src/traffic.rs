// SPDX-License-Identifier: GPL-2.0

//! The proof that a round ran on its own kind of pipe, and the paths that its bytes took.

use std::fs::File;
use std::io;

use anyhow::{Result, ensure};
use bsdpipe::Counters;

use crate::end::End;
use crate::peer::{Channel, Peer};

/// What bsdpipe's counters say about a round, from the end of its warm-up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Bytes delivered by either path.
    pub bytes: u64,
    /// Bytes delivered straight from a writer's pages.
    pub direct_bytes: u64,
    /// Loans that were called back into the ring.
    pub recalls: u64,
    /// Times that either side spun.
    pub spins: u64,
    /// Times that either side slept.
    pub sleeps: u64,
}

impl Traffic {
    /// The share of the bytes that went direct, from 0 to 1.
    pub fn direct_share(&self) -> f64 {
        self.direct_bytes as f64 / self.bytes.max(1) as f64
    }

    fn between(before: &[Counters], after: &[Counters]) -> Self {
        let rise = |counter: fn(&Counters) -> u64| {
            after.iter().map(counter).sum::<u64>() - before.iter().map(counter).sum::<u64>()
        };
        Self {
            bytes: rise(Counters::delivered_bytes),
            direct_bytes: rise(|counters| counters.direct_bytes),
            recalls: rise(|counters| counters.recalls),
            spins: rise(|counters| counters.spins),
            sleeps: rise(|counters| counters.sleeps),
        }
    }
}

/// How often bsdpipe copied each byte, at each step of its way. No copy counts in two steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CopiesPerByte {
    /// Into the first pipe.
    pub entering: f64,
    /// From the first pipe into the second, if there are two.
    pub between: Option<f64>,
    /// Out of the last pipe. The one copy of a direct write counts where it leaves its pipe.
    pub leaving: f64,
}

impl CopiesPerByte {
    /// `pipes` are in the order of the stream, and empty: bytes still queued would skew the shares.
    fn of(pipes: &[Counters]) -> Option<Self> {
        let copied = |pipe: &Counters, bytes: u64, uncopied: u64| {
            bytes.saturating_sub(uncopied) as f64 / pipe.delivered_bytes().max(1) as f64
        };
        let into = |pipe: &Counters| copied(pipe, pipe.ring_bytes, pipe.zero_copy_in_bytes);
        let (first, last) = (pipes.first()?, pipes.last()?);
        Some(Self {
            entering: into(first),
            between: pipes.get(1).map(into),
            leaving: copied(last, last.delivered_bytes(), last.zero_copy_out_bytes),
        })
    }
}

/// Opens the channels of a round, and reads their counters even after the workers are gone.
pub(crate) struct Channels<E = File> {
    peer: Peer,
    /// Copies of bsdpipe's reading ends. Other peers have no counters.
    readers: Vec<E>,
    at_beginning: Vec<Counters>,
}

impl<E: End> Channels<E> {
    pub fn new(peer: Peer) -> Self {
        Self {
            peer,
            readers: Vec::new(),
            at_beginning: Vec::new(),
        }
    }

    pub fn open(&mut self) -> Result<Channel<E>> {
        let channel = E::open(self.peer, self.readers.len())?;
        if self.peer.is_bsdpipe() {
            self.peer.prove_bulk(&channel.reader.counters()?)?;
            self.readers.push(channel.reader.duplicate()?);
        }
        Ok(channel)
    }

    /// Marks the end of the warm-up.
    pub fn begin(&mut self) -> Result<()> {
        self.at_beginning = self.counters()?;
        Ok(())
    }

    /// The copies of the whole round, warm-up included, once its channels are drained.
    pub fn copies(&self) -> Result<Option<CopiesPerByte>> {
        Ok(CopiesPerByte::of(&self.counters()?))
    }

    /// Fails unless bsdpipe has counted all the bytes that `moved`, those of the warm-up included.
    pub fn verify(self, moved: u64) -> Result<Option<Traffic>> {
        if !self.peer.is_bsdpipe() {
            return Ok(None);
        }
        let at_end = self.counters()?;
        let counted = Traffic::between(&[], &at_end).bytes;
        ensure!(
            counted == moved,
            "{moved} bytes moved, but bsdpipe counted {counted}"
        );
        Ok(Some(Traffic::between(&self.at_beginning, &at_end)))
    }

    fn counters(&self) -> io::Result<Vec<Counters>> {
        self.readers.iter().map(E::counters).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pipe(ring: u64, direct: u64, uncopied_in: u64, uncopied_out: u64) -> Counters {
        let mut pipe = Counters::default();
        (pipe.ring_bytes, pipe.direct_bytes) = (ring, direct);
        (pipe.zero_copy_in_bytes, pipe.zero_copy_out_bytes) = (uncopied_in, uncopied_out);
        pipe
    }

    fn copies(pipes: &[Counters]) -> (f64, Option<f64>, f64) {
        let copies = CopiesPerByte::of(pipes).unwrap();
        (copies.entering, copies.between, copies.leaving)
    }

    #[test]
    fn pages_that_pass_are_not_copies() {
        assert_eq!(copies(&[pipe(8, 0, 0, 0)]), (1.0, None, 1.0));
        assert_eq!(copies(&[pipe(8, 0, 6, 8)]), (0.25, None, 0.0));
    }

    #[test]
    fn a_direct_write_is_one_copy() {
        assert_eq!(copies(&[pipe(0, 8, 0, 0)]), (0.0, None, 1.0));
    }

    #[test]
    fn a_relay_tells_its_pipes_apart() {
        let pipes = [pipe(8, 0, 0, 8), pipe(8, 0, 8, 0)];
        assert_eq!(copies(&pipes), (1.0, Some(0.0), 1.0));
    }
}
