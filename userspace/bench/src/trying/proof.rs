// SPDX-License-Identifier: GPL-2.0

//! The module's own word on the bsdpipes that a run made.

use anyhow::{Context, Result, bail};
use bsdpipe::watch::{self, BULK, REFUSED};

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Proof {
    /// The bsdpipes that delivered anything.
    pub pipes: u64,
    /// Those of them that were bulk pipes.
    pub bulk_pipes: u64,
    pub bytes: u64,
    /// Pipes that were Linux's, because of a limit or a lack of memory.
    pub refused: u64,
    /// bsdpipes that left no record, as there were too many, or another user made them.
    pub missed: u64,
}

impl Proof {
    pub fn has_bsdpipes(&self) -> bool {
        self.pipes + self.missed > 0
    }
}

/// While it lasts, each bsdpipe of this process's descendants leaves a record.
pub struct Watch(watch::Watch);

impl Watch {
    pub fn begin() -> Result<Self> {
        match watch::Watch::begin() {
            Err(error) if error.raw_os_error() == Some(libc::ENOTTY) => {
                bail!(
                    "the loaded module is too old to tell which pipes a job made; load the new one"
                )
            }
            watch => watch.map(Self).context("cannot watch the job's pipes"),
        }
    }

    pub fn end(mut self) -> Result<Proof> {
        let (records, missed) = self
            .0
            .take()
            .context("cannot read the records of the job's pipes")?;
        let mut proof = Proof {
            missed: missed.into(),
            ..Proof::default()
        };
        for record in records {
            let bytes = record.ring_bytes + record.direct_bytes;
            proof.bytes += bytes;
            proof.pipes += u64::from(bytes > 0);
            proof.bulk_pipes += u64::from(bytes > 0 && record.flags & BULK != 0);
            proof.refused += u64::from(record.flags & REFUSED != 0);
        }
        Ok(proof)
    }
}
