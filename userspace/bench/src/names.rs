// SPDX-License-Identifier: GPL-2.0

//! The names that the results file uses. One that has been released keeps its meaning.

/// What a cell's rate counts.
pub mod unit {
    pub const BYTE: &str = "byte";
    pub const TRIP: &str = "trip";
    pub const WRITE: &str = "write";
    pub const MESSAGE: &str = "message";
    pub const CALL: &str = "call";
    pub const JOB: &str = "job";
    pub const COPY: &str = "copy";
    pub const PIPE: &str = "pipe";
}

/// What a series records in each round.
pub mod metric {
    pub const RATE: &str = "rate";
    pub const CPU_NS: &str = "cpu_ns";
    pub const WAITER_CPU_NS: &str = "waiter_cpu_ns";
    pub const MEDIAN_NS: &str = "median_ns";
    pub const P99_NS: &str = "p99_ns";
    pub const START_NS: &str = "start_ns";
    pub const KERNEL_BYTES: &str = "kernel_bytes";
    pub const DIRECT_SHARE: &str = "direct_share";
    pub const TAKEOVER: &str = "takeover";
    /// Only in files of release 0.1.0.
    pub const SHARED_SHARE: &str = "shared_share";
    pub const COPIES_IN: &str = "copies_in";
    pub const COPIES_BETWEEN: &str = "copies_between";
    pub const COPIES_OUT: &str = "copies_out";
    pub const SPINS: &str = "spins_per_write";
    pub const SLEEPS: &str = "sleeps_per_write";
    pub const RECALLS: &str = "recalls_per_write";
    pub const ELAPSED_NS: &str = "elapsed_ns";
    pub const VOLUNTARY_SWITCHES: &str = "voluntary_switches";
    pub const FORCED_SWITCHES: &str = "forced_switches";
    pub const MIGRATIONS: &str = "migrations";
    pub const SAME_CPU_SHARE: &str = "same_cpu_share";
    pub const STAMPED_SHARE: &str = "stamped_share";
    pub const PIPED_BYTES: &str = "piped_bytes";
    pub const PAGES_WRITTEN_SHARE: &str = "pages_written_share";
    pub const PAGES_READ_SHARE: &str = "pages_read_share";
    pub const PAGES_BOTH_SHARE: &str = "pages_both_share";
    pub const SAMPLES: &str = "samples";
    pub const KERNEL_SHARE: &str = "kernel_share";
    pub const PIPE_SHARE: &str = "pipe_share";
    /// A function's name follows.
    pub const SHARE_IN: &str = "share_in:";
}
