// SPDX-License-Identifier: GPL-2.0

//! Making pipes, on each way in.

mod ends;

use std::{
    os::{
        fd::{AsFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::atomic::{AtomicUsize, Ordering},
};

use nix::{fcntl::OFlag, sys::stat::Mode, unistd::mkfifo};

pub use self::ends::{End, Reader, Writer, ioctl, open};
use crate::{counters::counters, sizes::CAPACITY, system, task::wait_until};

pub const CONTROL: &str = "/dev/bsdpipe-control";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Device,
    Pair,
    Fifo,
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Device, Self::Pair, Self::Fifo];

    /// A new pipe with blocking ends. There is one device to be had at a time.
    pub fn open(self) -> (Reader, Writer) {
        static FIFOS: AtomicUsize = AtomicUsize::new(0);
        match self {
            Self::Device => open_ends("/dev/bsdpipe0"),
            Self::Pair => pair(),
            Self::Fifo => {
                let number = FIFOS.fetch_add(1, Ordering::Relaxed);
                let path = format!("{}/{}-{number}", system::fifo_folder(), std::process::id());
                make_fifo(&path).unwrap();
                open_ends(&path)
            }
        }
        .unwrap()
    }
}

fn ends((reader, writer): (OwnedFd, OwnedFd)) -> (Reader, Writer) {
    (Reader::new(reader), Writer::new(writer))
}

pub fn make_fifo(path: &str) -> nix::Result<()> {
    mkfifo(path, Mode::S_IRWXU)
}

/// Both ends of a FIFO or a device.
pub fn open_ends(path: &str) -> nix::Result<(Reader, Writer)> {
    let reader = open(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
    let writer = open(path, OFlag::O_WRONLY)?;
    reader.set_flags(OFlag::empty());
    Ok(ends((reader, writer)))
}

/// Runs `f` with this thread marked by these `BSDPIPE_PER_*` flags.
pub fn marked<T>(marks: u32, f: impl FnOnce() -> T) -> T {
    // SAFETY: The call takes no pointer.
    let set = |flags: u32| unsafe { libc::personality(flags.into()) } as u32;
    let old = set(marks);
    let result = f();
    set(old);
    result
}

/// Whatever `pipe` gives.
pub fn system_pipe() -> (Reader, Writer) {
    ends(nix::unistd::pipe().unwrap())
}

/// Linux's own, to compare with.
pub fn linux_pipe() -> (Reader, Writer) {
    let ends = marked(abi::BSDPIPE_PER_LINUX, system_pipe);
    assert_eq!(ends.0.size(), Err(nix::errno::Errno::ENOTTY), "a bsdpipe");
    ends
}

pub fn pair() -> nix::Result<(Reader, Writer)> {
    pair_from(open(CONTROL, OFlag::O_RDONLY)?)
}

pub fn pair_from(control: impl AsFd) -> nix::Result<(Reader, Writer)> {
    pair_with(control, 0).map(ends)
}

pub fn bulk_pair() -> (OwnedFd, OwnedFd) {
    pair_with(open(CONTROL, OFlag::O_RDONLY).unwrap(), abi::BSDPIPE_BULK).unwrap()
}

fn pair_with(control: impl AsFd, flags: u32) -> nix::Result<(OwnedFd, OwnedFd)> {
    let mut fds = [-1; 2];
    let arguments = abi::bsdpipe_pair {
        fds: fds.as_mut_ptr() as u64,
        flags: flags | OFlag::O_CLOEXEC.bits() as u32,
        ..Default::default()
    };
    // SAFETY: The call writes only to `fds`.
    unsafe { ioctl(control, abi::BSDPIPE_PAIR, &raw const arguments as usize) }?;
    // SAFETY: The call has just opened both, and nothing else owns them.
    Ok(fds.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).into())
}

/// Each kind of destination for a pipe's pages, and whether they go there by `splice` or else by `tee`.
pub fn destinations() -> [(impl Fn() -> (Reader, Writer), bool); 5] {
    let sockets: fn() -> _ = || {
        let (reader, writer) = UnixStream::pair().unwrap();
        ends((reader.into(), writer.into()))
    };
    [
        (sockets, true),
        (linux_pipe, true),
        (linux_pipe, false),
        (|| Way::Pair.open(), true),
        (|| Way::Pair.open(), false),
    ]
}

/// Fills and empties a pipe of the default size until it keeps a page for each slot, as a stream does.
#[track_caller]
pub fn stream_until_the_ring_is_whole(reader: &mut Reader, writer: &mut Writer) {
    wait_until("the ring has a page for each slot", || {
        for _ in 0..8 {
            writer.put_whole(CAPACITY);
            reader.get_exactly(CAPACITY);
        }
        let size = counters(&*reader).ring_size;
        assert!(size <= CAPACITY, "the ring has {size} bytes");
        size == CAPACITY
    });
}
