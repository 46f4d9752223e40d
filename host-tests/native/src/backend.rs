// SPDX-License-Identifier: GPL-2.0

//! The back end of the module's `platform` for host threads.
//!
//! It has no page faults, signals or splices, and no memory ever runs short.

#[path = "../../src/backend/buffer.rs"]
#[allow(dead_code, reason = "the contract names more than the model uses")]
mod buffer;
#[path = "../../src/backend/common.rs"]
#[allow(dead_code, reason = "the contract names more than the model uses")]
mod common;
mod copying;
mod page;
mod sync;
mod wait;
mod workers;

#[path = "../../src/backend/prelude.rs"]
#[allow(dead_code, reason = "the contract names more than the model uses")]
pub(crate) mod prelude;
pub(crate) mod task;

pub(crate) use self::{buffer::*, common::*, copying::*, page::*, sync::*, wait::*, workers::*};

/// The module's defaults.
pub(crate) mod params {
    use super::RelaxedAtomic;
    use crate::platform::Origin;

    pub(crate) static MINDIRECT: RelaxedAtomic = RelaxedAtomic::new(8192);
    pub(crate) static IS_ADAPTIVE: RelaxedAtomic = RelaxedAtomic::new(1);
    pub(crate) static LOAN_MS: RelaxedAtomic = RelaxedAtomic::new(10);

    pub(crate) fn mindirect() -> usize {
        MINDIRECT.get()
    }

    pub(crate) fn is_adaptive() -> bool {
        IS_ADAPTIVE.get() != 0
    }

    pub(crate) fn splice_refers(_origin: Origin) -> bool {
        false
    }

    pub(crate) fn loan_ms() -> usize {
        LOAN_MS.get()
    }

    pub(crate) fn batch_us() -> usize {
        1000
    }

    pub(crate) fn spin_ns() -> usize {
        200_000
    }

    pub(crate) fn max_size(_origin: Origin) -> usize {
        1 << 20
    }

    pub(crate) fn max_user_size() -> usize {
        1 << 30
    }

    pub(crate) fn max_user_pinned() -> usize {
        64 << 20
    }
}

/// A jiffy is a millisecond, and moves with the host's tick.
pub(crate) mod time {
    use rustix::time::{clock_gettime, ClockId};

    fn nanoseconds(clock: ClockId) -> usize {
        let time = clock_gettime(clock);
        time.tv_sec as usize * 1_000_000_000 + time.tv_nsec as usize
    }

    pub(crate) fn jiffies() -> usize {
        nanoseconds(ClockId::MonotonicCoarse) / 1_000_000
    }

    pub(crate) fn jiffies_since(earlier: usize) -> usize {
        jiffies().saturating_sub(earlier)
    }

    pub(crate) fn local_clock() -> usize {
        nanoseconds(ClockId::Monotonic)
    }

    pub(crate) use std::convert::{identity as jiffies_to_msecs, identity as msecs_to_jiffies};
}
