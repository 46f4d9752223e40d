// SPDX-License-Identifier: GPL-2.0

//! What the module keeps of the job's pipes after their last close.

use std::collections::BTreeMap;

use bsdpipe::watch::{Process, REFUSED, Record, Watch};

use super::MAX_PIPES;

#[derive(Default)]
pub struct Records {
    /// `None` if the module is missing or old, or its device is out of reach.
    pub watch: Option<Watch>,
    /// By id.
    pub closed: BTreeMap<u64, Record>,
    /// How many bsdpipes each process was refused, by its id and name.
    pub refused: BTreeMap<u32, (String, usize)>,
    /// The pipes that left no record.
    pub missed: usize,
    pub is_truncated: bool,
}

impl Records {
    /// Asks for those of this process's descendants.
    pub fn watch() -> Self {
        Self {
            watch: Watch::begin().ok(),
            ..Self::default()
        }
    }

    pub fn drain(&mut self) {
        let Some(Ok((records, missed))) = self.watch.as_mut().map(Watch::take) else {
            return;
        };
        self.missed = missed as usize;
        for record in records {
            if self.closed.len() + self.refused.len() >= MAX_PIPES {
                self.is_truncated = true;
            } else if record.flags & REFUSED == 0 {
                self.closed.insert(record.id, *record);
            } else {
                let entry = self.refused.entry(record.maker.pid as u32).or_default();
                *entry = (name(&record.maker).unwrap_or_default(), entry.1 + 1);
            }
        }
    }
}

/// `None` if there was no such process.
pub fn name(process: &Process) -> Option<String> {
    let name = process.comm.split(|&byte| byte == 0).next()?;
    (process.pid != 0).then(|| String::from_utf8_lossy(name).into_owned())
}
