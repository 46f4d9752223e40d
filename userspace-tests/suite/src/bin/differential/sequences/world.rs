// SPDX-License-Identifier: GPL-2.0

//! The three pipes that a sequence runs on, and the making of each call on them.

use std::io::{Read, Seek};

use nix::{
    sys::{
        epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
        sendfile::sendfile,
        signal::SigSet,
    },
    unistd::{Whence, lseek},
};
use suite::{pipe::End as _, prelude::*};

use super::{
    sockets::{Connection, in_a_new_thread},
    step::{Call, End, Outcome, Place, Sink, Socket, Source, Step, Waiting},
};
use crate::{
    buffer::{Buffer, LONGEST, Memory},
    calls::{Class, Descriptor},
    kind::Kind,
};

const ENDS: [End; 8] = {
    use End::*;
    [A0, A1, A2, A3, B0, B1, L0, L1]
};

pub struct World<'a> {
    kind: Kind,
    /// Names A, and is neither a reader nor a writer.
    path: OwnedFd,
    ends: [Option<Descriptor>; ENDS.len()],
    epoll: Epoll,
    /// The stream, in memory and in a file.
    source: &'a Memory,
    file: &'a Descriptor,
    destination: Memory,
}

impl<'a> World<'a> {
    pub fn new(kind: Kind, source: &'a Memory, file: &'a Descriptor) -> Self {
        let way = Way::Pair;
        let [(a0, a1), (b0, b1), (l0, l1)] =
            [kind, Kind { way, ..kind }, Kind::LINUX].map(Kind::open);
        let ([a0, a1, b0, b1, l0, l1], closed) = ([a0, a1, b0, b1, l0, l1].map(Some), || None);
        Self {
            kind,
            path: a0.as_ref().unwrap().reopen(OFlag::O_PATH).unwrap(),
            ends: [a0, a1, closed(), closed(), b0, b1, l0, l1],
            epoll: Epoll::new(EpollCreateFlags::empty()).unwrap(),
            source,
            file,
            destination: Memory::blank(),
        }
    }

    fn end(&self, end: End) -> Option<&Descriptor> {
        self.ends[end as usize].as_ref()
    }

    pub fn open_ends_of(&self, pipe: usize) -> impl Iterator<Item = &Descriptor> {
        let ends = ENDS.into_iter().filter(move |end| end.pipe() == pipe);
        ends.filter_map(|end| self.end(end))
    }

    pub fn has_room(&self, end: End) -> bool {
        self.end(end).unwrap().events().contains(PollFlags::POLLOUT)
    }

    /// Gives `None` if an end that the step needs is closed, or would make `vmsplice` go the other way.
    pub fn take(&mut self, step: Step) -> Option<Outcome> {
        let (rw_flags, flags) = self.prepare(step)?;
        let done = Outcome::of(Ok(0));
        Some(match step.call {
            Call::Write(to, buffer) => {
                Outcome::of(self.end(to)?.write(&self.source.vector(buffer), rw_flags))
            }
            Call::Read(from, buffer) => {
                let vector = self.destination.vector(buffer);
                self.received(buffer, self.end(from)?.read(&vector, rw_flags))
            }
            Call::VmspliceIn(to, buffer) => {
                let to = self.end(to).filter(|to| to.is_writable())?;
                Outcome::of(to.vmsplice(&self.source.vector(buffer), flags))
            }
            Call::VmspliceOut(from, buffer) => {
                let from = self.end(from).filter(|from| !from.is_writable())?;
                self.received(
                    buffer,
                    from.vmsplice(&self.destination.vector(buffer), flags),
                )
            }
            Call::SpliceIn(source, to, length) => {
                self.splice_in(source, self.end(to)?, length, flags)
            }
            Call::Sendfile(place, to, length) => {
                let to = self.end(to)?;
                at(self.file, place, |offset| {
                    sendfile(to, self.file, offset, length)
                })
            }
            Call::SpliceOut(from, sink, length) => {
                self.splice_out(self.end(from)?, sink, length, flags)
            }
            Call::Splice(from, to, length) => {
                Outcome::of(self.end(from)?.splice(self.end(to)?, None, length, flags))
            }
            Call::Tee(from, to, length) => {
                Outcome::of(self.end(from)?.tee(self.end(to)?, length, flags))
            }
            Call::Poll(end) => done.with_detail(format!("{:?}", self.end(end)?.events())),
            Call::Fionread(end) => Outcome::of(Ok(self.end(end)?.queued())),
            Call::GetSize(end) => Outcome::of(self.end(end)?.capacity()),
            Call::SetSize(end, size) => Outcome::of(self.end(end)?.set_capacity(size)),
            Call::Watch(end, is_edge_triggered) => {
                // Every event that a pipe has.
                let events = EpollFlags::EPOLLIN | EpollFlags::EPOLLRDNORM;
                let mut events = events | EpollFlags::EPOLLOUT | EpollFlags::EPOLLWRNORM;
                events.set(EpollFlags::EPOLLET, is_edge_triggered);
                let event = EpollEvent::new(events, end as u64);
                Outcome::of(self.epoll.add(self.end(end)?, event).map(|()| 0))
            }
            Call::Async(end, is_on) => Outcome::of(self.end(end)?.set_async(is_on)),
            Call::EpollWait => self.epoll_wait(),
            Call::Reopen(end, mode) => match self.kind.reopen(&self.path, mode.flags()) {
                Ok(opened) => {
                    self.ends[end as usize] = Some(opened);
                    done
                }
                Err(error) => Outcome::of(Err(error)),
            },
            Call::Close(end) => self.ends[end as usize].take().map(|_| done)?,
            Call::HandOver(buffer) => self.hand_over(buffer),
            Call::ListSlots(from, length) => self.list_slots(self.end(from)?, length),
        })
    }

