// SPDX-License-Identifier: GPL-2.0

//! Closes that race with other closes, epoll, fasync, reopening and unloading.

use std::sync::Barrier;

use nix::{
    mount::{MntFlags, umount2},
    sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
    unistd::sync,
};
use suite::{pipe::open_ends, prelude::*, task::catch};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_way: close_races_with_close_epoll_and_fasync, close_races_with_reopen);
    cases!(suite.once: fasync_races_with_itself);
    suite.time_limit = Duration::from_secs(900);
    cases!(suite.once: unloading_races_with_open_and_close);
}

const ROUNDS: usize = 300;

fn close_races_with_close_epoll_and_fasync(way: Way) {
    catch(Signal::SIGIO);
    // A FIFO needs a mount, which stays.
    drop(way.open());
    let users = module::users();
    let start = Arc::new(Barrier::new(2));
    let (hand_over, handed) = std::sync::mpsc::channel::<(Writer, Epoll)>();
    let other_start = Arc::clone(&start);
    let other = Call::start(move || {
        system::run_on(0);
        for (mut writer, epoll) in handed {
            other_start.wait();
            assert!(matches!(writer.put(100), Ok(100) | Err(Errno::EPIPE)));
            drop((epoll, writer));
            other_start.wait();
        }
    });

    system::run_on(1);
    for round in 0..ROUNDS {
        let (reader, writer) = way.open();
        assert_eq!(reader.queued(), 0, "the last close left data behind");
        let epoll = Epoll::new(EpollCreateFlags::empty()).unwrap();
        let both_ways = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT, 0);
        for end in [reader.as_fd(), writer.as_fd()] {
            epoll.add(end, both_ways).unwrap();
            end.claim_sigio();
            end.set_flags(OFlag::O_ASYNC | OFlag::O_NONBLOCK);
        }
        hand_over.send((writer, epoll)).unwrap();
        start.wait();
        // Each of these shifts the race a little.
        (0..round % 8).for_each(|_| reader.set_flags(OFlag::empty()));
        drop(reader);
        start.wait();
    }
    drop(hand_over);
    other.finish();
    wait_until("every pipe is gone", || module::users() <= users);
}

/// An end that is open both ways is on two lists, and must be on neither once it is closed.
fn fasync_races_with_itself() {
    catch(Signal::SIGIO);
    let (mut reader, mut writer) = Way::Pair.open();
    for _ in 0..ROUNDS / 3 {
        let (both, start) = (reader.reopen(OFlag::O_RDWR).unwrap(), Barrier::new(2));
        both.claim_sigio();
        let toggle = |cpu| {
            system::run_on(cpu);
            start.wait();
            for flags in [OFlag::O_ASYNC, OFlag::empty()]
                .into_iter()
                .cycle()
                .skip(cpu)
                .take(100)
            {
                both.set_flags(flags);
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| toggle(0));
            toggle(1);
        });
        drop(both);
        writer.put_whole(1);
        reader.get_exactly(1);
    }
}

/// Any open may be the first and any close the last, so the pipe is made and freed all the time.
fn close_races_with_reopen(way: Way) {
    let path = Arc::new(way.open().0.reopen(OFlag::O_PATH).unwrap());
    let threads = [0, 1].map(|cpu| {
        let path = Arc::clone(&path);
        Call::start(move || {
            system::run_on(cpu);
            for _ in 0..3 * ROUNDS {
                let both = path.reopen(OFlag::O_RDWR | OFlag::O_NONBLOCK).unwrap();
                // Neither takes a byte before it has given one, so there is always one to take.
                assert_eq!((write(&both, &[1]), read(&both, &mut [0])), (Ok(1), Ok(1)));
            }
        })
    });
    threads.into_iter().for_each(Call::join);
    let seen = counters(path.reopen(OFlag::O_RDWR).unwrap());
    assert_eq!((seen.readers, seen.writers, seen.queued), (1, 1, 0));
}

fn open_if_loaded(way: Way) -> nix::Result<(Reader, Writer)> {
    match way {
        Way::Device => open_ends("/dev/bsdpipe0"),
        Way::Pair => pipe::pair(),
        Way::Fifo => {
            system::mount_fifos("/mnt")?;
            pipe::make_fifo("/mnt/fifo").unwrap();
            let ends = open_ends("/mnt/fifo").unwrap();
            umount2("/mnt", MntFlags::MNT_DETACH).unwrap();
            Ok(ends)
        }
    }
}

/// Runs `work` beside threads that use each way in whenever the module is there, and one that syncs. Gives how often
/// each way was reached.
pub fn beside_users(work: impl FnOnce()) -> [usize; 3] {
    let stop = AtomicBool::new(false);
    // However slow the machine, each leaves the module free for most of the time.
    let repeat = |act: &mut dyn FnMut()| {
        while !stop.load(Ordering::Relaxed) {
            let start = Instant::now();
            act();
            let longest_pause = Duration::from_millis(30) + 6 * start.elapsed();
            thread::sleep(longest_pause.mul_f64(fastrand::f64()));
        }
    };
    let keep_using = |way| {
        let mut uses = 0;
        repeat(&mut || {
            match open_if_loaded(way) {
                Ok((mut reader, mut writer)) => {
                    writer.put_whole(100);
                    // Half are closed with a byte unread.
                    reader.get_exactly(100 - uses % 2);
                    uses += 1;
                }
                Err(Errno::ENOENT | Errno::ENODEV | Errno::ENXIO) => {}
                Err(error) => panic!("opening a {way:?} gave {error}"),
            }
        });
        uses
    };
    thread::scope(|scope| {
        let users = Way::ALL.map(|way| scope.spawn(move || keep_using(way)));
        // A sync holds on to each superblock in turn, the pairs' included.
        scope.spawn(|| repeat(&mut sync));
        work();
        stop.store(true, Ordering::Relaxed);
        users.map(|user| user.join().unwrap())
    })
}

fn unloading_races_with_open_and_close() {
    let reloads = 200 / system::slowdown();
    let uses = beside_users(|| {
        for _ in 0..reloads {
            module::unload_when_free();
            module::load("").unwrap();
            thread::sleep(Duration::from_millis(fastrand::u64(0..10)));
        }
    });
    assert!(
        uses.iter().all(|&count| count > 0),
        "a way in was never reached: {uses:?}"
    );
}
