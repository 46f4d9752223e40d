// SPDX-License-Identifier: GPL-2.0

//! `splice`, `tee`, `vmsplice` and `sendfile`.
//!
//! Unlike a write, each of these waits only until it can move something, and then moves what it
//! can. None waits for one pipe with another locked.

use crate::{
    end::End,
    pipe::{
        Mode,
        Patience::{self, NonBlocking},
        Role, Take,
    },
    sys::{self, task, FileExt, LinuxPipe, LockedLinuxPipe, OtherFile, Source},
};
use kernel::{fs::LocalFile, prelude::*};

/// An open bsdpipe.
#[derive(Clone, Copy)]
pub(crate) struct Ours<'a> {
    pub(crate) end: &'a End,
    pub(crate) file: &'a LocalFile,
}

/// The source of a transfer, or its destination.
pub(crate) enum Side<'a> {
    Ours(Ours<'a>),
    Linux(&'a LinuxPipe, &'a LocalFile),
    Other(&'a LocalFile),
}

impl<'a> Side<'a> {
    pub(crate) fn of(file: &'a LocalFile) -> Self {
        match (sys::end_of(file), LinuxPipe::of(file)) {
            (Some(end), _) => Self::Ours(Ours { end, file }),
            (_, Some(pipe)) => Self::Linux(pipe, file),
            _ => Self::Other(file),
        }
    }

    fn file(&self) -> &'a LocalFile {
        match *self {
            Self::Ours(Ours { file, .. }) | Self::Linux(_, file) | Self::Other(file) => file,
        }
    }

    /// Whether this side lets a transfer wait for the pipes. Only a pipe has a say in that.
    fn allows_wait(&self) -> bool {
        matches!(self, Self::Other(_)) || self.file().is_blocking()
    }
}

/// What the ioctls for `splice` and `tee` do. An `offset` is that of the side that is no pipe.
pub(crate) fn between(
    from: Side<'_>,
    to: Side<'_>,
    offset: Option<&mut i64>,
    len: usize,
    take: Take,
    wait: bool,
) -> Result<usize> {
    if !from.file().is_readable() || !to.file().is_writable() {
        return Err(EBADF);
    }
    let wait = wait && from.allows_wait() && to.allows_wait();
    match (from, to, take) {
        (Side::Ours(from), Side::Ours(to), _) => from.move_to(to, len, take, wait),
        (Side::Linux(from, _), Side::Ours(to), Take::Peek) => to.fill_from(from, len, take, wait),
        (Side::Ours(from), Side::Linux(to, _), Take::Peek) => {
            let mut to = to.lock();
            from.drain_to(&mut to, len, take, wait)
                .inspect(|_| to.wake_readers())
        }
        (Side::Other(from), Side::Ours(to), Take::Remove) => {
            to.read_file(OtherFile::source(from, offset, len)?, len, wait)
        }
        (Side::Ours(from), Side::Other(to), Take::Remove) => {
            from.write_file(OtherFile::destination(to, offset, len)?, len, wait)
        }
        _ => Err(EINVAL),
    }
}

/// What the ioctl for `vmsplice` does, with the `count` vectors at `address`.
pub(crate) fn with_memory(
    end: &End,
    file: &LocalFile,
    address: u64,
    count: u64,
    wait: bool,
) -> Result<usize> {
    let (ours, pipe) = (Ours { end, file }, end.pipe());
    if !file.is_writable() {
        let read = sys::Dest::import(address, count, |dest| {
            ours.when_readable(dest.len(), wait, || {
                pipe.consume(dest.len(), Take::Remove, NonBlocking, |data| {
                    match data.drain(dest) {
                        0 => Err(EFAULT),
                        copied => Ok(copied),
                    }
                })
            })
        });
        return read?;
    }
    Source::import(address, count, |source| {
        if source.is_empty() {
            return Ok(0);
        }
        ours.when_writable(wait, || ours.write_what_fits(source, NonBlocking, wait))
    })?
}

