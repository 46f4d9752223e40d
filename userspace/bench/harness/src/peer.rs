// SPDX-License-Identifier: GPL-2.0

//! The byte streams that are measured.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use bsdpipe::{Counters, Mark, PipeOptions};
use rustix::fs::{CWD, Mode, OFlags, fcntl_setfl, mkfifoat, openat};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use rustix::pipe::{PipeFlags, fcntl_setpipe_size, pipe_with};

/// The size of [`Peer::LargePipe`].
pub(crate) const LARGE_PIPE_SIZE: usize = 1 << 20;

/// A way to move bytes from one process to another.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Peer {
    /// An anonymous bsdpipe.
    BsdPair,
    /// An anonymous bulk pipe.
    BsdBulk,
    /// A named FIFO on a bsdpipe file system.
    BsdFifo,
    /// `/dev/bsdpipe0` and its siblings.
    BsdDevice,
    /// Linux's default pipe.
    Pipe,
    /// Linux's pipe, enlarged to 1 MiB.
    LargePipe,
    /// Linux's named FIFO.
    Fifo,
    /// A pair of Unix stream sockets.
    Socket,
    /// Linux's default pipe, written with `vmsplice`.
    Vmsplice,
    /// Writes to `/dev/null` and reads from `/dev/zero`: the calls alone.
    NullZero,
    /// No channel: for each write, one process makes a system call and one copy.
    CallAndCopy,
}

/// The two ends of an open [`Peer`].
pub struct Channel<E = File> {
    /// The end to read from.
    pub reader: E,
    /// The end to write to.
    pub writer: E,
}

impl Peer {
    /// Its name in options and results files.
    pub const fn name(self) -> &'static str {
        match self {
            Self::BsdPair => "bsdpipe",
            Self::BsdBulk => "bsdpipe-bulk",
            Self::BsdFifo => "bsdpipe-fifo",
            Self::BsdDevice => "bsdpipe-device",
            Self::Pipe => "pipe",
            Self::LargePipe => "pipe-1m",
            Self::Fifo => "fifo",
            Self::Socket => "socket",
            Self::Vmsplice => "vmsplice",
            Self::NullZero => "null-zero",
            Self::CallAndCopy => "call-and-copy",
        }
    }

    /// Whether this is one of the ways into bsdpipe.
    pub fn is_bsdpipe(self) -> bool {
        matches!(
            self,
            Self::BsdPair | Self::BsdBulk | Self::BsdFifo | Self::BsdDevice
        )
    }

    /// Fails, with the cause and what to do, if this process cannot use the peer.
    pub fn check(self) -> Result<()> {
        self.prove(&self.open(0)?)
    }

    /// Fails unless the channel has counters if it should be a bsdpipe, and has none if not.
    pub(crate) fn prove(self, channel: &Channel) -> Result<()> {
        let has_counters = match Counters::of(&channel.reader) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => false,
            outcome => outcome.map(|_| true).context("cannot read fdinfo")?,
        };
        match (self.is_bsdpipe(), has_counters) {
            (true, false) => bail!("the peer {} has no counters", self.name()),
            (false, true) => bail!(
                "the peer {} got a bsdpipe; allow personality(2), or turn takeover off",
                self.name()
            ),
            _ => Ok(()),
        }
    }

    /// Fails if this peer is a bulk pipe, and the pipe that has these `counters` is not.
    pub fn prove_bulk(self, counters: &Counters) -> Result<()> {
        ensure!(
            self != Self::BsdBulk || counters.bulk != 0,
            "the pipe is not a bulk pipe; is this user past half of max_user_size?"
        );
        Ok(())
    }

    /// Opens a channel. `number` tells apart those that are open at once.
    pub(crate) fn open(self, number: usize) -> Result<Channel> {
        match self {
            Self::BsdPair => Ok(Channel::new(bsdpipe::pipe()?)),
            Self::BsdBulk => Ok(Channel::new(PipeOptions::new().bulk(true).create()?)),
            Self::BsdFifo => Channel::fifo_in(mount_bsdpipe()?),
            Self::BsdDevice => Channel::device(number),
            Self::Pipe | Self::Vmsplice => {
                on_linux(|| Ok(Channel::new(pipe_with(PipeFlags::CLOEXEC)?)))
            }
            Self::LargePipe => {
                let channel = Self::Pipe.open(number)?;
                fcntl_setpipe_size(&channel.writer, LARGE_PIPE_SIZE)
                    .context("cannot enlarge Linux's pipe to 1 MiB; raise fs.pipe-max-size")?;
                Ok(channel)
            }
            Self::Fifo => {
                let folder = tempfile::tempdir().context("cannot make a FIFO; set TMPDIR")?;
                on_linux(|| Channel::fifo_in(File::open(folder.path())?))
            }
            Self::Socket => Ok(Channel::new(UnixStream::pair()?)),
            Self::NullZero | Self::CallAndCopy => Ok(Channel {
                reader: File::open("/dev/zero")?,
                writer: File::options().write(true).open("/dev/null")?,
            }),
        }
    }
}

impl Channel {
    fn new((reader, writer): (impl Into<OwnedFd>, impl Into<OwnedFd>)) -> Self {
        Self {
            reader: reader.into().into(),
            writer: writer.into().into(),
        }
    }

    fn fifo_in(folder: impl AsFd) -> Result<Self> {
        mkfifoat(&folder, "fifo", Mode::RUSR | Mode::WUSR).context("cannot make a FIFO")?;
        Self::named(&folder, "fifo").context("cannot open a FIFO")
    }

    fn device(number: usize) -> Result<Self> {
        let path = format!("/dev/bsdpipe{number}");
        let channel = Self::named(CWD, &path)
            .with_context(|| format!("cannot open {path}, which is root's by default"))?;
        let seen = Counters::of(&channel.reader)?;
        let is_idle = (seen.readers, seen.writers, seen.queued) == (1, 1, 0);
        ensure!(is_idle, "{path} is in use; close it first");
        Ok(channel)
    }

    fn named(folder: impl AsFd, path: &str) -> rustix::io::Result<Self> {
        let open = |flags| openat(&folder, path, flags | OFlags::CLOEXEC, Mode::empty());
        let reader = open(OFlags::RDONLY | OFlags::NONBLOCK)?;
        let writer = open(OFlags::WRONLY)?;
        fcntl_setfl(&reader, OFlags::empty())?;
        Ok(Self::new((reader, writer)))
    }
}

/// Keeps takeover out of `open`. A sandbox may deny the mark, and [`Peer::prove`] says if that mattered.
fn on_linux(open: impl FnOnce() -> Result<Channel>) -> Result<Channel> {
    let before = Mark::Linux.set();
    let channel = open();
    if let Ok(before) = before {
        before.set()?;
    }
    channel
}

/// The mount is attached nowhere, so it goes away with the last descriptor that uses it.
fn mount_bsdpipe() -> Result<OwnedFd> {
    let mount = fsopen("bsdpipe", FsOpenFlags::FSOPEN_CLOEXEC).and_then(|context| {
        fsconfig_create(&context)?;
        let flags = FsMountFlags::FSMOUNT_CLOEXEC;
        fsmount(&context, flags, MountAttrFlags::empty())
    });
    mount.context("cannot mount a bsdpipe file system for named FIFOs, which takes root")
}
