// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for what the `kernel` crate does not offer yet.
//!
//! All of the module's `unsafe` code is here, and so is all that depends on the kernel's version.
//! Nothing here knows what the module is for, but for the bindings of its two headers.
//!
//! As in the `kernel` crate, three faults are not ruled out by type: leaking a registration past the
//! unload, sleeping where that is not allowed, and a file operation that returns an untrue result.

mod atomic;
mod chrdev;
mod early_opens;
mod fasync;
mod fifo_fs;
mod file;
mod file_operations;
mod ftrace;
mod global;
mod hooks;
mod inode;
mod kiocb;
mod linux_pipe;
mod misc;
mod module;
mod mount_options;
mod mutex;
mod once;
mod other_file;
mod page;
mod pages;
mod pipe_buffer;
mod pipe_calls;
mod pipe_fs;
mod poll;
mod private_pipe;
mod queue;
mod reclaim;
mod shrinker;
mod slot_array;
mod timer;
mod wait;

pub(crate) mod iov;
pub(crate) mod memory;
pub(crate) mod param;
pub(crate) mod pipe_limits;
pub(crate) mod task;
pub(crate) mod time;
pub(crate) mod trace;
pub(crate) mod uapi;
pub(crate) mod user;

pub(crate) use self::{
    atomic::{smp_mb, AtomicUsize, RelaxedAtomic},
    chrdev::{CharDevices, Chrdev},
    fasync::{Band, FasyncList},
    fifo_fs::{FifoFs, FifoFsType, FsRegistration},
    file::FileExt,
    file_operations::{private_data, FileOperations, OperationsTable},
    global::{global_mutex, GlobalMutex},
    hooks::{Hooks, Lease},
    kiocb::Kiocb,
    linux_pipe::{LinuxPipe, LockedLinuxPipe},
    misc::{Ioctl, MiscDevice, MiscFile},
    mutex::{new_mutex, Guard, Mutex},
    other_file::{DestFile, SourceFile},
    page::Page,
    pages::SourcePages,
    param::{module_param, Param},
    pipe_buffer::PipeBuffer,
    pipe_calls::{Fifo, Opener, PipeCalls, Position, Tasks, IS_TESTED},
    pipe_fs::{PipeFs, PipeFsType},
    poll::{events, PollTable},
    queue::{Consumer, Producer, Queue, State, MAX_SLOTS},
    reclaim::{Reclaim, Reclaimable},
    shrinker::ShrinkerRegistration,
    slot_array::SlotCache,
    timer::{Tick, Ticking},
    wait::{Sleep, WaitChannel, WaitQueue},
};

use self::{module::THIS_MODULE, once::OnceBox, slot_array::SlotArray};
use kernel::prelude::{self, *};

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
