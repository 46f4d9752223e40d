// SPDX-License-Identifier: GPL-2.0

//! Draws the calls of a history from a seed.
//!
//! The pipes are small and start with a last slot that has room. So writes often join a slot that a reader is draining,
//! or fit only in part while a reader frees slots.

use fastrand::Rng;
use suite::prelude::{CAPACITY, MIB, PAGE};

use super::{model::Model, record::Call};
use crate::buffer::near_an_edge;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Any thread makes any call, and none waits.
    Nonblocking,
    /// Reads wait, and writes could, but all of them together fit.
    Fitting,
    /// Writes wait too, so one reader goes on to the end of file.
    Overflowing,
}

#[derive(Clone)]
pub struct Burst {
    /// Turns of an idle loop before the first call, which vary how the threads' calls meet.
    pub delay: u32,
    pub calls: Vec<Call>,
    /// Whether it has a writing end. If calls wait, it closes that last, which ends the readers' waits.
    pub writes: bool,
    /// Whether its last call is made again and again, until the end of file.
    pub drains: bool,
}

#[derive(Clone)]
pub struct Script {
    pub seed: u64,
    pub style: Style,
    /// Thread 0's calls before the others start. None would wait.
    pub opening: Vec<Call>,
    pub threads: Vec<Burst>,
}

struct Generator {
    random: Rng,
    style: Style,
    /// The pipe after the opening.
    model: Model,
    /// The pipe's first capacity, in pages.
    pages: usize,
    /// How many more slots the writes may take.
    allowance: usize,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let style = match random.u8(0..6) {
            0 => Style::Fitting,
            1 => Style::Overflowing,
            _ => Style::Nonblocking,
        };
        let pages = match style {
            Style::Fitting => 16,
            _ => random.choice([1, 2, 2, 4, 4, 16]).unwrap(),
        };
        let threads = random.choice([2, 2, 2, 3, 4]).unwrap();
        let mut generator = Generator {
            random,
            style,
            model: Model::new(1),
            pages,
            allowance: if style == Style::Fitting {
                pages
            } else {
                usize::MAX
            },
        };
        Self {
            seed,
            style,
            opening: generator.opening(),
            threads: Vec::from_iter((0..threads).map(|number| generator.burst(number))),
        }
    }
}

impl Generator {
    fn position(&mut self) -> usize {
        self.random.usize(0..MIB / PAGE / 2) * PAGE + near_an_edge(&mut self.random, 0)
    }

    fn opening(&mut self) -> Vec<Call> {
        let size = self.pages * PAGE;
        self.model.set_size(size).unwrap();
        let mut calls = vec![Call::SetSize(size)];
        // This moves the start of the data, so that some histories cross the end of a ring.
        if self.random.bool() {
            let length = self.random.usize(1..=size);
            calls.extend([Call::Write(self.position(), length), Call::Read(length)]);
        }
        let pages = match self.random.u8(0..5) {
            0 => return calls,
            1 | 2 if self.style != Style::Fitting => self.pages - 1,
            _ => 0,
        };
        let (position, length) = (
            self.position(),
            pages * PAGE + near_an_edge(&mut self.random, 0),
        );
        let length = self.model.copy(position..position + length);
        self.allowance -= length.div_ceil(PAGE);
        calls.push(Call::Write(position, length));
        calls
    }

    /// The first two threads, which are on different processors, are a writer and a reader.
    fn burst(&mut self, number: usize) -> Burst {
        let is_writer = number == 0 || number > 1 && self.random.bool();
        let is_nonblocking = self.style == Style::Nonblocking;
        let mut calls = Vec::new();
        for _ in 0..self.random.u8(1..=5) {
            calls.push(match self.random.u8(0..20) {
                0 | 1 => Call::Fionread,
                2 => Call::PollIn,
                3 if is_writer || is_nonblocking => Call::PollOut,
                4 if self.style != Style::Fitting => Call::SetSize(PAGE << self.random.u8(0..5)),
                5 | 6 if is_nonblocking && is_writer => self.take(),
                5 | 6 if is_nonblocking => self.give(),
                _ if is_writer => self.give(),
                _ => self.take(),
            });
        }
        let drains = self.style == Style::Overflowing && number == 1;
        if drains {
            calls.push(Call::Read(PAGE / 2 + near_an_edge(&mut self.random, 6)));
        }
        if is_writer && !is_nonblocking {
            calls.push(Call::CloseWriter);
        }
        let longest_delay = 1 << self.random.u8(0..14);
        Burst {
            delay: self.random.u32(0..longest_delay),
            calls,
            writes: is_writer || is_nonblocking,
            drains,
        }
    }

    fn give(&mut self) -> Call {
        let pages = match self.style {
            Style::Fitting => self.random.choice([0, 0, 4]),
            _ => self.random.choice([0, 0, 0, 2, self.pages + 1]),
        };
        let (position, length) = (
            self.position(),
            near_an_edge(&mut self.random, pages.unwrap()),
        );
        let (call, slots) = match self.random.u8(0..6) {
            0 => (
                Call::VmspliceIn(position, length),
                length.div_ceil(PAGE) + 1,
            ),
            _ => (Call::Write(position, length), length.div_ceil(PAGE)),
        };
        let Some(left) = self.allowance.checked_sub(slots) else {
            return Call::Fionread;
        };
        self.allowance = left;
        call
    }

    fn take(&mut self) -> Call {
        let length = match self.random.u8(0..8) {
            0 | 1 => self.model.queued().max(1),
            2 => self.model.first_slot().max(1),
            3 | 4 => 2 * CAPACITY,
            5 => near_an_edge(&mut self.random, self.pages),
            _ => near_an_edge(&mut self.random, 0),
        };
        match self.random.u8(0..8) {
            0 => Call::VmspliceOut(length),
            1 => Call::SpliceOut(length),
            _ => Call::Read(length),
        }
    }
}
