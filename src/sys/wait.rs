// SPDX-License-Identifier: GPL-2.0

//! Wait queues, and the two other ways to hear of a change: `poll` and `SIGIO`.

use super::{clock, glue, task};
use core::ptr;
use kernel::{
    bindings, container_of,
    error::to_result,
    fs::LocalFile,
    prelude::*,
    static_lock_class,
    task::{TASK_INTERRUPTIBLE, TASK_NORMAL},
    types::Opaque,
};

/// The events of `poll`.
pub(crate) mod events {
    use super::glue;

    pub(crate) const READABLE: u32 = glue::BSDPIPE_EPOLLIN | glue::BSDPIPE_EPOLLRDNORM;
    pub(crate) const WRITABLE: u32 = glue::BSDPIPE_EPOLLOUT | glue::BSDPIPE_EPOLLWRNORM;
    pub(crate) const HUNG_UP: u32 = glue::BSDPIPE_EPOLLHUP;
    pub(crate) const ERROR: u32 = glue::BSDPIPE_EPOLLERR;
}

/// What ends a sleep.
#[derive(Clone, Copy)]
pub(crate) enum Sleep {
    /// Any wake-up, or a signal.
    Interruptibly,
    /// A wake-up that no such sleeper ahead of this one took, or a signal.
    InTurn,
    /// Any wake-up, a signal, or this tick.
    Until(usize),
    /// Any wake-up, or a fatal signal.
    Killably,
}

/// Tasks and pollers that wait for one thing.
///
/// # Invariants
///
/// `head` and `timer` are initialised, and the timer's function is [`Self::on_timer`].
#[pin_data(PinnedDrop)]
pub(crate) struct WaitQueue {
    #[pin]
    head: Opaque<bindings::wait_queue_head>,
    /// The poll events that a wake-up stands for.
    events: u32,
    #[pin]
    timer: Opaque<bindings::timer_list>,
}

// SAFETY: Wait queues and timers lock themselves, and belong to no task.
unsafe impl Send for WaitQueue {}
// SAFETY: As above.
unsafe impl Sync for WaitQueue {}

impl WaitQueue {
    pub(crate) fn new(events: u32) -> impl PinInit<Self> {
        let (name, class) = (
            c"bsdpipe::wait".as_char_ptr(),
            static_lock_class!().as_ptr(),
        );
        // INVARIANT: Both are initialised here.
        pin_init!(Self {
            // SAFETY: The slot is valid for writes, and the name and the class are static.
            head <- Opaque::ffi_init(move |slot| unsafe {
                bindings::__init_waitqueue_head(slot, name, class)
            }),
            events,
            // SAFETY: The slot is valid for writes.
            timer <- Opaque::ffi_init(|slot| unsafe {
                glue::bsdpipe_timer_setup(slot, Some(Self::on_timer))
            }),
        })
    }

    /// Whether anyone sleeps or polls here. Only meaningful after a full barrier.
    #[inline(always)]
    pub(crate) fn has_waiters(&self) -> bool {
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
        let (head, entry) = (
            self.head.get(),
            Opaque::<bindings::wait_queue_entry>::uninit(),
        );
        // SAFETY: `entry` is valid for writes.
        unsafe { bindings::init_wait(entry.get()) };
        let state = match how {
            Sleep::Killably => glue::BSDPIPE_TASK_KILLABLE as c_int,
            _ => TASK_INTERRUPTIBLE,
        };
        // SAFETY: Both are initialised, and `entry` stays in place until `finish_wait` below.
        unsafe {
            match how {
                Sleep::InTurn => _ = bindings::prepare_to_wait_exclusive(head, entry.get(), state),
                _ => bindings::prepare_to_wait(head, entry.get(), state),
            }
        }
        let result = if ready() { Ok(()) } else { schedule(how) };
        // SAFETY: Both are initialised, and `entry` is on this queue or on none.
        unsafe { bindings::finish_wait(head, entry.get()) };
        result
    }

    fn key(&self) -> *mut c_void {
        ptr::without_provenance_mut(self.events as usize)
    }

    /// Wakes the next that sleeps [`Sleep::InTurn`], and all that wait in another way.
    pub(crate) fn wake_one(&self) {
        // SAFETY: `head` is valid by the invariant.
        unsafe { bindings::__wake_up(self.head.get(), TASK_NORMAL, 1, self.key()) };
    }

    /// As [`Self::wake_one`], with a hint to the scheduler that the caller may sleep soon.
    pub(crate) fn hand_over(&self) {
        // SAFETY: `head` is valid by the invariant.
        unsafe { bindings::__wake_up_sync_key(self.head.get(), TASK_NORMAL, self.key()) };
    }

