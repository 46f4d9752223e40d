// SPDX-License-Identifier: GPL-2.0

//! When a write is lent, and each way in which a loan ends.

use suite::{
    held::{Orphans, Watched},
    prelude::*,
};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_way:
        the_threshold_is_exact,
        an_untaken_loan_is_recalled,
        a_large_untaken_loan_is_not_left_held,
        a_loan_comes_after_what_is_queued,
        a_signal_leaves_what_linux_would_have_queued,
        a_signal_does_not_cut_short_a_write_that_fits,
        a_kill_leaves_what_linux_would_have_queued,
        the_readers_close_ends_a_loan,
        the_close_of_one_reader_of_two_does_not,
        the_writers_close_does_not,
        only_blocking_stream_writes_are_lent,
    );
    cases!(suite.once:
        a_loan_is_at_most_two_mebibytes,
        adaptive_lends_nothing_under_the_threshold,
        adaptive_recalls_a_loan_once_the_rest_fits,
        a_call_that_needs_the_true_contents_ends_a_loan,
        a_read_into_untouched_memory_does_not_end_a_loan,
    );
}

fn the_threshold_is_exact(way: Way) {
    module::hold_loans();
    for threshold in [2 * PAGE, PAGE + 1, 50_001, LARGE] {
        module::set("mindirect", threshold);
        for (length, expected) in [
            (threshold - 1, (threshold - 1, 0)),
            (threshold, (0, threshold)),
        ] {
            let (reader, mut writer) = way.open();
            let receiver = reader.start_draining().asleep();
            writer.put_whole(length);
            drop(writer);
            assert_eq!(receiver.finish(), length);
            let seen = counters(&reader);
            assert_eq!(
                (seen.ring_bytes, seen.direct_bytes),
                expected,
                "mindirect is {threshold}: {seen:?}"
            );
        }
    }
}

fn adaptive_lends_nothing_under_the_threshold() {
    module::set("mindirect", MIB + 1);
    let (reader, mut writer) = Way::Pair.open();
    let receiver = reader.start_draining().asleep();
    (0..8).for_each(|_| writer.put_whole(MIB));
    drop(writer);
    Route::Ring.prove(&reader, receiver.finish());
}

/// Linux's `write` would return then, so the reader need not come back.
fn adaptive_recalls_a_loan_once_the_rest_fits() {
    module::set("loan_ms", 10_000);
    let (mut reader, mut writer) = Way::Pair.open();
    // A reader that asks for much is worth a loan.
    writer.put_whole(1);
    assert_eq!(reader.get(MIB), Ok(1));
    let sender = writer.start_put(MIB);
    reader.wait_for_loan();
    reader.get_exactly(MIB - CAPACITY);
    assert_eq!(sender.finish(), Ok(MIB));
    assert_eq!(reader.get(MIB), Ok(CAPACITY));
    let seen = counters(&reader);
    assert_eq!((seen.direct_bytes, seen.recalls), (MIB - CAPACITY, 1));
}

fn an_untaken_loan_is_recalled(way: Way) {
    module::set("direct", "always");
    let (mut reader, writer) = way.open();
    let buffer = Mapping::of_stream(CAPACITY);
    assert_eq!(buffer.write_to(&writer, 0..CAPACITY), Ok(CAPACITY));
    buffer.store(0, &[0; CAPACITY]);

    let seen = counters(&reader);
    assert_eq!(
        (seen.loans, seen.recalls, seen.lent, seen.queued),
        (1, 1, 0, CAPACITY),
        "{seen:?}"
    );
    assert_eq!(reader.get(LARGE), Ok(CAPACITY));
    let seen = counters(&reader);
    assert_eq!(
        (seen.ring_bytes, seen.direct_bytes),
        (CAPACITY, 0),
        "{seen:?}"
    );
}

fn a_large_untaken_loan_is_not_left_held(way: Way) {
    module::set("direct", "always");
    let (buffer, (mut reader, writer)) = (Watched::of_stream(MIB), way.open());
    let sender = buffer.start_write(&writer);
    wait_until("the loan is recalled", || counters(&reader).recalls > 0);
    wait_until("no page is held", || buffer.held_pages() == 0);
    assert_eq!(reader.queued(), CAPACITY);
    reader.get_exactly(MIB);
    assert_eq!(sender.finish(), Ok(MIB));
}

