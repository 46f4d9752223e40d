// SPDX-License-Identifier: GPL-2.0

//! A pipe that carries a message now and then allocates nothing for it, and does nothing in between.

use suite::{prelude::*, tracer::Tracer};

use crate::{kind::Kind, pressure::stream_until_it_keeps};

pub fn add(suite: &mut Suite) {
    cases!(suite.once: a_quiet_pipe_allocates_frees_and_schedules_nothing);
}

/// Longer than a pipe waits before it gives pages back.
const PAUSE: Duration = Duration::from_millis(300);

/// Records this thread's allocations, and everyone's work items and timers.
fn start_tracer() -> Tracer {
    let tracer = Tracer::start();
    for event in ["mm_page_alloc", "kmalloc", "kmem_cache_alloc"] {
        let filter = format!("common_pid == {}", std::process::id());
        tracer.set(&format!("events/kmem/{event}/filter"), &filter);
        tracer.set(&format!("events/kmem/{event}/enable"), "1");
    }
    tracer.set("events/workqueue/workqueue_execute_start/enable", "1");
    tracer.set("events/timer/hrtimer_expire_entry/enable", "1");
    tracer
}

/// Whether a trace has allocations that are charged to a cgroup, as all of a pipe's are, and the module's work or timers.
fn allocates_and_schedules(trace: &str) -> [bool; 2] {
    let allocates = trace.contains("_ACCOUNT") || trace.contains("accounted=true");
    [allocates, trace.contains("[bsdpipe]")]
}

/// What it had freed, it would have to allocate again.
fn a_quiet_pipe_allocates_frees_and_schedules_nothing() {
    let (tracer, pipes) = (start_tracer(), [(); 2].map(|()| Kind::Bsdpipe.open()));
    let send = || {
        for (reader, writer) in &pipes {
            assert_eq!(write(writer, stream::at(0, 1000)), Ok(1000));
            assert_eq!(read(reader, &mut [0; 1000]), Ok(1000));
        }
    };
    // One of them has been a stream, which also shows that the tracer sees what it should.
    let trace = tracer.during(|| {
        stream_until_it_keeps(&pipes[0], CAPACITY);
        wait_until("the pages are given back", || {
            counters(&pipes[0].0).ring_size <= 2 * PAGE
        });
    });
    assert_eq!(allocates_and_schedules(&trace), [true; 2]);

    send();
    let kept = || pipes.each_ref().map(|(end, _)| counters(end).ring_size);
    let before = kept();
    let trace = tracer.during(|| {
        for _ in 0..3 {
            thread::sleep(PAUSE);
            send();
        }
    });
    drop(tracer);
    assert_eq!(allocates_and_schedules(&trace), [false; 2], "{trace}");
    assert_eq!(kept(), before);
}
