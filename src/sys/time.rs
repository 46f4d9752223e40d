// SPDX-License-Identifier: GPL-2.0

//! Three clocks: jiffies, the scheduler's nanoseconds, and the time of day.

use super::glue;
use kernel::bindings;

const HZ: usize = glue::BSDPIPE_HZ as usize;

/// A time of day.
#[derive(Clone, Copy)]
pub(crate) struct Time(pub(super) bindings::timespec64);

#[inline(always)]
pub(crate) fn jiffies() -> usize {
    // SAFETY: `jiffies` is an aligned word that is always there, and C reads it the same way.
    unsafe { (&raw const bindings::jiffies).read_volatile() }
}

/// The jiffies since `earlier`; none if another CPU's later reading is passed.
pub(crate) fn jiffies_since(earlier: usize) -> usize {
    (jiffies().wrapping_sub(earlier) as isize).max(0) as usize
}

/// Rounds up.
pub(crate) fn msecs_to_jiffies(ms: usize) -> usize {
    ms.saturating_mul(HZ).div_ceil(1000)
}

pub(crate) fn jiffies_to_msecs(jiffies: usize) -> usize {
    jiffies.saturating_mul(1000) / HZ
}

/// Nanoseconds from a cheap clock, on which two CPUs may disagree a little.
pub(crate) fn local_clock() -> usize {
    // SAFETY: It has no preconditions.
    unsafe { glue::bsdpipe_local_clock() as usize }
}

/// The time at which `jiffies` last moved, or the latest that any file has been given since then.
///
/// It is a copy, with no clock read.
pub(crate) fn coarse() -> Time {
    // SAFETY: It has no preconditions.
    Time(unsafe { glue::bsdpipe_coarse_time() })
}

pub(crate) fn precise() -> Time {
    let mut time = bindings::timespec64::default();
    // SAFETY: `time` is valid for writes.
    unsafe { bindings::ktime_get_real_ts64(&mut time) };
    Time(time)
}

/// Has the system's unbound queue run `work` in `ms` milliseconds, unless that is pending already.
///
/// # Safety
///
/// `work` must be initialised, and be disabled before it is freed.
pub(super) unsafe fn queue_delayed_work(work: *mut bindings::delayed_work, ms: usize) {
    let any_cpu = bindings::wq_misc_consts_WORK_CPU_UNBOUND;
    let delay = msecs_to_jiffies(ms);
    // SAFETY: By the caller's promise, and the queue is always there.
    unsafe {
        bindings::queue_delayed_work_on(any_cpu as i32, bindings::system_dfl_wq, work, delay)
    };
}
