// SPDX-License-Identifier: GPL-2.0

//! Draws a sequence of steps from a seed.
//!
//! Each sequence uses only some of the features, so that the few that it has meet each other often.

use clap::ValueEnum;
use fastrand::Rng;
use suite::prelude::{CAPACITY, MIB, PAGE};

use super::{
    sockets,
    step::{Call, End, Mode, Place, Sink, Socket, Source, Step, Waiting},
};
use crate::buffer::{AREA, Buffer, LONGEST, near_an_edge};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Feature {
    Blocking,
    Packets,
    Faults,
    Resize,
    Reopen,
    Epoll,
    Sigio,
    Vmsplice,
    Files,
    Sockets,
    /// `splice` and `tee` between pipes
    Pipes,
}

struct Generator {
    random: Rng,
    features: Vec<Feature>,
    /// The first capacity, in pages.
    pages: usize,
    /// Of a hundred calls that move bytes, how many fill a pipe.
    filling: u32,
}

pub fn sequence(mut random: Rng, is_bulk: bool, without: &[Feature], length: u64) -> Vec<Step> {
    let mut features = Feature::value_variants().to_vec();
    features.retain(|feature| random.bool() && !without.contains(feature));
    let mut generator = Generator {
        features,
        pages: if is_bulk { MIB } else { CAPACITY } / PAGE,
        filling: random.u32(45..75),
        random,
    };

    let mut steps = Vec::from_iter(generator.opening().into_iter().map(Step::plain));
    for _ in 0..length {
        steps.push(generator.step());
        if generator.has(Feature::Epoll) && generator.one_in(2) {
            steps.push(Step::plain(Call::EpollWait));
        }
    }
    // A difference in the slots may not have shown yet.
    steps.push(Step::plain(Call::Reopen(End::A0, Mode::Reading)));
    steps.extend(End::READERS.map(|end| Step::plain(Call::ListSlots(end, LONGEST))));
    steps
}

