// SPDX-License-Identifier: GPL-2.0

//! Three clocks: jiffies, the scheduler's nanoseconds, and the time of day.

use super::glue;
use kernel::bindings;

const HZ: usize = glue::BSDPIPE_HZ as usize;

/// A time of day.
#[derive(Clone, Copy)]
pub(crate) struct Time(pub(super) bindings::timespec64);

/// The value of `jiffies`.
#[inline(always)]
pub(crate) fn tick() -> usize {
    // SAFETY: `jiffies` is an aligned word that is always there, and C reads it the same way.
    unsafe { (&raw const bindings::jiffies).read_volatile() }
}

/// The ticks since `earlier`; none if another CPU's later reading is passed.
pub(crate) fn ticks_since(earlier: usize) -> usize {
    (tick().wrapping_sub(earlier) as isize).max(0) as usize
}

/// The ticks in `ms`, rounded up.
pub(crate) fn ticks_in(ms: usize) -> usize {
    ms.saturating_mul(HZ).div_ceil(1000)
}

pub(crate) fn ms_in(ticks: usize) -> usize {
    ticks.saturating_mul(1000) / HZ
}

/// A cheap, fine clock, on which two CPUs may disagree a little.
pub(crate) fn nanoseconds() -> usize {
    // SAFETY: It has no preconditions.
    unsafe { glue::bsdpipe_local_clock() as usize }
}

/// The time at which `jiffies` last moved: a copy, with no clock read.
pub(crate) fn time_of_tick() -> Time {
    let mut time = bindings::timespec64::default();
    // SAFETY: `time` is valid for writes.
    unsafe { bindings::ktime_get_coarse_real_ts64(&mut time) };
    Time(time)
}

pub(crate) fn time_now() -> Time {
    let mut time = bindings::timespec64::default();
    // SAFETY: `time` is valid for writes.
    unsafe { bindings::ktime_get_real_ts64(&mut time) };
    Time(time)
}
