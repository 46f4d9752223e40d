// SPDX-License-Identifier: GPL-2.0

//! What a pipe shows of itself in `fdinfo`. This never waits for a call that may be stuck.

use super::{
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
    // While a call holds the lock, a page for each slot in use stands in for either figure.
    let count = |mut consumer: Consumer<'_>| slots::bytes_seen(&mut consumer);
    let in_slots = pipe.slots.try_consumer().map_or(used * PAGE_SIZE, count);
    let pages = pipe.slots.try_producer().map_or(used, |it| it.ring.len());
    show("id", pipe.id);
    show("ring_bytes", output.delivered.get());
    show("direct_bytes", output.direct.get());
    show("queued", in_slots + lent.min(room));
    show("capacity", pipe.capacity());
    show("ring_size", pages * PAGE_SIZE);
    show("lent", lent);
    show("loans", input.loans.get());
    show("recalls", input.recalls.get());
    show(
        "spins",
        reading.spins.get().wrapping_add(writing.spins.get()),
    );
    show(
        "sleeps",
        readers.sleeps.load().wrapping_add(writers.sleeps.load()),
    );
    show("readers", readers.files());
    show("writers", writers.files());
    show("readers_waiting", readers.asleep());
    show("writers_waiting", writers.asleep());
    show("read_wait_ms", reading.ms_asleep(readers.asleep() != 0));
    show("write_wait_ms", writing.ms_asleep(writers.asleep() != 0));
    show("idle_ms", pipe.idle_ms());
    show(
        "page_bytes",
        input.referred.get().min(output.delivered.get()),
    );
    show("zero_copy_in_bytes", input.referred.get());
    show("zero_copy_out_bytes", output.passed.get());
    show("takeover", (pipe.origin() == Origin::Takeover).into());
    show("bulk", pipe.is_bulk().into());
}
