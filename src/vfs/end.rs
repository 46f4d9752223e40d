// SPDX-License-Identifier: GPL-2.0

//! An open file on a pipe, and its timestamps.

use super::{
    claim::Claim,
    node::{Access, Attachment, Kind, Node},
};
use crate::{
    pipe::{Pipe, Role},
    platform::params::{self, Timestamps},
    sys::{task, time, uapi, FileExt, RelaxedAtomic},
};
use kernel::{
    fs::{file::flags, LocalFile},
    prelude::*,
    sync::Arc,
};

/// Whether the current task has asked for bulk pipes.
pub(crate) fn is_marked_bulk() -> bool {
    task::personality() & uapi::BSDPIPE_PER_BULK != 0
}

/// What an open file holds.
pub(crate) struct End {
    attachment: Attachment,
    /// The value of `jiffies` when it last moved data in each role.
    last_used: [RelaxedAtomic; 2],
    /// Set if the inode is another file system's.
    claim: Option<Claim>,
}

impl End {
    /// Opens `node`, and waits for a partner if its rules and `wait` say so.
    ///
    /// If this is the first open, it may ask for a `bulk` pipe.
    pub(crate) fn new(node: Arc<Node>, access: Access, wait: bool, bulk: bool) -> Result<Self> {
        let attachment = node.open(access, wait, bulk)?;
        let never = || RelaxedAtomic::new(time::jiffies().wrapping_sub(1));
        Ok(Self {
            attachment,
            last_used: [never(), never()],
            claim: None,
        })
    }

    pub(super) fn with_claim(mut self, claim: Claim) -> Self {
        self.claim = Some(claim);
        self
    }

    pub(super) fn keep_hooks(&self) {
        self.attachment.keep_hooks();
    }

    pub(super) fn pipe(&self) -> &Pipe {
        &self.attachment.pipe
    }

    pub(super) fn access(&self) -> Access {
        self.attachment.access
    }

    /// Whether a writer has come, and all have gone.
    pub(super) fn is_hung_up(&self) -> bool {
        self.attachment.has_met(Role::Writer) && !self.pipe().has(Role::Writer)
    }

    /// Does what follows every call that may have moved data, and passes its `result` on.
    #[inline(always)]
    pub(super) fn finish(
        &self,
        file: &LocalFile,
        role: Role,
        result: Result<usize>,
    ) -> Result<usize> {
        if matches!(result, Ok(1..)) {
            let is_new_tick = self.last_used[role as usize].get() != time::jiffies();
            // Within a tick, a file may be given a finer time, which a FIFO's must not be behind.
            let is_fifo_write = role == Role::Writer && self.attachment.kind == Kind::Fifo;
            if is_new_tick || is_fifo_write || params::timestamps() == Timestamps::Precise {
                self.touch(file, role);
            }
        }
        result
    }

    /// The same for a splice, which on Linux leaves the times in a FIFO's file system alone.
    pub(super) fn finish_splice(
        &self,
        file: &LocalFile,
        role: Role,
        result: Result<usize>,
    ) -> Result<usize> {
        match (&self.claim, result) {
            (None, _) => return self.finish(file, role, result),
            (_, Ok(1..)) => self.pipe().touch(time::jiffies()),
            _ => {}
        }
        result
    }

    #[inline(never)]
    fn touch(&self, file: &LocalFile, role: Role) {
        let (last_used, jiffies) = (&self.last_used[role as usize], time::jiffies());
        if last_used.get() != jiffies {
            last_used.set(jiffies);
            self.pipe().touch(jiffies);
        }

        let now = match params::timestamps() {
            Timestamps::Tick => time::coarse(),
            Timestamps::Precise => time::precise(),
            Timestamps::Off => return,
        };
        match role {
            Role::Reader if self.claim.is_some() => file.update_accessed(),
            Role::Writer if self.claim.is_some() => file.update_modified(),
            Role::Reader if file.flags() & flags::O_NOATIME != 0 => {}
            Role::Reader => file.set_accessed(now),
            Role::Writer => file.set_modified(now),
        }
    }
}
