// SPDX-License-Identifier: GPL-2.0

//! Linux's slots, in blocks, for calls that do not wait. It follows `fs/pipe.c` and `fs/splice.c`.

use super::*;
use std::collections::VecDeque;

#[derive(Clone)]
struct Slot {
    labels: Vec<Label>,
    /// Where they end in their page, if it has `PIPE_BUF_FLAG_CAN_MERGE`.
    open_end: Option<usize>,
    is_packet: bool,
}

#[derive(Clone)]
pub(super) struct Linux {
    slots: VecDeque<Slot>,
    limit: usize,
}

/// A count, or why there is none.
fn count_or(count: usize, error: Error) -> Result<usize> {
    (count != 0).then_some(count).ok_or(error)
}

impl Linux {
    pub(super) fn new(limit: usize) -> Self {
        let slots = VecDeque::new();
        Self { slots, limit }
    }

    pub(super) fn queued(&self) -> usize {
        self.slots.iter().map(|slot| slot.labels.len()).sum()
    }

    pub(super) fn is_full(&self) -> bool {
        self.slots.len() >= self.limit
    }

    /// `anon_pipe_write`, of `labels` and then `unmapped` blocks.
    pub(super) fn write(
        &mut self,
        labels: &[Label],
        unmapped: usize,
        is_packet: bool,
    ) -> Result<usize> {
        let (len, mut done) = (labels.len() + unmapped, 0);
        let odd = len % PAGE;
        if let Some(last) = self.slots.back_mut() {
            if let Some(end) = last.open_end.as_mut().filter(|end| **end + odd <= PAGE) {
                last.labels.extend(labels.get(..odd).ok_or(EFAULT)?);
                (*end, done) = (*end + odd, odd);
            }
        }
        while done < len && !self.is_full() {
            let Some(part) = labels.get(done..len.min(done + PAGE)) else {
                return count_or(done, EFAULT);
            };
            self.slots.push_back(Slot {
                labels: part.to_vec(),
                open_end: (!is_packet).then_some(part.len()),
                is_packet,
            });
            done += part.len();
        }
        count_or(done, EAGAIN)
    }

    /// `anon_pipe_read`, into `mapped` blocks and then `unmapped` ones.
    pub(super) fn read(&mut self, mapped: usize, unmapped: usize) -> Result<Vec<Label>> {
        let (len, mut read) = (mapped + unmapped, Vec::new());
        while let Some(slot) = self.slots.front_mut().filter(|_| read.len() < len) {
            let (part, is_packet) = (slot.labels.len().min(len - read.len()), slot.is_packet);
            if read.len() + part > mapped {
                return count_or(read.len(), EFAULT).map(|_| read);
            }
            read.extend(slot.labels.drain(..part));
            if slot.labels.is_empty() || is_packet {
                self.slots.pop_front();
            }
            if is_packet {
                break;
            }
        }
        count_or(read.len(), EAGAIN).map(|_| read)
    }

    /// `iter_to_pipe`.
    pub(super) fn splice_in(&mut self, labels: &[Label]) -> Result<usize> {
        let (room, before) = (self.limit - self.slots.len(), self.queued());
        let slot = |part: &[Label]| Slot {
            labels: part.to_vec(),
            open_end: None,
            is_packet: false,
        };
        self.slots.extend(labels.chunks(PAGE).take(room).map(slot));
        count_or(self.queued() - before, EAGAIN)
    }

    /// `splice_to_socket`. Gives what it took from each slot.
    pub(super) fn splice_out(&mut self, len: usize) -> Result<Vec<Vec<Label>>> {
        let mut socket = Self::new(usize::MAX);
        self.move_to(&mut socket, len, SpliceOp::Splice)?;
        Ok(socket.slots.into_iter().map(|slot| slot.labels).collect())
    }

    /// `splice_pipe_to_pipe`, or `link_pipe`.
    pub(super) fn move_to(&mut self, to: &mut Self, len: usize, take: SpliceOp) -> Result<usize> {
        let (mut rest, mut done) = (self.slots.clone(), 0);
        while let Some(slot) = rest.front_mut().filter(|_| done < len && !to.is_full()) {
            let part = slot.labels.len().min(len - done);
            let is_whole = part == slot.labels.len();
            to.slots.push_back(Slot {
                labels: slot.labels.drain(..part).collect(),
                open_end: slot
                    .open_end
                    .filter(|_| is_whole && take == SpliceOp::Splice),
                is_packet: slot.is_packet,
            });
            done += part;
            if is_whole {
                rest.pop_front();
            }
        }
        if take == SpliceOp::Splice {
            self.slots = rest;
        }
        count_or(done, EAGAIN)
    }

    /// `pipe_resize_ring`.
    pub(super) fn resize(&mut self, limit: usize) -> Result<usize> {
        if self.slots.len() > limit {
            return Err(EBUSY);
        }
        self.limit = limit;
        Ok(limit)
    }
}
