// SPDX-License-Identifier: GPL-2.0

//! A `struct pipe_inode_info` on the stack, through which a driver fills or empties a queue's own slots.
//!
//! It has no files, so `pipe_lock` does nothing; no writers, so nothing waits for it; and one
//! reader, so nothing raises `SIGPIPE`. The pipe behind `sendfile` is made in the same way.

use crate::sys::{
    glue,
    mm::{PipeBuffer, SlotArray},
    queue::{Consumer, Producer},
};
use core::{mem::MaybeUninit, ops::Range};
use kernel::{bindings, prelude::*};

type RawPipe = *mut bindings::pipe_inode_info;

/// Runs `f` on a pipe whose buffers are `used` of `array`, and gives those that are used afterwards.
///
/// # Safety
///
/// `f` must touch only slots that are the caller's.
unsafe fn with_pipe<T>(
    array: &SlotArray,
    used: Range<usize>,
    f: impl FnOnce(RawPipe) -> T,
) -> (T, Range<usize>) {
    let mut storage = MaybeUninit::<glue::bsdpipe_linux_pipe_storage>::uninit();
    let raw = storage.as_mut_ptr().cast();
    let state = glue::bsdpipe_linux_pipe_state {
        head: used.end as u32,
        tail: used.start as u32,
        max_usage: array.len() as u32,
        readers: 1,
        writers: 0,
        files: 0,
    };
    // SAFETY: The storage has a pipe's size and alignment, and neither it nor the array moves.
    unsafe { glue::bsdpipe_linux_pipe_init(raw, array.slot(0).cast(), &state) };
    let result = f(raw);
    // SAFETY: The pipe is valid, and is ours alone.
    let state = unsafe { glue::bsdpipe_linux_pipe_state(raw) };
    (result, state.tail as usize..state.head as usize)
}

/// Stages what `read` adds to a pipe that has the producer's room.
///
/// # Safety
///
/// `read` must treat the pipe as a `splice_read` operation does: it only adds buffers, while they fit.
pub(super) unsafe fn call_splice_read<W>(
    producer: &mut Producer<'_, W>,
    read: impl FnOnce(RawPipe) -> Result<usize>,
) -> Result<usize> {
    let mut result = Err(EAGAIN);
    let fill = |array: &SlotArray, first: usize, room: usize| {
        if room == 0 {
            return 0;
        }
        // Adding a whole array keeps the tail's index from going below zero.
        let head = first + array.len();
        // SAFETY: By the caller's promise, it touches only the free slots.
        let (outcome, used) = unsafe { with_pipe(array, first + room..head, read) };
        result = outcome;
        // SAFETY: It has added these.
        (head..used.end).for_each(|index| unsafe { PipeBuffer::clear_flags(array.slot(index)) });
        used.end - head
    };
    // SAFETY: `fill` gives the number of free slots that were filled.
    unsafe { producer.stage_in_place(fill) };
    result
}

/// Lets `write` take bytes from a pipe that holds the consumer's buffers, as far as they cover `len`.
///
/// It may take some and still fail.
///
/// # Safety
///
/// `write` must treat the pipe as a `splice_write` operation does: it only shortens buffers, and
/// releases or takes over those that it moves the tail past.
pub(super) unsafe fn call_splice_write<R>(
    consumer: &mut Consumer<'_, R>,
    len: usize,
    write: impl FnOnce(RawPipe) -> Result<usize>,
) -> Result<usize> {
    let mut result = Ok(0);
    let drain = |array: &SlotArray, Range { start, end: head }| {
        let (mut end, mut covered) = (start, 0usize);
        while end < head && covered < len {
            // SAFETY: The slot is initialised and the consumer's.
            match unsafe { (*array.slot(end)).len() } {
                // An empty buffer may have no operations.
                0 => break,
                len => (end, covered) = (end + 1, covered.wrapping_add(len)),
            }
        }
        if end == start {
            return 0;
        }
        // A write may be merging into the last buffer just now, so an empty one has to take its place.
        // SAFETY: The slot is initialised and the consumer's, and the reference ends here.
        let Ok(successor) = (unsafe { (*array.slot(end - 1)).empty_successor() }) else {
            result = Err(EFAULT);
            return 0;
        };
        // SAFETY: By the caller's promise, it touches only the consumer's slots.
        let (outcome, left) = unsafe { with_pipe(array, start..end, write) };
        result = outcome;
        // SAFETY: Each of these slots is the consumer's, and its buffer is gone.
        (start..left.start).for_each(|index| unsafe { PipeBuffer::forget(array.slot(index)) });
        if left.start == end {
            // SAFETY: As above.
            unsafe { array.slot(end - 1).write(successor) };
        }
        left.start.min(end - 1) - start
    };
    // SAFETY: `drain` initialises again each slot whose buffer is gone, and counts only empty ones.
    unsafe { consumer.drain_in_place(drain) };
    result
}