impl Generator {
    fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(0..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(0..choices.len())]
    }

    /// Small pipes and nearly full ones come soonest to the answers that depend on slots.
    fn opening(&mut self) -> Vec<Call> {
        let (mut calls, ends) = (Vec::new(), [End::READERS, End::WRITERS].concat());
        if self.one_in(2) {
            let length = (self.pages - self.random.usize(1..8)) * PAGE;
            calls.push(Call::Write(End::A1, Buffer::at(0, length)));
        } else if self.has(Feature::Resize) {
            calls.extend(End::WRITERS.map(|end| Call::SetSize(end, PAGE << self.random.u8(0..4))));
        }
        if self.has(Feature::Epoll) {
            calls.extend(ends.iter().map(|&end| Call::Watch(end, !self.one_in(4))));
        }
        if self.has(Feature::Sigio) {
            calls.extend(ends.iter().map(|&end| Call::Async(end, self.random.bool())));
        }
        calls
    }

    fn step(&mut self) -> Step {
        let call = loop {
            if let Some(call) = self.call() {
                break call;
            }
        };
        let (from, to) = call.flow();
        let waiting = match from.or(to).is_some() && self.has(Feature::Blocking) {
            true => self.pick(&[Waiting::Nonblocking, Waiting::Nowait, Waiting::Blocking]),
            false => Waiting::Nonblocking,
        };
        let takes_flag = to.is_some() || matches!(call, Call::Read(..));
        Step {
            call,
            waiting,
            packet: takes_flag && self.has(Feature::Packets) && self.one_in(3),
        }
    }

    /// Gives `None` on drawing a call that needs a feature which this sequence lacks.
    fn call(&mut self) -> Option<Call> {
        let (reader, writer) = (self.end(End::READERS), self.end(End::WRITERS));
        let either = self.pick(&[reader, writer]);
        let (feature, call) = match self.random.u32(0..100) {
            0..60 if self.random.u32(0..100) < self.filling => return self.fill(writer),
            0..60 => return self.empty(reader),
            60..65 => return Some(Call::Poll(either)),
            65..68 => return Some(Call::Fionread(either)),
            68 => return Some(Call::GetSize(either)),
            69 => return self.one_in(2).then_some(Call::ListSlots(reader, LONGEST)),
            70..74 => (Feature::Resize, Call::SetSize(either, self.capacity())),
            74..77 => (Feature::Reopen, self.reopen()),
            77 | 78 => (Feature::Reopen, Call::Close(self.pick(&End::OF_A))),
            79 => (Feature::Epoll, Call::Watch(either, !self.one_in(4))),
            80 => (Feature::Sigio, Call::Async(either, self.random.bool())),
            81 => {
                let length = near_an_edge(&mut self.random, 40);
                let buffer = Buffer::at(self.start(length), length);
                (Feature::Blocking, Call::HandOver(buffer))
            }
            _ => (Feature::Pipes, self.between_pipes()?),
        };
        self.has(feature).then_some(call)
    }

    fn fill(&mut self, to: End) -> Option<Call> {
        let length = self.length();
        let offset = match self.random.u8(0..20) {
            0 => AREA,
            1 => AREA - self.random.usize(0..=length),
            _ => self.start(length),
        };
        let place = self.place(offset);
        let file = Source::File(place);
        let (feature, call) = match self.random.u8(0..12) {
            0..6 => return Some(Call::Write(to, self.buffer())),
            6 | 7 => (Feature::Vmsplice, Call::VmspliceIn(to, self.buffer())),
            8 => (Feature::Files, Call::SpliceIn(file, to, length)),
            9 => (Feature::Files, Call::Sendfile(place, to, length)),
            _ => {
                let length = self.pick(&[length, LONGEST]);
                (Feature::Sockets, Call::SpliceIn(self.socket(), to, length))
            }
        };
        self.has(feature).then_some(call)
    }

    fn empty(&mut self, from: End) -> Option<Call> {
        let offset = self.random.usize(0..2 * PAGE);
        let (feature, sink) = match self.random.u8(0..12) {
            0..6 => return Some(Call::Read(from, self.buffer())),
            6 | 7 if self.has(Feature::Vmsplice) => {
                return Some(Call::VmspliceOut(from, self.buffer()));
            }
            6 | 7 => return None,
            8 => (Feature::Files, Sink::File(self.place(offset))),
            9 => (Feature::Files, Sink::Null),
            10 => (Feature::Sockets, Sink::Socket(Socket::UnixStream)),
            _ => (Feature::Sockets, Sink::Socket(Socket::UnixMessages)),
        };
        let call = Call::SpliceOut(from, sink, self.length());
        self.has(feature).then_some(call)
    }

    fn place(&mut self, start: usize) -> Place {
        self.pick(&[Place::Offset(start), Place::Position(start)])
    }

    fn between_pipes(&mut self) -> Option<Call> {
        let (from, to) = (self.end(End::READERS), self.end(End::WRITERS));
        // Only a slot that moves whole can be joined afterwards, so many calls ask for everything.
        let length = if self.one_in(3) {
            LONGEST
        } else {
            self.length()
        };
        let (splice, tee) = (Call::Splice(from, to, length), Call::Tee(from, to, length));
        (from.pipe() != to.pipe() || self.one_in(30)).then(|| self.pick(&[splice, splice, tee]))
    }

    fn reopen(&mut self) -> Call {
        let any = self.pick(&[Mode::Reading, Mode::Writing, Mode::Both]);
        match self.pick(&End::OF_A) {
            End::A0 => Call::Reopen(End::A0, Mode::Reading),
            End::A1 => Call::Reopen(End::A1, Mode::Writing),
            end => Call::Reopen(end, any),
        }
    }

    fn end(&mut self, usual: [End; 3]) -> End {
        if self.has(Feature::Reopen) && self.one_in(6) {
            self.pick(&End::OF_A)
        } else if self.has(Feature::Pipes) && !self.one_in(4) {
            self.pick(&usual)
        } else {
            usual[0]
        }
    }

    fn length(&mut self) -> usize {
        match self.random.u8(0..40) {
            0 => 0,
            1 => (self.pages - 2) * PAGE + near_an_edge(&mut self.random, 3),
            2 | 3 => near_an_edge(&mut self.random, self.pages + 4),
            4..8 => near_an_edge(&mut self.random, 18),
            8..18 => near_an_edge(&mut self.random, 3),
            _ => near_an_edge(&mut self.random, 0),
        }
    }

    fn capacity(&mut self) -> usize {
        let size = PAGE << self.random.u32(0..=self.pages.ilog2() + 1);
        self.pick(&[size, size, size - 1, size / 2 + 1, size - PAGE])
            .min(MIB)
    }

    /// Where `length` usable bytes start, in memory or in the file.
    fn start(&mut self, length: usize) -> usize {
        let page = self.random.usize(0..(AREA - length) / PAGE - 2) * PAGE;
        let offset = near_an_edge(&mut self.random, 0);
        self.pick(&[page, page + offset, page + offset])
    }

    fn buffer(&mut self) -> Buffer {
        let length = self.length();
        let start = match self.has(Feature::Faults) && self.one_in(4) {
            true => {
                let edge = near_an_edge(&mut self.random, length / PAGE).min(length);
                let any = self.random.usize(0..=length);
                AREA - self.pick(&[0, length.saturating_sub(1), edge, edge, any])
            }
            false => self.start(length),
        };
        let part = near_an_edge(&mut self.random, length / PAGE / 2);
        Buffer {
            start,
            length,
            part: self.one_in(4).then_some(part),
        }
    }

    fn socket(&mut self) -> Source {
        let socket = self.pick(&[Socket::UnixStream, Socket::UnixMessages, Socket::Tcp]);
        let pages = self.pick(&[0, 3, 12]);
        let each = near_an_edge(&mut self.random, pages);
        let (sends, each) = match socket {
            Socket::Tcp => (self.random.usize(0..4), each.min(sockets::TCP_SEGMENT)),
            _ => (self.random.usize(0..if pages == 0 { 20 } else { 4 }), each),
        };
        Source::Socket {
            socket,
            position: self.random.usize(0..MIB),
            sends,
            each,
        }
    }
}
