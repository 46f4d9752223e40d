// SPDX-License-Identifier: GPL-2.0

//! Copying to and from a ring, across its wrap.

use crate::{
    ring,
    sys::{Buffer, Dest, Source},
};
use core::ops::Range;

/// A run of positions in a ring.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    ring: &'a Buffer,
    start: usize,
    len: usize,
}

impl<'a> Window<'a> {
    pub(super) fn new(ring: &'a Buffer, start: usize, len: usize) -> Self {
        Self { ring, start, len }
    }

    pub(super) fn start(self) -> usize {
        self.start
    }

    pub(super) fn end(self) -> usize {
        self.start.wrapping_add(self.len)
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// The first `len` bytes, or all if there are fewer.
    pub(super) fn take(self, len: usize) -> Self {
        Self {
            len: self.len.min(len),
            ..self
        }
    }

    pub(super) fn split_at(self, len: usize) -> (Self, Self) {
        let first = self.take(len);
        (
            first,
            Self::new(self.ring, first.end(), self.len - first.len),
        )
    }

    fn ranges(self) -> [Range<usize>; 2] {
        ring::split(self.start, self.len, self.ring.size())
    }

    /// Runs `copy` on each contiguous part, until one falls short. Gives the total.
    #[inline(always)]
    fn copy_parts(self, mut copy: impl FnMut(Range<usize>) -> usize) -> usize {
        let [first, second] = self.ranges();
        if second.is_empty() {
            return copy(first);
        }
        let first_len = first.len();
        let copied = copy(first);
        if copied < first_len {
            return copied;
        }
        copied + copy(second)
    }

    /// Copies `source` in, until it ends or faults.
    #[inline(always)]
    pub(crate) fn fill(self, source: &mut Source<'_>) -> usize {
        self.copy_parts(|range| self.ring.fill(range, source))
    }

    /// Copies out to `dest`, until it ends or faults.
    #[inline(always)]
    pub(crate) fn drain(self, dest: &mut Dest<'_>) -> usize {
        self.copy_parts(|range| self.ring.drain(range, dest))
    }

    /// Lets `read` read these bytes.
    pub(crate) fn as_source<T>(self, read: impl FnOnce(&mut Source<'_>) -> T) -> T {
        self.ring.as_iter(self.ranges(), read)
    }

    /// Lets `write` write these bytes.
    pub(crate) fn as_dest<T>(self, write: impl FnOnce(&mut Dest<'_>) -> T) -> T {
        self.ring.as_iter(self.ranges(), write)
    }
}
