// SPDX-License-Identifier: GPL-2.0

//! What the module keeps of the job's pipes after their last close.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, OwnedFd};

use bsdpipe_sys::*;
use rustix::fs::{Mode, OFlags, open};

use super::MAX_PIPES;

#[derive(Default)]
pub struct Records {
    /// `None` if the module is missing or old, or its device is out of reach.
    pub control: Option<OwnedFd>,
    /// By id.
    pub closed: BTreeMap<u64, bsdpipe_record>,
    /// How many bsdpipes each process was refused, by its id and name.
    pub refused: BTreeMap<u32, (String, usize)>,
    /// The pipes that left no record.
    pub missed: usize,
    pub is_truncated: bool,
    buffer: Vec<bsdpipe_record>,
}

impl Records {
    /// Asks for those of this process's descendants.
    pub fn watch() -> Self {
        // SAFETY: The request takes no argument.
        let watch = |fd: &OwnedFd| unsafe { libc::ioctl(fd.as_raw_fd(), BSDPIPE_WATCH as _, 0) };
        let control = open(BSDPIPE_CONTROL_PATH, OFlags::CLOEXEC, Mode::empty());
        Self {
            control: control.ok().filter(|fd| watch(fd) == 0),
            buffer: vec![Default::default(); BSDPIPE_MAX_RECORDS as usize],
            ..Self::default()
        }
    }

    pub fn drain(&mut self) {
        let Some(control) = &self.control else { return };
        let mut request = bsdpipe_records {
            records: self.buffer.as_mut_ptr() as u64,
            count: BSDPIPE_MAX_RECORDS,
            ..Default::default()
        };
        // SAFETY: The ioctl updates `request`, and fills at most `count` records of the buffer.
        let count = unsafe { libc::ioctl(control.as_raw_fd(), BSDPIPE_RECORDS as _, &mut request) };
        self.missed = self.missed.max(request.missed as usize);
        for record in &self.buffer[..count.max(0) as usize] {
            if self.closed.len() + self.refused.len() >= MAX_PIPES {
                self.is_truncated = true;
            } else if record.flags & BSDPIPE_REFUSED == 0 {
                self.closed.insert(record.id, *record);
            } else {
                let entry = self.refused.entry(record.maker.pid as u32).or_default();
                *entry = (name(&record.maker).unwrap_or_default(), entry.1 + 1);
            }
        }
    }
}

/// `None` if there was no such process.
pub fn name(process: &bsdpipe_process) -> Option<String> {
    let name = process.comm.split(|&byte| byte == 0).next()?;
    (process.pid != 0).then(|| String::from_utf8_lossy(name).into_owned())
}
