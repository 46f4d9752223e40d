// SPDX-License-Identifier: GPL-2.0

//! The pages that a pipe writes into, over and over. It belongs to the producer.
//!
//! Linux's pipe allocates, zeroes and charges a page for each slot, and frees it at the read. Here the
//! ring keeps a reference of its own. When the oldest page has no other, it has been read, and no
//! socket or pipe that it was spliced to still needs it, so it can be filled again.
//!
//! A quiet pipe keeps its last two pages, as Linux's does. Only a stream keeps a page for each slot.

use super::policy::{self, Turnover};
use crate::platform::{prelude::*, time, Page};
use core::mem;

const QUIET_PAGES: usize = 2;

#[derive(Default)]
pub(super) struct Ring {
    /// The places for pages, unless `streaming` has some. Their number is a power of two.
    quiet: [Option<Page>; QUIET_PAGES],
    streaming: KVVec<Option<Page>>,
    /// The place of the oldest page, and how many follow from there.
    oldest: usize,
    len: usize,
    /// Where the last slot's bytes end in the newest page, if a write may join them; else 0.
    end: usize,
    turnover: Turnover,
    /// The pages that have been filled since the last trim.
    filled: usize,
}

impl Ring {
    #[inline(always)]
    fn places(&mut self) -> &mut [Option<Page>] {
        match self.streaming.is_empty() {
            true => &mut self.quiet,
            false => &mut self.streaming,
        }
    }

    /// The place that is `index` after the oldest page's.
    #[inline(always)]
    fn place(&mut self, index: usize) -> Option<&mut Option<Page>> {
        let index = self.oldest.wrapping_add(index);
        let places = self.places();
        places.get_mut(index & places.len().wrapping_sub(1))
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Page> {
        let page = self.place(0)?.take()?;
        (self.oldest, self.len) = (self.oldest.wrapping_add(1), self.len - 1);
        Some(page)
    }

    /// How many pages it keeps.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Removes the oldest page, if that can be filled again.
    #[inline(always)]
    pub(super) fn reuse(&mut self) -> Option<Page> {
        self.place(0)?.as_ref().filter(|page| page.is_unique())?;
        self.pop()
    }

    /// Adds the page of the newest slot. A write may join that slot at `end`, unless that is 0.
    #[inline(always)]
    pub(super) fn keep(&mut self, page: Page, end: usize) {
        if self.len == self.places().len() {
            self.pop();
        }
        if let Some(place) = self.place(self.len) {
            *place = Some(page);
            self.len += 1;
        }
        (self.end, self.filled) = (end, self.filled.wrapping_add(1));
    }

    /// The newest slot's page and where its bytes end, if `len` more may join them.
    #[inline(always)]
    pub(super) fn joinable(&mut self, len: usize) -> Option<(&Page, usize)> {
        let end = Some(self.end).filter(|&end| policy::can_join(end, len))?;
        Some((self.place(self.len.checked_sub(1)?)?.as_ref()?, end))
    }

    /// Sets where the newest slot ends. With 0, no write joins it.
    pub(super) fn set_end(&mut self, end: usize) {
        self.end = end;
    }

    /// Notes that no page could be reused while `used` slots were. Says whether to [`Self::grow`].
    pub(super) fn note_allocation(&mut self, used: usize) -> bool {
        let now_ms = time::jiffies_to_msecs(time::jiffies() as u32 as usize);
        self.streaming.is_empty() && self.turnover.note(now_ms as u32, used)
    }

    /// Makes a place for each of `slots`. It allocates no page.
    pub(super) fn grow(&mut self, slots: usize) -> Result {
        let (count, flags) = (slots.max(QUIET_PAGES), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
        let mut places = KVVec::with_capacity(count, flags)?;
        let len = self.len.min(count);
        for _ in 0..count {
            places.push(self.pop(), flags)?;
        }
        (self.streaming, self.oldest, self.len) = (places, 0, len);
        Ok(())
    }

    /// Lets go of all but the newest pages.
    pub(super) fn shrink(&mut self) {
        while self.len > QUIET_PAGES {
            self.pop();
        }
        let len = self.len;
        self.quiet = [self.pop(), self.pop()];
        (self.streaming, self.oldest, self.len) = (KVVec::new(), 0, len);
    }

    /// Shrinks, unless the stream has gone on since the last call. Says whether it has.
    pub(super) fn trim(&mut self) -> bool {
        let is_streaming = policy::keeps_ring(mem::take(&mut self.filled));
        if !is_streaming {
            self.shrink();
        }
        is_streaming
    }
}
