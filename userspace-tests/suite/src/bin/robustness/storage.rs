// SPDX-License-Identifier: GPL-2.0

//! Faults of the ring: half-made copies, stale contents, lost capacity, its indices, and resizing.

use std::os::unix::fs::FileExt;

use suite::prelude::*;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_faulting_read_of_a_loan,
        a_new_ring_shows_no_old_bytes,
        a_lent_file_is_never_written,
        the_indices_are_never_seen_torn,
        a_resize_in_the_middle_of_a_loan,
    );
    cases!(suite.on_each_route: resizes_under_a_stream);
}

/// As on Linux, the read counts only whole slots. It ends the loan, or it might keep trying until the lender ran.
fn a_faulting_read_of_a_loan() {
    module::hold_loans();
    let buffer = Mapping::of_stream(2 * CAPACITY);
    buffer.protect(CAPACITY..2 * CAPACITY, libc::PROT_NONE);
    for usable in [0, 1, PAGE, PAGE + 1, LENDABLE - 1] {
        let (mut reader, mut writer) = Way::Pair.open();
        let sender = writer.start_put(LARGE);
        reader.wait_for_loan();
        let (start, count) = (CAPACITY - usable, usable - usable % PAGE);
        let expected = if count == 0 {
            Err(Errno::EFAULT)
        } else {
            Ok(count)
        };
        assert_eq!(buffer.read_from(&reader, start..2 * CAPACITY), expected);
        reader.accept(&buffer.load(start..start + count));
        let seen = counters(&reader);
        assert_eq!((seen.direct_bytes, seen.recalls), (0, 1), "{usable}");
        reader.get_exactly(LARGE - count);
        assert_eq!(sender.finish(), Ok(LARGE));
    }
}

fn a_new_ring_shows_no_old_bytes() {
    const SECRET: u8 = 0x5e;
    Route::Ring.select();
    let source = Mapping::anonymous(2 * CAPACITY);
    source.protect(2 * PAGE..2 * CAPACITY, libc::PROT_NONE);
    for round in 0..50 {
        let (old_reader, old_writer) = Way::Device.open();
        assert_eq!(write(&old_writer, &[SECRET; CAPACITY]), Ok(CAPACITY));
        drop((old_reader, old_writer));

        let (reader, writer) = Way::Device.open();
        let mut written = write(&writer, &[0; 10]).unwrap();
        written += source
            .write_to(&writer, round * 100..CAPACITY - PAGE)
            .unwrap_or(0);
        writer.resize(CAPACITY << (round % 2)).unwrap();
        let mut buffer = vec![0; LARGE];
        assert_eq!(read(&reader, &mut buffer), Ok(written));
        assert!(!buffer.contains(&SECRET));
    }
}

fn a_lent_file_is_never_written() {
    module::set("direct", "always");
    let (reader, writer) = Way::Pair.open();
    let file = stream_file(CAPACITY);
    let buffer = Mapping::new(CAPACITY, libc::PROT_READ, libc::MAP_SHARED, Some(&file));
    assert_eq!(buffer.write_to(&writer, 0..LENDABLE + 1), Ok(LENDABLE + 1));
    assert_eq!(counters(&reader).loans, 1);
    assert_eq!(write(&writer, &[0; 100]), Ok(100));
    let mut contents = vec![0; CAPACITY];
    file.read_exact_at(&mut contents, 0).unwrap();
    stream::check(0, &contents);
}

fn the_indices_are_never_seen_torn() {
    const FLOOR: usize = 10;
    const STEP: usize = PAGE - 1;
    static LOOKS: AtomicUsize = AtomicUsize::new(0);
    let (mut reader, mut writer) = Way::Pair.open();
    writer.resize(4 * PAGE).unwrap();
    writer.put_whole(FLOOR);
    let both = reader.reopen(OFlag::O_RDWR).unwrap();
    system::run_on(0);
    let traffic = Call::start(move || {
        while writer.position < 20_000 * STEP || LOOKS.load(Ordering::Relaxed) < 1000 {
            writer.put_whole(STEP);
            reader.get_exactly(STEP);
        }
    });
    system::run_on(1);
    while !traffic.is_done() {
        LOOKS.fetch_add(1, Ordering::Relaxed);
        let queued = both.queued();
        assert!(
            (FLOOR..=FLOOR + STEP).contains(&queued),
            "FIONREAD gave {queued}"
        );
        assert_eq!(both.events(), PollFlags::POLLIN | PollFlags::POLLOUT);
    }
    traffic.finish();
}

fn a_resize_in_the_middle_of_a_loan() {
    const LARGER: usize = 2 * CAPACITY;
    module::hold_loans();
    let (mut reader, mut writer) = Way::Pair.open();
    let sender = writer.start_put(MIB);
    reader.wait_for_loan();
    reader.get_exactly(PAGE + 1);
    assert_eq!(reader.resize(PAGE), Err(Errno::EBUSY));
    assert_eq!(reader.resize(LARGER), Ok(LARGER));
    wait_until("the writer has filled the larger pipe", || {
        counters(&reader).queued == LARGER - 1
    });
    sender.interrupt();
    drop(writer);
    assert_eq!(sender.finish(), Ok(PAGE + LARGER));
    assert_eq!(reader.drain(), PAGE + LARGER);
}

fn resizes_under_a_stream(route: Route) {
    module::set("loan_ms", 2);
    let (reader, mut writer) = Way::Pair.open();
    let receiver = reader.start_draining();
    static STOP: AtomicBool = AtomicBool::new(false);
    let sender = Call::start(move || {
        let mut random = fastrand::Rng::with_seed(1);
        while !STOP.load(Ordering::Relaxed) {
            let largest = PAGE << random.u32(0..8);
            writer.put_whole(random.usize(1..largest));
        }
        writer.position
    });

    let (mut random, mut resizes) = (fastrand::Rng::with_seed(2), 0);
    while resizes < 500 || {
        let seen = counters(&reader);
        seen.ring_bytes + seen.direct_bytes < 16 * MIB
    } {
        let size = PAGE << random.u32(0..8);
        let result = reader.resize(size);
        assert!(
            result == Ok(size) || result == Err(Errno::EBUSY),
            "{result:?}"
        );
        resizes += usize::from(result.is_ok());
    }
    STOP.store(true, Ordering::Relaxed);
    assert_eq!(sender.finish(), receiver.finish());
    assert_eq!(counters(&reader).direct_bytes > 0, route == Route::Direct);
}
