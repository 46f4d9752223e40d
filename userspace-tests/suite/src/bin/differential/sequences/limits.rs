// SPDX-License-Identifier: GPL-2.0

//! Steers a sequence away from the few calls that a module does not answer as Linux does.
//!
//! A step is changed before either pipe sees it. The outcomes are still compared exactly.

use suite::prelude::PAGE;

use super::{
    step::{Call, End, Socket, Source, Step, Waiting},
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
    /// Whether a splice has had Linux's pipe on one side.
    has_spliced_with_linux: bool,
}

impl Limits {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            has_long_slots: false,
            has_spliced_with_linux: false,
        }
    }

    pub fn apply(&self, step: &mut Step, linux: &World) {
        let has_hooks = self.kind.access == Access::Takeover;
        let call = &mut step.call;
        match call {
            // With no hooks, such a splice may fail before it reaches the module, and so leave `RWF_NOWAIT` working.
            Call::Read(..) | Call::Write(..)
                if !has_hooks && self.has_spliced_with_linux && step.waiting == Waiting::Nowait =>
            {
                step.waiting = Waiting::Nonblocking;
            }
            // With no hooks, `do_splice_read` cuts the length to a page for each free slot before the module is called.
            Call::Splice(_, End::L1, length) | Call::ListSlots(_, length)
                if !has_hooks && self.has_long_slots =>
            {
                *length = PAGE.min(*length);
            }
            // With no hooks, a `sendfile` that has nothing to send never reaches the module.
            Call::Sendfile(place, _, length) if !has_hooks => {
                let start = place.start();
                (*start, *length) = ((*start).min(AREA - 1), (*length).max(1));
            }
            // The last close frees Linux's pipe, and the next would not have the capacity of a bulk pipe.
            Call::Close(end) if self.kind.is_bulk && linux.open_ends_of(0).count() == 1 => {
                *call = Call::Poll(*end);
            }
            _ => {}
        }
    }

    pub fn note(&mut self, call: Call) {
        if let Call::SpliceIn(Source::Socket { socket, each, .. }, ..) = call {
            self.has_long_slots |= socket != Socket::UnixMessages && each > PAGE;
        }
        self.has_spliced_with_linux |= match call {
            Call::Splice(from, to, _) => from.is_linux() || to.is_linux(),
            call => matches!(call, Call::ListSlots(..)),
        };
    }
}
