// SPDX-License-Identifier: GPL-2.0

//! The read path, from top to bottom.

use super::{
    direct,
    policy::{self, PAGE_SIZE, PIECE_SLOTS},
    side::Role,
    sides::Sides,
    slots::{Consumer, LENT, WRITING},
    state::Pipe,
    wait::{self, Waiter},
};
use crate::platform::{prelude::*, Band, IovIterDest};

/// Reads what is there into `dest`, first waiting for something if it may `wait`.
#[inline(always)]
pub(crate) fn read(pipe: &Pipe, dest: &mut IovIterDest<'_>, wait: bool) -> Result<usize> {
    if dest.is_empty() {
        return Ok(0);
    }
    pipe.output.read_size.set(dest.len());
    let mut waiter = Waiter::new(pipe, Role::Reader);
    let result = loop {
        match waiter.until_data(wait) {
            Ok(true) => {}
            Ok(false) => break Ok(0),
            Err(error) if error == EAGAIN => break Err(error),
            Err(error) => return Err(error),
        }
        match take_turn(pipe, dest, waiter.has_waited) {
            // Another reader was quicker.
            Ok(0) => {}
            result => break result,
        }
    };
    pipe.sides.writers.fasync.send(Band::Out);
    result
}

/// Takes all that is there, as far as `dest` holds it, and then frees the slots at one instant.
#[inline(always)]
fn take_turn(pipe: &Pipe, dest: &mut IovIterDest<'_>, has_waited: bool) -> Result<usize> {
    let (mut consumer, len) = (pipe.slots.consumer()?, dest.len());
    let (sides, is_large) = (&pipe.sides, len > PIECE_SLOTS * PAGE_SIZE);
    if is_large {
        sides.readers.note_cpu();
        sides.history(Role::Reader).is_copying.set(1);
    }

    let (mut done, mut has_met_loan) = (0, false);
    let (result, before) = loop {
        let mut result = copy_slots(pipe, &mut consumer, dest, &mut done);
        // A write that has begun to appear has happened, so the rest of it is there to be read.
        if result == Ok(true) && consumer.state().has(WRITING | LENT) {
            has_met_loan |= consumer.state().has(LENT);
            result = read_on(pipe, &mut consumer, dest, &mut done);
            if result == Ok(true) {
                continue;
            }
        }
        if result == Ok(false) && consumer.state().has(WRITING) {
            wait_for_rest(pipe, &mut consumer);
        }
        if let Some(before) = consumer.commit(result == Ok(true)) {
            break (result, before);
        }
    };

    let (used, slots) = (consumer.state().used(), pipe.slots.limit());
    let is_stream = sides.note_call(Role::Reader, &mut consumer, len, has_waited);
    if is_large {
        sides.history(Role::Reader).is_copying.set(0);
    }
    drop(consumer);
    if has_met_loan || before.has(LENT) {
        direct::after_read(pipe);
    }
    if used < before.used() && !before.has(LENT) {
        let may_put_off = is_stream && policy::is_below_low_water(slots - used, slots);
        sides.notify(Role::Writer, before.used() >= slots, may_put_off);
    }
    if used == 0 {
        Sides::expect_wait(sides);
    }
    match done {
        0 => result.map(|_| 0),
        _ => Ok(done),
    }
}

/// Copies from the slots that it has seen, and counts that in `done`. Says whether it wants more.
#[inline(always)]
fn copy_slots(
    pipe: &Pipe,
    consumer: &mut Consumer<'_>,
    dest: &mut IovIterDest<'_>,
    done: &mut usize,
) -> Result<bool> {
    while let Some(buffer) = consumer.first() {
        let len = buffer.len().min(dest.len());
        buffer.copy_to(len, dest)?;
        buffer.advance(len);
        *done += len;
        pipe.output.delivered.add(len);
        if buffer.is_referred() {
            pipe.output.referred.add(len);
        }
        if buffer.is_packet() {
            pipe.output.dropped.add(buffer.len());
            buffer.advance(buffer.len());
            return Ok(false);
        }
        if dest.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// For a read that ends with a piece: waits for the next, or `poll` would miss the rest of the write.
#[inline(never)]
fn wait_for_rest(pipe: &Pipe, consumer: &mut Consumer<'_>) {
    while consumer.state().has(WRITING)
        && consumer.first().is_none()
        && wait::wait_for_piece(pipe, consumer).is_ok()
    {}
}

/// Takes from the loan, or waits for the next piece. Says whether there may be more.
#[inline(never)]
fn read_on(
    pipe: &Pipe,
    consumer: &mut Consumer<'_>,
    dest: &mut IovIterDest<'_>,
    done: &mut usize,
) -> Result<bool> {
    if !consumer.state().has(LENT) {
        return wait::wait_for_piece(pipe, consumer).map(|()| true);
    }
    // A recall needs a slot for the page that the read stops in.
    match consumer.commit(true) {
        Some(_) => direct::borrow(pipe, consumer, dest, done),
        None => Ok(true),
    }
}
