// SPDX-License-Identifier: GPL-2.0

//! Users' buffers, and the pages that they lend. `loom` reports any two accesses that nothing orders.

use super::prelude::*;
use loom::cell::UnsafeCell;
use std::{marker::PhantomData, ops::Range, rc::Rc};

/// The unit in which memory is modelled. Every length is a multiple of it.
pub(crate) const BLOCK: usize = 1024;

/// What a block holds, in place of its bytes.
pub(crate) type Label = usize;

/// Blocks of memory, in order. Clones and parts share the blocks.
#[derive(Clone, Default)]
pub(crate) struct Memory(Vec<Rc<UnsafeCell<Label>>>);

impl Memory {
    pub(crate) fn new(labels: impl IntoIterator<Item = Label>) -> Self {
        Self(
            labels
                .into_iter()
                .map(|label| Rc::new(UnsafeCell::new(label)))
                .collect(),
        )
    }

    pub(crate) fn zeroed(len: usize) -> Self {
        Self::new(vec![0; len / BLOCK])
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len() * BLOCK
    }

    /// The part of `range` that exists.
    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        assert_eq!((range.start % BLOCK, range.end % BLOCK), (0, 0));
        Self(
            self.0
                .iter()
                .take(range.end / BLOCK)
                .skip(range.start / BLOCK)
                .cloned()
                .collect(),
        )
    }

    pub(crate) fn labels(&self) -> Vec<Label> {
        // SAFETY: The threads run in turns, and `loom` panics on an access that would race.
        self.0
            .iter()
            .map(|block| block.with(|label| unsafe { *label }))
            .collect()
    }

    /// Copies as much of `from` as fits, and gives the count.
    pub(crate) fn copy_from(&self, from: &Self) -> usize {
        let labels = from.part(0..self.len()).labels();
        for (block, &label) in self.0.iter().zip(&labels) {
            // SAFETY: As in `labels`.
            block.with_mut(|target| unsafe { *target = label });
        }
        labels.len() * BLOCK
    }
}

/// What is left of a source or a destination.
#[derive(Clone)]
pub(crate) struct Iter<'a> {
    mapped: Memory,
    /// The first touch of those takes a page fault.
    is_absent: bool,
    /// The bytes after those, at which a copy faults.
    unmapped: usize,
    call: PhantomData<&'a ()>,
}

pub(crate) type IovIterSource<'a> = Iter<'a>;
pub(crate) type IovIterDest<'a> = Iter<'a>;

impl Iter<'_> {
    pub(crate) fn new(memory: &Memory) -> Self {
        Self::faulting_after(memory, 0)
    }

    pub(crate) fn faulting_after(memory: &Memory, unmapped: usize) -> Self {
        Self {
            mapped: memory.clone(),
            is_absent: false,
            unmapped,
            call: PhantomData,
        }
    }

    pub(crate) fn absent(memory: &Memory) -> Self {
        Self {
            is_absent: true,
            ..Self::new(memory)
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.mapped.len() + self.unmapped
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn advance(&mut self, len: usize) {
        self.mapped = self.mapped.part(len..self.len());
    }

    /// Runs `copy` on what is left, and advances by its count.
    pub(super) fn step(&mut self, copy: impl FnOnce(&Memory) -> usize) -> usize {
        let copied = copy(&self.mapped);
        self.advance(copied);
        copied
    }
}

pub(crate) mod iov {
    use super::Iter;
    pub(crate) use crate::backend::revert_unless;

    pub(crate) fn single_seg_count(iter: &mut Iter<'_>) -> usize {
        iter.len()
    }

    pub(crate) fn footprint(_iter: &mut Iter<'_>, len: usize) -> usize {
        len
    }

    pub(crate) fn without_faults(
        dest: &mut Iter<'_>,
        copy: impl FnOnce(&mut Iter<'_>) -> usize,
    ) -> usize {
        let present = if dest.is_absent { 0 } else { dest.len() };
        copy(&mut Iter::new(&dest.mapped.part(0..present)))
    }

    pub(crate) fn present(dest: &mut Iter<'_>, len: usize) -> usize {
        without_faults(dest, |dest| dest.len().min(len))
    }

    pub(crate) fn fault_in_readable(_source: &mut Iter<'_>, _len: usize) {}

    pub(crate) fn fault_in_writeable(dest: &mut Iter<'_>, len: usize) -> usize {
        dest.is_absent = false;
        len.min(dest.mapped.len())
    }
}

pub(crate) struct UserPages(Memory);

impl UserPages {
    pub(crate) fn get(iter: &mut Iter<'_>, len: usize) -> Result<Self> {
        Ok(Self(iter.mapped.part(0..len)))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn copy_to(&self, offset: usize, len: usize, dest: &mut Iter<'_>) -> usize {
        dest.step(|dest| dest.copy_from(&self.0.part(offset..offset + len)))
    }
}
