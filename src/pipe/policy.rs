// SPDX-License-Identifier: GPL-2.0

//! The decisions: ring or direct, spin or sleep, wake or wait, keep pages or free them.
//!
//! Each is a pure function of what one pipe has observed. Apart from the arithmetic of slots, none
//! affects which bytes arrive, so the observations may be stale or racy.

mod spin;
mod streak;

pub(crate) use self::{
    spin::Spin,
    streak::{Call, Streak, STREAMING_CALL},
};

use crate::platform::{memory, WhyRing};

/// Linux's pipe counts in pages: its capacity, its room, a packet and a faulting copy.
pub(crate) const PAGE_SIZE: usize = memory::PAGE_SIZE;

/// The slots of a new pipe, as on Linux.
pub(crate) const DEFAULT_SLOTS: usize = 16;

/// The capacity of a bulk pipe. More would push the stream out of a core's own cache.
pub(crate) const BULK_CAPACITY: usize = 1 << 20;

/// The most that one loan holds: a huge page, where pages are of 4 KiB.
pub(crate) const MAX_LOAN: usize = 2 << 20;

/// How many slots of a large write are filled before a reader on another CPU is told.
///
/// Telling it costs a cache-line transfer or two, against the 256 lines or more of a piece.
pub(crate) const PIECE_SLOTS: usize = 4;

/// The longest that a call waits for a half-done write to use its room. That task may be starved of CPU time.
pub(crate) const SETTLE_MS: usize = 100;

/// How often a stream's ring checks that the stream is still flowing.
pub(crate) const TRIM_MS: usize = 100;

/// The slots that hold `bytes`, as `F_SETPIPE_SZ` rounds. It refuses more than 2 GiB.
pub(crate) fn slots_for(bytes: usize) -> Option<usize> {
    (bytes <= 1 << 31).then(|| bytes.div_ceil(PAGE_SIZE).next_power_of_two())
}

/// The most slots that hold no more than `bytes`, and at least one.
pub(crate) fn slots_within(bytes: usize) -> usize {
    1 << (bytes / PAGE_SIZE).checked_ilog2().unwrap_or(0)
}

/// Whether `len` bytes, a write's `len % PAGE_SIZE`, are merged into a slot whose bytes reach `end` in their page.
#[inline(always)]
pub(crate) fn can_merge(end: usize, len: usize) -> bool {
    end != 0 && len != 0 && end + len <= PAGE_SIZE
}

/// Whether `len` bytes may go direct at all.
#[inline(always)]
pub(crate) fn may_lend(len: usize, mindirect: usize) -> bool {
    mindirect != 0 && len >= mindirect
}

/// What is known of a blocking write that has `mindirect` bytes or more to go.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    /// The bytes left to write.
    pub(crate) left: usize,
    /// How many of them are contiguous.
    pub(crate) contiguous: usize,
    /// The bytes that the free slots hold.
    pub(crate) room: usize,
    pub(crate) capacity: usize,
    /// How much the last read asked for; 0 after a splice, which cannot take a loan.
    pub(crate) read_size: usize,
    /// The reader last ran on another CPU.
    pub(crate) cross_cpu: bool,
}

/// From this size, one copy is as fast as two that overlap, in spite of the wake-ups around it.
const HUGE_WRITE: usize = 1 << 20;

/// The rule for direct writes: a write would fill the pipe by itself, and at least `mindirect` of its
/// bytes would have to wait for the reader anyway.
///
/// On one CPU those are the bytes beyond the room, and a loan saves context switches. On two they are
/// the bytes beyond the capacity, since the rest is better copied while the reader works.
pub(crate) fn goes_direct(write: Candidate, mindirect: usize) -> Result<(), WhyRing> {
    let held = if write.cross_cpu {
        write.capacity
    } else {
        write.room
    };
    if write.left < write.capacity || write.left.saturating_sub(held) < mindirect {
        return Err(WhyRing::Fits);
    }
    if write.read_size < PAGE_SIZE || write.contiguous < PAGE_SIZE {
        return Err(WhyRing::Sizes);
    }
    // Such a read would leave nothing to work on while the writer wakes up.
    if write.cross_cpu && write.read_size >= write.left && write.left < HUGE_WRITE {
        return Err(WhyRing::Overlap);
    }
    Ok(())
}

/// Whether a wake-up may wait, when the waiter would find `ready` of `slots` to work on: BSD's hysteresis.
#[inline(always)]
pub(crate) fn is_below_low_water(ready: usize, slots: usize) -> bool {
    ready < slots / 2
}

/// Whether a side whose last call was `quiet_ns` ago is still a dense stream.
pub(crate) fn is_dense(quiet_ns: usize, batch_us: usize) -> bool {
    // Two CPUs' clocks may disagree, so it may be a little below zero.
    (quiet_ns as isize) < (batch_us * 1000 / 2) as isize
}

/// Whether half of the `slots` last until a sleeper has woken, at a call every `gap_ns`.
///
/// If not, the busy side would stall, and the other does better to spin. A wake-up takes several times
/// its `cost_ns` in CPU time to arrive.
pub(crate) fn outlasts_wake_up(gap_ns: usize, slots: usize, cost_ns: usize) -> bool {
    gap_ns.saturating_mul(slots / 2) >= cost_ns.saturating_mul(8)
}

/// The pages that must pass through a pipe in a short time for it to count as a stream.
const STREAM_PAGES: usize = 32;

/// How many pages a pipe has had to allocate lately.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Turnover {
    since_ms: u32,
    pages: u32,
}

impl Turnover {
    /// So short that the pipes which can be streams at once hold little memory between them.
    const WINDOW_MS: u32 = 20;

    /// Counts a page, and says whether a stream's worth have come and gone, besides the `used` slots.
    pub(crate) fn note(&mut self, now_ms: u32, used: usize) -> bool {
        if now_ms.wrapping_sub(self.since_ms) > Self::WINDOW_MS {
            (self.since_ms, self.pages) = (now_ms, 0);
        }
        self.pages = self.pages.saturating_add(1);
        self.pages as usize > used + STREAM_PAGES
    }
}

/// Whether a pipe that has `filled` so many pages in [`TRIM_MS`] keeps its ring.
pub(crate) fn keeps_ring(filled: usize) -> bool {
    filled >= STREAM_PAGES
}
