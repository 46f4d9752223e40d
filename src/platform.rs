// SPDX-License-Identifier: GPL-2.0

//! All that the pipe needs of its surroundings.
//!
//! This is a contract, which one back end fills in each build: [`linux`] in the module, `loom` in
//! the host's tests, and host threads in `make bench-native`. The build fails unless the back end has
//! each item with the type given here.

mod event;
#[cfg(MODULE)]
mod linux;
mod origin;

#[cfg(MODULE)]
use self::linux as backend;
#[cfg(not(MODULE))]
use crate::backend;

pub(crate) use self::{
    backend::{
        iov, limits, memory, new_mutex, params, prelude, smp_mb, task, time, trace, AtomicUsize,
        Band, Consumer, FasyncList, IovIterDest, IovIterSource, Mutex, Page, PipeBuffer, Producer,
        Queue, Reclaim, Reclaimable, RelaxedAtomic, Resource, Sleep, SourcePages, State, Tick,
        Ticking, Usage, User, WaitChannel, WaitQueue, MAX_SLOTS,
    },
    event::{Awaited, Event, HowPages, WhyRecall, WhyRing},
    origin::Origin,
};

use core::ops::Range;
use prelude::Result;

macro_rules! contract {
    ($($item:path: $type:ty;)*) => {
        #[allow(dead_code, reason = "not every part names an iterator")]
        #[allow(clippy::type_complexity, reason = "the types are the contract")]
        const _: () = {
            type Source = IovIterSource<'static>;
            type Dest = IovIterDest<'static>;
            $(let _: $type = $item;)*
        };
    };
}

// The prelude has the kernel's errors, `KBox`, `KVVec`, the `GFP_*` flags and pinned initialisation.
// Any allocation may fail.

// Atomics have the orderings of the kernel's memory model, and need have no more. Nothing but
// statistics and the policy may depend on a `RelaxedAtomic`.
contract! {
    AtomicUsize::new: fn(usize) -> AtomicUsize;
    AtomicUsize::load: fn(&AtomicUsize) -> usize;
    AtomicUsize::store: fn(&AtomicUsize, usize);
    AtomicUsize::load_acquire: fn(&AtomicUsize) -> usize;
    AtomicUsize::store_release: fn(&AtomicUsize, usize);
    AtomicUsize::add_return: fn(&AtomicUsize, usize) -> usize;
    AtomicUsize::sub_return: fn(&AtomicUsize, usize) -> usize;
    RelaxedAtomic::new: fn(usize) -> RelaxedAtomic;
    RelaxedAtomic::get: fn(&RelaxedAtomic) -> usize;
    RelaxedAtomic::set: fn(&RelaxedAtomic, usize);
    RelaxedAtomic::add: fn(&RelaxedAtomic, usize);
    smp_mb: fn();
}

// `Queue` is `sys/queue.rs` in every build. Other locks sleep too, and `new_mutex!(value, name)` makes one.

// `WaitQueue::new(channel)` makes a queue. `sleep` joins it, passes a full barrier, and sleeps once
// unless the condition holds; it may return early, and fails for a signal. Joining and waking take
// one lock. `wake_one` and its variants wake the first `Sleep::Exclusive` waiter and all others.
contract! {
    WaitQueue::sleep: fn(&WaitQueue, Sleep, fn() -> bool) -> Result;
    WaitQueue::is_active: fn(&WaitQueue) -> bool;
    WaitQueue::wake_one: fn(&WaitQueue);
    WaitQueue::wake_one_sync: fn(&WaitQueue);
    WaitQueue::wake_all: fn(&WaitQueue);
    FasyncList::new: fn() -> FasyncList;
    FasyncList::send: fn(&FasyncList, Band);
}

// `Reclaimable::new(value)` wraps a `Reclaim`. Once `watch` has succeeded it calls that from other
// tasks: to `trim` some time later, and to `shrink` when memory is short.
//
// `Ticking::new(value)` wraps a `Tick`, and calls it from an interrupt after `timer()?.start(us)`.
contract! {
    memory::PAGE_SIZE: usize;
    memory::total: fn() -> usize;
}