impl Ours<'_> {
    /// Tries `attempt` each time there is data, until it gives a count or the stream ends.
    fn when_readable(
        self,
        len: usize,
        wait: bool,
        mut attempt: impl FnMut() -> Result<Option<usize>>,
    ) -> Result<usize> {
        while len != 0 && self.end.pipe().wait_for_data(wait)? {
            if let Some(result) = attempt().transpose() {
                return self.end.finish(self.file, Role::Reader, result);
            }
        }
        Ok(0)
    }

    /// Tries `attempt` each time there is room, until it gives a count.
    fn when_writable(
        self,
        wait: bool,
        mut attempt: impl FnMut() -> Result<Option<usize>>,
    ) -> Result<usize> {
        loop {
            let attempted = self.end.pipe().wait_for_room(wait).and_then(|()| attempt());
            if let Some(result) = attempted.transpose() {
                return self.finish_write(result);
            }
        }
    }

    fn finish_write(self, result: Result<usize>) -> Result<usize> {
        if result == Err(EPIPE) {
            task::send_sigpipe();
        }
        self.end.finish(self.file, Role::Writer, result)
    }

    /// Gives `None` if the pipe is full.
    fn write_what_fits(
        self,
        source: &mut Source<'_>,
        patience: Patience,
        lend: bool,
    ) -> Result<Option<usize>> {
        let mode = Mode {
            patience,
            lend,
            packets: false,
        };
        match self.end.pipe().write(source, mode).result() {
            Err(error) if error == EAGAIN => Ok(None),
            result => result.map(Some),
        }
    }

    fn move_to(self, to: Self, len: usize, take: Take, wait: bool) -> Result<usize> {
        let (source, destination) = (self.end.pipe(), to.end.pipe());
        if core::ptr::eq(source, destination) {
            return Err(EINVAL);
        }
        self.when_readable(len, wait, || {
            let moved = to.when_writable(wait, || {
                destination.produce(len, |free| {
                    let copy = |data: &mut Source<'_>| Ok(free.fill(data));
                    Ok(source
                        .consume(free.len(), take, NonBlocking, |data| data.as_source(copy))?
                        .unwrap_or(0))
                })
            })?;
            // Nothing moves if another reader was quicker.
            Ok(Some(moved).filter(|&moved| moved != 0))
        })
    }

    /// Moves or copies bytes from a Linux pipe, which may be the private one behind `sendfile`.
    pub(crate) fn fill_from(
        self,
        from: &LinuxPipe,
        len: usize,
        take: Take,
        wait: bool,
    ) -> Result<usize> {
        loop {
            let mut from = from.lock();
            // `sendfile` calls again and again, but into a pipe it ends where it would have to wait.
            let is_sequel = from.is_amid_sendfile();
            if is_sequel && (task::signal_pending() || !self.end.pipe().has(Role::Reader)) {
                return Err(EAGAIN);
            }
            if !from.wait_for_data(wait)? {
                return Ok(0);
            }
            // A wait for a lock or a loan would hold up the other pipe's users, unless it has none.
            let (patience, lend) = match from.is_private() {
                true => (NonBlocking, wait),
                false => (Patience::None, false),
            };
            let written =
                from.as_source(len, |source| self.write_what_fits(source, patience, lend))?;
            if written == Err(EBUSY) {
                from.unlocked(|| self.end.pipe().wait_for_locks())?;
                continue;
            }
            if let Some(result) = written.transpose() {
                if let (Ok(len), Take::Remove) = (result, take) {
                    from.consume(len);
                }
                return self.finish_write(result);
            }
            drop(from);
            if let Err(error) = self.end.pipe().wait_for_room(wait && !is_sequel) {
                return self.finish_write(Err(error));
            }
        }
    }

    /// Moves or copies bytes to a Linux pipe.
    pub(crate) fn drain_to(
        self,
        to: &mut LockedLinuxPipe<'_>,
        len: usize,
        take: Take,
        wait: bool,
    ) -> Result<usize> {
        let pipe = self.end.pipe();
        loop {
            to.wait_for_room(wait)?;
            let moved = pipe.consume(len, take, Patience::None, |data| {
                data.as_source(|data| to.append(data))
            });
            if moved == Err(EBUSY) {
                to.unlocked(|| pipe.wait_for_locks())?;
                continue;
            }
            if let Some(result) = moved.transpose() {
                return self.end.finish(self.file, Role::Reader, result);
            }
            if !to.unlocked(|| pipe.wait_for_data(wait))? {
                return Ok(0);
            }
        }
    }

    fn read_file(self, mut from: OtherFile<'_>, len: usize, wait: bool) -> Result<usize> {
        let pipe = self.end.pipe();
        if wait && from.can_send_to(self.file) {
            // This comes back through `fill_from`, with pages that can be lent.
            if let Err(error) = pipe.wait_for_room(true) {
                return self.finish_write(Err(error));
            }
            return from.send_to(self.file, len);
        }
        self.when_writable(wait, || {
            pipe.produce(len, |free| free.as_dest(|dest| from.read(dest, wait)))
        })
    }

    fn write_file(self, mut to: OtherFile<'_>, len: usize, wait: bool) -> Result<usize> {
        let pipe = self.end.pipe();
        self.when_readable(len, wait, || {
            let mut writing = to.start_writing();
            pipe.consume(len, Take::Remove, NonBlocking, |data| {
                data.as_source(|data| writing.write(data))
            })
        })
    }
}
