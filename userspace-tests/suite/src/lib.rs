// SPDX-License-Identifier: GPL-2.0

//! What the Rust test programs are written with. They run as root in the test VM.
//!
//! A failure here is a test's failure, so these helpers panic. They return only the results that tests examine.

pub mod cgroup;
pub mod counters;
pub mod harness;
pub mod held;
pub mod memory;
pub mod module;
pub mod pipe;
pub mod sizes;
mod skip;
pub mod splice;
pub mod stream;
pub mod system;
pub mod tagged;
pub mod takeover;
pub mod task;
pub mod tracer;
pub mod userfault;

/// What nearly every test needs.
pub mod prelude {
    pub use std::{
        fs::{self, File},
        io::{IoSlice, IoSliceMut},
        os::fd::{AsFd, AsRawFd, OwnedFd},
        sync::Arc,
        sync::atomic::{AtomicBool, AtomicUsize, Ordering},
        thread,
        time::{Duration, Instant},
    };

    pub use bsdpipe::parameters::Splice;
    pub use nix::{
        errno::Errno,
        fcntl::OFlag,
        poll::PollFlags,
        sys::signal::Signal,
        unistd::{read, write},
    };

    pub use crate::{
        cases,
        counters::counters,
        harness::{Suite, require},
        memory::{Mapping, stream_file},
        module::{self, Route},
        pipe::{self, End, Reader, Way, Writer},
        sizes::*,
        splice, stream,
        system::{self, OTHER_USER, USER},
        task::{Call, Process, wait_until},
    };
}
