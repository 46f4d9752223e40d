// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for what the `kernel` crate does not offer yet.
//!
//! All of the module's `unsafe` code is here, and so is all that depends on the kernel's version.
//! Nothing here makes a decision for the pipe. Each folder imports only from those before it in this
//! list, and from the single files: [`sync`], [`mm`], [`queue`], [`splice`], [`fs`], [`ftrace`].
//!
//! As in the `kernel` crate, three faults are not ruled out by type: leaking a registration past the
//! unload, sleeping where that is not allowed, and a file operation that returns an untrue result.

pub(crate) mod atomic;
pub(crate) mod file;
pub(crate) mod fs;
pub(crate) mod ftrace;
pub(crate) mod mm;
pub(crate) mod param;
pub(crate) mod queue;
pub(crate) mod splice;
pub(crate) mod sync;
pub(crate) mod task;
pub(crate) mod time;
pub(crate) mod trace;
pub(crate) mod uapi;

mod module;

use kernel::prelude::{self, *};

/// What bindgen makes of `glue.c`.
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

/// Ties a type to `T` exactly: a subtype of `T` may implement a trait in another way.
type Invariant<T> = core::marker::PhantomData<fn(T) -> T>;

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
