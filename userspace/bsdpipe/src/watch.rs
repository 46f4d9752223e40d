// SPDX-License-Identifier: MIT OR Apache-2.0

//! `BSDPIPE_WATCH`, for the `bsdpipe` command. It is not part of the crate's stable interface.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

pub use crate::sys::{
    BSDPIPE_BULK as BULK, BSDPIPE_REFUSED as REFUSED, bsdpipe_process as Process,
    bsdpipe_record as Record,
};
use crate::sys::{BSDPIPE_MAX_RECORDS, BSDPIPE_RECORDS, BSDPIPE_WATCH, bsdpipe_records};

/// While it lasts, each bsdpipe of this process's descendants leaves a record at its last close.
#[derive(Debug)]
pub struct Watch {
    control: File,
    buffer: Vec<Record>,
}

impl Watch {
    /// A module that is too old gives `ENOTTY`.
    pub fn begin() -> io::Result<Self> {
        let control = crate::pair::open_control()?;
        // SAFETY: The request takes no argument.
        if unsafe { libc::ioctl(control.as_raw_fd(), BSDPIPE_WATCH as _, 0) } < 0 {
            return Err(io::Error::last_os_error());
        }
        let buffer = vec![Record::default(); BSDPIPE_MAX_RECORDS as usize];
        Ok(Self { control, buffer })
    }

    /// The records since the last call, and how many pipes so far have left none.
    pub fn take(&mut self) -> io::Result<(&[Record], u32)> {
        let mut request = bsdpipe_records {
            records: self.buffer.as_mut_ptr() as u64,
            count: BSDPIPE_MAX_RECORDS,
            ..Default::default()
        };
        let control = self.control.as_raw_fd();
        // SAFETY: The ioctl updates `request`, and fills at most `count` records of the buffer.
        let count = unsafe { libc::ioctl(control, BSDPIPE_RECORDS as _, &mut request) };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        Ok((&self.buffer[..count], request.missed))
    }
}
