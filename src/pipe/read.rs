// SPDX-License-Identifier: GPL-2.0

//! The read path, from top to bottom.

use super::{
    direct,
    policy::{self, PAGE_SIZE, PIECE_SLOTS},
    slots::{Consumer, LENT, WRITING},
    state::Pipe,
    wait::{self, Waiter},
    wake::{Role, Sides},
};
use crate::platform::{prelude::*, Band, IovIterDest, State};

/// Reads what is there into `dest`, first waiting for something if it may `wait`.
#[inline(always)]
pub(crate) fn read(pipe: &Pipe, dest: &mut IovIterDest<'_>, wait: bool) -> Result<usize> {
    if dest.is_empty() {
        return Ok(0);
    }
    pipe.set_read_size(dest.len());
    let mut result = match pipe.is_readable() {
        true => read_locked(pipe, dest, false),
        false => Ok(0),
    };
    if result == Ok(0) {
        result = wait_and_read(pipe, dest, wait);
    }
    // As in `anon_pipe_read`, even a read that finds nothing does this, unless a signal ends its wait.
    if result != Err(ERESTARTSYS) {
        pipe.sides.writers.fasync.send(Band::Out);
    }
    result
}

#[inline(never)]
fn wait_and_read(pipe: &Pipe, dest: &mut IovIterDest<'_>, wait: bool) -> Result<usize> {
    let mut waiter = Waiter::new(pipe, Role::Reader);
    while waiter.until_data(wait)? {
        match read_locked(pipe, dest, waiter.has_waited) {
            // Another reader was quicker.
            Ok(0) => {}
            result => return result,
        }
    }
    Ok(0)
}

/// Takes all that is there, as far as `dest` holds it, and then frees the slots at one instant.
#[inline(always)]
fn read_locked(pipe: &Pipe, dest: &mut IovIterDest<'_>, has_waited: bool) -> Result<usize> {
    let (mut consumer, len) = (pipe.slots.consumer()?, dest.len());
    let (before, mut done) = (consumer.state(), 0);
    // Most reads are content with the first slot, or find no other.
    if let Some(buffer) = consumer.first().filter(|_| !before.has(WRITING | LENT)) {
        if !buffer.is_packet() && (len <= buffer.len() || before.used() == 1) {
            done = len.min(buffer.len());
            buffer.copy_to(done, dest)?;
            buffer.advance(done);
            if buffer.len() != 0 || consumer.commit_first() {
                unlock_and_wake(pipe, consumer, before, (len, done), has_waited);
                return Ok(done);
            }
        }
    }
    read_rest(pipe, consumer, dest, (len, done), has_waited)
}

/// The same for a read of `len` bytes that has `done` some already.
#[inline(never)]
fn read_rest(
    pipe: &Pipe,
    mut consumer: Consumer<'_>,
    dest: &mut IovIterDest<'_>,
    (len, mut done): (usize, usize),
    has_waited: bool,
) -> Result<usize> {
    let is_copying = &pipe.sides.hints(Role::Reader).is_copying;
    let is_large = len > PIECE_SLOTS * PAGE_SIZE;
    if is_large {
        pipe.sides.readers.cpu.update();
        is_copying.set(1);
    }
    let mut lent = 0;
    let (result, before) = loop {
        // `Ok(true)` means that the read has room for more, and has taken all that it has seen.
        let mut result = copy_slots(&mut consumer, dest, &mut done);
        // Under `pipe->mutex` a read would see all of this write, so wait for the rest.
        if result == Ok(true) && consumer.state().has(WRITING | LENT) {
            let from_slots = done;
            result = match consumer.state().has(LENT) {
                true => direct::read_from_loan(pipe, &mut consumer, dest, &mut done),
                false => wait::wait_for_piece(pipe, &mut consumer).map(|()| true),
            };
            lent = done - from_slots;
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
    if is_large {
        is_copying.set(0);
    }
    unlock_and_wake(pipe, consumer, before, (len, done - lent), has_waited);
    if done == 0 {
        result.map(|_| 0)
    } else {
        Ok(done)
    }
}

/// Unlocks, and then wakes the writers, after a read of `len` has `taken` bytes from the slots.
#[inline(always)]
fn unlock_and_wake(
    pipe: &Pipe,
    mut consumer: Consumer<'_>,
    before: State,
    (len, taken): (usize, usize),
    has_waited: bool,
) {
    let (sides, used, slots) = (&pipe.sides, consumer.state().used(), pipe.slots.limit());
    let is_stream = sides.note_call(Role::Reader, &mut consumer, len, has_waited, slots);
    pipe.output.from_slots.add(taken);
    drop(consumer);
    if before.has(LENT) {
        direct::after_read(pipe);
    } else if used < before.used() {
        let may_defer = is_stream && policy::is_below_low_water(slots.saturating_sub(used), slots);
        pipe.notify(Role::Writer, before.used() >= slots, may_defer);
    }
    if used == 0 {
        Sides::start_timer_if_wanted(sides);
    }
}

/// Copies from the slots that it has seen, and counts that in `done`. Says whether it wants more.
#[inline(always)]
fn copy_slots(
    consumer: &mut Consumer<'_>,
    dest: &mut IovIterDest<'_>,
    done: &mut usize,
) -> Result<bool> {
    while !dest.is_empty() {
        let Some(buffer) = consumer.first() else {
            return Ok(true);
        };
        let (len, is_packet) = (buffer.len().min(dest.len()), buffer.is_packet());
        buffer.copy_to(len, dest)?;
        // A read takes one packet, and drops what it has no room for.
        buffer.advance(if is_packet { usize::MAX } else { len });
        *done = done.wrapping_add(len);
        if is_packet {
            break;
        }
    }
    Ok(false)
}

/// For a read that ends with a piece: waits for the next, or `poll` would miss the rest of the write.
#[inline(never)]
fn wait_for_rest(pipe: &Pipe, consumer: &mut Consumer<'_>) {
    while consumer.state().has(WRITING)
        && consumer.first().is_none()
        && wait::wait_for_piece(pipe, consumer).is_ok()
    {}
}
