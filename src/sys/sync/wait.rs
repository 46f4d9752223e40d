// SPDX-License-Identifier: GPL-2.0

//! Wait queues.

use crate::sys::{glue, task, time};
use core::ptr;
use kernel::{
    bindings,
    prelude::*,
    static_lock_class,
    task::{MAX_SCHEDULE_TIMEOUT, TASK_INTERRUPTIBLE, TASK_NORMAL},
    types::Opaque,
};

/// The events of `poll`.
pub(crate) mod events {
    use crate::sys::glue;

    pub(crate) const READABLE: u32 = glue::BSDPIPE_EPOLLIN | glue::BSDPIPE_EPOLLRDNORM;
    pub(crate) const WRITABLE: u32 = glue::BSDPIPE_EPOLLOUT | glue::BSDPIPE_EPOLLWRNORM;
    pub(crate) const HUNG_UP: u32 = glue::BSDPIPE_EPOLLHUP;
    pub(crate) const ERROR: u32 = glue::BSDPIPE_EPOLLERR;
}

/// What ends a sleep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sleep {
    /// Any wake-up, or a signal.
    Interruptible,
    /// A wake-up that no such sleeper ahead of this one took, or a signal.
    Exclusive,
    /// Any wake-up, a signal, or `jiffies` reaching this value.
    Until(usize),
}

/// What a queue's tasks wait for. It gives the name in `/proc/PID/wchan`, and the events for pollers.
#[derive(Clone, Copy)]
pub(crate) enum WaitChannel {
    Data,
    Room,
    Partner,
}

/// Tasks and pollers that wait for one thing.
///
/// # Invariants
///
/// `head` is initialised.
#[pin_data]
pub(crate) struct WaitQueue {
    #[pin]
    head: Opaque<bindings::wait_queue_head>,
    channel: WaitChannel,
}

// SAFETY: A wait queue locks itself, and belongs to no task.
unsafe impl Send for WaitQueue {}
// SAFETY: As above.
unsafe impl Sync for WaitQueue {}

impl WaitQueue {
    pub(crate) fn new(channel: WaitChannel) -> impl PinInit<Self> {
        let (name, class) = (c"WaitQueue".as_char_ptr(), static_lock_class!().as_ptr());
        pin_init!(Self {
            // SAFETY: The slot is valid for writes, and the name and the class are static.
            head <- Opaque::ffi_init(move |slot| unsafe {
                bindings::__init_waitqueue_head(slot, name, class)
            }),
            channel,
        })
    }

    pub(super) fn as_raw(&self) -> *mut bindings::wait_queue_head {
        self.head.get()
    }

    /// `waitqueue_active`: whether anyone sleeps or polls here. Only meaningful after `smp_mb`.
    #[inline(always)]
    pub(crate) fn is_active(&self) -> bool {
        // SAFETY: `head` is valid by the invariant.
        let list = unsafe { &raw const (*self.head.get()).head };
        // SAFETY: `list` is valid, and this is the `READ_ONCE` of `waitqueue_active`.
        !ptr::eq(unsafe { (&raw const (*list).next).read_volatile() }, list)
    }

    /// Joins the queue, passes a full barrier, and sleeps once unless `ready`, which must not sleep.
    ///
    /// Success does not mean that `ready` holds. Fails if a signal forbids the sleep.
    #[inline(always)]
    pub(crate) fn sleep(&self, how: Sleep, ready: impl FnOnce() -> bool) -> Result {
        let head = self.head.get();
        let entry = Opaque::<bindings::wait_queue_entry>::uninit();
        // SAFETY: `entry` is valid for writes.
        unsafe { bindings::init_wait(entry.get()) };
        let state = TASK_INTERRUPTIBLE;
        // SAFETY: Both are initialised, and `entry` stays in place until `finish_wait` below.
        unsafe {
            match how {
                Sleep::Exclusive => {
                    _ = bindings::prepare_to_wait_exclusive(head, entry.get(), state)
                }
                _ => bindings::prepare_to_wait(head, entry.get(), state),
            }
        }
        let result = if ready() { Ok(()) } else { self.schedule(how) };
        // SAFETY: Both are initialised, and `entry` is on this queue or on none.
        unsafe { bindings::finish_wait(head, entry.get()) };
        result
    }

    #[inline(always)]
    fn schedule(&self, how: Sleep) -> Result {
        if task::signal_pending() {
            return Err(ERESTARTSYS);
        }
        let timeout = match how {
            Sleep::Until(deadline) => (deadline.wrapping_sub(time::jiffies()) as c_long).max(0),
            _ => MAX_SCHEDULE_TIMEOUT,
        };
        let schedule_timeout = match self.channel {
            WaitChannel::Data => glue::bsdpipe_read,
            WaitChannel::Room => glue::bsdpipe_write,
            WaitChannel::Partner => glue::bsdpipe_wait_for_partner,
        };
        // SAFETY: This task may sleep, and the timeout is not negative.
        unsafe { schedule_timeout(timeout) };
        Ok(())
    }

    /// Wakes the next that sleeps [`Sleep::Exclusive`], and all that wait in another way.
    pub(crate) fn wake_one(&self) {
        // SAFETY: `head` is valid by the invariant.
        unsafe { bindings::__wake_up(self.head.get(), TASK_NORMAL, 1, ptr::null_mut()) };
    }

    /// The same, but only for pollers of this queue's events, and with a hint to the scheduler that
    /// the caller may sleep soon.
    pub(crate) fn wake_one_sync(&self) {
        let events = match self.channel {
            WaitChannel::Data => events::READABLE,
            WaitChannel::Room => events::WRITABLE,
            WaitChannel::Partner => 0,
        };
        let key = ptr::without_provenance_mut(events as usize);
        // SAFETY: `head` is valid by the invariant.
        unsafe { bindings::__wake_up_sync_key(self.head.get(), TASK_NORMAL, key) };
    }

    /// Wakes everyone, whatever events they asked for.
    pub(crate) fn wake_all(&self) {
        // SAFETY: `head` is valid by the invariant.
        unsafe { bindings::__wake_up(self.head.get(), TASK_NORMAL, 0, ptr::null_mut()) };
    }
}
