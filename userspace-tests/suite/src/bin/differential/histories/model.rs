// SPDX-License-Identifier: GPL-2.0

//! Linux's pipe as one thread sees it: a queue of slots. There is always a reader, and there are no packets.

use std::{collections::VecDeque, fmt, ops::Range};

use suite::prelude::{CAPACITY, Errno, PAGE};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Slot {
    length: usize,
    /// How many more bytes may join it. Reading from the slot does not give this room back.
    spare: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Model {
    slots: VecDeque<Slot>,
    most_slots: usize,
    /// Where in the stream the queued bytes come from.
    contents: VecDeque<Range<usize>>,
    pub writers: usize,
}

impl Model {
    pub fn new(writers: usize) -> Self {
        Self {
            slots: VecDeque::new(),
            most_slots: CAPACITY / PAGE,
            contents: VecDeque::new(),
            writers,
        }
    }

    pub fn queued(&self) -> usize {
        self.slots.iter().map(|slot| slot.length).sum()
    }

    pub fn first_slot(&self) -> usize {
        self.slots.front().map_or(0, |slot| slot.length)
    }

    pub fn has_room(&self) -> bool {
        self.slots.len() < self.most_slots
    }

    /// `size` is a power of two, and at least a page.
    pub fn set_size(&mut self, size: usize) -> nix::Result<usize> {
        if size / PAGE < self.slots.len() {
            return Err(Errno::EBUSY);
        }
        self.most_slots = size / PAGE;
        Ok(size)
    }

    /// The start of a write: what it has over a whole number of pages joins the last slot, if all of that fits.
    pub fn join(&mut self, bytes: Range<usize>) -> usize {
        let odd = bytes.len() % PAGE;
        let Some(last) = self
            .slots
            .back_mut()
            .filter(|last| odd > 0 && odd <= last.spare)
        else {
            return 0;
        };
        last.length += odd;
        last.spare -= odd;
        self.contents.push_back(bytes.start..bytes.start + odd);
        odd
    }

    /// The rest of a write: a new slot for each page.
    pub fn copy(&mut self, bytes: Range<usize>) -> usize {
        self.fill(bytes, |rest| {
            let length = rest.len().min(PAGE);
            let spare = PAGE - length;
            Slot { length, spare }
        })
    }

    /// A direct read: a blocked write's `bytes` fill the pipe, and overfill it until `count` are queued.
    pub fn lend(&mut self, bytes: Range<usize>, count: usize) -> usize {
        let slots = self.slots.len() + count.saturating_sub(self.queued()).div_ceil(PAGE);
        let most_slots = self.most_slots;
        self.most_slots = slots.max(most_slots);
        let lent = self.copy(bytes);
        self.most_slots = most_slots;
        lent
    }

    /// A `vmsplice`: a slot for each page that the bytes lie in. The stream starts on a page boundary.
    pub fn refer(&mut self, bytes: Range<usize>) -> usize {
        self.fill(bytes, |rest| Slot {
            length: rest.len().min(PAGE - rest.start % PAGE),
            spare: 0,
        })
    }

    fn fill(&mut self, bytes: Range<usize>, next: impl Fn(&Range<usize>) -> Slot) -> usize {
        let mut rest = bytes.clone();
        while !rest.is_empty() && self.has_room() {
            let slot = next(&rest);
            self.contents
                .push_back(rest.start..rest.start + slot.length);
            rest.start += slot.length;
            self.slots.push_back(slot);
        }
        rest.start - bytes.start
    }

    /// Takes `count` of the queued bytes, and gives where in the stream they come from.
    pub fn take(&mut self, count: usize) -> Vec<Range<usize>> {
        let mut left = count;
        while left > 0 {
            let part = left.min(self.slots[0].length);
            self.slots[0].length -= part;
            left -= part;
            if self.slots[0].length == 0 {
                self.slots.pop_front();
            }
        }
        let (mut left, mut taken) = (count, Vec::new());
        while left > 0 {
            let first = &mut self.contents[0];
            let part = left.min(first.len());
            taken.push(first.start..first.start + part);
            first.start += part;
            left -= part;
            if first.start == first.end {
                self.contents.pop_front();
            }
        }
        taken
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths = Vec::from_iter(self.slots.iter().map(|slot| slot.length));
        let spare = self.slots.back().map_or(0, |last| last.spare);
        write!(
            f,
            "slots {lengths:?} of {}, and {spare} bytes may join the last",
            self.most_slots
        )
    }
}
