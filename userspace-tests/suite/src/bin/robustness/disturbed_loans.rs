// SPDX-License-Identifier: GPL-2.0

//! Faults of loans: writers that share one, sums that overflow, and signals and page faults on either side.

use suite::{
    held::{Orphans, Watched},
    prelude::*,
    tagged,
    userfault::{StuckRead, StuckWrite, Userfault},
};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_route:
        concurrent_large_writers_keep_their_own_order,
        lengths_near_the_ends_of_their_types,
        a_stuck_reader_leaves_the_writer_killable,
        a_stuck_reader_gets_what_an_interrupted_writer_counted,
        a_stuck_reader_leaves_other_readers_killable,
        a_stuck_reader_has_made_no_room,
        a_stuck_writer_leaves_other_callers_killable,
        a_stopped_reader_leaves_the_writer_killable,
    );
    cases!(suite.once:
        a_writer_pins_nothing_behind_a_stuck_writer,
        a_stuck_reader_does_not_prolong_a_loan,
        a_read_into_new_memory_changes_only_what_it_counts,
        a_loan_that_ends_at_an_absent_page_cuts_no_read_short,
        a_stopped_writer_counts_what_it_left,
        a_fork_does_not_disturb_a_loan,
        unmapping_the_buffer_does_not_spoil_a_loan,
        truncating_the_file_does_not_spoil_a_loan,
    );
}

fn concurrent_large_writers_keep_their_own_order(route: Route) {
    const EACH: usize = 4 * MIB;
    let (reader, writer) = Way::Pair.open();
    let (mut positions, mut buffer) = (tagged::Positions::default(), vec![0; CAPACITY + 77]);
    for number in 0..tagged::WRITERS {
        let end = writer.duplicate();
        Call::start(move || {
            let mut random = fastrand::Rng::with_seed(number as u64);
            let (mut buffer, mut position) = (vec![0; LARGE], 0);
            while position < EACH {
                let part = &mut buffer[..random.usize(1..=LARGE).min(EACH - position)];
                tagged::fill(part, number, position);
                assert_eq!(write(&end, part), Ok(part.len()));
                position += part.len();
            }
        });
        // A write does not lend while others wait, so only the first is sure to.
        if number == 0 && route == Route::Direct {
            reader.wait_for_loan();
            let count = read(&reader, &mut buffer).unwrap();
            positions.accept(&buffer[..count]);
            // Short, so that some loans are taken and some recalled.
            module::set("loan_ms", 2);
        }
    }
    drop(writer);
    while let count @ 1.. = read(&reader, &mut buffer).unwrap() {
        positions.accept(&buffer[..count]);
    }
    assert_eq!(positions.0, [EACH; tagged::WRITERS]);
    assert_eq!(counters(&reader).direct_bytes > 0, route == Route::Direct);
}

fn lengths_near_the_ends_of_their_types(route: Route) {
    const OVER_32_BITS: usize = (1 << 32) + PAGE + 1;
    const SENT: usize = 2 * MIB + 2 * PAGE;
    let (mut reader, writer) = Way::Pair.open();
    let buffer = Mapping::anonymous(OVER_32_BITS + PAGE);
    for length in [
        usize::MAX,
        usize::MAX - PAGE,
        isize::MAX as usize,
        buffer.address().wrapping_neg(),
    ] {
        // SAFETY: The kernel only reads, and checks each access.
        let count =
            unsafe { libc::write(writer.as_fd().as_raw_fd(), buffer.address() as _, length) };
        assert_eq!(
            Errno::result(count),
            Err(Errno::EFAULT),
            "{length:#x} bytes"
        );
    }

    // From the last byte of a page, a full loan touches one page more than it fills.
    buffer.store(PAGE - 1, stream::at(0, SENT));
    let sender = Call::start(move || buffer.write_to(writer, PAGE - 1..PAGE - 1 + OVER_32_BITS));
    reader.get_exactly(SENT);
    route.prove(&reader, SENT);
    drop(reader);
    assert!((SENT..=SENT + MIB).contains(&sender.finish().unwrap()));
}

fn start_large_writer(writer: Writer, route: Route) -> Process {
    let sender = Process::start(&[writer.as_fd()], || {
        _ = write(&writer, stream::at(0, 2 * LARGE))
    });
    wait_until("the writer has filled the pipe", || {
        counters(&writer).queued == CAPACITY
    });
    assert_eq!(counters(&writer).lent > 0, route == Route::Direct);
    sender
}

fn a_stuck_reader_leaves_the_writer_killable(route: Route) {
    let (mut reader, writer) = Way::Pair.open();
    let sender = start_large_writer(writer, route);
    let stuck = StuckRead::start(&reader);
    sender.kill();
    stuck.release(&mut reader);
    assert!(
        reader.drain() >= CAPACITY,
        "bytes that the pipe had shown were lost"
    );
}

