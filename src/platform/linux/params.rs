// SPDX-License-Identifier: GPL-2.0

//! The module's parameters.

use crate::{
    platform::Origin,
    sys::{
        ftrace::pipe_limits,
        mm::memory,
        param::{module_param, Param},
    },
};
use kernel::{
    page::PAGE_SIZE,
    sizes::{SZ_1G, SZ_1M, SZ_2G, SZ_4K, SZ_64K, SZ_64M},
};

pub(crate) const MAX_NODES: usize = 256;

/// Stands for a default that depends on the RAM, until [`set_defaults`].
const UNSET: usize = usize::MAX;

module_param! {
    "nodes", 0o444, NODES: Param = Param::number(4, 0..=MAX_NODES),
    "Number of /dev/bsdpipeN devices, 0 to 256 (default 4)"
}
module_param! {
    "mindirect", 0o644, MINDIRECT: Param = Param::number(2 * PAGE_SIZE, 0..=SZ_2G),
    "Smallest write that may go direct, in bytes; 0 for none (default two pages)"
}
module_param! {
    "direct", 0o644, DIRECT: Param = Param::name(&["adaptive", "always"]),
    "Which of those writes go direct: adaptive (default) or always"
}
module_param! {
    "loan_ms", 0o644, LOAN_MS: Param = Param::number(10, 1..=10_000),
    "Longest that a direct write waits for its reader (default 10)"
}
module_param! {
    "splice", 0o644, SPLICE: Param = Param::name(&["auto", "copy", "refer"]),
    "What a pipe does with a page that is spliced in: auto (default), copy or refer"
}
module_param! {
    "blksize", 0o644, BLKSIZE: Param = Param::name(&["auto", "page", "large"]),
    "A pipe's st_blksize: auto (default; large for a bulk pipe), page or large (64 KiB)"
}
module_param! {
    "timestamps", 0o644, TIMESTAMPS: Param = Param::name(&["tick", "precise", "off"]),
    "Source of a pipe's times: tick (default), precise or off"
}
module_param! {
    "batch_us", 0o644, BATCH_US: Param = Param::number(1000, 0..=1_000_000),
    "Longest that a wake-up is put off for a batch; 0 for never (default 1000)"
}
module_param! {
    "spin_ns", 0o644, SPIN_NS: Param = Param::number(200_000, 0..=10_000_000),
    "Longest spin before a sleep; 0 for none (default 200000)"
}
module_param! {
    "max_size", 0o644, MAX_SIZE: Param = Param::number(SZ_1M, SZ_4K..=SZ_2G),
    "Largest capacity without CAP_SYS_RESOURCE, in bytes (default 1 MiB)"
}
module_param! {
    "max_user_size", 0o644, MAX_USER_SIZE: Param = Param::number(UNSET, 0..=isize::MAX as usize),
    "Most that all of one user's pipes may hold, in bytes (default 1 GiB, or RAM / 4)"
}
module_param! {
    "max_user_pinned", 0o644, MAX_USER_PINNED: Param = Param::number(UNSET, 0..=isize::MAX as usize),
    "Most that all of one user's pipes may lend, in bytes (default 64 MiB, or RAM / 16)"
}

/// Sets the defaults that follow the RAM, so that one user cannot use up a small machine.
pub(crate) fn set_defaults() {
    for (param, most, share) in [(&MAX_USER_SIZE, SZ_1G, 4), (&MAX_USER_PINNED, SZ_64M, 16)] {
        if param.get() == UNSET {
            param.store(most.min(memory::total() / share));
        }
    }
}

/// The `timestamps` parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timestamps {
    /// The time of the last tick, with no clock read.
    Tick,
    /// A clock read on every call.
    Precise,
    Off,
}

pub(crate) fn nodes() -> usize {
    NODES.get()
}

pub(crate) fn mindirect() -> usize {
    MINDIRECT.get()
}

/// Whether a write is lent by the rule in `policy.rs`, or as in BSD whenever it is allowed.
pub(crate) fn is_adaptive() -> bool {
    DIRECT.get() == 0
}

/// Whether a pipe refers to a spliced page that is someone else's, as Linux's does, or copies it.
pub(crate) fn splice_refers(origin: Origin) -> bool {
    match SPLICE.get() {
        0 => origin == Origin::Takeover,
        mode => mode == 2,
    }
}

/// The `st_blksize` of a pipe, by which many programs size their reads and writes.
pub(crate) fn block_size(is_bulk: bool) -> usize {
    match (BLKSIZE.get(), is_bulk) {
        (0, false) | (1, _) => PAGE_SIZE,
        _ => SZ_64K.max(PAGE_SIZE),
    }
}

pub(crate) fn loan_ms() -> usize {
    LOAN_MS.get()
}

pub(crate) fn timestamps() -> Timestamps {
    match TIMESTAMPS.get() {
        0 => Timestamps::Tick,
        1 => Timestamps::Precise,
        _ => Timestamps::Off,
    }
}

pub(crate) fn batch_us() -> usize {
    BATCH_US.get()
}

pub(crate) fn spin_ns() -> usize {
    SPIN_NS.get()
}

pub(crate) fn max_size(origin: Origin) -> usize {
    match origin {
        Origin::Explicit => MAX_SIZE.get(),
        Origin::Takeover => pipe_limits::max_size(),
    }
}

pub(crate) fn max_user_size() -> usize {
    MAX_USER_SIZE.get()
}

pub(crate) fn max_user_pinned() -> usize {
    MAX_USER_PINNED.get()
}
