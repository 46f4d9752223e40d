// SPDX-License-Identifier: GPL-2.0

//! What pipes cost a memory cgroup, and what happens when it has no more to give.

use std::os::fd::BorrowedFd;

use nix::sys::wait::WaitStatus;
use suite::{cgroup::Cgroup, held::Watched, prelude::*};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        rings_are_charged_to_the_cgroup,
        copies_of_spliced_pages_are_charged_to_the_cgroup,
        fifo_names_are_charged_to_the_cgroup,
        ten_thousand_pipes_cost_in_proportion_and_fit_under_a_cap,
        too_many_rings_stop_only_their_maker,
        too_many_pipes_stop_only_their_maker,
        too_many_fifo_names_stop_only_their_maker,
    );
    cases!(suite.on_each_route: a_hundred_writers_cost_in_proportion);
}

fn rings_are_charged_to_the_cgroup() {
    const PIPES: usize = 16;
    Route::Ring.select();
    let group = Cgroup::create();
    group.enter();
    let mut pipes = [(); PIPES].map(|()| Way::Pair.open());
    for (_, writer) in &mut pipes {
        writer.resize(MIB).unwrap();
    }
    let charged = group.charged();
    assert!(charged < 2 * MIB, "a promise costs {charged} bytes");
    pipes
        .iter_mut()
        .for_each(|(_, writer)| writer.put_whole(MIB));
    group.assert_charged(PIPES * MIB);
    drop(pipes);
    wait_until("the charge is gone", || group.charged() < 2 * MIB);
}

fn copies_of_spliced_pages_are_charged_to_the_cgroup() {
    const PIPES: usize = 8;
    module::set("splice", Splice::Copy);
    let (group, memory) = (Cgroup::create(), Mapping::of_stream(MIB));
    group.enter();
    let pipes = [(); PIPES].map(|()| {
        let (reader, writer) = Way::Pair.open();
        writer.resize(MIB).unwrap();
        assert_eq!(splice::vmsplice_mapping(&memory, 0..MIB, writer), Ok(MIB));
        reader
    });
    group.assert_charged(PIPES * MIB);
    drop(pipes);
    wait_until("the charge is gone", || group.charged() < 2 * MIB);
}

fn fifo_names_are_charged_to_the_cgroup() {
    const NAMES: usize = 5000;
    /// Less than any kernel's inode and directory entry.
    const LEAST_COST: usize = 600;
    let folder = system::fifo_folder();
    let group = Cgroup::create();
    group.enter();
    (0..NAMES).for_each(|name| pipe::make_fifo(&format!("{folder}/{name}")).unwrap());
    group.assert_charged(NAMES * LEAST_COST);
}

fn ten_thousand_pipes_cost_in_proportion_and_fit_under_a_cap() {
    system::allow_open_files(21_000);
    let control = pipe::open(pipe::CONTROL, OFlag::O_RDONLY).unwrap();
    let group = Cgroup::create();
    // A quarter of what they promise; more where the checkers pad every object.
    let quarters = if system::has_fault_injection() { 3 } else { 1 };
    group.cap(10_000 * CAPACITY / 4 * quarters);
    group.enter();
    let mut pipes = Vec::with_capacity(10_000);
    let [thousand, ten_thousand] = [1000, 10_000].map(|count| {
        pipes.resize_with(count, || {
            let (reader, mut writer) = pipe::pair_from(&control).unwrap();
            writer.put_whole(1000);
            (reader, writer)
        });
        group.charged()
    });
    assert!(
        thousand > 1000 * PAGE && ten_thousand < 12 * thousand,
        "{thousand}, then {ten_thousand} bytes"
    );
    pipes
        .iter_mut()
        .for_each(|(reader, _)| reader.get_exactly(1000));
}

