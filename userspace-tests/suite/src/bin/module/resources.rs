// SPDX-License-Identifier: GPL-2.0

//! A pipe takes processor time and memory only while it is used, and its counters say so.

use suite::prelude::*;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_wait_spins_while_the_other_side_runs_elsewhere,
        a_wait_does_not_spin_on_the_other_sides_cpu,
        a_wait_does_not_spin_when_that_is_off,
        a_quiet_pipe_keeps_two_pages,
        a_stream_keeps_a_page_a_slot_until_it_ends,
    );
    cases!(suite.on_each_way: a_new_pipe_has_no_ring, the_counters_show_who_waits);
    cases!(suite.on_each_route: an_idle_pipe_costs_no_cpu);
}

const LONG_SPIN_NS: usize = 1_000_000;
/// A side earns its first spin by some hundreds of sleeps.
const ROUND_TRIPS: usize = 1000;

/// Sends a byte back and forth between two processors, and returns how many waits spun and how many slept.
fn spins_and_sleeps(own_cpu: usize, other_cpu: usize) -> (usize, usize) {
    let (mut questions, mut ask) = Way::Pair.open();
    let (mut answers, mut answer) = Way::Pair.open();
    system::run_on(other_cpu);
    let echo = Call::start(move || {
        while questions.get(1) == Ok(1) {
            answer.put_whole(1);
        }
    });
    system::run_on(own_cpu);
    for _ in 0..ROUND_TRIPS {
        ask.put_whole(1);
        answers.get_exactly(1);
    }
    let (there, back) = (counters(&ask), counters(&answers));
    drop(ask);
    echo.finish();
    (there.spins + back.spins, there.sleeps + back.sleeps)
}

fn a_wait_spins_while_the_other_side_runs_elsewhere() {
    module::set("spin_ns", LONG_SPIN_NS);
    let (spins, sleeps) = spins_and_sleeps(0, 1);
    assert!(spins > 0, "{spins} spins, {sleeps} sleeps");
}

fn a_wait_does_not_spin_on_the_other_sides_cpu() {
    module::set("spin_ns", LONG_SPIN_NS);
    let (spins, sleeps) = spins_and_sleeps(0, 0);
    assert!(spins == 0 && sleeps > 0, "{spins} spins, {sleeps} sleeps");
}

fn a_wait_does_not_spin_when_that_is_off() {
    module::set("spin_ns", 0);
    let (spins, sleeps) = spins_and_sleeps(0, 1);
    assert!(spins == 0 && sleeps > 0, "{spins} spins, {sleeps} sleeps");
}

fn an_idle_pipe_costs_no_cpu(_: Route) {
    module::set("spin_ns", LONG_SPIN_NS);
    module::set("loan_ms", 1);
    let (empty, mut silent) = Way::Pair.open();
    let (_unread, mut full) = Way::Pair.open();
    let receiver = empty.start_draining();
    silent.put_whole(1);
    let sender = full.start_put(LARGE);

    wait_until("both sides have done all they can", || {
        let (empty, full) = (counters(&silent), counters(&full));
        (empty.queued, empty.readers_waiting) == (0, 1)
            && (full.lent, full.queued, full.writers_waiting) == (0, CAPACITY, 1)
    });
    let (receiver, sender) = (receiver.asleep(), sender.asleep());
    let sleeps = || [receiver.sleep_count(), sender.sleep_count()];
    let before = sleeps();
    thread::sleep(Duration::from_secs(1));
    assert!(receiver.is_asleep() && sender.is_asleep());
    // A task shows as asleep just before that sleep is counted.
    let after = sleeps();
    assert!(
        after[0] <= before[0] + 1 && after[1] <= before[1] + 1,
        "{before:?}, then {after:?}"
    );
}

fn the_counters_show_who_waits(way: Way) {
    Route::Ring.select();
    let (reader, mut writer) = way.open();
    let both = reader.reopen(OFlag::O_RDWR).unwrap();
    let second = reader.reopen(OFlag::O_RDONLY).unwrap();
    let seen = counters(&both);
    assert_eq!(
        (
            seen.readers,
            seen.writers,
            seen.readers_waiting,
            seen.writers_waiting
        ),
        (3, 2, 0, 0)
    );
    assert_eq!(seen.id, counters(&writer).id);
    assert_ne!(seen.id, counters(Way::Pair.open().0).id);

    let receiver = Call::start(move || read(second, &mut [0]));
    wait_until("the reader's sleep shows", || {
        let seen = counters(&reader);
        seen.readers_waiting == 1
            && seen.sleeps > 0
            && seen.read_wait_ms >= 30
            && seen.idle_ms >= 30
    });
    assert_eq!(counters(&reader).write_wait_ms, 0);
    let _sender = writer.start_put(LARGE);
    assert_eq!(receiver.finish(), Ok(1));
    let read_wait_ms = counters(&reader).read_wait_ms;
    wait_until("the writer's sleep shows", || {
        counters(&reader).write_wait_ms >= 30
    });
    let seen = counters(&reader);
    assert_eq!(
        (seen.readers, seen.readers_waiting, seen.writers_waiting),
        (2, 0, 1),
        "{seen:?}"
    );
    assert_eq!(seen.read_wait_ms, read_wait_ms);
}

fn a_new_pipe_has_no_ring(way: Way) {
    let (reader, mut writer) = way.open();
    assert_eq!(writer.events(), PollFlags::POLLOUT);
    reader.set_flags(OFlag::O_NONBLOCK);
    assert_eq!(read(&reader, &mut [0]), Err(Errno::EAGAIN));
    let seen = counters(&reader);
    assert_eq!((seen.capacity, seen.ring_size), (CAPACITY, 0));
    writer.resize(MIB).unwrap();
    let seen = counters(&reader);
    assert_eq!((seen.capacity, seen.ring_size), (MIB, 0));
    writer.put_whole(1);
    assert_eq!(counters(&reader).ring_size, PAGE);
}

fn a_quiet_pipe_keeps_two_pages() {
    let (mut reader, mut writer) = Way::Pair.open();
    for (length, pages) in [(100, 1), (PAGE, 1), (CAPACITY, 2), (100, 2)] {
        writer.put_whole(length);
        reader.get_exactly(length);
        assert_eq!(counters(&reader).ring_size, pages * PAGE, "after {length}");
    }
}

fn a_stream_keeps_a_page_a_slot_until_it_ends() {
    let (mut reader, mut writer) = Way::Pair.open();
    // The second stream shows that the ring can grow again.
    for unread in [0, CAPACITY - 100] {
        pipe::stream_until_the_ring_is_whole(&mut reader, &mut writer);
        writer.put_whole(unread);
        wait_until("the ring is given back", || {
            counters(&reader).ring_size <= 2 * PAGE
        });
        // This joins the last slot, whose page the ring must have kept.
        writer.put_whole(100);
        assert_eq!(reader.get(LARGE), Ok(unread + 100));
    }
}
