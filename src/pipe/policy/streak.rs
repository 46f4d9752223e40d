// SPDX-License-Identifier: GPL-2.0

//! Wake or wait: which calls may defer waking the other side.
//!
//! It is the slow stage of a pipeline that has no time for wake-ups, and that stage never sleeps. So a
//! side may batch once it has made many large calls in a row without sleeping anywhere else. A line, a
//! token, or a request that is followed by a wait for its answer ends the streak.

/// The least that a call must move to be part of a stream: a buffer of C's stdio.
pub(crate) const STREAMING_CALL: usize = 4096;

/// The calls that a streak needs at first. Each wake-up that is left to the timer makes that four times
/// as many.
const NEEDED: u32 = 128;
const MAX_BACKOFF: u32 = 5;

/// The calls after which batching has saved more time than one late wake-up costs.
const PAID_OFF: u32 = 2048;
/// The same for a side that only paused, and may not have been waiting for the other at all.
const PAID_OFF_IF_AWAKE: u32 = 32;

/// A read or a write of at least [`STREAMING_CALL`] bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) len: usize,
    /// How often the task has ever slept or found a pipe empty, and been preempted.
    pub(crate) context_switches: [usize; 2],
    /// It has waited on this pipe, which accounts for a sleep.
    pub(crate) has_waited: bool,
    /// Since its last call, this side went quiet with a wake-up still deferred.
    pub(crate) went_quiet: bool,
}

/// One side's run of such calls.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Streak {
    calls: u32,
    backoff: u32,
    len: u32,
    context_switches: [u32; 2],
}

impl Streak {
    /// Notes a call that is too small.
    #[inline(always)]
    pub(crate) fn end(&mut self) {
        self.calls = 0;
    }

    /// Notes `call`, and says whether it may defer a wake-up.
    pub(crate) fn extend(&mut self, call: Call) -> bool {
        let ([sleeps, preemptions], len) =
            (call.context_switches.map(|it| it as u32), call.len as u32);
        let has_slept = sleeps != self.context_switches[0] && !call.has_waited;
        let was_preempted = preemptions != self.context_switches[1];
        if call.went_quiet && (has_slept || !was_preempted) {
            let enough = if has_slept {
                PAID_OFF
            } else {
                PAID_OFF_IF_AWAKE
            };
            self.backoff = match self.calls.saturating_sub(self.needed()) >= enough {
                true => 0,
                false => MAX_BACKOFF.min(self.backoff + 1),
            };
            self.end();
        } else if has_slept {
            self.end();
        }
        // A call that is shorter than the last is a flush.
        let is_steady = len >= self.len;
        self.calls = self.calls.saturating_add(1);
        (self.len, self.context_switches) = (len, [sleeps, preemptions]);
        is_steady && self.calls > self.needed()
    }

    fn needed(&self) -> u32 {
        NEEDED << (2 * self.backoff)
    }
}
