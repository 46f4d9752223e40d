// SPDX-License-Identifier: GPL-2.0

//! What a pipe shows of itself in `fdinfo` and `/proc/bsdpipe`. This never waits for a call that may be stuck.

use super::{
    counters::Waits,
    policy::PAGE_SIZE,
    slots::{self, Consumer},
    state::Pipe,
};
use crate::platform::Origin;

/// Calls `show` with the name and the value of each counter.
pub(crate) fn status(pipe: &Pipe, mut show: impl FnMut(&str, usize)) {
    let (sides, input, output) = (&pipe.sides, &pipe.input, &pipe.output);
    let (readers, writers) = (&sides.readers, &sides.writers);
    let (reading, writing) = (&output.waits, &input.waits);
    let lent = pipe.loan.lock().as_ref().map_or(0, |it| it.len - it.taken);
    let used = pipe.slots.state().used();
    let room = pipe.capacity().saturating_sub(used * PAGE_SIZE);
    // While a call holds the lock, a page for each slot in use stands in for this.
    let count = |mut consumer: Consumer<'_>| slots::bytes_seen(&mut consumer);
    let in_slots = pipe.slots.try_consumer().map_or(used * PAGE_SIZE, count);
    show("id", pipe.id);
    show("ring_bytes", output.from_slots.get());
    show("direct_bytes", output.from_loans.get());
    show("queued", in_slots + lent.min(room));
    show("capacity", pipe.capacity());
    show("ring_size", ring_pages(pipe) * PAGE_SIZE);
    show("lent", lent);
    show("loans", input.loans.get());
    show("recalls", input.recalls.get());
    show(
        "spins",
        reading.spins.get().wrapping_add(writing.spins.get()),
    );
    show("sleeps", sleeps(pipe));
    show("readers", readers.files());
    show("writers", writers.files());
    show("readers_waiting", readers.asleep());
    show("writers_waiting", writers.asleep());
    show("read_wait_ms", reading.ms_asleep(readers.asleep() != 0));
    show("write_wait_ms", writing.ms_asleep(writers.asleep() != 0));
    show("idle_ms", pipe.idle_ms());
    show(
        "page_bytes",
        input.referred.get().min(output.from_slots.get()),
    );
    show("zero_copy_in_bytes", input.referred.get());
    show("zero_copy_out_bytes", output.passed.get());
    show("takeover", (pipe.origin() == Origin::Takeover).into());
    show("bulk", pipe.is_bulk().into());
}

/// While a writer holds the lock, the slots in use stand in for this.
fn ring_pages(pipe: &Pipe) -> usize {
    let producer = pipe.slots.try_producer();
    producer.map_or(pipe.slots.state().used(), |it| it.ring.len())
}

/// The bytes of the pages that its ring keeps, or of those in its slots if they are more.
pub(crate) fn memory_held(pipe: &Pipe) -> usize {
    ring_pages(pipe).max(pipe.slots.state().used()) * PAGE_SIZE
}

/// The names of the counters that are added up over all pipes.
pub(crate) const TOTALS: [&str; 7] = [
    "ring_bytes",
    "direct_bytes",
    "zero_copy_in_bytes",
    "zero_copy_out_bytes",
    "sleeps",
    "wakeups_saved",
    "spin_ns",
];

/// Their values.
pub(crate) fn totals(pipe: &Pipe) -> [usize; TOTALS.len()] {
    let (input, output) = (&pipe.input, &pipe.output);
    let both = |count: fn(&Waits) -> usize| count(&input.waits).wrapping_add(count(&output.waits));
    [
        output.from_slots.get(),
        output.from_loans.get(),
        input.referred.get(),
        output.passed.get(),
        sleeps(pipe),
        both(|waits| waits.wakeups_saved.get()),
        both(|waits| waits.spin_ns.get()),
    ]
}

fn sleeps(pipe: &Pipe) -> usize {
    (pipe.sides.readers.sleeps.load()).wrapping_add(pipe.sides.writers.sleeps.load())
}
