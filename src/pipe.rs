// SPDX-License-Identifier: GPL-2.0

//! The pipe itself, whichever way it was opened. It knows no file, inode or descriptor.
//!
//! It keeps `pipe_buffer`s in [`slots`] as `fs/pipe.c` does, so `poll`, `FIONREAD` and short counts match
//! Linux's. It differs in these ways:
//!
//! - Writers share one lock, the *producer's*, and readers another, the *consumer's*. So a reader and a
//!   writer copy at the same time.
//! - Pages are not freed after a read, but filled again: the [`ring`].
//! - A blocked writer can *lend* its own pages to the reader: BSD's [`direct`] write, which has nothing
//!   to do with `O_DIRECT`.
//! - A write of up to the capacity, and not just of `PIPE_BUF`, is never interleaved with another.
//! - A call may spin instead of sleeping ([`wait`]), and may defer a wake-up ([`wake`]).
//!
//! [`mod@write`], [`mod@read`], [`splice_in`] and [`splice_out`] are the paths that use all of that, and
//! [`policy`] makes their decisions.
//!
//! # Lock order
//!
//! 1. The consumer's lock.
//! 2. The producer's lock. A splice between two bsdpipes takes both of theirs, by address.
//! 3. Whatever a page fault takes, or the other file of a splice.
//! 4. The loan's lock.
//!
//! So a writer never waits for a reader's lock. The first two can be held for any time, and are taken
//! killably. Nothing under the last waits for a user.
//!
//! A Linux pipe's mutex belongs to the third, since overlayfs takes it under a file's lock. So a splice
//! that holds it only tries the first two.

pub(crate) mod policy;

mod account;
mod counters;
mod direct;
mod read;
mod ring;
mod slots;
mod splice_in;
mod splice_out;
mod state;
mod status;
mod wait;
mod wake;
mod write;

pub(crate) use crate::platform::Origin;

pub(crate) use self::{
    read::read,
    slots::SpliceOp,
    splice_in::SpliceIn,
    splice_out::{drain, offer, splice_pipe_to_pipe, try_offer},
    state::Pipe,
    status::{memory_held, status, totals, TOTALS},
    wait::{wait_for_data, wait_for_room},
    wake::Role,
    write::{write, Mode},
};
