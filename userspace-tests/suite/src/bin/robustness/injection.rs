// SPDX-License-Identifier: GPL-2.0

//! Fails each allocation and user copy of a call in turn. The call gives an error or falls back, and the stream stays
//! whole. Only the debug kernel can do this.

use std::{io::Seek, os::unix::fs::FileExt};

use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::socket::{getsockopt, sockopt},
};
use suite::{
    pipe::linux_pipe,
    prelude::*,
    takeover::{self, Maker},
    tracer::Tracer,
};

use crate::{
    injector::{Injector, at_every_step},
    races::beside_users,
};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_way: opening);
    cases!(suite.on_each_route: writing_to_a_reader);
    cases!(suite.once:
        opening_under_takeover,
        reading_from_a_writer,
        mounting_and_naming,
        asking_for_sigio,
        writing_with_a_recall,
        writing_packets,
        resizing,
        streaming,
        joining_the_last_slot,
    );
    cases!(suite.on_each_splice_mode: splicing_in, splicing_out, passing_pages_on, vmsplicing);
    suite.time_limit = Duration::from_secs(240);
    cases!(suite.once: loading);
}

/// Gives the case a new pipe each time, and then checks that the pipe holds what the case says and still works.
fn on_a_pipe_at_every_step(case: impl Fn(&Injector, &mut Reader, &mut Writer)) {
    at_every_step(|injector| {
        let (mut reader, mut writer) = Way::Pair.open();
        case(injector, &mut reader, &mut writer);
        let receiver = reader.start_draining();
        writer.put_whole(100);
        let sent = writer.position;
        drop(writer);
        assert_eq!(
            receiver.finish(),
            sent,
            "with step {} failing",
            injector.step
        );
    });
}

fn opening(way: Way) {
    let path = way.open().0.reopen(OFlag::O_PATH).unwrap();
    let control = pipe::open(pipe::CONTROL, OFlag::O_RDONLY).unwrap();
    let open_descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    at_every_step(|injector| {
        let before = open_descriptors();
        if let Some(both) = injector.during(|| path.reopen(OFlag::O_RDWR)) {
            let seen = counters(both);
            assert_eq!((seen.readers, seen.writers), (1, 1));
        }
        assert_eq!(open_descriptors(), before);
    });
    if way == Way::Pair {
        at_every_step(|injector| {
            let before = open_descriptors();
            injector
                .during(|| pipe::pair_from(&control))
                .map(|(reader, _)| counters(reader));
            assert_eq!(open_descriptors(), before);
        });
    }
}

/// With one failure, `pipe` still has Linux's to give.
fn opening_under_takeover() {
    // Before the hooks, which other cases do not expect.
    drop(Injector::new());
    module::set("takeover", "all");
    let fell_back = AtomicBool::new(false);
    at_every_step(|injector| {
        if let Some((reader, _)) = injector.during(nix::unistd::pipe) {
            let is_linuxs = takeover::maker(reader) == Maker::Linux;
            assert!(!is_linuxs || injector.injected());
            fell_back.fetch_or(is_linuxs, Ordering::Relaxed);
        }
    });
    assert!(fell_back.into_inner());
    pipe::make_fifo("/mnt/fifo").unwrap();
    at_every_step(|injector| {
        let end = injector.during(|| pipe::open("/mnt/fifo", OFlag::O_RDWR));
        assert!(end.is_none_or(|end| counters(end).readers == 1));
    });
    takeover::end();
}

/// Others keep trying to open and mount meanwhile, and a load that then fails must not have let them.
///
/// Most of a load's steps are the kernel's loader's, and the module's own come last. So this works back from the end.
fn loading() {
    /// The count of steps varies a little from load to load.
    const MARGIN: usize = 10;
    let load = || module::load("nodes=2");
    let (mut injector, tracer) = (Injector::new(), Tracer::start());
    tracer.set("events/initcall/initcall_start/enable", "1");
    let inits = || tracer.text().matches("initcall_start:").count();
    module::unload_when_free();
    // The first load reads the image, which is no part of the call.
    load().unwrap();
    module::unload_when_free();
    injector.step = injector.steps_in(|| load().unwrap()) + MARGIN;
    module::unload_when_free();

    let (mut failed_in_init, mut failed_before_init) = (0, 0);
    beside_users(|| {
        while failed_before_init < MARGIN {
            let before = inits();
            // The kernel's loader has many errors for a lack of memory.
            let result = injector.inject(load);
            assert!(result.is_ok() || injector.injected(), "{result:?}");
            match result {
                Ok(()) => module::unload_when_free(),
                Err(_) if inits() > before => failed_in_init += 1,
                Err(_) => failed_before_init += 1,
            }
            let step = injector.step;
            assert_eq!(module::traces(), [""; 0], "with step {step} failing");
            injector.step -= 1;
        }
    });
    assert!(
        failed_in_init > 0,
        "the module's own steps were not reached"
    );
}

