// SPDX-License-Identifier: GPL-2.0

//! An open file on a modelled pipe: what `src/vfs/` is to the module.

use crate::{
    backend::{prelude::Error, IovIterDest, IovIterSource, Sleep},
    pipe::{self, Mode, Origin, Pipe, Role},
};
use bsdpipe::Counters;
use bsdpipe_harness::{Channel, Peer};
use pinned_init::InPlaceInit;
use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    pin::Pin,
    sync::Arc,
};

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::EAGAIN => ErrorKind::WouldBlock.into(),
            Error::EPIPE => ErrorKind::BrokenPipe.into(),
            other => Self::other(format!("{other:?}")),
        }
    }
}

struct OpenFile {
    pipe: Pin<Arc<Pipe>>,
    role: Role,
    /// Each call is made on this too, to pay for the entry, the VFS and the security modules.
    null: File,
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.pipe.detach(self.role);
        self.pipe.hang_up();
    }
}

#[derive(Clone)]
pub(crate) struct End {
    file: Arc<OpenFile>,
    pub(crate) is_blocking: bool,
}

impl End {
    pub(crate) fn pair(is_bulk: bool) -> io::Result<Channel<Self>> {
        let pipe = Arc::try_pin_init(Pipe::new(0, Origin::Explicit, is_bulk))?;
        let open = |role| -> io::Result<Self> {
            let null = File::options().read(true).write(true).open("/dev/null")?;
            let pipe = pipe.clone();
            pipe.attach(role);
            Ok(Self {
                file: Arc::new(OpenFile { pipe, role, null }),
                is_blocking: true,
            })
        };
        Ok(Channel {
            reader: open(Role::Reader)?,
            writer: open(Role::Writer)?,
        })
    }

    pub(crate) fn pipe(&self) -> &Pipe {
        &self.file.pipe
    }

    /// Waits as `poll` does, which never spins. It may return early.
    pub(crate) fn poll(&self, edges: bool) -> io::Result<()> {
        let (pipe, role) = (self.pipe(), self.file.role);
        if edges {
            pipe.set_poll_usage();
        }
        let is_ready = || match role {
            Role::Reader => pipe.is_readable() || !pipe.has(Role::Writer),
            Role::Writer => pipe.is_writable() || !pipe.has(Role::Reader),
        };
        Ok(pipe
            .wait_queue(role)
            .sleep(Sleep::Interruptible, is_ready)?)
    }
}

impl Read for End {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        _ = (&self.file.null).read(buffer)?;
        let dest = &mut IovIterDest::writing(buffer);
        Ok(pipe::read(self.pipe(), dest, self.is_blocking)?)
    }
}

impl Write for End {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        _ = (&self.file.null).write(buffer)?;
        let mode = Mode {
            wait: self.is_blocking,
            packets: false,
        };
        Ok(pipe::write(self.pipe(), &mut IovIterSource::reading(buffer), mode).result()?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl bsdpipe_harness::End for End {
    fn open(peer: Peer, _number: usize) -> anyhow::Result<Channel<Self>> {
        let channel = Self::pair(peer == Peer::BsdBulk)?;
        peer.prove_bulk(&channel.reader.counters()?)?;
        Ok(channel)
    }

    fn duplicate(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn counters(&self) -> io::Result<Counters> {
        let mut all = Counters::default();
        pipe::status(self.pipe(), |name, value| {
            let counter = match name {
                "ring_bytes" => &mut all.ring_bytes,
                "direct_bytes" => &mut all.direct_bytes,
                "recalls" => &mut all.recalls,
                "bulk" => &mut all.bulk,
                "spins" => &mut all.spins,
                "sleeps" => &mut all.sleeps,
                _ => return,
            };
            *counter = value as u64;
        });
        Ok(all)
    }

    fn polled(mut self) -> io::Result<impl Read> {
        self.is_blocking = false;
        Ok(Polled(self))
    }
}

struct Polled(End);

impl Read for Polled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.0.poll(true)?,
                outcome => return outcome,
            }
        }
    }
}
