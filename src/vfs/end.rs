// SPDX-License-Identifier: GPL-2.0

//! An open file on a pipe, and its timestamps.

use super::{
    claim::Claim,
    node::{Access, Attachment, Kind, Node},
};
use crate::{
    pipe::{Pipe, Role},
    platform::params::{self, Timestamps},
    sys::{atomic::RelaxedAtomic, file::FileExt, time},
};
use kernel::{
    fs::{file::flags, LocalFile},
    prelude::*,
    sync::Arc,
};

/// What `file->private_data` holds for a bsdpipe.
pub(crate) struct End {
    attachment: Attachment,
    /// The value of `jiffies` when it last moved data in each role.
    last_used: [RelaxedAtomic; 2],
    /// Set if the inode is another file system's.
    claim: Option<Claim>,
}

impl End {
    pub(crate) fn new(attachment: Attachment) -> Self {
        let never = || RelaxedAtomic::new(time::jiffies().wrapping_sub(1));
        Self {
            attachment,
            last_used: [never(), never()],
            claim: None,
        }
    }

    /// Does what `open` does with these `O_*` flags. The first open decides if the pipe `is_bulk`.
    pub(crate) fn open_with_flags(node: Arc<Node>, flags: u32, is_bulk: bool) -> Result<Self> {
        let access = match flags & flags::O_ACCMODE {
            flags::O_RDONLY => Access::Read,
            flags::O_WRONLY => Access::Write,
            flags::O_RDWR => Access::Both,
            _ => return Err(EINVAL),
        };
        let attachment = node.open(access, flags & flags::O_NONBLOCK == 0, is_bulk)?;
        // As on Linux, this fails only after the wait. Packets are chosen by `pipe2` or `F_SETFL`.
        if flags & flags::O_DIRECT != 0 {
            return Err(EINVAL);
        }
        Ok(Self::new(attachment))
    }

    pub(crate) fn with_claim(mut self, claim: Claim) -> Self {
        self.claim = Some(claim);
        self
    }

    pub(crate) fn keep_hooks(&self) {
        self.attachment.keep_hooks();
    }

    pub(crate) fn pipe(&self) -> &Pipe {
        &self.attachment.pipe
    }

    pub(super) fn access(&self) -> Access {
        self.attachment.access
    }

    pub(super) fn in_file<'a>(&'a self, file: &'a LocalFile) -> PipeFile<'a> {
        PipeFile { end: self, file }
    }

    /// Whether a writer has come, and all have gone.
    pub(super) fn is_hung_up(&self) -> bool {
        self.attachment.partner_has_opened(Role::Writer) && !self.pipe().has(Role::Writer)
    }
}

/// An end, with the file that holds it.
#[derive(Clone, Copy)]
pub(crate) struct PipeFile<'a> {
    pub(crate) end: &'a End,
    pub(super) file: &'a LocalFile,
}

impl PipeFile<'_> {
    /// Updates the times if a read or write has moved data, and passes its `result` on.
    #[inline(always)]
    pub(super) fn touch_if_moved(self, role: Role, result: Result<usize>) -> Result<usize> {
        if matches!(result, Ok(1..)) {
            let is_new_tick = self.end.last_used[role as usize].get() != time::jiffies();
            // With multigrain timestamps, another file may have been given a later time within this
            // tick. A FIFO's `st_mtime` must not then be earlier.
            let is_fifo_write = role == Role::Writer && self.end.attachment.kind == Kind::Fifo;
            if is_new_tick || is_fifo_write || params::timestamps() == Timestamps::Precise {
                self.update_times(role);
            }
        }
        result
    }

    /// The same for a splice, which on Linux leaves the times in a FIFO's file system alone.
    pub(super) fn touch_if_spliced(self, role: Role, result: Result<usize>) -> Result<usize> {
        match (&self.end.claim, result) {
            (None, _) => return self.touch_if_moved(role, result),
            (_, Ok(1..)) => self.end.attachment.note_use(role, time::jiffies()),
            _ => {}
        }
        result
    }

    #[inline(never)]
    fn update_times(self, role: Role) {
        let Self { end, file } = self;
        let (last_used, jiffies) = (&end.last_used[role as usize], time::jiffies());
        if last_used.get() != jiffies {
            last_used.set(jiffies);
            end.attachment.note_use(role, jiffies);
        }

        let now = match params::timestamps() {
            Timestamps::Tick => time::coarse(),
            Timestamps::Precise => time::precise(),
            Timestamps::Off => return,
        };
        match role {
            Role::Reader if end.claim.is_some() => file.update_accessed(),
            Role::Writer if end.claim.is_some() => file.update_modified(),
            Role::Reader if file.flags() & flags::O_NOATIME != 0 => {}
            Role::Reader => file.set_accessed(now),
            Role::Writer => file.set_modified(now),
        }
    }
}
