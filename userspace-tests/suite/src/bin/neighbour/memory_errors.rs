// SPDX-License-Identifier: GPL-2.0

//! A memory error in a writer's buffer is the writer's affair, as on Linux's pipe, and never the machine's.

use std::path::Path;

use suite::{prelude::*, tracer::Tracer};

use crate::{
    held_pages::waiting_write,
    kind::{Kind, on_both},
};

pub fn add(suite: &mut Suite) {
    cases!(suite.once: lent_pages_are_read_with_the_machine_check_safe_copy);
    cases!(suite.on_each_route: a_poisoned_page_ends_the_write_as_on_linux);
}

/// A loan is read through the direct map, where only these copies survive a machine check.
fn lent_pages_are_read_with_the_machine_check_safe_copy() {
    let tracer = Tracer::of_functions("copy_mc_to_*");
    require("ftrace on copy_mc_to_kernel", tracer.is_ok());
    let tracer = tracer.unwrap();
    let (mut reader, sender) = waiting_write(Kind::Bsdpipe);
    let by_reader = tracer.during(|| reader.get_exactly(PAGE));
    let by_recall = tracer.during(|| {
        sender.interrupt();
        assert_eq!(sender.finish(), Ok(PAGE + CAPACITY));
    });
    Kind::Bsdpipe.prove(&reader, |seen| {
        (seen.direct_bytes, seen.recalls) == (PAGE, 1)
    });
    drop(tracer);
    // Faults of copy-on-write pages use these copies too, but through other callers.
    let is_safe = |trace: String| trace.contains("<-_copy_mc_to_iter");
    assert_eq!([by_reader, by_recall].map(is_safe), [true; 2]);
}

fn a_poisoned_page_ends_the_write_as_on_linux(route: Route) {
    const GOOD: usize = 40 * PAGE;
    let has_poison = Path::new("/proc/sys/vm/memory_failure_recovery").exists();
    require("MADV_HWPOISON", has_poison);
    let buffer = Mapping::of_stream(LARGE);
    buffer
        .advise(GOOD..GOOD + PAGE, libc::MADV_HWPOISON)
        .unwrap();
    let [linux, ours] = on_both(|kind| {
        let (reader, writer) = kind.open();
        let receiver = reader.start_draining();
        let results = [0, GOOD].map(|start| buffer.write_to(&writer, start..LARGE));
        drop(writer);
        let received = receiver.finish();
        kind.prove(&reader, |seen| (seen.loans > 0) == (route == Route::Direct));
        (results, received)
    });
    assert_eq!(ours, linux);
}