fn a_loan_comes_after_what_is_queued(way: Way) {
    module::hold_loans();
    let (mut reader, mut writer) = way.open();
    writer.put_whole(100);
    let sender = writer.start_put(LARGE).asleep();
    reader.get_exactly(100 + LARGE);
    assert_eq!(sender.finish(), Ok(LARGE));
    Route::Direct.prove(&reader, 100 + LARGE);
}

fn a_loan_is_at_most_two_mebibytes() {
    module::hold_loans();
    let (buffer, (mut reader, writer)) = (Watched::of_stream(3 * MIB), Way::Pair.open());
    let sender = buffer.start_write(&writer);
    reader.wait_for_loan();
    assert!(counters(&reader).lent <= 2 * MIB);
    let held = buffer.held_pages();
    assert!(
        (1..=2 * MIB / PAGE).contains(&held),
        "{held} pages are held"
    );
    reader.get_exactly(3 * MIB);
    assert_eq!(sender.finish(), Ok(3 * MIB));
    assert_eq!(counters(&reader).direct_bytes, 3 * MIB);
}

/// What the reader takes from a loan before it is disturbed.
const TAKEN: usize = 2 * PAGE + 5;
/// What Linux's `write` would have counted by then: the slot that the reader is in is not free yet.
const COUNTED: usize = 2 * PAGE + CAPACITY;

fn take_part_of_the_loan(reader: &mut Reader) {
    reader.wait_for_loan();
    reader.get_exactly(TAKEN);
    let seen = counters(&*reader);
    assert!(seen.direct_bytes == TAKEN && seen.lent > 0, "{seen:?}");
}

fn tee_a_byte(from: &Reader, to: (Reader, Writer)) -> nix::Result<usize> {
    splice::tee(from, &to.1, 1)
}

fn a_call_that_needs_the_true_contents_ends_a_loan() {
    module::hold_loans();
    let calls: [fn(&Reader, &Writer); 6] = [
        |reader, _| assert_eq!(reader.queued(), COUNTED - TAKEN),
        |reader, _| assert_eq!(reader.resize(CAPACITY), Ok(CAPACITY)),
        |reader, _| assert_eq!(tee_a_byte(reader, Way::Pair.open()), Ok(1)),
        |reader, _| assert_eq!(tee_a_byte(reader, pipe::linux_pipe()), Ok(1)),
        |_, writer| assert_eq!(writer.write_nowait(&[0]), Err(Errno::EAGAIN)),
        |_, writer| assert_eq!(splice::vmsplice_from(&[0], writer), Err(Errno::EAGAIN)),
    ];
    for (index, call) in calls.into_iter().enumerate() {
        let (mut reader, mut writer) = Way::Pair.open();
        let sender = writer.start_put(LARGE);
        take_part_of_the_loan(&mut reader);
        // Neither `poll` nor fdinfo is such a call.
        assert_eq!(reader.events(), PollFlags::POLLIN);
        assert_eq!(writer.events(), PollFlags::empty());
        assert_eq!(counters(&reader).recalls, 0);

        call(&reader, &writer);
        let seen = counters(&reader);
        assert_eq!(
            (seen.recalls, seen.lent, seen.queued),
            (1, 0, COUNTED - TAKEN),
            "call {index}: {seen:?}"
        );
        reader.get_exactly(LARGE - TAKEN);
        assert_eq!(sender.finish(), Ok(LARGE));
    }
}

/// The read faults in only what Linux's would fill, and so stops short.
fn a_read_into_untouched_memory_does_not_end_a_loan() {
    module::hold_loans();
    let (mut reader, mut writer) = Way::Pair.open();
    let sender = writer.start_put(LARGE);
    take_part_of_the_loan(&mut reader);
    let buffer = Mapping::anonymous(LARGE);
    let count = buffer.read_from(&reader, buffer.whole()).unwrap();
    assert_eq!(count, COUNTED - TAKEN);
    reader.accept(&buffer.load(0..count));
    assert_eq!(counters(&reader).recalls, 0);
    reader.get_exactly(LARGE - COUNTED);
    assert_eq!(sender.finish(), Ok(LARGE));
}

