// SPDX-License-Identifier: GPL-2.0

//! Users' buffers, and the pages that they lend.
//!
//! The kernel keeps a page that is held, whatever its owner does. Here only the pipe's own rules keep
//! a buffer alive until its loan is over, so a fault in those is a wrong byte or a crash of the model.

use super::prelude::*;
use crate::costs;
use rustix::param::page_size;
use std::{marker::PhantomData, ops::Range};

/// Bytes that several threads copy from and to.
///
/// # Invariants
///
/// They are valid while anything copies them, and only ever touched by [`Bytes::copy_from`] meanwhile.
#[derive(Clone, Copy)]
pub(super) struct Bytes {
    pub(super) start: *mut u8,
    pub(super) len: usize,
}

// SAFETY: The bytes belong to no thread.
unsafe impl Send for Bytes {}
// SAFETY: The pipe orders its copies, which `loom` checks.
unsafe impl Sync for Bytes {}

impl Bytes {
    /// The part of `range` that exists.
    pub(super) fn part(self, range: Range<usize>) -> Self {
        let end = range.end.min(self.len);
        let start = range.start.min(end);
        Self {
            start: self.start.wrapping_add(start),
            len: end - start,
        }
    }

    /// Copies as much as both have, with the instruction that the kernel would use. Gives the count.
    pub(super) fn copy_from(self, from: Self) -> usize {
        let len = self.len.min(from.len);
        // SAFETY: Both are valid by the invariant, and a destination is never its own source.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!(
                "rep movsb",
                inout("rdi") self.start => _,
                inout("rsi") from.start => _,
                inout("rcx") len => _,
                options(nostack, preserves_flags),
            );
            #[cfg(not(target_arch = "x86_64"))]
            self.start.copy_from_nonoverlapping(from.start, len);
        }
        len
    }

    /// Its parts in each page. A user's pages are scattered, so the kernel copies them one by one.
    fn pages(self) -> impl Iterator<Item = Self> {
        let mut rest = self;
        std::iter::from_fn(move || {
            let len = page_size() - rest.start.addr() % page_size();
            let page = rest.part(0..len);
            rest = rest.part(len..usize::MAX);
            (page.len != 0).then_some(page)
        })
    }
}

/// What is left of a source or a destination.
#[derive(Clone)]
pub(crate) struct Iter<'a>(Bytes, PhantomData<&'a ()>);

pub(crate) type IovIterSource<'a> = Iter<'a>;
pub(crate) type IovIterDest<'a> = Iter<'a>;

impl<'a> Iter<'a> {
    pub(super) fn new(start: *mut u8, len: usize) -> Self {
        Self(Bytes { start, len }, PhantomData)
    }

    pub(crate) fn reading(buffer: &'a [u8]) -> Self {
        Self::new(buffer.as_ptr().cast_mut(), buffer.len())
    }

    pub(crate) fn writing(buffer: &'a mut [u8]) -> Self {
        Self::new(buffer.as_mut_ptr(), buffer.len())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn advance(&mut self, len: usize) {
        self.0 = self.0.part(len..usize::MAX);
    }

    /// Runs `copy` on what is left, and advances by its count.
    pub(super) fn step(&mut self, copy: impl FnOnce(Bytes) -> usize) -> usize {
        let copied = copy(self.0);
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
        copy(&mut dest.clone())
    }

    pub(crate) fn present(dest: &mut Iter<'_>, len: usize) -> usize {
        len.min(dest.len())
    }

    pub(crate) fn fault_in_readable(_source: &mut Iter<'_>, _len: usize) {}

    pub(crate) fn fault_in_writeable(dest: &mut Iter<'_>, len: usize) -> usize {
        len.min(dest.len())
    }
}

pub(crate) struct UserPages(Bytes);

impl UserPages {
    pub(crate) fn get(iter: &mut Iter<'_>, len: usize) -> Result<Self> {
        let bytes = iter.0.part(0..len);
        costs::pay_for_pinning(bytes.len);
        Ok(Self(bytes))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    pub(crate) fn copy_to(&self, offset: usize, len: usize, dest: &mut Iter<'_>) -> usize {
        let pages = self.0.part(offset..offset + len).pages();
        let counts = pages.map(|page| dest.step(|dest| dest.copy_from(page)));
        counts.take_while(|&count| count != 0).sum()
    }
}