    /// Sets the flags of the step's ends, and gives its `RWF_*` and `SPLICE_F_*` flags.
    fn prepare(&self, step: Step) -> Option<(i32, u32)> {
        let (from, to) = step.call.flow();
        let waiting = match step.call {
            // It has no flags.
            Call::Sendfile(..) if step.waiting == Waiting::Nowait => Waiting::Nonblocking,
            _ => step.waiting,
        };
        for (end, packet) in [(from, step.packet && to.is_none()), (to, step.packet)] {
            let Some(end) = end else { continue };
            let mut flags = self.end(end)?.flags();
            flags.set(OFlag::O_NONBLOCK, waiting == Waiting::Nonblocking);
            flags.set(OFlag::O_DIRECT, packet);
            self.end(end)?.set_flags(flags);
        }
        Some(match waiting {
            Waiting::Nonblocking => (0, libc::SPLICE_F_NONBLOCK),
            Waiting::Nowait => (libc::RWF_NOWAIT, libc::SPLICE_F_NONBLOCK),
            Waiting::Blocking => (0, 0),
        })
    }

    fn received(&self, buffer: Buffer, result: nix::Result<usize>) -> Outcome {
        Outcome::of(result).with_bytes(self.destination.load(buffer.start, result.unwrap_or(0)))
    }

    /// Reads until the end of file, or until a read would wait. Gives the bytes of each read.
    fn read_all(&self, from: &Descriptor) -> Vec<Vec<u8>> {
        let (vector, mut reads) = (self.destination.vector(Buffer::at(0, LONGEST)), Vec::new());
        while let Ok(count @ 1..) = from.read(&vector, 0) {
            reads.push(self.destination.load(0, count));
        }
        reads
    }

    fn splice_in(&self, source: Source, to: &Descriptor, length: usize, flags: u32) -> Outcome {
        match source {
            Source::File(place) => at(self.file, place, |offset| {
                self.file.splice(to, offset, length, flags)
            }),
            Source::Socket {
                socket,
                position,
                sends,
                each,
            } => {
                let connection = Connection::new(socket);
                for bytes in stream::at(position, sends * each).chunks(each) {
                    connection.send(bytes);
                }
                let result =
                    in_a_new_thread(|| connection.receiver.splice(to, None, length, flags));
                let left = self.read_all(&connection.receiver).concat();
                let detail = format!("{} left in the socket", left.len());
                Outcome::of(result).with_bytes(left).with_detail(detail)
            }
        }
    }