fn a_signal_leaves_what_linux_would_have_queued(way: Way) {
    module::hold_loans();
    let (buffer, (mut reader, writer)) = (Watched::of_stream(LARGE), way.open());
    let sender = buffer.start_write(&writer);
    take_part_of_the_loan(&mut reader);
    sender.interrupt();
    assert_eq!(sender.finish(), Ok(COUNTED));
    assert_eq!(buffer.held_pages(), 0);
    drop(writer);
    assert_eq!(reader.drain(), COUNTED);
}

fn a_signal_does_not_cut_short_a_write_that_fits(way: Way) {
    module::hold_loans();
    let (mut reader, mut writer) = way.open();
    let sender = writer.start_put(LENDABLE);
    reader.wait_for_loan();
    sender.interrupt();
    assert_eq!(sender.finish(), Ok(LENDABLE));
    assert_eq!(reader.get(LARGE), Ok(LENDABLE));
}

fn a_kill_leaves_what_linux_would_have_queued(way: Way) {
    module::hold_loans();
    let (mut reader, writer) = way.open();
    let orphans = Orphans::from_now_without_huge_pages();
    let sender = Process::start(&[writer.as_fd()], || {
        _ = Mapping::of_stream(LARGE).write_to(&writer, 0..LARGE)
    });
    drop(writer);
    take_part_of_the_loan(&mut reader);
    sender.kill();
    assert_eq!(orphans.count(), 0);
    assert_eq!(reader.drain(), COUNTED);
}

fn the_readers_close_ends_a_loan(way: Way) {
    module::hold_loans();
    let (buffer, (mut reader, mut writer)) = (Watched::of_stream(LARGE), way.open());
    let sender = buffer.start_write(&writer);
    take_part_of_the_loan(&mut reader);
    drop(reader);
    assert_eq!(sender.finish(), Ok(COUNTED));
    assert_eq!((counters(&writer).lent, buffer.held_pages()), (0, 0));
    assert_eq!(writer.put(1), Err(Errno::EPIPE));
}

fn the_close_of_one_reader_of_two_does_not(way: Way) {
    module::hold_loans();
    let (mut reader, mut writer) = way.open();
    let second = reader.reopen(OFlag::O_RDONLY).unwrap();
    let sender = writer.start_put(LARGE);
    take_part_of_the_loan(&mut reader);
    drop(second);
    reader.get_exactly(LARGE - TAKEN);
    assert_eq!(sender.finish(), Ok(LARGE));
    Route::Direct.prove(&reader, LARGE);
}

fn the_writers_close_does_not(way: Way) {
    module::hold_loans();
    let (mut reader, writer) = way.open();
    let number = writer.as_fd().as_raw_fd();
    let sender = Call::start(move || (write(&writer, stream::at(0, LARGE)), writer));
    take_part_of_the_loan(&mut reader);
    // Closes the writer's only descriptor under it, and leaves its owner something else to close.
    // SAFETY: The number stays open, and its owner only ever closes it.
    Errno::result(unsafe { libc::dup2(libc::STDIN_FILENO, number) }).unwrap();
    assert_eq!(reader.drain(), LARGE);
    assert_eq!(sender.finish().0, Ok(LARGE));
    Route::Direct.prove(&reader, LARGE);
}

fn only_blocking_stream_writes_are_lent(way: Way) {
    module::hold_loans();
    let (reader, mut writer) = way.open();
    let receiver = reader.start_draining().asleep();
    // Only a pair takes `RWF_NOWAIT`.
    if way == Way::Pair {
        assert_eq!(writer.write_nowait(stream::at(0, 4 * PAGE)), Ok(4 * PAGE));
        writer.position = 4 * PAGE;
    }
    for flag in [OFlag::O_NONBLOCK, OFlag::O_DIRECT] {
        writer.set_flags(flag);
        writer.put_whole(4 * PAGE);
    }
    let sent = writer.position;
    drop(writer);
    assert_eq!(receiver.finish(), sent);
    Route::Ring.prove(&reader, sent);
}
