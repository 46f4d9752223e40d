// SPDX-License-Identifier: GPL-2.0

//! How a splice takes buffers out of the pipe. It never waits for more, and drops no part of a packet.

use super::{
    slots::{Consumer, Producer, SpliceOp, LENT, WRITING},
    splice_in::SpliceIn,
    state::Pipe,
    wait,
    wake::Role,
};
use crate::platform::{prelude::*, Band, Event, HowPages, PipeBuffer, WaitQueue};
use core::ptr;

/// Offers each buffer to `accept`, with how much of it to take, until that fails or has `max` bytes.
///
/// Gives the total, or the error if that is nothing.
pub(crate) fn offer(
    consumer: &mut Consumer<'_>,
    max: usize,
    mut accept: impl FnMut(&mut PipeBuffer, usize) -> Result,
) -> Result<usize> {
    let mut done = 0;
    for buffer in consumer.covering(max).filter(|buffer| buffer.len() != 0) {
        let len = buffer.len().min(max - done);
        match accept(buffer, len) {
            Ok(()) => done += len,
            Err(error) if done == 0 => return Err(error),
            Err(_) => break,
        }
    }
    Ok(done)
}

fn note_passed(pipe: &Pipe, bytes: usize) {
    if bytes != 0 {
        let how = HowPages::Passed;
        pipe.output.passed.add(bytes);
        pipe.trace(Event::Pages { bytes, how });
    }
}

/// Unlike a read, a splice wakes the writers whenever it has freed a slot.
fn notify_room(pipe: &Pipe) {
    pipe.sides.wake(Role::Writer, WaitQueue::wake_one);
    pipe.sides.writers.fasync.send(Band::Out);
}

/// Has `write` remove up to `max` bytes, for a file or a user's memory. Gives `None` if the pipe is empty.
///
/// That may take any time, so writers go on meanwhile. What they add is sent too, unless the
/// destination `takes_messages`, as a datagram socket does, where it would make a second message.
pub(crate) fn drain(
    pipe: &Pipe,
    max: usize,
    takes_messages: bool,
    is_copy: bool,
    mut write: impl FnMut(&mut Consumer<'_>, usize) -> Result<usize>,
) -> Result<Option<usize>> {
    pipe.set_read_size(0);
    let (mut consumer, mut done, mut is_empty) = (pipe.slots.consumer()?, 0, true);
    let (result, before) = loop {
        let mut result = match consumer.state().has(WRITING | LENT) {
            true => wait::wait_for_write(pipe, &mut consumer),
            false => Ok(()),
        };
        if result.is_ok() && consumer.first().is_some() {
            is_empty = false;
            let left = max - done;
            result = write(&mut consumer, left).map(|moved| done += moved.min(left));
        }
        let wants_more = result.is_ok() && done < max && consumer.first().is_none();
        if let Some(before) = consumer.commit(wants_more && !takes_messages) {
            break (result, before);
        }
    };
    let has_freed = consumer.state().used() < before.used();
    pipe.output.from_slots.add(done);
    note_passed(pipe, if is_copy { 0 } else { done });
    drop(consumer);
    if has_freed {
        notify_room(pipe);
    }
    match done {
        0 => result.map(|()| (!is_empty).then_some(0)),
        _ => Ok(Some(done)),
    }
}

/// Offers buffers to another pipe, with both locks held. Gives the count, and whether a slot was freed.
fn pass(
    pipe: &Pipe,
    (consumer, _producer): (&mut Consumer<'_>, &Producer<'_>),
    (max, op): (usize, SpliceOp),
    accept: impl FnMut(&mut PipeBuffer, usize) -> Result,
) -> Result<(usize, bool)> {
    let before = consumer.refresh();
    let moved = offer(consumer, max, accept)?;
    consumer.commit(false);
    pipe.output
        .from_slots
        .add(if op == SpliceOp::Splice { moved } else { 0 });
    note_passed(pipe, moved);
    Ok((moved, consumer.state().used() < before.used()))
}

/// Offers buffers to a Linux pipe whose mutex is held. Fails with `EBUSY` if a lock of `pipe`'s is too.
pub(crate) fn try_offer(
    pipe: &Pipe,
    max: usize,
    op: SpliceOp,
    accept: impl FnMut(&mut PipeBuffer, usize) -> Result,
) -> Result<usize> {
    pipe.set_read_size(0);
    let mut consumer = pipe.slots.try_consumer().ok_or(EBUSY)?;
    let producer = pipe.slots.try_producer().ok_or(EBUSY)?;
    let (moved, has_freed) = pass(pipe, (&mut consumer, &producer), (max, op), accept)?;
    drop((producer, consumer));
    if has_freed {
        notify_room(pipe);
    }
    Ok(moved)
}

/// Moves or shares whole slots between two pipes, cutting only at `max`. Gives 0 if `from` is empty.
///
/// Gives `None` if `to` is full, or has no reader.
pub(crate) fn splice_pipe_to_pipe(
    from: &Pipe,
    to: &Pipe,
    max: usize,
    op: SpliceOp,
) -> Result<Option<usize>> {
    from.set_read_size(0);
    let mut consumer = from.slots.consumer()?;
    let (source, destination) = match ptr::from_ref(from) < ptr::from_ref(to) {
        true => (from.lock_producer()?, to.lock_producer_slow(true)?),
        false => {
            let destination = to.lock_producer()?;
            (from.lock_producer_slow(true)?, destination)
        }
    };
    let Some(mut input) = SpliceIn::new(to, destination, true)? else {
        return Ok(None);
    };
    let accept = |buffer: &mut PipeBuffer, len| input.push(buffer, len, op);
    let (moved, has_freed) = pass(from, (&mut consumer, &source), (max, op), accept)?;
    drop((source, consumer, input));
    if has_freed {
        notify_room(from);
    }
    Ok(Some(moved))
}
