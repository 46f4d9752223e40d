// SPDX-License-Identifier: GPL-2.0

//! FIFOs on other file systems.

use std::{os::unix::fs::MetadataExt, sync::Barrier};

use abi::BSDPIPE_PER_LINUX as LINUX;
use nix::{
    fcntl::{self, SpliceFFlags},
    mount::MsFlags,
    sys::time::TimeSpec,
};
use suite::{
    prelude::*,
    takeover::{self, Maker, maker, marked},
};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        the_first_open_decides_until_the_last_close,
        an_open_that_waits_has_decided,
        opens_that_race_get_one_kind,
        a_fifo_keeps_its_kind_across_switches,
        an_open_that_fails_leaves_no_trace,
        the_file_system_keeps_the_times,
        splicing_leaves_the_times_alone,
    );
}

const MARKS: [(u32, Maker); 2] = [(0, Maker::Takeover), (LINUX, Maker::Linux)];

/// A FIFO in a tmpfs.
pub fn new_fifo() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let number = COUNT.fetch_add(1, Ordering::Relaxed);
    let path = format!("/dev/shm/fifo-{}-{number}", std::process::id());
    pipe::make_fifo(&path).unwrap();
    path
}

fn open_marked(path: &str, marks: u32, flags: OFlag) -> OwnedFd {
    marked(marks, || pipe::open(path, flags)).unwrap()
}

#[track_caller]
fn check_joined(reader: OwnedFd, writer: OwnedFd) -> Maker {
    let kind = maker(&reader);
    assert_eq!(maker(&writer), kind);
    Writer::new(writer).put_whole(100);
    Reader::new(reader).get_exactly(100);
    kind
}

fn the_first_open_decides_until_the_last_close() {
    module::set("takeover", "all");
    let (path, link) = (new_fifo(), format!("/dev/shm/link-{}", std::process::id()));
    fs::hard_link(&path, &link).unwrap();
    for (first, kind) in MARKS.repeat(2) {
        let reader = open_marked(&path, first, OFlag::O_RDONLY | OFlag::O_NONBLOCK);
        let writer = open_marked(&link, first ^ LINUX, OFlag::O_WRONLY);
        assert_eq!(check_joined(reader, writer), kind);
    }
}

fn an_open_that_waits_has_decided() {
    module::set("takeover", "all");
    for (first, kind) in MARKS {
        let path = new_fifo();
        let same = path.clone();
        let writer = Call::start(move || open_marked(&same, first, OFlag::O_WRONLY)).asleep();
        let reader = open_marked(&path, first ^ LINUX, OFlag::O_RDONLY);
        assert_eq!(check_joined(reader, writer.finish()), kind);
    }
}

fn opens_that_race_get_one_kind() {
    module::set("takeover", "all");
    let (path, rounds) = (new_fifo(), 3000 / system::slowdown().pow(2));
    let (arrived, both) = (AtomicUsize::new(0), Barrier::new(2));
    let race = |cpu: usize| {
        system::run_on(cpu);
        Vec::from_iter((1..=rounds as usize).map(|round| {
            // A barrier that sleeps would let one side finish before the other woke.
            arrived.fetch_add(1, Ordering::Relaxed);
            while arrived.load(Ordering::Relaxed) < 2 * round {}
            let end = open_marked(&path, MARKS[cpu].0, OFlag::O_RDWR);
            both.wait();
            end.size().is_ok()
        }))
    };
    let (ours, theirs) = thread::scope(|scope| {
        let other = scope.spawn(|| race(1));
        (race(0), other.join().unwrap())
    });
    assert!(ours == theirs, "a FIFO had two pipes");
}

fn a_fifo_keeps_its_kind_across_switches() {
    let (old, new) = (new_fifo(), new_fifo());
    let linux = open_marked(&old, 0, OFlag::O_RDWR);
    module::set("takeover", "all");
    assert_eq!(
        check_joined(linux, open_marked(&old, 0, OFlag::O_WRONLY)),
        Maker::Linux
    );

    let ours = open_marked(&new, 0, OFlag::O_RDWR);
    module::set("takeover", "off");
    thread::sleep(crate::switching::LINGER);
    assert_eq!(
        check_joined(ours, open_marked(&new, 0, OFlag::O_WRONLY)),
        Maker::Takeover
    );
    assert_eq!(maker(open_marked(&new, 0, OFlag::O_RDWR)), Maker::Linux);
}

fn an_open_that_fails_leaves_no_trace() {
    module::set("takeover", "all");
    let path = new_fifo();
    for (marks, _) in MARKS {
        let open = |flags| marked(marks, || pipe::open(&path, flags)).err();
        assert_eq!(
            open(OFlag::O_WRONLY | OFlag::O_NONBLOCK),
            Some(Errno::ENXIO)
        );
        assert_eq!(open(OFlag::O_RDWR | OFlag::O_DIRECT), Some(Errno::EINVAL));
        Process::start(&[], || _ = open(OFlag::O_RDONLY))
            .asleep()
            .kill();
        let next = open_marked(&path, marks ^ LINUX, OFlag::O_RDWR);
        assert_eq!(maker(next) == Maker::Linux, marks == 0);
    }
    takeover::end();
}

fn zero_the_times(end: impl AsFd) {
    nix::sys::stat::futimens(end, &TimeSpec::new(0, 0), &TimeSpec::new(0, 0)).unwrap();
}

fn the_file_system_keeps_the_times() {
    module::set("takeover", "all");
    // Whether a transfer moves the access time and the modification time.
    let moved = |(marks, kind): (u32, Maker), flags: MsFlags| {
        system::mount_new("tmpfs", "/mnt", "").unwrap();
        pipe::make_fifo("/mnt/fifo").unwrap();
        let (mut reader, mut writer) = marked(marks, || pipe::open_ends("/mnt/fifo")).unwrap();
        zero_the_times(&writer);
        system::change_mount("/mnt", MsFlags::MS_REMOUNT | MsFlags::MS_BIND | flags);
        writer.put_whole(1);
        reader.get_exactly(1);
        assert_eq!(maker(reader), kind);
        let seen = fs::metadata("/mnt/fifo").unwrap();
        [seen.atime(), seen.mtime()].map(|time| time != 0)
    };
    for (flags, expected) in [
        (MsFlags::MS_STRICTATIME, [true, true]),
        (MsFlags::MS_NOATIME, [false, true]),
        (MsFlags::MS_RDONLY, [false, false]),
    ] {
        assert_eq!(
            MARKS.map(|marks| moved(marks, flags)),
            [expected; 2],
            "{flags:?}"
        );
    }
}

fn splicing_leaves_the_times_alone() {
    module::set("takeover", "all");
    for (marks, kind) in MARKS {
        let path = new_fifo();
        let (reader, writer) = marked(marks, || pipe::open_ends(&path)).unwrap();
        zero_the_times(&writer);
        let flags = SpliceFFlags::empty();
        assert_eq!(
            fcntl::vmsplice(&writer, &[IoSlice::new(b"a")], flags),
            Ok(1)
        );
        assert_eq!(
            fcntl::splice(&reader, None, stream_file(0), None, 1, flags),
            Ok(1)
        );
        let seen = fs::metadata(&path).unwrap();
        assert_eq!((maker(reader), seen.atime(), seen.mtime()), (kind, 0, 0));
    }
}
