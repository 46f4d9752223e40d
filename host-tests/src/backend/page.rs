// SPDX-License-Identifier: GPL-2.0

//! Pages and arrays of slots. `loom` reports any two accesses that nothing orders.

use super::{is_watching, memory::PAGE_SIZE, prelude::*, AtomicUsize, Iter, Memory, PipeBuffer};
use loom::{cell::UnsafeCell, sync::atomic::Ordering::*};
use std::{cell, mem::MaybeUninit, ops::Range, rc::Rc};

thread_local! {
    /// The pages that have a reference.
    pub(crate) static LIVE_PAGES: cell::Cell<usize> = cell::Cell::default();
}

/// A reference to a page.
pub(crate) struct Page(Rc<Frame>);

struct Frame {
    references: AtomicUsize,
    memory: Memory,
}

impl Page {
    pub(crate) fn new() -> Result<Self> {
        LIVE_PAGES.set(LIVE_PAGES.get() + 1);
        Ok(Self(Rc::new(Frame {
            references: AtomicUsize::new(1),
            memory: Memory::zeroed(PAGE_SIZE),
        })))
    }

    pub(crate) fn is_unique(&self) -> bool {
        self.0.references.load_acquire() == 1
    }

    pub(crate) fn copy_from_iter(&self, range: Range<usize>, source: &mut Iter<'_>) -> Result {
        let part = self.0.memory.part(range.clone());
        let copied = source.step(|source| part.copy_from(source));
        (copied == range.len()).then_some(()).ok_or(EFAULT)
    }

    pub(crate) fn as_dest<T>(
        &self,
        range: Range<usize>,
        write: impl FnOnce(&mut Iter<'_>) -> T,
    ) -> T {
        write(&mut Iter::new(&self.0.memory.part(range)))
    }

    pub(super) fn copy_to(&self, range: Range<usize>, dest: &mut Iter<'_>) -> usize {
        dest.step(|dest| dest.copy_from(&self.0.memory.part(range)))
    }
}

impl Clone for Page {
    fn clone(&self) -> Self {
        self.0.references.add_return_relaxed(1);
        Self(self.0.clone())
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if self.0.references.add(usize::MAX, Release) == 0 {
            LIVE_PAGES.set(LIVE_PAGES.get() - 1);
        }
    }
}

/// Asking where a slot lies counts as writing to it, since only its owner may.
#[derive(Default)]
pub(crate) struct SlotArray {
    slots: Vec<(UnsafeCell<()>, cell::UnsafeCell<MaybeUninit<PipeBuffer>>)>,
    /// Stands for the array's address and length.
    header: UnsafeCell<()>,
}

impl SlotArray {
    pub(crate) fn new(len: usize) -> Result<Self> {
        let slot = |_| (UnsafeCell::new(()), MaybeUninit::uninit().into());
        Ok(Self {
            slots: (0..len).map(slot).collect(),
            header: UnsafeCell::new(()),
        })
    }

    pub(crate) fn len(&self) -> usize {
        if is_watching() {
            self.header.with(drop);
        }
        self.slots.len()
    }

    pub(crate) fn slot(&self, index: usize) -> *mut PipeBuffer {
        let (owner, buffer) = &self.slots[index % self.len()];
        if is_watching() {
            owner.with_mut(drop);
        }
        buffer.get().cast()
    }
}

impl Drop for SlotArray {
    fn drop(&mut self) {
        if is_watching() {
            self.header.with_mut(drop);
        }
    }
}