    /// As [`Self::wake_one`], within two ticks.
    pub(crate) fn wake_one_soon(&self) {
        // SAFETY: `timer` is valid by the invariant, and is stopped before `self` goes.
        unsafe { bindings::timer_reduce(self.timer.get(), clock::tick().wrapping_add(1)) };
    }

    /// Wakes everyone, whatever events they asked for.
    pub(crate) fn wake_all(&self) {
        // SAFETY: `head` is valid by the invariant.
        unsafe { bindings::__wake_up(self.head.get(), TASK_NORMAL, 0, ptr::null_mut()) };
    }

    /// # Safety
    ///
    /// `timer` must be the timer of a live queue.
    unsafe extern "C" fn on_timer(timer: *mut bindings::timer_list) {
        // SAFETY: By the caller's promise.
        unsafe { &*container_of!(Opaque::cast_from(timer), Self, timer) }.wake_one();
    }
}

#[pinned_drop]
impl PinnedDrop for WaitQueue {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `timer` is valid by the invariant.
        unsafe { bindings::timer_shutdown_sync(self.timer.get()) };
    }
}

#[inline(always)]
fn schedule(how: Sleep) -> Result {
    match how {
        Sleep::Killably if task::is_dying() => return Err(EINTR),
        Sleep::Killably => {}
        _ if task::signal_pending() => return Err(ERESTARTSYS),
        Sleep::Interruptibly | Sleep::InTurn => {}
        Sleep::Until(tick) => {
            let timeout = (tick.wrapping_sub(clock::tick()) as c_long).max(0);
            // SAFETY: The timeout is not negative.
            unsafe { bindings::schedule_timeout(timeout) };
            return Ok(());
        }
    }
    // SAFETY: This task may sleep.
    unsafe { bindings::schedule() };
    Ok(())
}

/// A call of `poll`, `select` or `epoll` on one file.
///
/// # Invariants
///
/// `table` is null or valid for `'a`.
pub(crate) struct Poller<'a> {
    file: &'a LocalFile,
    table: *mut bindings::poll_table,
}

impl<'a> Poller<'a> {
    /// # Safety
    ///
    /// `table` must be null or valid for `'a`. Each queue that is watched must live as long as
    /// `file` is open.
    pub(super) unsafe fn new(file: &'a LocalFile, table: *mut bindings::poll_table) -> Self {
        Self { file, table }
    }

    /// Joins `queue`, if the caller wants to, and then passes a full barrier.
    pub(crate) fn watch(&self, queue: &'a WaitQueue) {
        // SAFETY: The table is null or valid, and the queue outlives the file, which leaves it.
        unsafe { bindings::poll_wait(self.file.as_ptr(), queue.head.get(), self.table) };
    }
}

/// The files that want `SIGIO` for one kind of event.
///
/// # Invariants
///
/// `list` is null, or a list that only `fasync_helper` changes.
pub(crate) struct Sigio {
    list: Opaque<*mut bindings::fasync_struct>,
    band: c_int,
}

// SAFETY: The list has its own locks, and belongs to no task.
unsafe impl Send for Sigio {}
// SAFETY: As above.
unsafe impl Sync for Sigio {}

impl Sigio {
    pub(crate) fn new(events: u32) -> Self {
        let band = if events == events::READABLE {
            bindings::POLL_IN
        } else {
            bindings::POLL_OUT
        };
        Self {
            list: Opaque::new(ptr::null_mut()),
            band: band as c_int,
        }
    }

    /// Adds `file`, as descriptor `fd`, or removes it.
    ///
    /// This is for the file's own `fasync` operation, which the last close calls to remove it. A file
    /// that is in two lists must not be changed by two tasks at once.
    pub(crate) fn set(&self, file: &LocalFile, fd: Option<i32>) -> Result {
        let (on, fd) = (fd.is_some().into(), fd.unwrap_or(-1));
        // SAFETY: The file is valid, and so is the list, by the invariant.
        to_result(unsafe { bindings::fasync_helper(fd, file.as_ptr(), on, self.list.get()) })
    }

    #[inline(always)]
    pub(crate) fn send(&self) {
        // SAFETY: The pointer is valid, and `kill_fasync` starts with the same unlocked read.
        if !unsafe { self.list.get().read_volatile() }.is_null() {
            // SAFETY: The list is valid by the invariant.
            unsafe { bindings::kill_fasync(self.list.get(), bindings::SIGIO as c_int, self.band) };
        }
    }
}
