// SPDX-License-Identifier: GPL-2.0

//! The pages that a pipe writes into, over and over: a `pipe->tmp_page[]` that can grow. It belongs to
//! the producer. The circle of `pipe_buffer`s, which `fs/pipe.c` calls its ring, is the *slots* here.
//!
//! Linux's pipe allocates, zeroes and charges a page for each slot, and frees it at the read. Here the
//! ring keeps a reference of its own. When the oldest page has no other, it has been read, and no
//! socket or pipe that it was spliced to still needs it, so it can be filled again.
//!
//! An idle pipe keeps two pages, as Linux's does. A busy one keeps a page for each slot.

use super::policy::{self, Turnover};
use crate::platform::{prelude::*, time, Page, PipeBuffer};
use core::mem;

#[derive(Default)]
pub(super) struct Ring {
    /// The page that was filled last.
    newest: Option<Page>,
    /// Where the last slot ends in that page; 0 if no write may be merged into it.
    end: usize,
    /// An idle pipe's other page.
    spare: Option<Page>,
    /// A busy pipe's other pages, in a circle that starts at `oldest`.
    older: KVVec<Option<Page>>,
    oldest: usize,
    turnover: Turnover,
    /// The pages that have been filled since the last trim.
    filled: usize,
}

fn is_free(page: &Option<Page>) -> bool {
    page.as_ref().is_some_and(Page::is_unique)
}

impl Ring {
    /// The places of the oldest page and of the newest.
    #[inline(always)]
    fn ends(&mut self) -> (&mut Option<Page>, &mut Option<Page>) {
        let oldest = self.older.get_mut(self.oldest).unwrap_or(&mut self.spare);
        (oldest, &mut self.newest)
    }

    /// How many pages it keeps.
    pub(super) fn len(&self) -> usize {
        let quiet = usize::from(self.spare.is_some()) + usize::from(self.newest.is_some());
        quiet + self.older.iter().flatten().count()
    }

    /// Whether it has a page for [`Self::use_free_page`].
    #[inline(always)]
    pub(super) fn has_free_page(&mut self) -> bool {
        is_free(self.ends().0) || self.take_back_newest()
    }

    #[inline(never)]
    fn take_back_newest(&mut self) -> bool {
        let (oldest, newest) = self.ends();
        let is_free = is_free(newest);
        if is_free {
            mem::swap(oldest, newest);
            self.end = 0;
        }
        is_free
    }

    /// The newest page, if it is free. The caller must [`Self::set_end`] if it fills that again.
    #[inline(always)]
    pub(super) fn newest_if_free(&self) -> Option<&Page> {
        self.newest.as_ref().filter(|page| page.is_unique())
    }

    /// Gives it a new page for [`Self::use_free_page`]. If it has no place for one more, the oldest goes.
    pub(super) fn add(&mut self, page: Page) {
        let has_place = self.older.len() < self.older.capacity();
        if has_place && self.older.push(None, GFP_KERNEL_ACCOUNT).is_ok() {
            let from_oldest = self.older.get_mut(self.oldest..).unwrap_or_default();
            from_oldest.rotate_right(from_oldest.len().min(1));
        }
        *self.ends().0 = Some(page);
    }

    /// Has `fill` make the next slot's buffer of the free page, which then is the newest.
    #[inline(always)]
    pub(super) fn use_free_page(
        &mut self,
        fill: impl FnOnce(&Page) -> Result<PipeBuffer>,
    ) -> Result<PipeBuffer> {
        let (oldest, newest) = self.ends();
        let buffer = fill(oldest.as_ref().ok_or(ENOMEM)?)?;
        mem::swap(oldest, newest);
        self.end = if buffer.can_merge() { buffer.end() } else { 0 };
        let next = self.oldest.wrapping_add(1);
        self.oldest = if next < self.older.len() { next } else { 0 };
        self.filled = self.filled.wrapping_add(1);
        Ok(buffer)
    }

    /// The last slot's page and where its bytes end, if `len` more may be merged with them.
    #[inline(always)]
    pub(super) fn mergeable(&self, len: usize) -> Option<(&Page, usize)> {
        let end = Some(self.end).filter(|&end| policy::can_merge(end, len))?;
        Some((self.newest.as_ref()?, end))
    }

    /// Sets where the last slot ends. With 0, no write is merged into it.
    pub(super) fn set_end(&mut self, end: usize) {
        self.end = end;
    }

    /// Counts a page that was allocated with `used` slots occupied. Says whether it should [`Self::grow`].
    pub(super) fn note_allocation(&mut self, used: usize) -> bool {
        let now_ms = time::jiffies_to_msecs(time::jiffies() as u32 as usize);
        self.older.capacity() == 0 && self.turnover.note(now_ms as u32, used)
    }

    /// Makes a place for each of `slots`. It allocates no page.
    pub(super) fn grow(&mut self, slots: usize) -> Result {
        // The newest page has a place of its own.
        let places = slots.max(2) - 1;
        self.older = KVVec::with_capacity(places, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
        self.older.push(self.spare.take(), GFP_KERNEL_ACCOUNT)?;
        Ok(())
    }

    /// Lets go of a busy pipe's pages, but for the newest.
    pub(super) fn shrink(&mut self) {
        (self.older, self.oldest, self.turnover) = Default::default();
    }

    /// Shrinks if the pipe has been idle since the last call. Says whether it is still busy.
    pub(super) fn trim(&mut self) -> bool {
        let is_streaming = policy::keeps_ring(mem::take(&mut self.filled));
        if !is_streaming {
            self.shrink();
        }
        is_streaming
    }
}
