// SPDX-License-Identifier: GPL-2.0

//! The module's own source files, compiled for the host.
//!
//! [`properties`] tests the policy, and one task's calls against Linux's slots.
//! [`model`] runs the whole pipe under `loom`, which [`backend`] makes its platform. [`layers`] checks
//! who imports whom.

#![cfg(test)]
#![recursion_limit = "256"]

#[path = "../../src"]
#[allow(dead_code, unused_imports, reason = "the rest of the module uses them")]
#[allow(unexpected_cfgs, reason = "Kbuild sets `MODULE`")]
mod module {
    pub(crate) mod pipe;
    pub(crate) mod platform;
}

/// The one part of the module's `sys` that is compiled as it is, and what that imports.
#[path = "../../src/sys"]
#[allow(dead_code, reason = "the rest of the module uses it")]
mod sys {
    pub(crate) mod queue;

    use crate::backend::{self as atomic, self as mm, self as sync, prelude};
}

mod backend;
mod layers;
mod model;
mod properties;

use module::{pipe, platform};
