// SPDX-License-Identifier: GPL-2.0

//! Whose pipe a FIFO on another file system has. The first open decides, and the others follow.
//!
//! `fifo_open` sets `inode->i_pipe` only after `alloc_pipe_info`, which may sleep. So each open holds a
//! claim: on a bsdpipe until its close, and on Linux's until the open returns.

use super::node::{Kind, Node};
use crate::{
    pipe::Origin,
    sys::{
        ftrace::Fifo,
        sync::{Table, TableKey, TableRef},
    },
};
use core::num::NonZeroUsize;
use kernel::{prelude::*, sync::Arc};

/// A [`Fifo::id`]. It is never 0, so an `Option<Claim>` is one word, and an open file fits in 64 bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FifoId(NonZeroUsize);

impl TableKey for FifoId {
    /// `None` stands for Linux's pipe.
    type Value = Option<Arc<Node>>;

    fn table() -> &'static Table<Self, Self::Value> {
        static FIFOS: Table<FifoId, Option<Arc<Node>>> = Table::new();
        &FIFOS
    }
}

/// Keeps a FIFO's kind from changing.
pub(crate) struct Claim {
    _entry: TableRef<FifoId>,
}

impl Claim {
    /// Gives the FIFO's node too, if it is a bsdpipe. If it is not yet open, `wants_bsdpipe` decides.
    pub(crate) fn new(fifo: &Fifo, wants_bsdpipe: bool) -> Result<(Self, Option<Arc<Node>>)> {
        // Outside the table's lock, since a cgroup may throttle this task for what it is charged.
        let spare = wants_bsdpipe.then(|| Node::new(Kind::Fifo, Origin::Takeover));
        let spare = spare.transpose()?;
        let id = FifoId(NonZeroUsize::new(fifo.id()).ok_or(EINVAL)?);
        let (_entry, node) = TableRef::get(id, || Ok(spare.filter(|_| !fifo.has_linux_pipe())))?;
        Ok((Self { _entry }, node))
    }
}
