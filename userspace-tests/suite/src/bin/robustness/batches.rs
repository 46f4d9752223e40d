// SPDX-License-Identifier: GPL-2.0

//! Wake-ups that a stream has put off, and their timer. `neighbour` tests when that may happen.
//!
//! The waiter shares the stream's processor and has a real-time priority, so it runs the moment that it is woken.

use suite::prelude::*;

pub fn add(suite: &mut Suite) {
    let cases: [(_, fn(Waiter)); 3] = [
        ("small_calls_deliver_what_is_owed", small_calls),
        ("none_is_put_off_when_that_is_off", off),
        ("unloading_finds_no_timer_running", unloading),
    ];
    for (name, case) in cases {
        for waiter in [Waiter::Reader, Waiter::Writer] {
            let name = format!("{}::{name}/{waiter:?}", module_path!());
            suite.once(&name.to_lowercase(), move || case(waiter));
        }
    }
}

/// So that the timer seldom does the work of a call.
const LONGEST_BATCH_US: usize = 1_000_000;
/// Several times what a side needs to count as a stream.
const CALLS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Waiter {
    Reader,
    Writer,
}

/// This thread makes the calls of one side, and another waits on the other.
struct Stream {
    waiter: Waiter,
    own_end: File,
    waiters_end: File,
    thread: Call<()>,
}

impl Stream {
    fn start(waiter: Waiter, batch_us: usize) -> Self {
        module::set("batch_us", batch_us);
        system::run_on(0);
        let (reader, writer) = Way::Pair.open();
        let (own_end, waiters_end) = match waiter {
            Waiter::Reader => (writer.duplicate(), reader.duplicate()),
            Waiter::Writer => (reader.duplicate(), writer.duplicate()),
        };
        let end = waiters_end.duplicate();
        let thread = Call::start(move || {
            system::schedule_as(libc::SCHED_FIFO, 1);
            match waiter {
                Waiter::Reader => while read(&end, &mut [0; PAGE]) != Ok(0) {},
                Waiter::Writer => while write(&end, &[0; PAGE]).is_ok() {},
            }
        });
        Self {
            waiter,
            own_end,
            waiters_end,
            thread: thread.asleep(),
        }
    }

    /// A stream that has stopped while it owes a wake-up.
    fn in_debt(waiter: Waiter) -> Self {
        let stream = Self::start(waiter, LONGEST_BATCH_US);
        let put_off = (0..CALLS).any(|_| {
            stream.call(PAGE);
            stream.is_owed()
        });
        assert!(put_off, "no wake-up was put off");
        stream
    }

    fn call(&self, length: usize) {
        let result = match self.waiter {
            Waiter::Reader => write(&self.own_end, &[0; PAGE][..length]),
            Waiter::Writer => read(&self.own_end, &mut [0; PAGE][..length]),
        };
        assert_eq!(result, Ok(length));
    }

    /// Whether the waiter sleeps, though it has work.
    fn is_owed(&self) -> bool {
        let queued = counters(&self.waiters_end).queued;
        match self.waiter {
            Waiter::Reader => queued > 0,
            Waiter::Writer => queued <= CAPACITY - PAGE,
        }
    }
}

fn small_calls(waiter: Waiter) {
    let stream = Stream::in_debt(waiter);
    // A page in all, since a read has no news until it frees a slot.
    (0..16).for_each(|_| stream.call(PAGE / 16));
    assert!(!stream.is_owed());
}

fn off(waiter: Waiter) {
    let stream = Stream::start(waiter, 0);
    for _ in 0..CALLS {
        stream.call(PAGE);
        assert!(!stream.is_owed());
    }
}

fn unloading(waiter: Waiter) {
    let stream = Stream::in_debt(waiter);
    drop((stream.own_end, stream.waiters_end));
    stream.thread.finish();
    module::unload_when_free();
    // A timer that was left would run in this time, and the kernel would report the fault.
    thread::sleep(Duration::from_micros(LONGEST_BATCH_US as u64));
}
