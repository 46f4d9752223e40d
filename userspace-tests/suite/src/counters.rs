// SPDX-License-Identifier: GPL-2.0

//! A pipe's counters, from fdinfo. Unlike the `bsdpipe` crate, which tolerates other releases, this demands every key.

use std::{
    fs,
    os::fd::{AsFd, AsRawFd},
};

macro_rules! define_counters {
    ($($name:ident),+) => {
        #[derive(Clone, Copy, Debug)]
        pub struct Counters {
            $(pub $name: usize,)+
        }

        /// Panics unless the descriptor is a bsdpipe's.
        pub fn counters(end: impl AsFd) -> Counters {
            let text = fs::read_to_string(format!("/proc/self/fdinfo/{}", end.as_fd().as_raw_fd())).unwrap();
            Counters { $($name: value(&text, concat!("bsdpipe_", stringify!($name), ":\t")),)+ }
        }
    };
}

define_counters! {
    id, ring_bytes, direct_bytes, page_bytes, zero_copy_in_bytes, zero_copy_out_bytes, queued, capacity, ring_size,
    lent, loans, recalls, spins, sleeps, readers, writers, readers_waiting, writers_waiting, read_wait_ms,
    write_wait_ms, idle_ms, takeover, bulk
}

fn value(text: &str, key: &str) -> usize {
    let number = text
        .lines()
        .find_map(|line| line.strip_prefix(key)?.parse().ok());
    number.unwrap_or_else(|| panic!("fdinfo has no number for {key:?}:\n{text}"))
}
