// SPDX-License-Identifier: GPL-2.0

//! Tools tell by `/proc/PID/wchan` that a process waits for a pipe, so ours must hold the names that Linux's do.

use std::os::fd::BorrowedFd;

use abi::{BSDPIPE_PER_BULK as BULK, BSDPIPE_PER_LAUNCHED as LAUNCHED, BSDPIPE_PER_LINUX as LINUX};
use suite::{
    prelude::*,
    takeover::{Maker, maker, marked, system_pipe},
    task::{holds_within, wait_limit},
};

use crate::fifos::new_fifo;

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_route: a_wait_has_linuxs_name_after_bsd);
}

/// Linux's name may have a prefix, as in `anon_pipe_read`.
#[track_caller]
fn check(kind: Maker, [linuxs, ours]: [&str; 2], keep: &[BorrowedFd<'_>], call: impl FnOnce()) {
    let (process, mut name) = (Process::start(keep, call), String::new());
    let is_named = holds_within(wait_limit(), || {
        name = fs::read_to_string(format!("/proc/{}/wchan", process.id())).unwrap();
        if kind == Maker::Linux {
            name.contains(linuxs)
        } else {
            name == ours
        }
    });
    process.kill();
    assert!(is_named, "{kind:?} waits in {name}, not {ours}");
}

fn a_wait_has_linuxs_name_after_bsd(_: Route) {
    const WRITE: [&str; 2] = ["pipe_write", "bsdpipe_write"];
    module::set("takeover", "all");
    for (marks, kind) in [
        (LINUX, Maker::Linux),
        (0, Maker::Takeover),
        (LAUNCHED | BULK, Maker::Takeover),
    ] {
        let fifo = || pipe::open_ends(&new_fifo()).unwrap();
        for (reader, writer) in [marked(marks, system_pipe), marked(marks, fifo)] {
            assert_eq!(maker(&reader), kind);
            check(
                kind,
                ["pipe_read", "bsdpipe_read"],
                &[reader.as_fd()],
                || _ = read(&reader, &mut [0]),
            );
            // The first fills the pipe, and the second finds it full.
            for length in [2 * MIB, 1] {
                check(kind, WRITE, &[writer.as_fd()], || {
                    _ = write(&writer, &vec![0; length])
                });
            }
        }
        for flags in [OFlag::O_RDONLY, OFlag::O_WRONLY] {
            let open = || _ = marked(marks, || pipe::open(&new_fifo(), flags));
            check(
                kind,
                ["wait_for_partner", "bsdpipe_wait_for_partner"],
                &[],
                open,
            );
        }
    }
}