fn mounting_and_naming() {
    at_every_step(|injector| _ = injector.during(|| system::mount_fifos("/mnt")));
    let path = format!("{}/fifo", system::fifo_folder());
    at_every_step(|injector| {
        let made = injector.during(|| pipe::make_fifo(&path)).is_some();
        assert_eq!(fs::remove_file(&path).is_ok(), made);
    });
}

fn writing_to_a_reader(route: Route) {
    at_every_step(|injector| {
        let (reader, mut writer) = Way::Pair.open();
        let receiver = reader.start_draining();
        let count = injector.count(|| writer.put(2 * CAPACITY));
        drop(writer);
        assert_eq!(receiver.finish(), count);
        if !injector.injected() {
            route.prove(&reader, 2 * CAPACITY);
        }
    });
}

/// A read of a loan allocates nothing, and the kernel injects no fault into its kind of copy.
fn reading_from_a_writer() {
    Route::Ring.select();
    on_a_pipe_at_every_step(|injector, reader, writer| {
        let sender = writer.start_put(2 * CAPACITY).asleep();
        let mut buffer = vec![1; LARGE];
        let count = injector.count(|| read(&*reader, &mut buffer));
        reader.accept(&buffer[..count]);
        reader.get_exactly(2 * CAPACITY - count);
        assert_eq!(sender.finish(), Ok(2 * CAPACITY));
        Route::Ring.prove(&*reader, 2 * CAPACITY);
    });
}

/// An end that is open both ways joins two lists, or neither.
fn asking_for_sigio() {
    on_a_pipe_at_every_step(|injector, reader, _| {
        let both = reader.reopen(OFlag::O_RDWR).unwrap();
        let asked = injector.during(|| fcntl(&both, FcntlArg::F_SETFL(OFlag::O_ASYNC)));
        let flags = fcntl(&both, FcntlArg::F_GETFL).unwrap();
        assert_eq!(flags & libc::O_ASYNC != 0, asked.is_some());
    });
}

fn writing_with_a_recall() {
    module::set("direct", "always");
    module::set("loan_ms", 1);
    on_a_pipe_at_every_step(|injector, reader, writer| {
        injector.count(|| writer.put(LENDABLE));
        assert!(injector.injected() || counters(&*reader).recalls == 1);
    });
}

fn writing_packets() {
    on_a_pipe_at_every_step(|injector, reader, writer| {
        writer.set_flags(OFlag::O_DIRECT);
        if injector.count(|| writer.put(2 * PAGE + 1)) > 0 {
            assert_eq!(reader.get(LARGE), Ok(PAGE));
        }
    });
}

fn resizing() {
    Route::Ring.select();
    for size in [CAPACITY / 2, LARGE] {
        on_a_pipe_at_every_step(|injector, reader, writer| {
            writer.put_whole(CAPACITY - 1);
            reader.get_exactly(CAPACITY - PAGE);
            writer.put_whole(PAGE);
            let mut capacity = CAPACITY;
            injector.count(|| {
                capacity = writer.resize(size)?;
                writer.put(size - 2 * PAGE)
            });
            assert_eq!(writer.size(), Ok(capacity));
        });
    }
}

