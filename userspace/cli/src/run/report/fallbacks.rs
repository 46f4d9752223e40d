// SPDX-License-Identifier: GPL-2.0

//! Why a pipe of the job's is Linux's. It is worked out from a process that holds it, while that lives.

use std::os::unix::fs::MetadataExt;
use std::{collections::BTreeMap, fs, path::Path, process};

use bsdpipe::parameters::{TAKEOVER, Takeover};
use bsdpipe_sys::{BSDPIPE_PER_LAUNCHED, BSDPIPE_PER_LINUX};
use bsdpipe_top::{Directory, PipeKey, Recorder};
use itertools::Itertools;

use self::cause::*;
use super::{MAX_PIPES, records::Records};
use crate::run::{kind::Way, library::PRELOAD};

/// Its name in the JSON, and the explanation with the cure.
pub type Cause = (&'static str, &'static str);

#[rustfmt::skip]
mod cause {
    use super::Cause;

    pub const ASKED: Cause = ("asked", "--linux asked for it");
    pub const LAUNCHER: Cause = ("launcher", "the launcher could not give bsdpipes, and --fallback went on");
    pub const UNLOADED: Cause = ("unloaded", "the module was unloaded; as root, run `modprobe bsdpipe`");
    pub const LIMIT: Cause = ("limit", "the module refused it: the user is past max_user_size, or memory is short");
    pub const UNMARKED: Cause = ("unmarked", "takeover was turned off, or the mark was cleared, as setarch does");
    pub const NO_DEVICE: Cause = ("no_device", "its /dev has no bsdpipe-control; pass that in, or use takeover");
    pub const DENIED: Cause = ("device_denied", "it may not open /dev/bsdpipe-control; allow that, or use takeover");
    pub const STATIC: Cause = ("static", "it is statically linked; use takeover");
    pub const ENVIRONMENT: Cause = ("environment", "LD_PRELOAD is gone from its environment; use takeover");
    pub const LOADER: Cause = ("loader", "its loader refused the library: it is setuid, 32-bit or in a chroot; use takeover");
    pub const SYSTEM_CALL: Cause = ("system_call", "it was not made through libc, as in Go, or came from outside the job; use takeover");
    pub const FIFO: Cause = ("fifo", "it is a named FIFO; use takeover, or make it in a mount of type bsdpipe");
    pub const FIFO_OPEN: Cause = ("fifo_open", "it is a FIFO that was first opened outside the job, or past max_user_size");
}

/// Each pipe's cause and program. `None` for a pipe that the module's records count.
#[derive(Default)]
pub struct Fallbacks(BTreeMap<PipeKey, Option<(Cause, String)>>);

impl Fallbacks {
    /// Adds the pipes that the last scan found.
    pub fn add(&mut self, way: Way, recorder: &Recorder, records: &Records) {
        for (pipe, is_fifo, holder, parent) in recorder.holders_of_linux_pipes() {
            if self.0.contains_key(&pipe) || self.is_full() {
                continue;
            }
            let blame = |pid| Some((find(way, pid, is_fifo)?, Directory::of(pid)?.stat()?.name));
            // Nobody saw it made. A shell makes its children's pipes, so the parent is asked first.
            let maker = Some(parent).filter(|&parent| !is_fifo && parent != process::id());
            let found = (maker.and_then(blame)).filter(|it| ![SYSTEM_CALL, LIMIT].contains(&it.0));
            if records.refused.contains_key(&holder) || records.refused.contains_key(&parent) {
                self.0.insert(pipe, None);
            } else if let Some(found) = found.or_else(|| blame(holder)) {
                self.0.insert(pipe, Some(found));
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_PIPES
    }

    /// By cause and program.
    pub fn counts(&self, records: &Records) -> BTreeMap<(Cause, String), usize> {
        let mut counts = BTreeMap::from_iter(self.0.values().flatten().cloned().counts());
        for (name, count) in records.refused.values() {
            *counts.entry((LIMIT, name.clone())).or_default() += count;
        }
        counts
    }
}

/// `None` if the process has gone.
fn find(way: Way, pid: u32, is_fifo: bool) -> Option<Cause> {
    let process = Directory::of(pid)?;
    let maps = process.long_text("maps").filter(|maps| !maps.is_empty())?;
    // Yama may withhold it.
    let marks = process.long_text("personality");
    let marks = marks.and_then(|text| u32::from_str_radix(text.trim(), 16).ok());
    let is_marked = marks.map_or(way == Way::Takeover, |it| it & BSDPIPE_PER_LAUNCHED != 0);
    // A sandbox may hide /sys.
    let mode = TAKEOVER.get().ok();
    let names_library = |text: &str| {
        let mut words = text.split(['\0', '\n', ' ', ':', '=']);
        words.any(|word| PRELOAD.is_named_by(word.as_bytes()))
    };
    let is_taken_over = is_marked && mode != Some(Takeover::Off);
    let has_library = names_library(&maps);
    Some(match way {
        _ if marks.is_some_and(|marks| marks & BSDPIPE_PER_LINUX != 0) => ASKED,
        Way::Fallback => LAUNCHER,
        Way::Linux if !has_library && !is_marked => ASKED,
        _ if mode.is_none() && Path::new("/sys/module").exists() => UNLOADED,
        _ if is_fifo && (is_taken_over || mode == Some(Takeover::All)) => FIFO_OPEN,
        _ if is_taken_over => LIMIT,
        Way::Takeover if !has_library => UNMARKED,
        _ if is_fifo => FIFO,
        _ if has_library => match fs::metadata(format!("/proc/{pid}/root/dev/bsdpipe-control")) {
            Ok(device) if device.mode() & libc::S_IROTH != 0 => SYSTEM_CALL,
            Ok(_) => DENIED,
            Err(_) => NO_DEVICE,
        },
        _ if !maps.contains("/ld-") => STATIC,
        _ if !names_library(&process.long_text("environ")?) => ENVIRONMENT,
        _ => LOADER,
    })
}
