// SPDX-License-Identifier: GPL-2.0

//! The `takeover` parameter, the marks, and whose pipe a descriptor is.

use std::{
    fs,
    os::fd::{AsFd, AsRawFd},
};

pub use crate::pipe::{marked, system_pipe};
use crate::{counters::counters, module, task::wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Maker {
    Linux,
    Takeover,
    /// The module's own devices or file system.
    Module,
}

pub fn maker(end: impl AsFd) -> Maker {
    let path = format!("/proc/thread-self/fdinfo/{}", end.as_fd().as_raw_fd());
    match fs::read_to_string(path).unwrap().contains("bsdpipe_") {
        false => Maker::Linux,
        true if counters(end).takeover == 1 => Maker::Takeover,
        true => Maker::Module,
    }
}

/// How many functions the module has hooked.
pub fn hooks() -> usize {
    let traced = fs::read_to_string("/sys/kernel/tracing/enabled_functions").unwrap();
    traced.matches("[bsdpipe])").count()
}

/// Turns takeover off, and waits until that has taken full effect.
#[track_caller]
pub fn end() {
    module::set("takeover", "off");
    wait_until("the hooks are gone", || hooks() == 0);
}