fn splicing_in(_: Splice) {
    const LENGTH: usize = 3 * PAGE + 1;
    Route::Ring.select();
    on_a_pipe_at_every_step(|injector, _, writer| {
        let mut file = stream_file(LENGTH);
        file.rewind().unwrap();
        writer.position = injector.count(|| splice::splice(&file, &*writer, LENGTH));
        assert_eq!(file.stream_position().unwrap(), writer.position as u64);
    });
    for open in [linux_pipe, || Way::Pair.open()] {
        on_a_pipe_at_every_step(|injector, _, writer| {
            let (from, mut feed) = open();
            feed.put_whole(LENGTH);
            writer.position = injector.count(|| splice::splice(&from, &*writer, LENGTH));
            assert_eq!(from.queued(), LENGTH - writer.position);
        });
    }
}

fn splicing_out(_: Splice) {
    const LENGTH: usize = 3 * PAGE + 1;
    Route::Ring.select();
    on_a_pipe_at_every_step(|injector, reader, writer| {
        let (file, mut contents) = (stream_file(0), vec![0; LENGTH]);
        writer.put_whole(LENGTH);
        let count = injector.count(|| splice::splice(&*reader, &file, LENGTH));
        assert_eq!(file.read_at(&mut contents, 0).unwrap(), count);
        reader.accept(&contents[..count]);
    });
    for consumes in [true, false] {
        on_a_pipe_at_every_step(|injector, reader, writer| {
            let (mut copy, to) = linux_pipe();
            writer.put_whole(LENGTH);
            let call = if consumes {
                splice::splice
            } else {
                splice::tee
            };
            let count = injector.count(|| call(&*reader, &to, LENGTH));
            drop(to);
            assert_eq!(copy.drain(), count);
            reader.position = if consumes { count } else { 0 };
        });
    }
}

/// Spliced, written and mapped pages, to each kind of destination.
fn passing_pages_on(_: Splice) {
    const PART: usize = PAGE + 1;
    for (open, consumes) in pipe::destinations() {
        on_a_pipe_at_every_step(|injector, reader, writer| {
            let ((mut copy, to), (from, mut feed)) = (open(), linux_pipe());
            feed.put_whole(PART);
            writer.position = splice::splice(&from, &*writer, PART).unwrap();
            writer.put_whole(100);
            writer.position +=
                splice::vmsplice_from(stream::at(writer.position, PART), &*writer).unwrap();
            let is_socket = getsockopt(&to, sockopt::SockType).is_ok();
            let count = injector.count(|| match consumes {
                true => match splice::splice(&*reader, &to, LARGE) {
                    Err(Errno::ENOBUFS) if is_socket => Err(Errno::ENOMEM),
                    result => result,
                },
                false => splice::tee(&*reader, &to, LARGE),
            });
            drop(to);
            assert_eq!(copy.drain(), count);
            reader.position = if consumes { count } else { 0 };
        });
    }
}

/// The ring grows in the midst of a stream, and the stream goes on if that fails.
fn streaming() {
    const TURNS: usize = 4;
    let has_grown = AtomicBool::new(false);
    on_a_pipe_at_every_step(|injector, reader, writer| {
        let mut buffer = vec![1; TURNS * CAPACITY];
        let mut received = 0;
        injector.during(|| {
            (0..TURNS).try_for_each(|_| {
                writer.put(CAPACITY - (writer.position - received).next_multiple_of(PAGE))?;
                received += read(&*reader, &mut buffer[received..])?;
                Ok(())
            })
        });
        reader.accept(&buffer[..received]);
        has_grown.fetch_or(counters(&*reader).ring_size > 2 * PAGE, Ordering::Relaxed);
    });
    assert!(has_grown.into_inner(), "the ring never grew");
}

fn joining_the_last_slot() {
    on_a_pipe_at_every_step(|injector, _, writer| {
        writer.put_whole(100);
        let count = injector.count(|| writer.put(2 * PAGE + 100));
        assert!(
            [0, 100, PAGE + 100, 2 * PAGE + 100].contains(&count),
            "{count}"
        );
    });
}

fn vmsplicing(_: Splice) {
    on_a_pipe_at_every_step(|injector, _, writer| {
        writer.position =
            injector.count(|| splice::vmsplice_from(stream::at(0, LENDABLE), &*writer));
    });
    Route::Ring.select();
    on_a_pipe_at_every_step(|injector, reader, writer| {
        let mut buffer = vec![1; LARGE];
        writer.put_whole(LENDABLE);
        let count = injector.count(|| splice::vmsplice_into(&mut buffer, &*reader));
        reader.accept(&buffer[..count]);
    });
}
