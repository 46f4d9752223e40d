// SPDX-License-Identifier: MIT OR Apache-2.0

//! A pipe's counters, from `/proc/PID/fdinfo`.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, RawFd};

/// Declares the struct and its parser together, since each field is named after its key.
macro_rules! counters {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// What one pipe holds, and what it has done since it was made or first opened.
        #[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl Counters {
            fn field(&mut self, key: &str) -> Option<&mut u64> {
                match key {
                    $(stringify!($field) => Some(&mut self.$field),)*
                    _ => None,
                }
            }
        }
    };
}

counters! {
    /// A number that no other pipe has.
    id,
    /// Bytes delivered through the ring, or the pages queued in order with it.
    ring_bytes,
    /// Bytes delivered straight from a writer's pages.
    direct_bytes,
    /// The part of `ring_bytes` that waited in pages.
    page_bytes,
    /// Bytes that entered as pages, which the pipe did not copy.
    zero_copy_in_bytes,
    /// Bytes that `splice` or `tee` took out as pages, which the pipe did not copy.
    zero_copy_out_bytes,
    /// Bytes that a read could take now.
    queued,
    /// Bytes that fit with no reader running.
    capacity,
    /// Bytes allocated for the ring; 0 if there is none.
    ring_size,
    /// Bytes left in the open loan.
    lent,
    /// Times that a writer lent its pages.
    loans,
    /// Loans that were called back into the ring.
    recalls,
    /// Times that either side spun.
    spins,
    /// Times that either side slept.
    sleeps,
    /// Open reading ends.
    readers,
    /// Open writing ends.
    writers,
    /// Readers asleep now.
    readers_waiting,
    /// Writers asleep now.
    writers_waiting,
    /// Milliseconds that readers have slept, a sleep in progress included.
    read_wait_ms,
    /// Milliseconds that writers have slept, a sleep in progress included.
    write_wait_ms,
    /// Milliseconds since the last read or write.
    idle_ms,
    /// 1 if takeover made the pipe, and otherwise 0.
    takeover,
    /// 1 for a [bulk](crate::PipeOptions::bulk) pipe, and otherwise 0.
    bulk,
}

impl Counters {
    /// Reads the counters of the pipe behind `fd`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidInput`] if `fd` is not a bsdpipe.
    pub fn of(fd: impl AsFd) -> io::Result<Self> {
        let fd = fd.as_fd().as_raw_fd();
        Self::read(&format!("/proc/thread-self/fdinfo/{fd}"))
    }

    /// As [`Counters::of`], for a descriptor of any process that `/proc` lets the caller see.
    pub fn of_process(pid: u32, fd: RawFd) -> io::Result<Self> {
        Self::read(&format!("/proc/{pid}/fdinfo/{fd}"))
    }

    /// Parses the text of an fdinfo file. Gives `None` if it is not a bsdpipe's.
    pub fn parse(fdinfo: &str) -> Option<Self> {
        let mut counters = None;
        for line in fdinfo
            .lines()
            .filter_map(|line| line.strip_prefix("bsdpipe_"))
        {
            let (key, value) = line.split_once(':')?;
            // A later module may add keys.
            if let Some(field) = counters.get_or_insert_with(Self::default).field(key) {
                *field = value.trim().parse().ok()?;
            }
        }
        counters
    }

    /// Bytes delivered by either path.
    pub fn delivered_bytes(&self) -> u64 {
        self.ring_bytes + self.direct_bytes
    }

    fn read(path: &str) -> io::Result<Self> {
        Self::parse(&fs::read_to_string(path)?).ok_or_else(|| {
            let message = format!("{path} does not describe a bsdpipe");
            io::Error::new(ErrorKind::InvalidInput, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_keys_are_read_and_others_skipped() {
        let text = "pos:\t0\nbsdpipe_ring_bytes:\t5\nbsdpipe_new:\tx\nbsdpipe_direct_bytes:\t7\n";
        let counters = Counters::parse(text).unwrap();
        assert_eq!((counters.ring_bytes, counters.direct_bytes), (5, 7));
        assert_eq!(counters.delivered_bytes(), 12);
    }

    #[test]
    fn a_malformed_number_is_refused() {
        assert_eq!(Counters::parse("bsdpipe_id:\t-1\n"), None);
    }

    #[test]
    fn another_kind_of_file_has_no_counters() {
        let error = Counters::of(fs::File::open("/dev/null").unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
}
