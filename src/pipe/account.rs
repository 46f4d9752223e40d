// SPDX-License-Identifier: GPL-2.0

//! The limits on a pipe's capacity, and on all of one user's pipes.
//!
//! Every pipe counts against the module's `max_user_size`. One that takeover made also counts with
//! Linux's pipes, by the rules of `alloc_pipe_info` and `pipe_set_size`.

use super::policy::{self, BULK_CAPACITY, DEFAULT_SLOTS, PAGE_SIZE};
use crate::platform::{
    limits, params,
    prelude::*,
    task::{
        capable,
        Capability::{SysAdmin, SysResource},
    },
    Origin, Resource, Usage,
};

/// A new pipe's slots once its user is past `fs.pipe-user-pages-soft`.
const PIPE_MIN_DEF_BUFFERS: usize = 2;

/// Whose limits a pipe draws on: those of the real user who made it.
pub(super) struct Account {
    usage: Usage,
    /// Set if takeover made the pipe.
    linux: Option<limits::UserSlots>,
    pub(super) is_bulk: bool,
}

/// A user's slots in all: in bsdpipes, and in the pipes that Linux counts.
#[derive(Clone, Copy)]
struct Totals {
    ours: usize,
    linux: usize,
}

impl Totals {
    fn times(self, factor: usize) -> Self {
        Self {
            ours: self.ours * factor,
            linux: self.linux * factor,
        }
    }

    fn exceed_module_limit(self) -> bool {
        self.ours * PAGE_SIZE > params::max_user_size() && !capable(SysResource)
    }

    fn exceed_linux_limit(self, limit: usize) -> bool {
        (1..self.linux).contains(&limit) && !capable(SysResource) && !capable(SysAdmin)
    }

    fn exceed_any_limit(self) -> bool {
        let [soft, hard] = limits::user_pages();
        self.exceed_module_limit() || self.exceed_linux_limit(soft) || self.exceed_linux_limit(hard)
    }
}

impl Account {
    /// Charges the current user for a new pipe, and gives its number of slots.
    pub(super) fn open(origin: Origin, wants_bulk: bool) -> Result<(Self, usize)> {
        let mut this = Self {
            usage: Usage::current()?,
            linux: (origin == Origin::Takeover).then(limits::UserSlots::current),
            is_bulk: false,
        };
        let bulk_slots = wants_bulk.then(|| this.charge_bulk()).flatten();
        this.is_bulk = bulk_slots.is_some();
        let slots = bulk_slots.map_or_else(|| this.charge_new(), Ok)?;
        Ok((this, slots))
    }

    pub(super) fn origin(&self) -> Origin {
        match self.linux {
            Some(_) => Origin::Takeover,
            None => Origin::Explicit,
        }
    }

    fn charge(&self, old: usize, new: usize) -> Totals {
        Totals {
            ours: self.usage.account(Resource::Capacity, old, new),
            linux: self.linux.as_ref().map_or(0, |it| it.account(old, new)),
        }
    }

    /// Gives back the charge for a pipe's `slots`.
    pub(super) fn refund(&self, slots: usize) {
        self.charge(slots, 0);
    }

    /// Charges for a new pipe, and gives its slots.
    fn charge_new(&self) -> Result<usize> {
        let (mut slots, max_size) = (DEFAULT_SLOTS, params::max_size(self.origin()));
        if slots * PAGE_SIZE > max_size && !capable(SysResource) {
            slots = policy::slots_within(max_size);
        }
        let ([soft, hard], mut totals) = (limits::user_pages(), self.charge(0, slots));
        if totals.exceed_linux_limit(soft) {
            (totals, slots) = (
                self.charge(slots, PIPE_MIN_DEF_BUFFERS),
                PIPE_MIN_DEF_BUFFERS,
            );
        }
        if totals.exceed_linux_limit(hard) || totals.exceed_module_limit() {
            self.refund(slots);
            return Err(ENFILE);
        }
        Ok(slots)
    }

    /// The same for a bulk pipe, if that leaves half of each limit for the pipes that are yet to be made.
    fn charge_bulk(&self) -> Option<usize> {
        let slots = policy::slots_within(BULK_CAPACITY.min(params::max_size(self.origin())));
        if self.charge(0, slots).times(2).exceed_any_limit() {
            self.refund(slots);
            return None;
        }
        Some(slots)
    }

    /// Charges for `new` slots in place of `old`, if the limits allow and `resize` then succeeds.
    pub(super) fn resize(&self, old: usize, new: usize, resize: impl FnOnce() -> Result) -> Result {
        let max_size = params::max_size(self.origin());
        if new > old && new * PAGE_SIZE > max_size && !capable(SysResource) {
            return Err(EPERM);
        }
        let totals = self.charge(old, new);
        let result = match new > old && totals.exceed_any_limit() {
            true => Err(EPERM),
            false => resize(),
        };
        result.inspect_err(|_| _ = self.charge(new, old))
    }

    /// Charges for holding `bytes` of a writer's pages, if the user may.
    pub(super) fn charge_loan(&self, bytes: usize) -> Option<LoanCharge<'_>> {
        let total = self.usage.account(Resource::Lent, 0, bytes);
        Some(LoanCharge(&self.usage, bytes)).filter(|_| total <= params::max_user_pinned())
    }
}

/// Bytes that count against `max_user_pinned` until this is dropped.
pub(super) struct LoanCharge<'a>(&'a Usage, usize);

impl Drop for LoanCharge<'_> {
    fn drop(&mut self) {
        self.0.account(Resource::Lent, self.1, 0);
    }
}
