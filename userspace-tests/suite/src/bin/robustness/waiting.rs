// SPDX-License-Identifier: GPL-2.0

//! Faults of waiting: wake-ups that are lost or misdirected, and calls that wait when they must not.

use nix::sys::epoll::EpollFlags;
use suite::{
    pipe::linux_pipe,
    prelude::*,
    userfault::{StuckRead, StuckWrite},
};

use crate::notifications::{next_event, watch};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_killed_reader_passes_its_wake_up_on,
        a_killed_writer_passes_its_wake_up_on,
        a_killed_lender_lets_the_next_writer_in,
        a_trim_makes_no_call_fail,
        a_write_that_fits_does_not_wait_for_a_stuck_reader,
        a_splice_behind_a_stuck_writer_lets_go_of_its_linux_pipe,
        a_splice_behind_a_stuck_reader_lets_go_of_its_linux_pipe,
        a_nonblocking_call_does_not_wait_for_a_loan,
    );
    cases!(suite.on_each_route:
        a_close_wakes_lenders_writers_and_pollers,
    );
}

const ROUNDS: usize = 20;

/// Wakes the first of two waiters and kills it before it can run: it shares this processor, and is `SCHED_IDLE`.
fn wake_and_kill_the_first(end: impl AsFd, wait: impl Fn(), wake: impl FnOnce()) -> Process {
    system::run_on(0);
    let first = Process::start(&[end.as_fd()], || {
        system::schedule_as(libc::SCHED_IDLE, 0);
        wait();
        nix::unistd::pause();
    });
    let waiting = || {
        let seen = counters(&end);
        seen.readers_waiting + seen.writers_waiting
    };
    wait_until("the first waits", || waiting() == 1);
    let second = Process::start(&[end.as_fd()], || {
        wait();
        nix::unistd::pause();
    });
    let second = second.asleep();
    wake();
    first.kill();
    second
}

fn a_killed_reader_passes_its_wake_up_on() {
    for _ in 0..ROUNDS {
        let (reader, mut writer) = Way::Pair.open();
        let second = wake_and_kill_the_first(
            &reader,
            || _ = read(&reader, &mut [0]),
            || writer.put_whole(1),
        );
        wait_until("someone has taken the byte", || reader.queued() == 0);
        second.kill();
    }
}

fn a_killed_writer_passes_its_wake_up_on() {
    Route::Ring.select();
    for _ in 0..ROUNDS {
        let (mut reader, mut writer) = Way::Pair.open();
        writer.resize(PAGE).unwrap();
        writer.put_whole(PAGE);
        let second = wake_and_kill_the_first(
            &writer,
            || _ = write(&writer, &[0; PAGE]),
            || reader.get_exactly(PAGE),
        );
        wait_until("someone has taken the room", || writer.queued() == PAGE);
        second.kill();
    }
}

fn a_killed_lender_lets_the_next_writer_in() {
    module::hold_loans();
    let (mut reader, mut writer) = Way::Pair.open();
    let first = Process::start(&[writer.as_fd()], || {
        _ = write(&writer, stream::at(0, LARGE))
    });
    reader.wait_for_loan();
    writer.position = CAPACITY;
    let second = writer.start_put(LARGE).asleep();
    first.kill();
    reader.get_exactly(CAPACITY + LARGE);
    assert_eq!(second.finish(), Ok(LARGE));
}

fn a_close_wakes_lenders_writers_and_pollers(route: Route) {
    let (reader, mut writer) = Way::Pair.open();
    let first = writer.start_put(LARGE).asleep();
    assert_eq!(counters(&reader).lent > 0, route == Route::Direct);
    let others = [LARGE, 1, LARGE, PAGE].map(|length| writer.start_put(length).asleep());
    let pollers = [(); 2].map(|()| {
        let epoll = watch(&writer, EpollFlags::EPOLLOUT | EpollFlags::EPOLLEXCLUSIVE);
        Call::start(move || next_event(&epoll)).asleep()
    });
    drop(reader);
    assert_eq!(first.finish(), Ok(CAPACITY));
    assert_eq!(others.map(Call::finish), [Err(Errno::EPIPE); 4]);
    assert_eq!(pollers.map(Call::finish), [EpollFlags::EPOLLERR; 2]);
}