fn a_stuck_reader_gets_what_an_interrupted_writer_counted(route: Route) {
    let (mut reader, mut writer) = Way::Pair.open();
    let sender = writer.start_put(2 * LARGE).asleep();
    assert_eq!(counters(&writer).lent > 0, route == Route::Direct);
    drop(writer);
    let stuck = StuckRead::start(&reader);
    sender.interrupt();
    stuck.release(&mut reader);
    assert_eq!(Ok(reader.drain()), sender.finish());
}

fn a_stuck_reader_leaves_other_readers_killable(route: Route) {
    let (mut reader, writer) = Way::Pair.open();
    let sender = start_large_writer(writer, route);
    let stuck = StuckRead::start(&reader);
    Process::start(&[reader.as_fd()], || _ = read(&reader, &mut [0]))
        .asleep()
        .kill();
    stuck.release(&mut reader);
    assert_eq!(reader.drain(), 2 * LARGE);
    sender.finish();
}

/// Under Linux's mutex nothing else happens until the read has ended, so no write may use the slots that it has passed.
fn a_stuck_reader_has_made_no_room(route: Route) {
    for queued in [0, PAGE] {
        let (mut reader, mut writer) = Way::Pair.open();
        writer.set_flags(OFlag::O_NONBLOCK);
        writer.put_whole(queued);
        writer.set_flags(OFlag::empty());
        let sender = writer.start_put(2 * LARGE).asleep();
        assert_eq!(counters(&writer).lent > 0, route == Route::Direct);
        drop(writer);
        let stuck = StuckRead::start(&reader);
        sender.interrupt();
        assert_eq!(sender.finish(), Ok(CAPACITY - queued));
        stuck.release(&mut reader);
        assert_eq!(reader.position, CAPACITY);
    }
}

fn a_stuck_writer_leaves_other_callers_killable(route: Route) {
    let (reader, writer) = Way::Pair.open();
    let (buffer, end) = (Mapping::anonymous(LARGE), writer.duplicate());
    let userfault = Userfault::set(&buffer, 0..PAGE);
    let sender = Call::start(move || buffer.write_to(end, 0..LARGE));
    userfault.wait_for_fault();

    Process::start(&[reader.as_fd()], || _ = read(&reader, &mut [0]))
        .asleep()
        .kill();
    // The second writer waits for the stuck writer's turn to end, or else for room.
    Process::start(&[writer.as_fd()], || _ = write(&writer, &[1; LARGE]))
        .asleep()
        .kill();
    drop((userfault, writer));
    let received = std::io::read_to_string(reader.duplicate()).unwrap();
    assert!(received.trim_start_matches('\x01') == "\0".repeat(LARGE));
    assert_eq!(sender.finish(), Ok(LARGE));
    route.prove(&reader, received.len());
}

fn a_stopped_reader_leaves_the_writer_killable(route: Route) {
    let (mut reader, writer) = Way::Pair.open();
    let end = reader.duplicate();
    let receiver = Process::start(&[end.as_fd()], || _ = read(&end, &mut [0; PAGE])).asleep();
    receiver.stop();
    start_large_writer(writer, route).kill();
    assert_eq!(reader.drain(), CAPACITY);
    receiver.kill();
}

/// While it waits for the lock, `loan_ms` could not bound the life of its pins.
fn a_writer_pins_nothing_behind_a_stuck_writer() {
    module::hold_loans();
    let (mut reader, writer) = Way::Pair.open();
    let stuck = StuckWrite::start(&writer);
    let buffer = Watched::of_stream(LARGE);
    let sender = buffer.start_write(&writer).asleep();
    assert_eq!((counters(&writer).loans, buffer.held_pages()), (0, 0));
    stuck.release(&reader);
    reader.get_exactly(LARGE);
    assert_eq!(sender.finish(), Ok(LARGE));
    Route::Direct.prove(&reader, 1 + LARGE);
}

fn a_stuck_reader_does_not_prolong_a_loan() {
    module::hold_loans();
    module::set("loan_ms", 500);
    let (buffer, (mut reader, writer)) = (Watched::of_stream(LARGE), Way::Pair.open());
    let sender = buffer.start_write(writer).asleep();
    let stuck = StuckRead::start(&reader);
    wait_until("the loan is recalled and no page is held", || {
        counters(&reader).recalls > 0 && buffer.held_pages() == 0
    });
    stuck.release(&mut reader);
    assert_eq!((reader.drain(), sender.finish()), (LARGE, Ok(LARGE)));
}

