// SPDX-License-Identifier: GPL-2.0

//! The times that `stat` shows, in each mode.

use nix::{
    sys::stat::fstat,
    time::{ClockId, clock_getres, clock_gettime},
};
use suite::prelude::*;

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_way:
        tick_moves_in_steps_of_a_jiffy,
        precise_is_the_time_of_the_call,
        off_freezes_the_times,
        an_idle_pipes_times_never_change,
    );
    cases!(suite.on_each_way_and_route: a_write_moves_mtime_and_a_read_atime);
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Times {
    accessed: Duration,
    modified: Duration,
    changed: Duration,
}

fn times(end: impl AsFd) -> Times {
    let status = fstat(end).unwrap();
    let time = |seconds: i64, nanoseconds: i64| Duration::new(seconds as u64, nanoseconds as u32);
    Times {
        accessed: time(status.st_atime, status.st_atime_nsec),
        modified: time(status.st_mtime, status.st_mtime_nsec),
        changed: time(status.st_ctime, status.st_ctime_nsec),
    }
}

fn now() -> Duration {
    clock_gettime(ClockId::CLOCK_REALTIME).unwrap().into()
}

fn last_tick() -> Duration {
    clock_gettime(ClockId::CLOCK_REALTIME_COARSE)
        .unwrap()
        .into()
}

fn jiffy() -> Duration {
    clock_getres(ClockId::CLOCK_REALTIME_COARSE).unwrap().into()
}

fn let_ticks_pass() {
    let start = now();
    wait_until("the clock has ticked", || last_tick() > start + 3 * jiffy());
}

fn tick_moves_in_steps_of_a_jiffy(way: Way) {
    let (mut reader, mut writer) = way.open();
    let mut steps = Vec::new();
    while steps.len() < 20 {
        let before = last_tick();
        writer.put_whole(1);
        reader.get_exactly(1);
        let seen = times(&reader);
        // Jiffies and the coarse clock do not move at quite the same instant.
        let around = before - 2 * jiffy()..=now() + jiffy();
        for time in [seen.modified, seen.accessed] {
            assert!(around.contains(&time), "{seen:?} is not in {around:?}");
        }
        steps.push(seen.modified);
        steps.dedup();
    }
    // The first may be the time at which the pipe was made.
    for pair in steps[1..].windows(2) {
        let jiffies = (pair[1] - pair[0]).div_duration_f64(jiffy());
        assert!(
            jiffies > 0.99 && (jiffies - jiffies.round()).abs() < 0.01,
            "a step of {jiffies} jiffies"
        );
    }
}

fn precise_is_the_time_of_the_call(way: Way) {
    module::set("timestamps", "precise");
    let (mut reader, mut writer) = way.open();
    for _ in 0..50 {
        let start = now();
        writer.put_whole(1);
        let between = now();
        reader.get_exactly(1);
        let (end, seen) = (now(), times(&writer));
        assert!(
            [start, seen.modified, between, seen.accessed, end].is_sorted(),
            "{seen:?} from {start:?} to {end:?}"
        );
    }
}

fn off_freezes_the_times(way: Way) {
    let (mut reader, mut writer) = way.open();
    writer.put_whole(1);
    module::set("timestamps", "off");
    let frozen = times(&reader);
    let_ticks_pass();
    writer.put_whole(1);
    reader.get_exactly(2);
    assert_eq!(times(&reader), frozen);

    module::set("timestamps", "tick");
    let_ticks_pass();
    writer.put_whole(1);
    assert!(times(&reader).modified > frozen.modified);
}

fn an_idle_pipes_times_never_change(way: Way) {
    let (mut reader, mut writer) = way.open();
    reader.set_flags(OFlag::O_NONBLOCK);
    for mode in ["tick", "precise"] {
        module::set("timestamps", mode);
        writer.put_whole(1);
        reader.get_exactly(1);
        let first = times(&reader);
        for _ in 0..30 {
            thread::sleep(jiffy() / 3);
            // None of these moves a byte.
            assert_eq!(reader.get(1), Err(Errno::EAGAIN));
            assert_eq!(
                (writer.put(0), reader.queued(), writer.events()),
                (Ok(0), 0, PollFlags::POLLOUT)
            );
            assert_eq!(times(&writer), first, "in mode {mode}");
        }
    }
}

fn a_write_moves_mtime_and_a_read_atime(way: Way, route: Route) {
    let (mut reader, mut writer) = way.open();
    let new = times(&reader);
    let_ticks_pass();
    let sender = writer.start_put(LARGE);
    reader.get_exactly(LARGE);
    assert_eq!(sender.finish(), Ok(LARGE));
    route.prove(&reader, LARGE);
    let used = times(&reader);
    assert!(
        used.modified > new.modified && used.changed > new.changed && used.accessed > new.accessed
    );

    let_ticks_pass();
    writer.put_whole(1);
    let written = times(&reader);
    assert!(
        written.modified > used.modified && written.accessed == used.accessed,
        "{used:?}, then {written:?}"
    );
    let_ticks_pass();
    reader.get_exactly(1);
    let read = times(&reader);
    assert!(
        read.accessed > written.accessed && read.modified == written.modified,
        "{written:?}, then {read:?}"
    );
}
