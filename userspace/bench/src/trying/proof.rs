// SPDX-License-Identifier: GPL-2.0

//! The module's own word on the bsdpipes that a run made.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, ensure};
use bsdpipe_sys::*;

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
pub struct Watch(File);

impl Watch {
    pub fn begin() -> Result<Self> {
        bsdpipe::check_module()?;
        let control = File::open(BSDPIPE_CONTROL_PATH.to_str()?)?;
        // SAFETY: The request takes no argument.
        if unsafe { libc::ioctl(control.as_raw_fd(), BSDPIPE_WATCH as _, 0) } < 0 {
            let error = io::Error::last_os_error();
            ensure!(
                error.raw_os_error() != Some(libc::ENOTTY),
                "the loaded module is too old to tell which pipes a job made; load the new one"
            );
            return Err(error).context("cannot watch the job's pipes");
        }
        Ok(Self(control))
    }

    pub fn end(self) -> Result<Proof> {
        let mut records = vec![bsdpipe_record::default(); BSDPIPE_MAX_RECORDS as usize];
        let mut request = bsdpipe_records {
            records: records.as_mut_ptr() as u64,
            count: BSDPIPE_MAX_RECORDS,
            ..Default::default()
        };
        // SAFETY: The ioctl updates `request`, and fills at most `count` of the records.
        let count = unsafe { libc::ioctl(self.0.as_raw_fd(), BSDPIPE_RECORDS as _, &mut request) };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error());
        let mut proof = Proof {
            missed: request.missed.into(),
            ..Proof::default()
        };
        for record in &records[..count.context("cannot read the records of the job's pipes")?] {
            let bytes = record.ring_bytes + record.direct_bytes;
            proof.bytes += bytes;
            proof.pipes += u64::from(bytes > 0);
            proof.bulk_pipes += u64::from(bytes > 0 && record.flags & BSDPIPE_BULK != 0);
            proof.refused += u64::from(record.flags & BSDPIPE_REFUSED != 0);
        }
        Ok(proof)
    }
}
