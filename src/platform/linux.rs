// SPDX-License-Identifier: GPL-2.0

//! The back end for the kernel.

pub(crate) mod params;
mod user;

pub(crate) use self::user::{Resource, Usage};
pub(crate) use crate::sys::{
    atomic::{smp_mb, AtomicUsize, RelaxedAtomic},
    ftrace::pipe_limits as limits,
    mm::{iov, memory, Page, PipeBuffer, Reclaim, Reclaimable, UserPages},
    queue::{Consumer, Producer, Queue, State, MAX_SLOTS},
    sync::{
        new_mutex, Band, FasyncList, Mutex, Sleep, TimerCallback, WaitChannel, WaitQueue, WithTimer,
    },
    task, time,
};
pub(crate) use kernel::iov::{IovIterDest, IovIterSource};

use super::event::Event;
use crate::sys::trace::trace_event;

pub(crate) mod prelude {
    pub(crate) use kernel::prelude::*;
    pub(crate) use pin_init::pin_init_scope;
}

/// Fires the event of `include/trace/events/bsdpipe.h` for what the pipe with this `id` has decided.
#[inline(always)]
pub(crate) fn trace(id: usize, event: Event) {
    match event {
        Event::Ring { bytes, why } => trace_event!(bsdpipe_ring(id, bytes, why.name())),
        Event::Direct { bytes } => trace_event!(bsdpipe_direct(id, bytes)),
        Event::Pages { bytes, how } => trace_event!(bsdpipe_pages(id, bytes, how.name())),
        Event::Recall { left, kept, why } => {
            trace_event!(bsdpipe_recall(id, left, kept, why.name()))
        }
        Event::Spin { awaited, ns, came } => {
            trace_event!(bsdpipe_spin(id, awaited.name(), ns, came))
        }
        Event::Sleep { awaited } => trace_event!(bsdpipe_sleep(id, awaited.name())),
    }
}
