// SPDX-License-Identifier: GPL-2.0

//! What a session's writers and reader do.

use std::io::Write;

use fastrand::Rng;
use nix::sys::uio::{readv, writev};
use suite::{prelude::*, tagged};

use crate::{
    calls::{self, wait_for},
    progress::Progress,
};

pub const LONGEST: usize = 2 * MIB + LARGE;

/// Now and then a side makes plain calls of one length, since only such a stream puts off wake-ups.
fn steady_length(random: &mut Rng) -> Option<usize> {
    (random.u8(0..4) == 0).then(|| PAGE << random.u8(0..3))
}

/// Gives lengths of every magnitude up to one that is chosen now, so that sessions differ.
fn lengths(mut random: Rng) -> impl FnMut() -> usize {
    let most_bits = random.u32(12..=22);
    move || {
        let bits = random.u32(most_bits - 10..=most_bits);
        random.usize(1..=LONGEST.min(1 << bits))
    }
}

/// The same for one who takes bytes. All of a session's would take very long in the smallest reads.
pub fn read_lengths(progress: &Progress, mut random: Rng) -> impl FnMut() -> usize {
    let mut next_length = lengths(random.fork());
    move || match (random.u8(0..8), next_length()) {
        (1.., length) if !progress.is_late() => length,
        _ => LONGEST,
    }
}

pub struct Sender<'a> {
    pub number: usize,
    /// It stops once it has sent this many bytes.
    pub budget: usize,
    /// Whether it also uses the calls that need the hooks.
    pub splices: bool,
    pub progress: &'a Progress,
}

impl Sender<'_> {
    pub fn send(&self, mut end: OwnedFd, mut random: Rng) -> nix::Result<()> {
        let (mut buffer, mut position) = (vec![0; LONGEST + PAGE], 0);
        let mut next_length = lengths(random.fork());
        let (side, feed) = pipe::linux_pipe();
        let steady = steady_length(&mut random);
        for _ in 0..random.usize(1..steady.map_or(300, |_| 3000)) {
            let offset = random.usize(0..PAGE);
            let bytes = &mut buffer[offset..][..steady.unwrap_or_else(&mut next_length)];
            tagged::fill(bytes, self.number, position);
            let (head, tail) = bytes.split_at(random.usize(0..=bytes.len()));
            let result = match random.u8(0..12) {
                _ if steady.is_some() => write(&end, bytes),
                1 => writev(&end, &[IoSlice::new(head), IoSlice::new(tail)]),
                2 => {
                    let fed = write(&feed, &bytes[..bytes.len().min(LENDABLE)]).unwrap();
                    let result = splice::splice(&side, &end, fed);
                    read(&side, &mut bytes[..fed - result.unwrap_or(0)]).unwrap();
                    result
                }
                // The pipe may refer to these pages, so they are new each time.
                3 if self.splices => {
                    let pages = Mapping::anonymous(offset + bytes.len());
                    pages.store(offset, bytes);
                    calls::vmsplice(&end, &pages, offset..offset + bytes.len())
                }
                4 if self.splices => calls::splice_at(file_of(bytes), 0, &end, bytes.len()),
                5 if self.splices => calls::sendfile_at(file_of(bytes), 0, &end, bytes.len()),
                _ => write(&end, bytes),
            };
            // The buffer is the writer's again, so this must not reach the reader.
            bytes.fill(0);
            match result {
                Ok(0) => panic!("a write moved nothing"),
                Ok(count) => position += count,
                Err(Errno::EINTR) => {}
                Err(Errno::EAGAIN) => wait_for(&end, PollFlags::POLLOUT),
                Err(error) => return Err(error),
            }
            self.progress.sent[self.number].set(position);
            if position >= self.budget || self.progress.is_late() {
                break;
            }
            if random.u8(0..50) == 0 {
                end = reopen(&end, random.u8(0..4) != 0)?;
            }
        }
        Ok(())
    }
}

fn file_of(bytes: &[u8]) -> File {
    let mut file = stream_file(0);
    file.write_all(bytes).unwrap();
    file
}

/// The open must join the same pipe, whatever `takeover` has become.
fn reopen(end: &OwnedFd, blocks: bool) -> nix::Result<OwnedFd> {
    let end = match end.reopen(OFlag::O_WRONLY | OFlag::O_NONBLOCK) {
        Err(Errno::ENXIO) => Err(Errno::EPIPE),
        result => result,
    }?;
    if blocks {
        end.set_flags(OFlag::empty());
    }
    Ok(end)
}

pub fn receive(end: impl AsFd, progress: &Progress, mut random: Rng) -> nix::Result<()> {
    let (mut buffer, mut positions) = (vec![0; LONGEST + PAGE], tagged::Positions::default());
    let mut next_length = read_lengths(progress, random.fork());
    let (side, feed) = pipe::linux_pipe();
    let steady = steady_length(&mut random);
    loop {
        let steady = steady.filter(|_| !progress.is_late());
        let length = steady.unwrap_or_else(&mut next_length);
        let bytes = &mut buffer[random.usize(0..PAGE)..][..length];
        let choice = random.u8(0..10);
        let result = match choice {
            _ if steady.is_some() => read(&end, bytes),
            0 => end.read_nowait(bytes),
            1 => {
                let (head, tail) = bytes.split_at_mut(random.usize(0..=length));
                readv(&end, &mut [IoSliceMut::new(head), IoSliceMut::new(tail)])
            }
            2 => splice::splice(&end, &feed, length)
                .and_then(|count| read(&side, &mut bytes[..count])),
            _ => read(&end, bytes),
        };
        match result {
            Ok(0) => return Ok(()),
            Ok(count) => positions.accept(&bytes[..count]),
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => wait_for(&end, PollFlags::POLLIN),
            // Only an anonymous pipe that has not been spliced takes `RWF_NOWAIT`.
            Err(Errno::EOPNOTSUPP) if choice == 0 => {}
            Err(error) => return Err(error),
        }
        for (count, position) in progress.received.iter().zip(positions.0) {
            count.set(position);
        }
    }
}
