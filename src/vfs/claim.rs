// SPDX-License-Identifier: GPL-2.0

//! Whose pipe a FIFO on another file system has. The first open decides, and the others join it.
//!
//! Linux's pipe shows in the inode, but only from some way into its open. So each open holds a
//! claim: on a bsdpipe until its close, and on Linux's until the open returns.

use super::node::{Kind, Node};
use crate::{
    pipe::Origin,
    sys::{global_mutex, Fifo},
};
use core::num::NonZeroUsize;
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};

struct Entry {
    /// `None` stands for Linux's pipe.
    node: Option<Arc<Node>>,
    claims: usize,
}

global_mutex! {
    /// By [`Fifo::id`].
    static FIFOS: Option<RBTree<NonZeroUsize, Entry>> = None;
}

/// Keeps a FIFO's kind from changing. It is never 0, which lets an open file fit in 96 bytes.
pub(crate) struct Claim(NonZeroUsize);

impl Claim {
    /// Gives the FIFO's node too, if it is a bsdpipe. If it is not yet open, it becomes one if `wanted`.
    pub(super) fn new(fifo: &Fifo, wanted: bool) -> Result<(Self, Option<Arc<Node>>)> {
        // Outside the lock, since a cgroup may throttle this task for what it is charged.
        let spare = wanted.then(|| Node::new(Kind::Fifo, Origin::Takeover));
        let (id, spare) = (
            NonZeroUsize::new(fifo.id()).ok_or(EINVAL)?,
            spare.transpose()?,
        );

        let mut table = FIFOS.lock();
        let table = table.get_or_insert_with(RBTree::new);
        if let Some(entry) = table.get_mut(&id) {
            entry.claims += 1;
            return Ok((Self(id), entry.node.clone()));
        }
        let node = spare.filter(|_| !fifo.may_have_linux_pipe());
        let entry = Entry {
            node: node.clone(),
            claims: 1,
        };
        table.try_create_and_insert(id, entry, GFP_KERNEL)?;
        Ok((Self(id), node))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(table) = &mut *FIFOS.lock() {
            match table.get_mut(&self.0) {
                Some(entry) if entry.claims > 1 => entry.claims -= 1,
                _ => drop(table.remove(&self.0)),
            }
        }
    }
}
