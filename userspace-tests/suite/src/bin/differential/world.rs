// SPDX-License-Identifier: GPL-2.0

//! One pipe, Linux's or a bsdpipe, and the making of each call on it.

use std::{
    fs::{self, File},
    io::{IoSlice, IoSliceMut, Seek},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileExt,
    },
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::{
        stat::Mode,
        uio::{readv, writev},
    },
    unistd::mkfifo,
};
use suite::{memory::stream_file, pipe::open_ends, prelude::*, splice};

use crate::step::{LONGEST, Means, SLOTS};

pub struct World {
    is_bsdpipe: bool,
    /// Names the pipe, and is neither a reader nor a writer.
    path: OwnedFd,
    pub slots: [Option<OwnedFd>; SLOTS],
    /// The far sides of splices, each empty between steps.
    file: File,
    linux_pipe: (OwnedFd, OwnedFd),
    own_kind: (OwnedFd, OwnedFd),
    /// `LONGEST` usable bytes, and as many that fault.
    cliff: Mapping,
    buffer: Vec<u8>,
}

fn owned((reader, writer): (Reader, Writer)) -> (OwnedFd, OwnedFd) {
    (reader.duplicate().into(), writer.duplicate().into())
}

fn set_size(end: impl AsFd, size: usize) -> nix::Result<usize> {
    match fcntl(&end, FcntlArg::F_SETPIPE_SZ(size as i32)) {
        Err(Errno::EBADF) => end.resize(size),
        result => result.map(|size| size as usize),
    }
}

