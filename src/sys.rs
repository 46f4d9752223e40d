// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for what the `kernel` crate does not offer yet.
//!
//! All of the module's `unsafe` code is here, and so is all that depends on the kernel's version.

mod buffer;
mod call;
mod control;
mod devices;
mod fifo_fs;
mod file;
mod inode;
mod iter;
mod linux_pipe;
mod module;
mod mutex;
mod operations;
mod other_file;
mod pages;
mod pair_fs;
mod poll;
mod sigio;
mod tended;
mod trace;
mod usage;
mod wait;
mod word;

pub(crate) mod abi;
pub(crate) mod clock;
pub(crate) mod params;
pub(crate) mod task;

pub(crate) use self::{
    buffer::Buffer,
    call::Call,
    control::ControlDevice,
    devices::Devices,
    fifo_fs::FifoFileSystem,
    file::FileExt,
    iter::{Dest, Source},
    linux_pipe::{LinuxPipe, LockedLinuxPipe},
    module::Holders,
    mutex::{new_mutex, Guard, Mutex},
    operations::end_of,
    other_file::OtherFile,
    pages::{LandingPages, LentPages},
    pair_fs::PairFileSystem,
    poll::{events, Poller},
    sigio::{Sigio, SigioRequest},
    tended::{Tend, Tended},
    trace::trace,
    usage::{Owner, Resource, Usage},
    wait::{Sleep, WaitQueue},
    word::{full_barrier, Hint, Word},
};

use self::module::THIS_MODULE;
use kernel::prelude::*;

/// What bindgen makes of `glue.h`.
#[allow(clippy::all, clippy::undocumented_unsafe_blocks, improper_ctypes)]
#[allow(
    dead_code,
    missing_docs,
    non_camel_case_types,
    non_upper_case_globals,
    unreachable_pub
)]
mod glue {
    use kernel::bindings::*;

    include!(env!("BSDPIPE_GLUE"));
}

/// A value that lives in a `static`, and that safe code can only take the address of.
#[repr(transparent)]
struct Static<T>(kernel::types::Opaque<T>);

// SAFETY: Only the address is shared. Whoever follows it, in C or in Rust, sees to the locking.
unsafe impl<T> Sync for Static<T> {}

impl<T> Static<T> {
    const fn new(value: T) -> Self {
        Self(kernel::types::Opaque::new(value))
    }

    const fn get(&self) -> *mut T {
        self.0.get()
    }
}

/// An error for which the `kernel` crate of Linux 7.2 has no constant.
fn named(code: u32) -> Error {
    Error::from_errno(-(code as c_int))
}

/// A count or an error, as C returns them.
fn to_ssize(result: Result<usize>) -> isize {
    result.map_or_else(|error| error.to_errno() as isize, |count| count as isize)
}

fn from_ssize(value: isize) -> Result<usize> {
    usize::try_from(value).map_err(|_| Error::from_errno(value as c_int))
}

fn to_errno(result: Result) -> c_int {
    result.map_or_else(Error::to_errno, |()| 0)
}