// A copy advances its iterator, and fails or falls short where a side ends or faults. It may
// block for any time in a page fault, except under `without_faults`. Copies that overlap give wrong
// bytes, and nothing worse.
contract! {
    Source::len: fn(&Source) -> usize;
    Source::is_empty: fn(&Source) -> bool;
    Source::advance: fn(&mut Source, usize);
    Dest::len: fn(&Dest) -> usize;
    Dest::is_empty: fn(&Dest) -> bool;
    Dest::advance: fn(&mut Dest, usize);
    iov::contiguous_len: fn(&mut Source) -> usize;
    iov::footprint: fn(&mut Source, usize) -> usize;
    iov::without_faults: fn(&mut Dest, fn(&mut IovIterDest<'_>) -> usize) -> usize;
    iov::fault_in_readable: fn(&mut Source, usize);
    iov::fault_in_writeable: fn(&mut Dest, usize) -> usize;
    iov::attempt: fn(&mut Source, fn(&mut IovIterSource<'_>) -> Result<bool>) -> Result<bool>;
    Page::new: fn() -> Result<Page>;
    Page::fill: fn(&Page, Range<usize>, &mut Source) -> Result;
    Page::as_dest: fn(&Page, Range<usize>, fn(&mut IovIterDest<'_>));
}

// Pages that are held can be copied by any task, with no page fault, until they are dropped. Holding
// them takes no page fault either, does not advance the iterator, and may stop short anywhere. A
// copy from them falls short at a memory error.
contract! {
    SourcePages::get: fn(&mut Source, usize) -> Result<SourcePages>;
    SourcePages::len: fn(&SourcePages) -> usize;
    SourcePages::copy_to: fn(&SourcePages, usize, usize, &mut Dest) -> usize;
}

// A `PipeBuffer` keeps its page for as long as it likes, and never writes to it. `is_unique` says that
// all buffers of a page have been dropped, and is ordered after that.
contract! {
    Page::buffer: fn(&Page, Range<usize>, bool) -> PipeBuffer;
    Page::is_unique: fn(&Page) -> bool;
    PipeBuffer::len: fn(&PipeBuffer) -> usize;
    PipeBuffer::end: fn(&PipeBuffer) -> usize;
    PipeBuffer::is_packet: fn(&PipeBuffer) -> bool;
    PipeBuffer::is_foreign: fn(&PipeBuffer) -> bool;
    PipeBuffer::can_be_joined: fn(&PipeBuffer) -> bool;
    PipeBuffer::seal: fn(&mut PipeBuffer);
    PipeBuffer::advance: fn(&mut PipeBuffer, usize);
    PipeBuffer::share: fn(&mut PipeBuffer, usize) -> Result<PipeBuffer>;
    PipeBuffer::split_off: fn(&mut PipeBuffer, usize) -> Result<PipeBuffer>;
    PipeBuffer::copy: fn(&mut PipeBuffer, usize, &Page) -> Result<PipeBuffer>;
    PipeBuffer::copy_to: fn(&mut PipeBuffer, usize, &mut Dest) -> Result;
}

// While a `User` lives, all of that user's pipes are given the same `Usage`. `add` gives the new total.
contract! {
    User::current: fn() -> Result<(User, Usage)>;
    Usage::add: fn(&Usage, Resource, usize) -> usize;
    Usage::sub: fn(&Usage, Resource, usize);
    limits::UserSlots::current: fn() -> limits::UserSlots;
    limits::UserSlots::account: fn(&limits::UserSlots, usize, usize) -> usize;
    limits::user_pages: fn() -> [usize; 2];
}

// Both clocks wrap. `local_clock` is in nanoseconds, and two CPUs may disagree on it.
contract! {
    time::jiffies: fn() -> usize;
    time::jiffies_since: fn(usize) -> usize;
    time::jiffies_to_msecs: fn(usize) -> usize;
    time::msecs_to_jiffies: fn(usize) -> usize;
    time::local_clock: fn() -> usize;
}

// The current task. Any answer may be out of date at once.
contract! {
    task::cpu: fn() -> usize;
    task::cpu_relax: fn();
    task::may_spin: fn() -> bool;
    task::signal_pending: fn() -> bool;
    task::note_wait: fn();
    task::context_switches: fn() -> [usize; 2];
    task::has_cap_sys_admin: fn() -> bool;
    task::has_cap_sys_resource: fn() -> bool;
}

// The parameters may change between any two calls.
contract! {
    params::mindirect: fn() -> usize;
    params::is_adaptive: fn() -> bool;
    params::splice_refers: fn(Origin) -> bool;
    params::loan_ms: fn() -> usize;
    params::batch_us: fn() -> usize;
    params::spin_ns: fn() -> usize;
    params::max_size: fn(Origin) -> usize;
    params::max_user_size: fn() -> usize;
    params::max_user_pinned: fn() -> usize;
    trace: fn(usize, Event);
}