/// A program may count on the zeros of a new buffer to end a string. `malloc`'s buffers start within a page.
fn a_read_into_new_memory_changes_only_what_it_counts() {
    module::hold_loans();
    for queued in [0, PAGE, CAPACITY] {
        let (mut reader, mut writer) = Way::Pair.open();
        writer.set_flags(OFlag::O_NONBLOCK);
        writer.put_whole(queued);
        writer.set_flags(OFlag::empty());
        let sender = writer.start_put(LARGE).asleep();
        assert!(counters(&writer).lent > 0);
        drop(writer);
        let buffer = Mapping::anonymous(LARGE);
        _ = buffer.advise(buffer.whole(), libc::MADV_NOHUGEPAGE);
        // The second read finds the buffer present up to the middle of a slot.
        for _ in 0..2 {
            assert_eq!(buffer.read_from(&reader, 16..LARGE), Ok(CAPACITY));
            reader.accept(&buffer.load(16..16 + CAPACITY));
            // Looking at the next page would make it present.
            let rest = buffer.load(16 + CAPACITY..CAPACITY + PAGE);
            assert!(rest.iter().all(|&byte| byte == 0), "with {queued} queued");
        }
        assert_eq!(
            (reader.drain(), sender.finish()),
            (queued + LARGE, Ok(LARGE))
        );
    }
}

/// On Linux each of these reads is full, and `dd count=N` relies on that.
fn a_loan_that_ends_at_an_absent_page_cuts_no_read_short() {
    module::hold_loans();
    let (mut reader, writer) = Way::Pair.open();
    let buffer = map_present(&stream_file(LARGE));
    let absent = CAPACITY + PAGE..LARGE;
    buffer.advise(absent, libc::MADV_DONTNEED).unwrap();
    let sender = Call::start(move || buffer.write_to(writer, 0..LARGE));
    reader.wait_for_loan();
    for _ in 0..LARGE / CAPACITY {
        assert_eq!(reader.get(CAPACITY), Ok(CAPACITY));
    }
    assert_eq!(sender.finish(), Ok(LARGE));
}

/// A file's pages, all mapped, so that they can be lent with no fault.
fn map_present(file: &File) -> Mapping {
    let (length, flags) = (
        file.metadata().unwrap().len() as usize,
        libc::MAP_SHARED | libc::MAP_POPULATE,
    );
    Mapping::new(length, libc::PROT_READ, flags, Some(file))
}

fn a_stopped_writer_counts_what_it_left() {
    module::hold_loans();
    let (mut reader, writer) = Way::Pair.open();
    let (orphans, file) = (Orphans::from_now_without_huge_pages(), stream_file(LARGE));
    let sender = Process::start(&[writer.as_fd(), file.as_fd()], || {
        let buffer = map_present(&file);
        assert_eq!(buffer.write_to(&writer, 0..LARGE), Ok(PAGE + CAPACITY));
    });
    drop(writer);
    reader.wait_for_loan();
    reader.get_exactly(PAGE);
    sender.stop();
    file.set_len(0).unwrap();
    assert_eq!(orphans.count(), 0);
    reader.get_exactly(CAPACITY);
    sender.signal(Signal::SIGCONT);
    assert_eq!(reader.drain(), PAGE + CAPACITY);
    sender.finish();
}

/// Lends the stream from `buffer`, disturbs it, and checks that the reader gets just what the writer counted.
fn lend_and_disturb(buffer: Mapping, disturb: impl FnOnce(&Mapping)) -> usize {
    module::hold_loans();
    let (mut reader, writer) = Way::Pair.open();
    let buffer = Arc::new(buffer);
    let lent = Arc::clone(&buffer);
    let sender = Call::start(move || lent.write_to(writer, lent.whole()));
    reader.wait_for_loan();
    reader.get_exactly(PAGE + 1);
    disturb(&buffer);
    assert_eq!(Ok(reader.drain()), sender.finish());
    Route::Direct.prove(&reader, reader.position);
    reader.position
}

fn a_fork_does_not_disturb_a_loan() {
    let scribble_in_child =
        |buffer: &Mapping| Process::start(&[], || buffer.store(0, &vec![0; LARGE])).finish();
    assert_eq!(
        lend_and_disturb(Mapping::of_stream(LARGE), scribble_in_child),
        LARGE
    );
}

fn unmapping_the_buffer_does_not_spoil_a_loan() {
    assert!(lend_and_disturb(Mapping::of_stream(3 * MIB), Mapping::revoke) >= CAPACITY);
}

fn truncating_the_file_does_not_spoil_a_loan() {
    let file = stream_file(3 * MIB);
    let buffer = map_present(&file);
    assert!(lend_and_disturb(buffer, |_| file.set_len(0).unwrap()) >= CAPACITY);
}