/// The shrinker takes the writers' lock, and may take the ring between any two calls.
fn a_trim_makes_no_call_fail() {
    let (mut reader, mut writer) = Way::Pair.open();
    writer.set_flags(OFlag::O_NONBLOCK);
    reader.set_flags(OFlag::O_NONBLOCK);
    for _ in 0..10 {
        pipe::stream_until_the_ring_is_whole(&mut reader, &mut writer);
        let (start, started) = std::sync::mpsc::channel();
        let trim = Call::start(move || {
            started.recv().unwrap();
            fs::write("/proc/sys/vm/drop_caches", "2").unwrap();
        });
        while !trim.is_done() {
            writer.put_whole(CAPACITY);
            // The trim begins only once the calls have.
            _ = start.send(());
            assert_eq!(reader.get(LARGE), Ok(CAPACITY));
        }
        trim.finish();
    }
}

fn a_nonblocking_call_does_not_wait_for_a_loan() {
    module::hold_loans();
    for (lent, expected) in [(LARGE, Err(Errno::EAGAIN)), (LENDABLE, Ok(100))] {
        let (mut reader, mut writer) = Way::Pair.open();
        let second = writer.reopen(OFlag::O_WRONLY | OFlag::O_NONBLOCK).unwrap();
        let sender = writer.start_put(lent);
        reader.wait_for_loan();
        assert_eq!(
            Call::start(move || write(second, stream::at(lent, 100))).finish(),
            expected
        );
        drop(writer);
        assert_eq!(reader.drain(), lent + expected.unwrap_or(0));
        assert_eq!(sender.finish(), Ok(lent));
    }
}

fn a_write_that_fits_does_not_wait_for_a_stuck_reader() {
    const QUEUED: usize = 3 * PAGE;
    let (mut reader, mut writer) = Way::Pair.open();
    writer.put_whole(QUEUED);
    let stuck = StuckRead::start(&reader);
    assert_eq!(writer.start_put(LENDABLE).finish(), Ok(LENDABLE));
    drop(writer);
    stuck.release(&mut reader);
    assert_eq!(reader.drain(), QUEUED + LENDABLE);
    Route::Ring.prove(&reader, QUEUED + LENDABLE);
}

/// Starts a splice that must wait for a lock, and checks that its Linux pipe can be used meanwhile.
fn start_splice_behind_a_lock(
    from: &Reader,
    to: &Writer,
    linux_end: File,
) -> Call<nix::Result<usize>> {
    let (from, to) = (from.duplicate(), to.duplicate());
    let mover = Call::start(move || splice::splice(from, to, LARGE)).asleep();
    // This takes the pipe's mutex.
    Call::start(move || linux_end.queued()).finish();
    mover
}

fn a_splice_behind_a_stuck_writer_lets_go_of_its_linux_pipe() {
    let ((mut reader, writer), (from, mut feed)) = (Way::Pair.open(), linux_pipe());
    feed.put_whole(100);
    let stuck = StuckWrite::start(&writer);
    let mover = start_splice_behind_a_lock(&from, &writer, from.duplicate());
    stuck.release(&reader);
    assert_eq!((mover.finish(), reader.get(LARGE)), (Ok(100), Ok(100)));
}

fn a_splice_behind_a_stuck_reader_lets_go_of_its_linux_pipe() {
    Route::Ring.select();
    let ((mut reader, mut writer), (mut copy, to)) = (Way::Pair.open(), linux_pipe());
    writer.resize(2 * LARGE).unwrap();
    writer.put_whole(LARGE + 100);
    let stuck = StuckRead::start(&reader);
    let mover = start_splice_behind_a_lock(&reader, &to, to.duplicate());
    stuck.release(&mut reader);
    copy.position = LARGE;
    assert_eq!((mover.finish(), copy.get(LARGE)), (Ok(100), Ok(100)));
}
