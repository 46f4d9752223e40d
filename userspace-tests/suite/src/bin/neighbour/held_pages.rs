// SPDX-License-Identifier: GPL-2.0

//! No page is held across a page fault, which may never end, and no page of a file is held for writing.

use std::{ops::Range, os::unix::fs::MetadataExt};

use suite::{held::Watched, memory::READ_WRITE, prelude::*, userfault::Userfault};

use crate::kind::{Kind, on_both};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_writer_stuck_on_a_later_page_holds_no_earlier_one,
        a_reader_stuck_on_a_later_page_holds_no_earlier_one,
        a_readers_file_is_neither_pinned_nor_dirtied_beyond_the_read,
    );
}

fn a_writer_stuck_on_a_later_page_holds_no_earlier_one() {
    const EARLIER: Range<usize> = 0..LARGE - PAGE;
    module::hold_loans();
    let held = on_both(|kind| {
        let (buffer, (reader, writer)) = (Watched::of_stream(LARGE), kind.open());
        let userfault = Userfault::set(&buffer, EARLIER.end..LARGE);
        let mut end = reader.duplicate();
        let receiver = Call::start(move || std::io::copy(&mut end, &mut std::io::sink()).unwrap());
        let sender = buffer.start_write(&writer);
        userfault.wait_for_fault();
        let held = buffer.held_pages_in(EARLIER);
        drop((userfault, writer));
        assert_eq!(
            (sender.finish(), receiver.finish()),
            (Ok(LARGE), LARGE as u64)
        );
        kind.prove(&reader, |seen| seen.ring_bytes + seen.direct_bytes == LARGE);
        held
    });
    assert_eq!(held, [0, 0]);
}

/// A pipe with a write of `LARGE` bytes waiting on another processor.
pub fn waiting_write(kind: Kind) -> (Reader, Call<nix::Result<usize>>) {
    module::hold_loans();
    let (reader, mut writer) = kind.open();
    if kind == Kind::Linux {
        kind.resize(&writer, LARGE).unwrap();
    }
    system::run_on(0);
    let sender = writer.start_put(LARGE);
    system::run_on(1);
    wait_until("the write is there", || match kind.counters(&reader) {
        Some(seen) => seen.lent == LARGE,
        None => sender.is_done(),
    });
    (reader, sender)
}

fn a_reader_stuck_on_a_later_page_holds_no_earlier_one() {
    // Beyond the capacity, a read would end instead of taking the fault.
    const EARLIER: Range<usize> = 0..CAPACITY - PAGE;
    let held = on_both(|kind| {
        let buffer = Watched::of_stream(LARGE);
        buffer.store(0, &[0; LARGE]);
        let userfault = Userfault::set(&buffer, EARLIER.end..LARGE);
        let (mut reader, sender) = waiting_write(kind);
        let (target, end) = (Arc::clone(&buffer), reader.duplicate());
        let receiver = Call::start(move || target.read_from(end, 0..LARGE).unwrap());
        userfault.wait_for_fault();
        let held = buffer.held_pages_in(EARLIER);
        drop(userfault);
        let count = receiver.finish();
        if held == 0 {
            reader.accept(&buffer.load(0..count));
            assert_eq!(reader.drain(), LARGE);
        }
        assert_eq!(sender.finish(), Ok(LARGE));
        kind.prove(&reader, |seen| seen.direct_bytes >= EARLIER.end);
        held
    });
    assert_eq!(held, [0, 0]);
}

fn a_readers_file_is_neither_pinned_nor_dirtied_beyond_the_read() {
    const SIZE: usize = 4 * LARGE;
    let pins_and_pages = on_both(|kind| {
        // Only a write fault gives a sparse file a page.
        let file = stream_file(0);
        file.set_len(SIZE as u64).unwrap();
        let buffer = Mapping::new(SIZE, READ_WRITE, libc::MAP_SHARED, Some(&file));
        let (mut reader, sender) = waiting_write(kind);
        let before = system::vmstat()("nr_foll_pin_acquired");
        let count = buffer.read_from(&reader, 0..SIZE).unwrap();
        let pins = system::vmstat()("nr_foll_pin_acquired") - before;
        let pages = file.metadata().unwrap().blocks() as usize * 512 / PAGE;
        reader.accept(&buffer.load(0..count));
        assert_eq!((reader.drain(), sender.finish()), (LARGE, Ok(LARGE)));
        kind.prove(&reader, |seen| seen.loans > 0);
        (pins, pages - count.div_ceil(PAGE))
    });
    assert_eq!(
        pins_and_pages,
        [(0, 0); 2],
        "pins, and pages beyond the read"
    );
}
