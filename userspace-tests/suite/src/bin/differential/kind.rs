// SPDX-License-Identifier: GPL-2.0

//! The kinds of pipe, how each is made, and the proof that it is of that kind.

use bsdpipe::Counters;
use fastrand::Rng;
use suite::{pipe::open_ends, prelude::*, takeover};

use crate::{
    buffer::{Buffer, Memory},
    calls::{Class, Descriptor},
};

/// How a run reaches bsdpipe.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// By the module's own ways in, and its ioctls.
    Ioctls,
    /// By the system calls alone, with `takeover=all`.
    Takeover,
}

impl Access {
    /// How the names of the cases start.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Ioctls => "differential",
            Self::Takeover => "differential::takeover",
        }
    }

    /// How a command that repeats a case starts.
    pub fn command(self) -> &'static str {
        match self {
            Self::Ioctls => "build/tests/differential",
            Self::Takeover => "userspace-tests/programs/differential-takeover.sh",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Kind {
    pub access: Access,
    pub way: Way,
    pub is_bulk: bool,
    /// The parameter `splice` for a bsdpipe, or `None` for Linux's pipe.
    pub splice: Option<Splice>,
}

/// A reading end and a writing end, both blocking.
pub type Ends = (Descriptor, Descriptor);

impl Kind {
    pub const LINUX: Self = Self {
        access: Access::Ioctls,
        way: Way::Pair,
        is_bulk: false,
        splice: None,
    };

    /// Linux's pipe and FIFO first, and then every kind of bsdpipe.
    pub fn all(access: Access) -> Vec<Self> {
        let mut shapes = Vec::from(Way::ALL.map(|way| (way, false)));
        shapes.push((Way::Pair, true));
        // Only a mark can ask for a bulk FIFO.
        shapes.extend((access == Access::Takeover).then_some((Way::Fifo, true)));
        let linux = Self {
            access,
            ..Self::LINUX
        };
        let mut all = vec![
            linux,
            Self {
                way: Way::Fifo,
                is_bulk: true,
                ..linux
            },
        ];
        for (way, is_bulk) in shapes {
            all.extend([Splice::Copy, Splice::Refer].map(|mode| Self {
                access,
                way,
                is_bulk,
                splice: Some(mode),
            }));
        }
        all
    }

    pub fn name(self) -> String {
        let bulk = if self.is_bulk { "bulk_" } else { "" };
        match self.splice {
            Some(mode) => format!("{bulk}{:?}/{mode}", self.way).to_lowercase(),
            None => format!("linux_{bulk}{:?}", self.way).to_lowercase(),
        }
    }

    pub fn is_linux(self) -> bool {
        self.splice.is_none()
    }

    /// The Linux pipe that this kind must answer as.
    pub fn on_linux(self) -> Self {
        Self {
            splice: None,
            ..self
        }
    }

    /// Sets the module up for a case, and shows that splices take the path that the case is named for.
    pub fn select(self, source: &Memory) {
        let Some(mode) = self.splice else { return };
        module::set("splice", mode);
        module::set("loan_ms", 1);
        if self.way == Way::Fifo {
            system::fifo_folder();
        }
        let (reader, writer) = self.open();
        let page = source.vector(Buffer::at(0, PAGE));
        assert_eq!(writer.vmsplice(&page, libc::SPLICE_F_NONBLOCK), Ok(PAGE));
        let referred = Counters::of(&reader).unwrap().zero_copy_in_bytes;
        assert_eq!(referred > 0, mode == Splice::Refer, "splice={mode}");
    }

    pub fn open(self) -> Ends {
        let (reader, writer) = self.marked(|| match self.way {
            _ if self.is_linux() || self.is_taken_over() => from_the_kernel(self.way),
            Way::Pair if self.is_bulk => pipe::bulk_pair(),
            way => owned(way.open()),
        });
        let (reader, writer) = (self.checked(reader), self.checked(writer));
        if self.is_bulk && self.is_linux() {
            reader.set_capacity(MIB).unwrap();
        }
        let capacity = if self.is_bulk { MIB } else { CAPACITY };
        assert_eq!(reader.capacity(), Ok(capacity), "a new pipe's capacity");
        (reader, writer)
    }

    /// Opens another end. If no other is open, this decides a FIFO's kind anew.
    pub fn reopen(self, pipe: impl AsFd, flags: OFlag) -> nix::Result<Descriptor> {
        let end = self.marked(|| pipe.reopen(flags | OFlag::O_NONBLOCK))?;
        Ok(self.checked(end))
    }

    fn is_taken_over(self) -> bool {
        self.access == Access::Takeover && self.way != Way::Device
    }

    fn marked<T>(self, open: impl FnOnce() -> T) -> T {
        match (self.is_linux(), self.is_bulk && self.is_taken_over()) {
            (true, _) => takeover::marked(abi::BSDPIPE_PER_LINUX, open),
            (_, true) => takeover::marked(abi::BSDPIPE_PER_BULK, open),
            _ => open(),
        }
    }

    fn checked(self, end: OwnedFd) -> Descriptor {
        assert_eq!(end.size().is_err(), self.is_linux(), "the kind of pipe");
        let class = match self.access {
            _ if self.is_linux() => Class::LinuxPipe,
            Access::Ioctls => Class::Unhooked,
            Access::Takeover => Class::Hooked,
        };
        Descriptor::new(end, class)
    }
}

/// The parameters that decide which blocking writes are direct.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    pub mindirect: usize,
    direct: &'static str,
}

impl Tuning {
    pub fn choose(random: &mut Rng) -> Self {
        Self {
            mindirect: random.usize(0..3) * PAGE,
            direct: if random.bool() { "adaptive" } else { "always" },
        }
    }

    pub fn apply(self) {
        module::set("mindirect", self.mindirect);
        module::set("direct", self.direct);
    }
}

fn owned((reader, writer): (Reader, Writer)) -> (OwnedFd, OwnedFd) {
    (reader.duplicate().into(), writer.duplicate().into())
}

/// A pipe or a FIFO on tmpfs, of the kind that the kernel gives this thread.
fn from_the_kernel(way: Way) -> (OwnedFd, OwnedFd) {
    if way == Way::Pair {
        return nix::unistd::pipe().unwrap();
    }
    let path = format!("/tmp/differential-{}", std::process::id());
    pipe::make_fifo(&path).unwrap();
    let ends = owned(open_ends(&path).unwrap());
    fs::remove_file(path).unwrap();
    ends
}
