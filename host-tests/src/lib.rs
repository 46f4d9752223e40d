// SPDX-License-Identifier: GPL-2.0

//! The module's own source files, compiled for the host.
//!
//! [`properties`] tests the arithmetic and the policy. [`model`] runs the whole pipe under `loom`,
//! with [`sys`] and [`prelude`] in place of the kernel.

#![cfg(test)]
#![recursion_limit = "256"]

extern crate self as kernel;

#[path = "../../src"]
#[allow(dead_code, unused_imports, reason = "the rest of the module uses them")]
mod module {
    pub(crate) mod account;
    pub(crate) mod event;
    pub(crate) mod pipe;
    pub(crate) mod policy;
    pub(crate) mod ring;
}

mod model;
mod prelude;
mod properties;
mod sys;

use module::{account, event, pipe, policy, ring};

/// Stands for `kernel::sync`.
mod sync {
    pub(crate) use crate::prelude::Arc;
}
