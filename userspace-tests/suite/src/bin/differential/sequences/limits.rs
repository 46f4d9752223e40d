// SPDX-License-Identifier: GPL-2.0

//! Steers a sequence away from the few calls that a module does not answer as Linux does.
//!
//! A step is changed before either pipe sees it. The outcomes are still compared exactly.

use suite::prelude::PAGE;

use super::{
    step::{Call, End, Socket, Source},
    world::World,
};
use crate::{
    buffer::AREA,
    kind::{Access, Kind},
};

pub struct Limits {
    kind: Kind,
    /// Whether a socket may have given some pipe a slot of more than a page.
    has_long_slots: bool,
    /// For each pipe, whether it may hold a slot that a bsdpipe gave to Linux's pipe. No write joins such a slot.
    holds_given_slot: [bool; 3],
    /// For each pipe, whether its last slot may be one.
    ends_in_given_slot: [bool; 3],
}

impl Limits {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            has_long_slots: false,
            holds_given_slot: [false; 3],
            ends_in_given_slot: [false; 3],
        }
    }

    pub fn apply(&self, call: &mut Call, linux: &World) {
        let has_hooks = self.kind.access == Access::Takeover;
        match call {
            // Whole pages never join a slot.
            Call::Write(to, buffer) if self.ends_in_given_slot[to.pipe()] => {
                buffer.length = buffer.length.next_multiple_of(PAGE);
            }
            // With no hooks, `do_splice_read` cuts the length to a page for each free slot before the module is called.
            Call::Splice(_, End::L1, length) | Call::ListSlots(_, length)
                if !has_hooks && self.has_long_slots =>
            {
                *length = PAGE.min(*length);
            }
            // With no hooks, a `sendfile` that has nothing to send never reaches the module.
            Call::Sendfile(offset, _, length) if !has_hooks => {
                (*offset, *length) = ((*offset).min(AREA - 1), (*length).max(1));
            }
            // The last close frees Linux's pipe, and the next would not have the capacity of a bulk pipe.
            Call::Close(end) if self.kind.is_bulk && linux.open_ends_of(0).count() == 1 => {
                *call = Call::Poll(*end);
            }
            _ => {}
        }
    }

    /// Takes note of a call that has moved `count` bytes on Linux.
    pub fn note(&mut self, call: Call, count: usize, linux: &World) {
        if let Call::SpliceIn(Source::Socket { socket, each, .. }, ..) = call {
            self.has_long_slots |= socket != Socket::UnixMessages && each > PAGE;
        }
        if let ((from, Some(to)), 1..) = (call.flow(), count) {
            let is_given = |from: End| to.is_linux() || self.holds_given_slot[from.pipe()];
            let is_given = matches!(call, Call::Splice(..)) && from.is_some_and(is_given);
            self.ends_in_given_slot[to.pipe()] = is_given;
            self.holds_given_slot[to.pipe()] |= is_given;
        }
        for pipe in 0..3 {
            if self.holds_given_slot[pipe] && linux.is_empty(pipe) {
                (self.holds_given_slot[pipe], self.ends_in_given_slot[pipe]) = (false, false);
            }
        }
    }
}
