// SPDX-License-Identifier: GPL-2.0

//! The pipe itself, whichever way it was opened. It knows no file, inode or descriptor.
//!
//! Its contents are Linux's [`slots`], so it gives Linux's answers. But a reader and a writer copy at
//! the same time, the pages come from a [`ring`] that is used over and over, and a blocked writer can
//! lend its own pages to the reader ([`direct`]). [`wait`] has the calls that cannot go on,
//! and [`wake`] decides when they do.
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
    slots::Take,
    splice_in::SpliceIn,
    splice_out::{between, drain, offer, try_offer},
    state::Pipe,
    status::{memory_held, status, totals, TOTALS},
    wait::{wait_for_data, wait_for_room},
    wake::Role,
    write::{write, Mode},
};
