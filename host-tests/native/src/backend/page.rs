// SPDX-License-Identifier: GPL-2.0

//! Pages and arrays of slots, from the host's allocator.

use super::{copying::Bytes, memory::PAGE_SIZE, prelude::*, Iter, PipeBuffer};
use std::{
    cell::UnsafeCell,
    mem::MaybeUninit,
    ops::Range,
    sync::{
        atomic::{fence, Ordering::Acquire},
        Arc,
    },
};

/// A reference to a page. As in a `struct page`, the count lies apart from the bytes and other counts.
#[derive(Clone)]
pub(crate) struct Page(Arc<Frame>);

#[repr(align(64))]
struct Frame(Box<Contents>);

#[repr(align(4096))]
struct Contents(UnsafeCell<[u8; PAGE_SIZE]>);

// SAFETY: The pipe orders its copies, which `loom` checks.
unsafe impl Sync for Contents {}

impl Page {
    /// It pays for an allocation and for zeroing, but not for a cgroup's charge.
    pub(crate) fn new() -> Result<Self> {
        let contents = Box::new(Contents([0; PAGE_SIZE].into()));
        Ok(Self(Arc::new(Frame(contents))))
    }

    pub(crate) fn is_unique(&self) -> bool {
        let count = Arc::strong_count(&self.0);
        fence(Acquire);
        count == 1
    }

    fn part(&self, range: Range<usize>) -> Bytes {
        let Frame(contents) = &*self.0;
        let (start, len) = (contents.0.get().cast(), PAGE_SIZE);
        Bytes { start, len }.part(range)
    }

    pub(crate) fn copy_from_iter(&self, range: Range<usize>, source: &mut Iter<'_>) -> Result {
        let copied = source.step(|source| self.part(range.clone()).copy_from(source));
        (copied == range.len()).then_some(()).ok_or(EFAULT)
    }

    pub(crate) fn as_dest<T>(
        &self,
        range: Range<usize>,
        write: impl FnOnce(&mut Iter<'_>) -> T,
    ) -> T {
        let Bytes { start, len } = self.part(range);
        write(&mut Iter::new(start, len))
    }

    pub(super) fn copy_to(&self, range: Range<usize>, dest: &mut Iter<'_>) -> usize {
        dest.step(|dest| dest.copy_from(self.part(range)))
    }
}

#[derive(Default)]
pub(crate) struct SlotArray(Box<[UnsafeCell<MaybeUninit<PipeBuffer>>]>);

impl SlotArray {
    pub(crate) fn new(len: usize) -> Result<Self> {
        let slots = (0..len).map(|_| MaybeUninit::uninit().into());
        Ok(Self(slots.collect()))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn slot(&self, index: usize) -> *mut PipeBuffer {
        self.0[index & (self.len() - 1)].get().cast()
    }
}
