// SPDX-License-Identifier: GPL-2.0

//! The memory that calls read and write, and the sizes that they ask for.

use std::fmt;

use fastrand::Rng;
use suite::prelude::*;

/// The longest call, which is more than a bulk pipe holds.
pub const LONGEST: usize = MIB + CAPACITY;
/// The length of the usable memory, and of the file that splices read.
pub const AREA: usize = LONGEST + CAPACITY;
const MOST_PARTS: usize = 24;

/// Up to `pages` pages and a fraction of one.
///
/// Most fractions are quarters, some of them a byte off, so that sums of sizes often fill a slot exactly or just miss.
pub fn near_an_edge(random: &mut Rng, pages: usize) -> usize {
    let whole = random.usize(0..=pages) * PAGE;
    let quarters = whole + random.usize(1..=4) * (PAGE / 4);
    match random.u8(0..10) {
        0 => quarters - 1,
        1 => quarters + 1,
        2 => whole + random.usize(1..4),
        3 => whole + random.usize(1..PAGE),
        _ => quarters,
    }
}

/// A range of a [`Memory`]. Whatever lies past [`AREA`] faults.
#[derive(Clone, Copy, PartialEq)]
pub struct Buffer {
    pub start: usize,
    pub length: usize,
    /// For a vector, the length of its parts. The second is empty, and the last takes what is left.
    pub part: Option<usize>,
}

impl Buffer {
    pub fn at(start: usize, length: usize) -> Self {
        Self {
            start,
            length,
            part: None,
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (page, offset) = (self.start / PAGE, self.start % PAGE);
        write!(f, "{} bytes at page {page}+{offset}", self.length)?;
        if let Some(part) = self.part {
            write!(f, " in parts of {part}")?;
        }
        if self.start + self.length > AREA {
            write!(f, " faulting after {}", AREA - self.start)?;
        }
        Ok(())
    }
}

/// [`AREA`] usable bytes, followed by bytes that fault.
pub struct Memory(Mapping);

impl Memory {
    pub fn blank() -> Self {
        let mapping = Mapping::anonymous(AREA + LONGEST);
        mapping.protect(AREA..AREA + LONGEST, libc::PROT_NONE);
        Self(mapping)
    }

    /// It can never change, so a pipe may refer to it.
    pub fn of_stream() -> Self {
        let memory = Self::blank();
        memory.0.store_stream(0..AREA);
        memory.0.protect(0..AREA, libc::PROT_READ);
        memory
    }

    pub fn load(&self, start: usize, length: usize) -> Vec<u8> {
        assert!(start + length <= AREA, "the count reaches past the fault");
        self.0.load(start..start + length)
    }

    pub fn vector(&self, buffer: Buffer) -> Vector<'_> {
        assert!(buffer.start + buffer.length <= AREA + LONGEST);
        let (mut parts, mut done) = (Vec::new(), 0);
        while parts.is_empty() || done < buffer.length {
            let part = buffer.part.filter(|_| parts.len() + 1 < MOST_PARTS);
            let part = part.map(|part| if parts.len() == 1 { 0 } else { part });
            let length = part.unwrap_or(LONGEST).min(buffer.length - done);
            parts.push(libc::iovec {
                iov_base: (self.0.address() + buffer.start + done) as *mut _,
                iov_len: length,
            });
            done += length;
        }
        Vector {
            parts,
            _memory: self,
        }
    }
}

/// Parts of a [`Memory`], which the kernel may read or write, since no reference to its bytes exists.
pub struct Vector<'a> {
    parts: Vec<libc::iovec>,
    _memory: &'a Memory,
}

impl Vector<'_> {
    pub fn parts(&self) -> &[libc::iovec] {
        &self.parts
    }
}