/// Reads from a non-blocking end until it is empty.
fn take_all(end: impl AsFd, buffer: &mut [u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Ok(count @ 1..) = read(&end, buffer) {
        bytes.extend_from_slice(&buffer[..count]);
    }
    bytes
}

impl World {
    pub fn of_bsdpipe(way: Way) -> Self {
        let ends = way.open();
        counters(&ends.0);
        Self::new(true, owned(ends), owned(Way::Pair.open()))
    }

    pub fn of_linux(way: Way) -> Self {
        let ends = if way == Way::Pair {
            nix::unistd::pipe().unwrap()
        } else {
            let path = format!("/tmp/differential-{}", std::process::id());
            mkfifo(path.as_str(), Mode::S_IRWXU).unwrap();
            let ends = owned(open_ends(&path).unwrap());
            fs::remove_file(path).unwrap();
            ends
        };
        Self::new(false, ends, nix::unistd::pipe().unwrap())
    }

    fn new(
        is_bsdpipe: bool,
        (reader, writer): (OwnedFd, OwnedFd),
        own_kind: (OwnedFd, OwnedFd),
    ) -> Self {
        let linux_pipe = nix::unistd::pipe().unwrap();
        for (reader, writer) in [&linux_pipe, &own_kind] {
            set_size(reader, 2 * LONGEST).unwrap();
            reader.set_flags(OFlag::O_NONBLOCK);
            writer.set_flags(OFlag::O_NONBLOCK);
        }
        let cliff = Mapping::anonymous(2 * LONGEST);
        cliff.protect(LONGEST..2 * LONGEST, libc::PROT_NONE);
        Self {
            is_bsdpipe,
            path: reader.reopen(OFlag::O_PATH).unwrap(),
            slots: [Some(reader), Some(writer), None, None],
            file: stream_file(0),
            linux_pipe,
            own_kind,
            cliff,
            buffer: vec![0; LONGEST],
        }
    }

    pub fn end(&self, slot: usize) -> &OwnedFd {
        self.slots[slot].as_ref().unwrap()
    }

    pub fn open(&self, access: OFlag) -> nix::Result<OwnedFd> {
        self.path.reopen(access | OFlag::O_NONBLOCK)
    }

    pub fn resize(&self, slot: usize, size: usize) -> nix::Result<usize> {
        set_size(self.end(slot), size)
    }

    /// For a bsdpipe, whose ring may have grown.
    pub fn has_room(&self, slot: usize, length: usize) -> bool {
        let seen = counters(self.end(slot));
        seen.queued + length <= seen.capacity.max(seen.ring_size)
    }

    pub fn drain(&mut self) -> Vec<u8> {
        take_all(self.open(OFlag::O_RDONLY).unwrap(), &mut self.buffer)
    }

    /// Linux's pipe is the measure of what need not wait, so it never does. Not all of its ends take `RWF_NOWAIT`.
    fn prepare(&self, slot: usize, by: Means, extra: OFlag) -> Means {
        let blocking = self.is_bsdpipe && matches!(by, Means::Blocking | Means::Nowait);
        self.end(slot).set_flags(if blocking {
            extra
        } else {
            extra | OFlag::O_NONBLOCK
        });
        if by == Means::Nowait && !blocking {
            Means::Nonblocking
        } else {
            by
        }
    }

    fn far_pipe(&self, by: Means) -> &(OwnedFd, OwnedFd) {
        if by == Means::SpliceLinuxPipe {
            &self.linux_pipe
        } else {
            &self.own_kind
        }
    }

    pub fn put(
        &mut self,
        slot: usize,
        bytes: &'static [u8],
        by: Means,
        packet: bool,
    ) -> nix::Result<usize> {
        let by = self.prepare(
            slot,
            by,
            if packet {
                OFlag::O_DIRECT
            } else {
                OFlag::empty()
            },
        );
        let end = self.end(slot);
        match by {
            Means::Nonblocking | Means::Blocking => write(end, bytes),
            Means::Nowait => end.write_nowait(bytes),
            Means::Vector(cut) => writev(
                end,
                &[IoSlice::new(&bytes[..cut]), IoSlice::new(&bytes[cut..])],
            ),
            Means::Faulting(usable) => {
                self.cliff.store(LONGEST - usable, &bytes[..usable]);
                self.cliff
                    .write_to(end, LONGEST - usable..LONGEST - usable + bytes.len())
            }
            Means::Vmsplice => splice::vmsplice_from(bytes, end),
            Means::SpliceFile => {
                // A new file, as Linux's pipe goes on referring to its pages.
                let mut file = stream_file(0);
                file.write_all_at(bytes, 0).unwrap();
                let result = splice::splice(&file, end, bytes.len());
                assert_eq!(file.stream_position().unwrap(), result.unwrap_or(0) as u64);
                result
            }
            Means::SpliceLinuxPipe | Means::SpliceOwnKind | Means::Tee => {
                let (from, feed) = self.far_pipe(by);
                assert_eq!(write(feed, bytes), Ok(bytes.len()));
                let call = if by == Means::Tee {
                    splice::tee
                } else {
                    splice::splice
                };
                let result = call(from, end, bytes.len());
                let taken = if by == Means::Tee {
                    0
                } else {
                    result.unwrap_or(0)
                };
                assert!(
                    take_all(from.duplicate(), &mut self.buffer) == bytes[taken..],
                    "the source is wrong"
                );
                result
            }
        }
    }

    pub fn get(&mut self, slot: usize, length: usize, by: Means) -> nix::Result<Vec<u8>> {
        let by = self.prepare(slot, by, OFlag::empty());
        let (from, to) = self.far_pipe(by);
        let (from, to) = (from.duplicate(), to.duplicate());
        let (end, buffer) = (
            self.slots[slot].as_ref().unwrap(),
            &mut self.buffer[..length],
        );
        let count = match by {
            Means::Nonblocking | Means::Blocking => read(end, buffer)?,
            Means::Nowait => end.read_nowait(buffer)?,
            Means::Vector(cut) => {
                let (head, tail) = buffer.split_at_mut(cut);
                readv(end, &mut [IoSliceMut::new(head), IoSliceMut::new(tail)])?
            }
            Means::Faulting(usable) => {
                let start = LONGEST - usable;
                let count = self.cliff.read_from(end, start..start + length)?;
                assert!(count <= usable, "{count} bytes were read into {usable}");
                return Ok(self.cliff.load(start..start + count));
            }
            Means::Vmsplice => splice::vmsplice_into(buffer, end)?,
            Means::SpliceFile => {
                self.file.rewind().unwrap();
                let count = splice::splice(end, &self.file, length)?;
                self.file.read_exact_at(&mut buffer[..count], 0).unwrap();
                count
            }
            Means::SpliceLinuxPipe | Means::SpliceOwnKind | Means::Tee => {
                let call = if by == Means::Tee {
                    splice::tee
                } else {
                    splice::splice
                };
                let count = call(end, to, length)?;
                let bytes = take_all(from, &mut self.buffer);
                assert_eq!(bytes.len(), count);
                return Ok(bytes);
            }
        };
        Ok(buffer[..count].to_vec())
    }

    /// Returns all that the pipe held, and then the bytes.
    pub fn hand_over(&mut self, bytes: &'static [u8]) -> Vec<u8> {
        let mut all = self.drain();
        let (reader, writer) = (
            self.open(OFlag::O_RDONLY).unwrap(),
            self.open(OFlag::O_WRONLY).unwrap(),
        );
        reader.set_flags(OFlag::empty());
        writer.set_flags(OFlag::empty());
        let (sender, end) = (
            std::thread::spawn(move || write(writer, bytes)),
            all.len() + bytes.len(),
        );
        while all.len() < end {
            let count = read(&reader, &mut self.buffer).unwrap();
            assert_ne!(count, 0, "end of file before the end of the write");
            all.extend_from_slice(&self.buffer[..count]);
        }
        assert_eq!(sender.join().unwrap(), Ok(bytes.len()));
        all
    }
}
