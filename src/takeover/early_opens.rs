// SPDX-License-Identifier: GPL-2.0

//! Opens of a FIFO that began before the hooks went in.
//!
//! Such an open shows in the inode only once it has allocated Linux's pipe, and it may sleep for any
//! time before that. If the FIFO became a bsdpipe meanwhile, it would have two pipes. So none does
//! until each task has been seen outside a path lookup, or in an interruptible sleep outside reclaim.

use crate::sys::{atomic::AtomicUsize, task};
use kernel::time::{delay::fsleep, Delta};

/// How long a change of mode waits for them. After that, FIFOs stay Linux's until they have ended.
const PATIENCE_MS: usize = 2000;

/// All tasks with a lower process id have been ruled out.
static NEXT_PID: AtomicUsize = AtomicUsize::new(1);

/// For use before the hooks begin to see opens.
pub(super) fn reset() {
    NEXT_PID.store(1);
}

/// For use once they have begun.
pub(super) fn wait() {
    for _ in 0..PATIENCE_MS {
        if have_ended() {
            break;
        }
        fsleep(Delta::from_millis(1));
    }
}

/// Whether each has made Linux's pipe, or failed. This does not wait.
pub(super) fn have_ended() -> bool {
    let mut pid = NEXT_PID.load_acquire();
    while let Ok(from) = i32::try_from(pid) {
        let task = task::find_from(from);
        // An allocation sleeps interruptibly only in reclaim. The wait for a partner comes after it.
        let may_be_allocating = !task.is_interruptible || task.is_reclaiming;
        if task.is_in_lookup && may_be_allocating && !task.is_current {
            return false;
        }
        pid = match task.pid {
            0 => usize::MAX,
            found => found as usize + 1,
        };
        NEXT_PID.store_release(pid);
    }
    true
}
