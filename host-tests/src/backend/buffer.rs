// SPDX-License-Identifier: GPL-2.0

//! What a slot holds, as in `sys/pipe_buffer.rs`, under `loom` and on host threads.

use super::{memory::PAGE_SIZE, prelude::*, IovIterDest, Page};
use std::{mem, ops::Range};

/// It is as large as the kernel's, so that slots share cache lines as they do there.
#[derive(Default)]
pub(crate) struct PipeBuffer {
    page: Option<Page>,
    bytes: Range<usize>,
    joined_before: usize,
    can_merge: bool,
    is_packet: bool,
    may_change: bool,
}

impl Page {
    pub(crate) fn buffer(&self, bytes: Range<usize>, is_packet: bool) -> PipeBuffer {
        PipeBuffer {
            page: Some(self.clone()),
            bytes,
            can_merge: !is_packet,
            is_packet,
            ..PipeBuffer::default()
        }
    }
}

impl PipeBuffer {
    /// Refers to the start of someone else's page, as `vmsplice` does.
    pub(crate) fn foreign(page: Page, len: usize) -> Self {
        Self {
            page: Some(page),
            bytes: 0..len,
            may_change: true,
            ..Self::default()
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn end(&self) -> usize {
        self.bytes.end
    }

    pub(crate) fn is_packet(&self) -> bool {
        self.is_packet
    }

    pub(crate) fn may_change(&self) -> bool {
        self.may_change
    }

    pub(crate) fn can_merge(&self) -> bool {
        self.can_merge && self.end() < PAGE_SIZE
    }

    pub(crate) fn clear_can_merge(&mut self) {
        self.can_merge = false;
    }

    pub(crate) fn release(&mut self) {
        *self = Self::default();
    }

    pub(crate) fn advance(&mut self, len: usize) {
        self.bytes.start = self.front(len).end;
    }

    /// The module's ignores a request that it cannot meet. Here that is a failure.
    pub(crate) fn lengthen(&mut self, len: usize) {
        assert!(self.can_merge && self.end() + len <= PAGE_SIZE);
        self.bytes.end += len;
    }

    pub(crate) fn set_merged_before(&mut self, len: usize) {
        self.joined_before |= len;
    }

    pub(crate) fn take_merged_before(&mut self) -> usize {
        mem::take(&mut self.joined_before)
    }

    fn front(&self, len: usize) -> Range<usize> {
        self.bytes.start..self.bytes.start + len.min(self.len())
    }

    pub(crate) fn share(&mut self, len: usize) -> Result<Self> {
        Ok(Self {
            page: Some(self.page.clone().ok_or(EFAULT)?),
            bytes: self.front(len),
            is_packet: self.is_packet,
            may_change: self.may_change,
            ..Self::default()
        })
    }

    pub(crate) fn split_off(&mut self, len: usize) -> Result<Self> {
        if len < self.len() {
            return self.share(len).inspect(|_| self.advance(len));
        }
        Ok(Self {
            joined_before: 0,
            ..mem::take(self)
        })
    }

    pub(crate) fn copy(&mut self, len: usize, page: &Page) -> Result<Self> {
        let bytes = self.front(len);
        page.as_dest(bytes.clone(), |dest| self.copy_to(bytes.len(), dest))?;
        Ok(Self {
            can_merge: self.can_merge,
            ..page.buffer(bytes, self.is_packet)
        })
    }

    pub(crate) fn copy_to(&mut self, len: usize, dest: &mut IovIterDest<'_>) -> Result {
        let copy = |page: &Page| page.copy_to(self.front(len), dest);
        let copied = self.page.as_ref().map_or(0, copy);
        (copied == len).then_some(()).ok_or(EFAULT)
    }
}
