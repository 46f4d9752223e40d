// SPDX-License-Identifier: GPL-2.0

//! The pages that a stream keeps for speed are given back when it ends, and before anything is killed.

use suite::{cgroup::Cgroup, prelude::*};

use crate::kind::{Confined, Kind, on_both};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        sixteen_streams_fit_under_a_small_cap,
        a_loan_touches_no_more_of_a_readers_buffer,
        a_stream_gives_its_pages_back_when_it_ends,
        a_trickle_does_not_keep_a_streams_pages,
        a_lower_cap_takes_a_streams_pages,
        an_allocation_under_a_cap_takes_a_streams_pages,
    );
}

fn sixteen_streams_fit_under_a_small_cap() {
    const EACH: usize = 4 * MIB;
    // The checkers make each thread much dearer.
    let cap = if system::has_fault_injection() {
        192 * CAPACITY
    } else {
        96 * CAPACITY
    };
    let stream = |kind: Kind| {
        let (reader, writer) = kind.open();
        let sender = thread::spawn(move || {
            (0..EACH / LENDABLE)
                .for_each(|_| assert_eq!(write(&writer, stream::at(0, LENDABLE)), Ok(LENDABLE)));
        });
        let mut buffer = vec![0; 2 * CAPACITY];
        while read(&reader, &mut buffer).unwrap() > 0 {}
        sender.join().unwrap();
        kind.prove(&reader, |seen| seen.ring_bytes + seen.direct_bytes == EACH);
    };
    on_both(|kind| {
        let peak = Confined::start(|group| {
            group.cap(cap);
            thread::scope(|scope| (0..16).for_each(|_| _ = scope.spawn(|| stream(kind))));
            group.peak()
        });
        peak.finish()
    });
}

fn a_loan_touches_no_more_of_a_readers_buffer() {
    module::hold_loans();
    // A huge page would make all of it present at once.
    nix::sys::prctl::set_thp_disable(true).unwrap();
    let [linux, ours] = on_both(|kind| {
        let ((reader, writer), source) = (kind.open(), Arc::new(Mapping::of_stream(MIB)));
        let sender = source.start_write(&writer).asleep();
        let count = Mapping::anonymous(MIB).read_from(&reader, 0..MIB).unwrap();
        kind.prove(&reader, |seen| seen.direct_bytes == count);
        drop(reader);
        sender.finish().unwrap();
        count
    });
    assert!(ours <= linux);
}

/// Streams through a pipe of this `capacity`, until it is empty and yet has a page for each slot.
pub fn stream_until_it_keeps((reader, writer): &(Reader, Writer), capacity: usize) {
    let mut buffer = vec![1; CAPACITY];
    wait_until("the pipe keeps its pages", || {
        for size in [CAPACITY; 8].into_iter().chain([capacity]) {
            let pieces = 0..size / CAPACITY;
            pieces
                .clone()
                .for_each(|_| assert_eq!(write(writer, &buffer), Ok(CAPACITY)));
            pieces.for_each(|_| assert_eq!(read(reader, &mut buffer), Ok(CAPACITY)));
        }
        counters(reader).ring_size == capacity
    });
}

const KEPT: usize = 512 * PAGE;
/// For the processor's batch of charges, and what the case itself needs.
const SLACK: usize = KEPT / 2;

/// Runs `then` beside a pipe that has just streamed, with what the cgroup was charged before that.
fn after_a_stream(then: impl FnOnce(&Cgroup, usize, &mut (Reader, Writer))) {
    system::run_on(0);
    let confined = Confined::start(|group| {
        let mut ends = Kind::Bsdpipe.open();
        ends.0.resize(KEPT).unwrap();
        let before = group.charged();
        stream_until_it_keeps(&ends, KEPT);
        then(group, before, &mut ends);
        ends.1.put_whole(100);
        ends.0.get_exactly(100);
        counters(&ends.0).ring_size
    });
    assert!(confined.finish() <= 2 * PAGE);
}

fn a_stream_gives_its_pages_back_when_it_ends() {
    after_a_stream(|group, before, _| {
        wait_until("the pages are freed", || group.charged() < before + SLACK);
    });
}

fn a_trickle_does_not_keep_a_streams_pages() {
    after_a_stream(|group, before, (reader, writer)| {
        wait_until("the pages are freed", || {
            writer.put_whole(1);
            reader.get_exactly(1);
            thread::sleep(Duration::from_millis(10));
            group.charged() < before + SLACK
        });
    });
}

fn a_lower_cap_takes_a_streams_pages() {
    after_a_stream(|group, before, _| group.cap(before + SLACK));
}

fn an_allocation_under_a_cap_takes_a_streams_pages() {
    after_a_stream(|group, before, _| {
        group.cap(before + KEPT + SLACK);
        let memory = Mapping::anonymous(KEPT);
        memory
            .advise(memory.whole(), libc::MADV_POPULATE_WRITE)
            .unwrap();
    });
}
