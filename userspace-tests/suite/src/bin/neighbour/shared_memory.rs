// SPDX-License-Identifier: GPL-2.0

//! A loan never copies, dirties or faults in more of the writer's memory than Linux's `write` does.

use libc::{MAP_PRIVATE, MAP_SHARED};
use suite::{memory::READ_WRITE, prelude::*};

use crate::kind::{Confined, Kind, on_both};

/// Few pages, since KSM is slow to merge them.
const SIZE: usize = MIB / 2;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_forked_child_writes_its_memory_under_a_cap,
        copy_on_write_pages_stay_shared,
        merged_pages_stay_merged,
        the_zero_page_stays_shared,
        file_pages_stay_shared_and_clean,
        a_short_read_faults_in_little_of_the_buffer,
    );
}

fn a_forked_child_writes_its_memory_under_a_cap() {
    const FILLED: usize = 64 * MIB;
    module::hold_loans();
    let [linux, ours] = on_both(|kind| {
        let peak = Confined::start(|group| {
            group.cap(100 * MIB);
            let memory = Mapping::anonymous(FILLED);
            (memory.advise(memory.whole(), libc::MADV_POPULATE_WRITE)).unwrap();
            let (reader, writer) = kind.open();
            kind.resize(&writer, MIB / 4).unwrap();
            let child = Process::start(&[writer.as_fd()], || {
                for start in (0..FILLED).step_by(MIB) {
                    assert_eq!(memory.write_to(&writer, start..start + MIB), Ok(MIB));
                }
            });
            drop(writer);
            assert_eq!(discard(&reader), FILLED);
            kind.prove(&reader, |seen| seen.direct_bytes > FILLED / 2);
            child.finish();
            group.peak()
        });
        peak.finish()
    });
    assert!(ours <= linux + 2 * MIB);
}

/// Reads to the end of file, and counts the bytes.
fn discard(reader: &Reader) -> usize {
    let mut buffer = vec![0; LARGE];
    let counts = std::iter::repeat_with(|| read(reader, &mut buffer).unwrap());
    counts.take_while(|&count| count > 0).sum()
}

/// Counts of a mapping's pages.
#[derive(Debug)]
struct Pages {
    present: usize,
    /// Anonymous, and mapped nowhere else.
    private: usize,
    dirty: usize,
}

impl Pages {
    fn of(mapping: &Mapping) -> Self {
        use std::os::unix::fs::FileExt;
        // From Documentation/admin-guide/mm/pagemap.rst.
        const PRESENT: u64 = 1 << 63;
        const FILE: u64 = 1 << 61;
        const EXCLUSIVE: u64 = 1 << 56;

        let mut entries = [0; SIZE / PAGE * 8];
        let map = File::open("/proc/self/pagemap").unwrap();
        (map.read_exact_at(&mut entries, (mapping.address() / PAGE * 8) as u64)).unwrap();
        let count = |mask, value| {
            let entries = entries.chunks(8);
            let entries = entries.map(|bytes| u64::from_ne_bytes(bytes.try_into().unwrap()));
            entries.filter(|entry| entry & mask == value).count()
        };
        let areas = fs::read_to_string("/proc/self/smaps").unwrap();
        let (_, area) = (areas.split_once(&format!("{:x}-", mapping.address()))).unwrap();
        Self {
            present: count(PRESENT, PRESENT),
            private: count(FILE | EXCLUSIVE, EXCLUSIVE),
            dirty: system::statistic(area, "Private_Dirty:") * 1024 / PAGE,
        }
    }
}

/// Untouched small pages, in an area of their own. A file is a new, sparse one.
fn map(flags: i32, is_file: bool) -> Mapping {
    let file = stream_file(0);
    file.set_len(SIZE as u64).unwrap();
    let mapping = Mapping::new(SIZE, READ_WRITE, flags, is_file.then_some(&file));
    nix::sys::prctl::set_thp_disable(true).unwrap();
    mapping.advise(0..SIZE, libc::MADV_DONTDUMP).unwrap();
    mapping
}

fn populated(mapping: Mapping, advice: i32) -> Mapping {
    mapping.advise(0..SIZE, advice).unwrap();
    mapping
}

/// Writes all of the mapping to a reader that takes all of it.
fn send(kind: Kind, mapping: &Mapping, must_lend: bool) -> Pages {
    module::hold_loans();
    let (reader, writer) = kind.open();
    thread::scope(|scope| {
        scope.spawn(move || assert_eq!(mapping.write_to(writer, 0..SIZE), Ok(SIZE)));
        assert_eq!(discard(&reader), SIZE);
    });
    kind.prove(&reader, |seen| !must_lend || seen.direct_bytes > SIZE / 2);
    Pages::of(mapping)
}

#[track_caller]
fn compare(measure: impl FnMut(Kind) -> Pages) {
    let [linux, ours] = on_both(measure);
    assert_eq!((linux.private, linux.dirty), (0, 0));
    assert_eq!((ours.private, ours.dirty), (0, 0));
    // Two windows of `fault_around_bytes`, since the mappings are not aligned alike.
    assert!(ours.present <= linux.present + 32);
}

fn copy_on_write_pages_stay_shared() {
    compare(|kind| {
        let mapping = populated(map(MAP_PRIVATE, false), libc::MADV_POPULATE_WRITE);
        let sharer = Process::start(&[], nix::unistd::pause);
        let pages = send(kind, &mapping, true);
        sharer.kill();
        pages
    });
}

fn merged_pages_stay_merged() {
    const KSM: &str = "/sys/kernel/mm/ksm";
    let set = |name, value| fs::write(format!("{KSM}/{name}"), value).unwrap();
    set("pages_to_scan", "1000");
    compare(|kind| {
        let mapping = map(MAP_PRIVATE, false);
        mapping.store(0, &vec![1; SIZE]);
        mapping.advise(0..SIZE, libc::MADV_MERGEABLE).unwrap();
        set("run", "1");
        wait_until("the pages are merged", || Pages::of(&mapping).private == 0);
        // Or it would merge again what a loan had unshared.
        set("run", "0");
        send(kind, &mapping, true)
    });
}

/// These pages need not be lent: `get_user_pages_fast_only` refuses them.
fn the_zero_page_stays_shared() {
    compare(|kind| send(kind, &map(MAP_PRIVATE, false), false));
    compare(|kind| {
        let mapping = populated(map(MAP_PRIVATE, false), libc::MADV_POPULATE_READ);
        send(kind, &mapping, false)
    });
}

fn file_pages_stay_shared_and_clean() {
    for flags in [MAP_PRIVATE, MAP_SHARED] {
        compare(|kind| {
            let mapping = populated(map(flags, true), libc::MADV_POPULATE_READ);
            send(kind, &mapping, true)
        });
    }
}

fn a_short_read_faults_in_little_of_the_buffer() {
    module::hold_loans();
    for (flags, is_file) in [
        (MAP_PRIVATE, false),
        (MAP_PRIVATE, true),
        (MAP_SHARED, true),
    ] {
        compare(|kind| {
            let (mapping, (reader, writer)) = (Arc::new(map(flags, is_file)), kind.open());
            let source = Arc::clone(&mapping);
            let sender = Call::start(move || source.write_to(writer, 0..SIZE));
            wait_until("the pipe is full", || reader.queued() == CAPACITY);
            assert_eq!(read(&reader, &mut [0; 100]), Ok(100));
            kind.prove(&reader, |seen| seen.ring_bytes + seen.direct_bytes == 100);
            drop(reader);
            assert!(sender.finish().unwrap() < 2 * CAPACITY);
            Pages::of(&mapping)
        });
    }
}
