// SPDX-License-Identifier: GPL-2.0

//! The bounds on what one user's pipes may hold.

use crate::sys::{params, task, Resource, Usage};
use kernel::prelude::*;

/// A share of one user's allowance, given back when dropped.
pub(crate) struct Charge {
    usage: Usage,
    resource: Resource,
    bytes: usize,
}

/// Why a charge is to rise, which decides how far it may.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    /// The user asked for it. Privilege lifts the bound.
    Asked,
    /// The pipe could do without it.
    Optional,
}

impl Charge {
    /// A charge of nothing yet.
    pub(crate) fn new(usage: &Usage, resource: Resource) -> Self {
        Self {
            usage: usage.clone(),
            resource,
            bytes: 0,
        }
    }

    /// Raises the charge to at least `bytes`, or fails with `EPERM`.
    pub(crate) fn raise(&mut self, bytes: usize, claim: Claim) -> Result {
        let Some(more) = bytes.checked_sub(self.bytes).filter(|&more| more > 0) else {
            return Ok(());
        };
        let bound = match (self.resource, claim) {
            (Resource::Pinned, _) => params::max_user_pinned(),
            (Resource::Ring, Claim::Asked) => params::max_user_size(),
            // Growth leaves room for the pipes that the user has yet to make.
            (Resource::Ring, Claim::Optional) => params::max_user_size() / 2,
        };
        let total = self.usage.add(self.resource, more);
        if total > bound && !(matches!(claim, Claim::Asked) && task::may_exceed_limits()) {
            self.usage.subtract(self.resource, more);
            return Err(EPERM);
        }
        self.bytes = bytes;
        Ok(())
    }

    /// Lowers the charge to at most `bytes`.
    pub(crate) fn lower(&mut self, bytes: usize) {
        let less = self.bytes.saturating_sub(bytes);
        self.usage.subtract(self.resource, less);
        self.bytes -= less;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.lower(0);
    }
}