    fn splice_out(&self, from: &Descriptor, sink: Sink, length: usize, flags: u32) -> Outcome {
        match sink {
            Sink::File(place) => {
                let (file, mut bytes) = (stream_file(0), Vec::new());
                let to = Descriptor::new(file.duplicate(), Class::NoPipe);
                let outcome = at(&to, place, |offset| from.splice(&to, offset, length, flags));
                (&file)
                    .rewind()
                    .and((&file).read_to_end(&mut bytes))
                    .unwrap();
                outcome.with_bytes(bytes)
            }
            Sink::Null => {
                let null = pipe::open("/dev/null", OFlag::O_WRONLY).unwrap();
                Outcome::of(from.splice(&Descriptor::new(null, Class::NoPipe), None, length, flags))
            }
            Sink::Socket(socket) => {
                let connection = Connection::new(socket);
                let result = from.splice(&connection.sender, None, length, flags);
                let reads = self.read_all(&connection.receiver);
                let outcome = Outcome::of(result).with_bytes(reads.concat());
                let lengths = Vec::from_iter(reads.iter().map(Vec::len));
                match socket {
                    Socket::UnixMessages => outcome.with_detail(format!("messages {lengths:?}")),
                    _ => outcome,
                }
            }
        }
    }

    fn epoll_wait(&self) -> Outcome {
        let mut events = [EpollEvent::empty(); ENDS.len()];
        let count = self.epoll.wait(&mut events, 0u8).unwrap();
        let describe =
            |event: &EpollEvent| format!("{:?}: {:?}", ENDS[event.data() as usize], event.events());
        let mut events = Vec::from_iter(events[..count].iter().map(describe));
        events.sort();
        Outcome::of(Ok(count)).with_detail(events.join(", "))
    }

    fn hand_over(&self, buffer: Buffer) -> Outcome {
        let [reader, writer] = [OFlag::O_RDONLY, OFlag::O_WRONLY]
            .map(|mode| self.kind.reopen(&self.path, mode).unwrap());
        let mut bytes = self.read_all(&reader).concat();
        reader.set_flags(OFlag::empty());
        writer.set_flags(OFlag::empty());
        let (source, total) = (self.source, bytes.len() + buffer.length);
        let result = thread::scope(|scope| {
            let sender = scope.spawn(|| {
                // Or `O_ASYNC` would cut the write short.
                SigSet::all().thread_block().unwrap();
                writer.write(&source.vector(buffer), 0)
            });
            let vector = self.destination.vector(Buffer::at(0, LONGEST));
            while bytes.len() < total {
                bytes.extend(self.destination.load(0, reader.read(&vector, 0).unwrap()));
            }
            sender.join().unwrap()
        });
        // Which edges came depends on how the two threads met.
        self.epoll_wait();
        Outcome::of(result).with_bytes(bytes)
    }

    fn list_slots(&self, from: &Descriptor, length: usize) -> Outcome {
        let (reader, writer) = Kind::LINUX.open();
        writer.set_capacity(PAGE).unwrap();
        reader.set_flags(OFlag::O_NONBLOCK);
        let (mut bytes, mut slots) = (Vec::new(), Vec::<(usize, usize)>::new());
        while let Ok(count @ 1..) = from.splice(&writer, None, length, libc::SPLICE_F_NONBLOCK) {
            bytes.extend(self.read_all(&reader).concat());
            match slots.last_mut() {
                Some((times, last)) if *last == count => *times += 1,
                _ => slots.push((1, count)),
            }
        }
        let slots = Vec::from_iter(
            slots
                .iter()
                .map(|(times, count)| format!("{times} of {count}")),
        );
        let detail = format!("slots [{}]", slots.join(", "));
        Outcome::of(Ok(bytes.len()))
            .with_bytes(bytes)
            .with_detail(detail)
    }
}

/// Makes a call on a file, and notes where that leaves both the offset and the file's position.
fn at(
    file: &Descriptor,
    place: Place,
    call: impl FnOnce(Option<&mut i64>) -> nix::Result<usize>,
) -> Outcome {
    let (mut offset, position) = match place {
        Place::Offset(start) => (Some(start as i64), 0),
        Place::Position(start) => (None, start as i64),
    };
    lseek(file, position, Whence::SeekSet).unwrap();
    let result = call(offset.as_mut());
    let position = lseek(file, 0, Whence::SeekCur).unwrap();
    Outcome::of(result).with_detail(format!("offset {offset:?}, position {position}"))
}
