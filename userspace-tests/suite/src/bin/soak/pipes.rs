// SPDX-License-Identifier: GPL-2.0

//! Making pipes in every way, and checking that each is of the kind that `takeover` promises.

use nix::{
    fcntl::{FcntlArg, fcntl},
    mount::{MsFlags, mount},
};
use suite::{
    counters::Counters,
    pipe::open_ends,
    prelude::*,
    takeover::{Maker, maker, system_pipe},
};

use crate::{flips::Phase, parameters::RULES, worker::Worker};

/// The soak's own tmpfs.
pub const FOLDER: &str = "/var/tmp";

pub fn mount_folders() {
    system::fifo_folder();
    let kind = Some("tmpfs");
    mount(kind, FOLDER, kind, MsFlags::empty(), None::<&str>).unwrap();
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    PipeCall,
    TmpfsFifo,
    Pair,
    ModuleFifo,
    Device,
    /// Linux's in every mode.
    Linux,
}

impl Origin {
    pub const ALL: [Self; 6] = [
        Self::PipeCall,
        Self::TmpfsFifo,
        Self::Pair,
        Self::ModuleFifo,
        Self::Device,
        Self::Linux,
    ];
    pub const MODULE: [Self; 3] = [Self::Pair, Self::ModuleFifo, Self::Device];

    /// The FIFOs are used again and again, so that one inode has pipes of both kinds.
    fn open(self, worker: usize, place: usize) -> (Reader, Writer) {
        let fifo = |folder| {
            let path = format!("{folder}/fifo-{worker}-{place}");
            let made = pipe::make_fifo(&path);
            assert!(matches!(made, Ok(()) | Err(Errno::EEXIST)), "{made:?}");
            open_ends(&path).unwrap()
        };
        match self {
            Self::PipeCall => system_pipe(),
            Self::TmpfsFifo => fifo(FOLDER),
            Self::Pair => Way::Pair.open(),
            Self::ModuleFifo => fifo(system::fifo_folder()),
            Self::Device => open_ends(&format!("/dev/bsdpipe{worker}")).unwrap(),
            Self::Linux => pipe::linux_pipe(),
        }
    }

    fn promised_maker(self, phase: Option<Phase>, is_chosen: Option<bool>) -> Option<Maker> {
        Some(match self {
            Self::Pair | Self::ModuleFifo | Self::Device => Maker::Module,
            Self::Linux => Maker::Linux,
            Self::PipeCall | Self::TmpfsFifo => match phase? {
                Phase::All => Maker::Takeover,
                Phase::Launched if is_chosen? => Maker::Takeover,
                _ => Maker::Linux,
            },
        })
    }
}

/// A reading end that is never read, but kept for resizes and counters.
pub struct Pipe {
    pub end: Reader,
    pub origin: Origin,
    pub maker: Maker,
}

impl Pipe {
    /// `place` tells it from the session's other pipes.
    pub fn open(origin: Origin, worker: &Worker, place: usize) -> (Self, Writer) {
        let open = || origin.open(worker.number, place);
        let open = || Phase::during(worker.state, open);
        let (((end, writer), phase), rules) = worker.state.rules.during(open);
        let is_chosen = rules.map(|index| RULES[index].1 || worker.is_launched());
        let makers = [maker(&end), maker(&writer)];
        let maker = origin.promised_maker(phase, is_chosen).unwrap_or(makers[0]);
        assert_eq!(makers, [maker; 2], "{origin:?} under {phase:?}");
        (Self { end, origin, maker }, writer)
    }

    /// A pipe on which the kernel's own splice calls must work until it closes, whatever `takeover` becomes.
    pub fn open_for_splicing(origin: Origin, worker: &Worker, place: usize) -> (Self, Writer) {
        let (pipe, writer) = Self::open(origin, worker, place);
        // One of the module's own keeps the hooks from its first hooked call on.
        match Phase::during(worker.state, || fcntl(&writer, FcntlArg::F_GETPIPE_SZ)) {
            (size, Some(Phase::All | Phase::Launched)) => _ = size.unwrap(),
            _ if pipe.maker == Maker::Module => return Self::open(Origin::PipeCall, worker, place),
            (size, _) => _ = size.unwrap(),
        }
        (pipe, writer)
    }

    pub fn resize(&self, size: usize) {
        let result = match self.maker {
            Maker::Module => self.end.resize(size).map(drop),
            _ => fcntl(&self.end, FcntlArg::F_SETPIPE_SZ(size as i32)).map(drop),
        };
        assert!(
            matches!(result, Ok(()) | Err(Errno::EBUSY)),
            "a resize gave {result:?}"
        );
    }

    /// Linux's pipe has none.
    pub fn counters(&self) -> Option<Counters> {
        (self.maker != Maker::Linux).then(|| counters(&self.end))
    }
}
