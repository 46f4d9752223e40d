// SPDX-License-Identifier: GPL-2.0

//! A [`stream`] for each of several writers on one pipe. Every byte names its writer, so any interleaving can be checked.

use crate::stream;

pub const WRITERS: usize = 4;
const TAG_SHIFT: u32 = 6;

fn tag(writer: usize, byte: u8) -> u8 {
    ((writer as u8) << TAG_SHIFT) | (byte & ((1 << TAG_SHIFT) - 1))
}

pub fn fill(buffer: &mut [u8], writer: usize, position: usize) {
    let plain = stream::at(position, buffer.len());
    buffer
        .iter_mut()
        .zip(plain)
        .for_each(|(tagged, &byte)| *tagged = tag(writer, byte));
}

/// How far each writer's stream has come.
#[derive(Debug, Default)]
pub struct Positions(pub [usize; WRITERS]);

impl Positions {
    /// Checks what was read next.
    #[track_caller]
    pub fn accept(&mut self, bytes: &[u8]) {
        for run in bytes.chunk_by(|first, second| first >> TAG_SHIFT == second >> TAG_SHIFT) {
            let writer = usize::from(run[0] >> TAG_SHIFT);
            let position = self.0[writer];
            let expected = stream::at(position, run.len())
                .iter()
                .map(|&byte| tag(writer, byte));
            assert!(
                expected.eq(run.iter().copied()),
                "writer {writer}'s bytes go wrong after {position}"
            );
            self.0[writer] += run.len();
        }
    }
}
