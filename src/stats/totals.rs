// SPDX-License-Identifier: GPL-2.0

//! `/proc/bsdpipe`: totals since the module was loaded.
//!
//! Each pipe keeps its own counts, so reads and writes pay nothing for these. The file adds up those of
//! the open pipes, and what the closed ones have left.
//!
//! Only root may read it. Exact counts would show others the length of a piped password.

use crate::{
    pipe::{self, Pipe},
    sys::{atomic::AtomicUsize, fs::ProcFile, ftrace::HookRef, sync::GlobalMutex},
};
use kernel::{prelude::*, seq_file::SeqFile, seq_print, sync::Arc};

/// Why a task that should have had a bsdpipe got one of Linux's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fallback {
    Limit,
    Memory,
    Notification,
    FifoOpen,
}

/// The name of each, and what the log says of it.
const CAUSES: [(&str, &str); 4] = [
    ("limit", "its user is past max_user_size or another limit"),
    ("memory", "memory is short"),
    ("notification", "it asked for O_NOTIFICATION_PIPE"),
    (
        "fifo_open",
        "the FIFO is, or may be about to be, open as Linux's",
    ),
];

static FALLBACKS: [AtomicUsize; CAUSES.len()] = [const { AtomicUsize::new(0) }; CAUSES.len()];

pub(crate) fn count_fallback(cause: Fallback) {
    if FALLBACKS[cause as usize].add_return_relaxed(1) == 1 {
        let (pid, (name, why)) = (current!().pid(), CAUSES[cause as usize]);
        pr_info!("task {pid} gets Linux's pipe, as {why}; fallbacks_{name} in /proc/bsdpipe counts these\n");
    }
}

type Sums = [usize; pipe::TOTALS.len()];

/// Some of the pipes. A pipe's counts move from `open` to `closed` under one lock, so no total ever falls.
struct Shard {
    /// In the order of their ids.
    open: KVVec<(usize, Arc<Pipe>)>,
    closed: Sums,
    made: usize,
}

/// So many that making a pipe seldom waits for another task.
static SHARDS: [GlobalMutex<Shard>; 64] = [const {
    GlobalMutex::new(Shard {
        open: KVVec::new(),
        closed: [0; pipe::TOTALS.len()],
        made: 0,
    })
}; 64];

fn add(sums: &mut Sums, more: Sums) {
    (sums.iter_mut().zip(more)).for_each(|(sum, more)| *sum = sum.wrapping_add(more));
}

/// Counts a new pipe, and keeps it until [`remove`].
pub(crate) fn insert(pipe: &Arc<Pipe>) -> Result {
    let (id, mut shard) = (pipe.id, SHARDS[pipe.id % SHARDS.len()].lock());
    shard.open.reserve(1, GFP_KERNEL | __GFP_NOWARN)?;
    let index = shard.open.partition_point(|entry| entry.0 < id);
    shard
        .open
        .insert_within_capacity(index, (id, pipe.clone()))?;
    shard.made += 1;
    Ok(())
}

/// Takes over the counts of a pipe that has had its last close.
pub(crate) fn remove(pipe: &Pipe) {
    let shard = &mut *SHARDS[pipe.id % SHARDS.len()].lock();
    if let Ok(index) = shard.open.binary_search_by_key(&pipe.id, |entry| entry.0) {
        drop(shard.open.remove(index));
        add(&mut shard.closed, pipe::totals(pipe));
    }
    // After a burst of pipes, the memory goes back.
    if shard.open.capacity() > 4 * shard.open.len().max(4) {
        let mut smaller = KVVec::new();
        if smaller
            .extend_from_slice(&shard.open, GFP_KERNEL | __GFP_NOWARN)
            .is_ok()
        {
            shard.open = smaller;
        }
    }
}

fn show(out: &SeqFile) {
    let (mut sums, mut made, mut open, mut memory) = (Sums::default(), 0, 0, 0);
    for shard in &SHARDS {
        let shard = shard.lock();
        add(&mut sums, shard.closed);
        for (_, pipe) in &shard.open {
            add(&mut sums, pipe::totals(pipe));
            memory += pipe::memory_held(pipe);
        }
        (made, open) = (made + shard.made, open + shard.open.len());
    }
    let state = [
        ("hooked", HookRef::are_installed().into()),
        ("pipes_made", made),
        ("pipes_open", open),
        ("memory_bytes", memory),
    ];
    for (name, value) in Iterator::chain(state.into_iter(), pipe::TOTALS.into_iter().zip(sums)) {
        seq_print!(out, "{} {}\n", name, value);
    }
    for ((name, _), count) in CAUSES.iter().zip(&FALLBACKS) {
        seq_print!(out, "fallbacks_{} {}\n", *name, count.load());
    }
}

/// The file, registered. It is to be dropped after all that makes pipes.
pub(crate) struct Registration {
    _file: ProcFile,
}

pub(crate) fn register() -> Result<Registration> {
    ProcFile::new(show).map(|_file| Registration { _file })
}

impl Drop for Registration {
    fn drop(&mut self) {
        (SHARDS.iter()).for_each(|shard| shard.lock().open = KVVec::new());
    }
}
