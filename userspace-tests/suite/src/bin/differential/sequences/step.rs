// SPDX-License-Identifier: GPL-2.0

//! The calls that a sequence is made of, and their outcomes. Any sequence is valid, so any step may be left out.

use std::fmt;

use suite::prelude::{Errno, OFlag, PAGE};

use crate::buffer::Buffer;

/// A descriptor of one of three pipes.
///
/// A is of the kind under test, B is a pair of that kind, and L is always Linux's. At first each pipe's end 0 reads
/// and its end 1 writes. Only A's ends are closed and opened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    A0,
    A1,
    A2,
    A3,
    B0,
    B1,
    L0,
    L1,
}

impl End {
    pub const OF_A: [Self; 4] = [Self::A0, Self::A1, Self::A2, Self::A3];
    pub const READERS: [Self; 3] = [Self::A0, Self::B0, Self::L0];
    pub const WRITERS: [Self; 3] = [Self::A1, Self::B1, Self::L1];

    /// 0 for A, 1 for B and 2 for L.
    pub fn pipe(self) -> usize {
        (self as usize / 2).saturating_sub(1)
    }

    pub fn is_linux(self) -> bool {
        matches!(self, Self::L0 | Self::L1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Socket {
    UnixStream,
    UnixMessages,
    Tcp,
}

/// Where in a file a call starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// An offset that is passed to the call.
    Offset(usize),
    /// The file's own position.
    Position(usize),
}

impl Place {
    pub fn start(&mut self) -> &mut usize {
        let (Self::Offset(start) | Self::Position(start)) = self;
        start
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    File(Place),
    /// A new socket, which holds `sends` sends of `each` bytes from `position` in the stream.
    Socket {
        socket: Socket,
        position: usize,
        sends: usize,
        each: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sink {
    File(Place),
    Null,
    Socket(Socket),
}

/// The last number of a splice is its length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Write(End, Buffer),
    Read(End, Buffer),
    VmspliceIn(End, Buffer),
    VmspliceOut(End, Buffer),
    SpliceIn(Source, End, usize),
    Sendfile(Place, End, usize),
    SpliceOut(End, Sink, usize),
    Splice(End, End, usize),
    Tee(End, End, usize),
    Poll(End),
    Fionread(End),
    GetSize(End),
    SetSize(End, usize),
    /// Adds the end to an epoll instance, with `EPOLLET` if that is true.
    Watch(End, bool),
    /// Sets or clears `O_ASYNC`.
    Async(End, bool),
    /// Collects that instance's events.
    EpollWait,
    Reopen(End, Mode),
    Close(End),
    /// Empties A, and then reads all of a blocking write that another thread makes.
    HandOver(Buffer),
    /// Empties the pipe a slot at a time, by splices of this length into a Linux pipe of one slot.
    ListSlots(End, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Reading,
    Writing,
    Both,
}

impl Mode {
    pub fn flags(self) -> OFlag {
        match self {
            Self::Reading => OFlag::O_RDONLY,
            Self::Writing => OFlag::O_WRONLY,
            Self::Both => OFlag::O_RDWR,
        }
    }
}

impl Call {
    /// The end that the call takes bytes from, and the one that it gives them to.
    pub fn flow(self) -> (Option<End>, Option<End>) {
        use Call::*;
        match self {
            Write(to, _) | VmspliceIn(to, _) | SpliceIn(_, to, _) | Sendfile(_, to, _) => {
                (None, Some(to))
            }
            Read(from, _) | VmspliceOut(from, _) | SpliceOut(from, ..) | ListSlots(from, _) => {
                (Some(from), None)
            }
            Splice(from, to, _) | Tee(from, to, _) => (Some(from), Some(to)),
            _ => (None, None),
        }
    }

    fn buffer(&mut self) -> Option<&mut Buffer> {
        use Call::*;
        match self {
            Write(_, buffer) | Read(_, buffer) | HandOver(buffer) => Some(buffer),
            VmspliceIn(_, buffer) | VmspliceOut(_, buffer) => Some(buffer),
            _ => None,
        }
    }
}

/// How a call is kept from waiting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Waiting {
    /// By `O_NONBLOCK`, and `SPLICE_F_NONBLOCK` too.
    Nonblocking,
    /// By `RWF_NOWAIT` or `SPLICE_F_NONBLOCK` alone.
    Nowait,
    /// By nothing, if Linux's pipe has shown that the call need not wait.
    Blocking,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Step {
    pub call: Call,
    pub waiting: Waiting,
    /// Whether the end that gets bytes, or that of a `Read`, has `O_DIRECT`.
    pub packet: bool,
}

impl Step {
    pub const SIMPLIFICATIONS: [fn(&mut Self); 5] = [
        |step| step.waiting = Waiting::Nonblocking,
        |step| step.packet = false,
        |step| step.change_buffer(|buffer| buffer.part = None),
        |step| step.change_buffer(|buffer| buffer.start = 0),
        |step| step.change_buffer(|buffer| buffer.length %= PAGE),
    ];

    pub fn plain(call: Call) -> Self {
        Self {
            call,
            waiting: Waiting::Nonblocking,
            packet: false,
        }
    }

    fn change_buffer(&mut self, change: fn(&mut Buffer)) {
        if let Some(buffer) = self.call.buffer() {
            change(buffer);
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.call)?;
        if self.waiting != Waiting::Nonblocking {
            write!(f, ", {:?}", self.waiting)?;
        }
        f.write_str(if self.packet { ", O_DIRECT" } else { "" })
    }
}

/// All that a call's caller can see.
#[derive(PartialEq)]
pub struct Outcome {
    pub result: Result<usize, Errno>,
    /// Bit 0 for `SIGPIPE`, and for `O_ASYNC` the bit of each `si_code`: 1 is `POLL_IN` and 2 is `POLL_OUT`.
    pub signals: u32,
    /// What came out of the pipe, or was left in a socket.
    pub bytes: Vec<u8>,
    /// Events, offsets, or the lengths of messages.
    pub detail: String,
}

impl Outcome {
    pub fn of(result: Result<usize, Errno>) -> Self {
        Self {
            result,
            signals: 0,
            bytes: Vec::new(),
            detail: String::new(),
        }
    }

    pub fn with_bytes(self, bytes: Vec<u8>) -> Self {
        Self { bytes, ..self }
    }

    pub fn with_detail(self, detail: String) -> Self {
        Self { detail, ..self }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.result {
            Ok(count) => write!(f, "{count}")?,
            Err(error) => write!(f, "{error:?}")?,
        }
        if !self.detail.is_empty() {
            write!(f, ", {}", self.detail)?;
        }
        for (bit, name) in ["SIGPIPE", "POLL_IN", "POLL_OUT"].iter().enumerate() {
            if self.signals & (1 << bit) != 0 {
                write!(f, ", {name}")?;
            }
        }
        Ok(())
    }
}
