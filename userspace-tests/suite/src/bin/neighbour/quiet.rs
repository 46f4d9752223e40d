// SPDX-License-Identifier: GPL-2.0

//! A pipe that carries a message now and then allocates nothing for it, and does nothing in between.

use suite::prelude::*;

use crate::{kind::Kind, pressure::stream_until_it_keeps};

pub fn add(suite: &mut Suite) {
    cases!(suite.once: a_quiet_pipe_allocates_frees_and_schedules_nothing);
}

/// Longer than a pipe waits before it gives pages back.
const PAUSE: Duration = Duration::from_millis(300);

/// An ftrace instance that records this thread's allocations, and everyone's work items and timers.
struct Tracer;

impl Tracer {
    const FOLDER: &str = "/sys/kernel/tracing/instances/quiet";

    fn start() -> Self {
        fs::create_dir_all(Self::FOLDER).unwrap();
        Self::set("tracing_on", "0");
        for event in ["mm_page_alloc", "kmalloc", "kmem_cache_alloc"] {
            let filter = format!("common_pid == {}", std::process::id());
            Self::set(&format!("events/kmem/{event}/filter"), &filter);
            Self::set(&format!("events/kmem/{event}/enable"), "1");
        }
        Self::set("events/workqueue/workqueue_execute_start/enable", "1");
        Self::set("events/timer/hrtimer_expire_entry/enable", "1");
        Self
    }

    fn set(name: &str, value: &str) {
        fs::write(format!("{}/{name}", Self::FOLDER), value).unwrap();
    }

    /// The allocations that are charged to a cgroup, as all of a pipe's are, and the module's work and timers.
    fn during(&self, call: impl FnOnce()) -> [Vec<String>; 2] {
        Self::set("trace", "");
        let switch = File::create(format!("{}/tracing_on", Self::FOLDER)).unwrap();
        write(&switch, b"1").unwrap();
        call();
        write(&switch, b"0").unwrap();
        let trace = fs::read_to_string(format!("{}/trace", Self::FOLDER)).unwrap();
        let lines_with = |words: &[&str]| {
            let lines = trace
                .lines()
                .filter(|line| words.iter().any(|word| line.contains(word)));
            lines.map(String::from).collect()
        };
        [
            lines_with(&["_ACCOUNT", "accounted=true"]),
            lines_with(&["[bsdpipe]"]),
        ]
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        fs::remove_dir(Self::FOLDER).unwrap();
    }
}

/// What it had freed, it would have to allocate again.
fn a_quiet_pipe_allocates_frees_and_schedules_nothing() {
    let (tracer, pipes) = (Tracer::start(), [(); 2].map(|()| Kind::Bsdpipe.open()));
    let send = || {
        for (reader, writer) in &pipes {
            assert_eq!(write(writer, stream::at(0, 1000)), Ok(1000));
            assert_eq!(read(reader, &mut [0; 1000]), Ok(1000));
        }
    };
    // One of them has been a stream, which also shows that the tracer sees what it should.
    let [allocated, run] = tracer.during(|| {
        stream_until_it_keeps(&pipes[0], CAPACITY);
        wait_until("the pages are given back", || {
            counters(&pipes[0].0).ring_size <= 2 * PAGE
        });
    });
    assert!(!allocated.is_empty() && !run.is_empty());

    send();
    let kept = || pipes.each_ref().map(|(end, _)| counters(end).ring_size);
    let before = kept();
    let events = tracer.during(|| {
        for _ in 0..3 {
            thread::sleep(PAUSE);
            send();
        }
    });
    drop(tracer);
    assert_eq!((events.concat(), kept()), (Vec::new(), before));
}