/// What is charged is the writers' own stacks: the pipe keeps one ring and one loan, however many wait.
fn a_hundred_writers_cost_in_proportion(route: Route) {
    let (buffer, (reader, writer)) = (Watched::of_stream(LARGE), Way::Pair.open());
    let group = Cgroup::create();
    group.enter();
    // Renewing gives each writer pages of its own.
    let start = || {
        buffer.renew(buffer.whole());
        buffer.start_write(&writer).asleep()
    };
    let mut senders = vec![start()];
    assert_eq!(counters(&reader).lent > 0, route == Route::Direct);
    let [ten, hundred] = [10, 100].map(|count| {
        senders.resize_with(count, start);
        wait_until("all wait for room", || {
            counters(&reader).writers_waiting == count
        });
        let seen = counters(&reader);
        assert!(
            seen.queued == CAPACITY && seen.ring_size <= CAPACITY,
            "{seen:?}"
        );
        assert!(buffer.held_pages() <= LARGE / PAGE);
        group.charged()
    });
    assert!(hundred < 12 * ten, "{ten}, then {hundred} bytes");

    drop(writer);
    let received = std::io::copy(&mut reader.duplicate(), &mut std::io::sink()).unwrap();
    assert_eq!(received as usize, 100 * LARGE);
    senders
        .into_iter()
        .for_each(|sender| assert_eq!(sender.finish(), Ok(LARGE)));
}

/// In pages, as are the charges that each processor keeps in hand.
const CAP: usize = 2048 * PAGE;

/// A user in `group` calls `take` with 0, 1, 2… until that fails or kills, while another user's pipes go on working.
fn go_over_the_cap(
    group: &Cgroup,
    keep: &[BorrowedFd<'_>],
    take: impl FnMut(usize) -> nix::Result<()>,
) {
    let (stop, go_on) = Way::Pair.open();
    let other_user = Process::start(&[stop.as_fd()], || {
        system::become_user(OTHER_USER);
        let mut stopped = false;
        while !stopped {
            stopped = stop.events() == PollFlags::POLLHUP;
            let (mut reader, mut writer) = Way::Pair.open();
            writer.put_whole(CAPACITY);
            reader.get_exactly(CAPACITY);
        }
    });
    group.cap(CAP);
    let consumer = Process::start(keep, || {
        group.enter();
        system::become_user(USER);
        assert_eq!((0..).try_for_each(take), Err(Errno::ENOMEM));
    });
    let ending = consumer.wait();
    let was_killed = matches!(ending, WaitStatus::Signaled(_, Signal::SIGKILL, _));
    assert!(
        was_killed || matches!(ending, WaitStatus::Exited(_, 0)),
        "{ending:?}"
    );
    assert!(group.events("max") > 0, "the cap was never reached");
    assert_eq!(group.events("oom_kill"), usize::from(was_killed));
    drop(go_on);
    other_user.finish();
}

#[track_caller]
fn wait_for_uncharge(group: &Cgroup) {
    wait_until("the charge is gone", || group.charged() < CAP / 4);
}

fn too_many_rings_stop_only_their_maker() {
    Route::Ring.select();
    let pipes = [(); 2 * CAP / MIB].map(|()| Way::Pair.open());
    let (readers, writers): (Vec<_>, Vec<_>) = pipes.into_iter().unzip();
    writers
        .iter()
        .for_each(|writer| assert_eq!(writer.resize(MIB), Ok(MIB)));
    let (group, ends) = (
        Cgroup::create(),
        Vec::from_iter(writers.iter().map(AsFd::as_fd)),
    );
    go_over_the_cap(&group, &ends, |index| {
        write(ends[index], stream::at(0, MIB)).map(drop)
    });

    // What it had written outlives it.
    drop(writers);
    let received: usize = readers.into_iter().map(|mut reader| reader.drain()).sum();
    assert!((CAP / 2..=CAP).contains(&received), "{received} bytes came");
    wait_for_uncharge(&group);
}

fn too_many_pipes_stop_only_their_maker() {
    system::allow_open_files(CAP / 256);
    module::set("max_user_size", CAP / 256 * CAPACITY);
    let group = Cgroup::create();
    go_over_the_cap(&group, &[], |_| pipe::pair().map(std::mem::forget));
    wait_for_uncharge(&group);
}

fn too_many_fifo_names_stop_only_their_maker() {
    let (group, folder) = (Cgroup::create(), system::fifo_folder());
    std::os::unix::fs::chown(folder, Some(USER), None).unwrap();
    go_over_the_cap(&group, &[], |name| {
        pipe::make_fifo(&format!("{folder}/{name}"))
    });
    group.assert_charged(CAP / 2 + 1);
    for entry in fs::read_dir(folder).unwrap() {
        fs::remove_file(entry.unwrap().path()).unwrap();
    }
    wait_for_uncharge(&group);
}
