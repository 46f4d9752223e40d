// SPDX-License-Identifier: GPL-2.0

//! An open file on a pipe: its flags, signals, times and poll events.

use crate::{
    node::{Access, Attachment, Node},
    pipe::{Mode, Patience, Pipe, Role},
    sys::{
        clock, events,
        params::{self, Timestamps},
        task, Call, Dest, FileExt, Hint, Poller, SigioRequest, Source,
    },
};
use kernel::{
    fs::{file::flags, LocalFile},
    prelude::*,
    seq_file::SeqFile,
    seq_print,
    sync::Arc,
};

/// What an open file holds.
pub(crate) struct End {
    attachment: Attachment,
    /// The tick in which it last moved data in each role.
    last_used: [Hint; 2],
}

impl End {
    pub(crate) fn new(attachment: Attachment) -> Result<KBox<Self>> {
        let never = || Hint::new(clock::tick().wrapping_sub(1));
        let end = Self {
            attachment,
            last_used: [never(), never()],
        };
        Ok(KBox::new(end, GFP_KERNEL_ACCOUNT)?)
    }

    pub(crate) fn open(node: Arc<Node>, file: &LocalFile) -> Result<KBox<Self>> {
        let access = match (file.is_readable(), file.is_writable()) {
            (true, false) => Access::Read,
            (false, true) => Access::Write,
            (true, true) => Access::Both,
            (false, false) => return Err(EINVAL),
        };
        let attachment = node.open(access, file.is_blocking())?;
        // Packets are chosen by `pipe2` or `F_SETFL` alone.
        if file.flags() & flags::O_DIRECT != 0 {
            return Err(EINVAL);
        }
        Self::new(attachment)
    }

    pub(crate) fn pipe(&self) -> &Pipe {
        &self.attachment.pipe
    }

    pub(crate) fn read(&self, call: Call<'_>, dest: &mut Dest<'_>) -> Result<usize> {
        let result = self.pipe().read(dest, call.may_block());
        self.finish(call.file, Role::Reader, result)
    }

    pub(crate) fn write(&self, call: Call<'_>, source: &mut Source<'_>) -> Result<usize> {
        let (may_block, packets) = (call.may_block(), call.file.flags() & flags::O_DIRECT != 0);
        let mode = Mode {
            patience: match may_block {
                true => Patience::Blocking,
                false => Patience::NonBlocking,
            },
            lend: may_block && !packets,
            packets,
        };
        let written = self.pipe().write(source, mode);
        if written.stopped == Err(EPIPE) && call.may_signal() {
            task::send_sigpipe();
        }
        self.finish(call.file, Role::Writer, written.result())
    }

    /// Does what follows every call that may have moved data, and passes its `result` on.
    #[inline(always)]
    pub(crate) fn finish(
        &self,
        file: &LocalFile,
        role: Role,
        result: Result<usize>,
    ) -> Result<usize> {
        if matches!(result, Ok(1..)) {
            let is_new_tick = self.last_used[role as usize].get() != clock::tick();
            if is_new_tick || params::timestamps() == Timestamps::Precise {
                self.mark_used(file, role);
            }
        } else if role == Role::Writer {
            // Even a write that failed may have left a ring to give back.
            self.attachment.pipe.tend_later();
        }
        result
    }

    #[cold]
    fn mark_used(&self, file: &LocalFile, role: Role) {
        let tick = clock::tick();
        self.last_used[role as usize].set(tick);
        self.pipe().mark_used(tick);
        self.attachment.pipe.tend_later();

        let now = match params::timestamps() {
            Timestamps::Tick => clock::time_of_tick(),
            Timestamps::Precise => clock::time_now(),
            Timestamps::Off => return,
        };
        match role {
            Role::Reader if file.flags() & flags::O_NOATIME != 0 => {}
            Role::Reader => file.set_accessed(now),
            Role::Writer => file.set_modified(now),
        }
    }

    pub(crate) fn poll(&self, poller: &Poller<'_>) -> u32 {
        let pipe = self.pipe();
        let when = |condition, events| if condition { events } else { 0 };
        let mut ready = 0;
        for &role in self.attachment.access.roles() {
            poller.watch(pipe.queue(role));
            ready |= match role {
                Role::Reader => {
                    // In this order, a hang-up is never shown without the data that came before it.
                    let hung_up = self.attachment.has_met(Role::Writer) && !pipe.has(Role::Writer);
                    when(hung_up, events::HUNG_UP) | when(pipe.has_data(), events::READABLE)
                }
                Role::Writer => {
                    when(!pipe.has(Role::Reader), events::ERROR)
                        | when(pipe.is_writable(), events::WRITABLE)
                }
            };
        }
        ready
    }

    pub(crate) fn set_sigio(&self, request: SigioRequest) -> Result {
        self.attachment.set_sigio(request)
    }

    pub(crate) fn show_fdinfo(&self, out: &SeqFile) {
        self.pipe()
            .status(|name, value| seq_print!(out, "bsdpipe_{}:\t{}\n", name, value));
    }
}
