// SPDX-License-Identifier: GPL-2.0

//! A writer waits only where it would on Linux's pipe, is not woken in vain, and goes on whenever it would there.

use fastrand::Rng;
use suite::prelude::*;

use crate::{
    kind::{Kind, on_both, sleeps_in},
    turns::{Peer, Role, Wait, settle, take_turns},
};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        bursts_that_fit_do_not_wait_for_a_slow_reader,
        writes_to_empty_pipes_do_not_wait_for_absent_readers,
        a_write_that_fits_does_not_wait_for_a_reader_of_half,
        small_reads_seldom_wake_a_writer,
    );
    let name = concat!(module_path!(), "::writes_end_though_the_reader_stops");
    let shapes = [Shape::Uniform, Shape::Mixed, Shape::Tail, Shape::TwoWriters];
    suite.on_each(name, &shapes, writes_end_though_the_reader_stops);
}

fn small_reads_seldom_wake_a_writer() {
    take_turns();
    // Or a slow host would end a loan, which wakes the writer.
    module::set("loan_ms", 10_000);
    for size in [16, 100, PAGE, LARGE] {
        let [linux, ours] = on_both(|kind| {
            let (reader, mut writer) = kind.open();
            writer.put_whole(CAPACITY);
            let sender = Peer::new(size, Wait::Call).start(&writer, Role::Writer, 0, drop);
            for _ in 0..4 * PAGE / 64 {
                assert_eq!(read(&reader, &mut [0; 64]), Ok(64));
                settle();
            }
            kind.prove(&reader, |seen| seen.sleeps > 0);
            drop(reader);
            sender.finish()
        });
        assert!(ours <= linux);
    }
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Uniform,
    Mixed,
    Tail,
    TwoWriters,
}

impl Shape {
    /// The sizes of each writer's writes.
    fn writes(self, random: &mut Rng) -> Vec<Vec<usize>> {
        let mut size = || {
            let most = [64, 1000, PAGE][random.usize(..3)];
            random.usize(16..=most)
        };
        match self {
            Self::Uniform => {
                let each = size();
                vec![vec![each; (PAGE + size()).div_ceil(each)]]
            }
            Self::Mixed => vec![Vec::from_iter((0..8).map(|_| size()))],
            Self::Tail => vec![vec![PAGE + size()]],
            Self::TwoWriters => vec![vec![size(), size()], vec![size(), size()]],
        }
    }
}

/// The writers end after the same read as on Linux's pipe, so the reader could stop there.
fn writes_end_though_the_reader_stops(shape: Shape) {
    take_turns();
    for seed in 0..16 {
        let mut random = Rng::with_seed(seed);
        let writes = shape.writes(&mut random);
        let (first, step) = (random.usize(1..PAGE), random.usize(50..700));
        let [linux, ours] = Kind::BOTH.map(|kind| {
            let (mut reader, mut writer) = kind.open();
            writer.put_whole(CAPACITY);
            reader.get_exactly(first);
            let senders = Vec::from_iter(writes.iter().cloned().map(|sizes| {
                let mut end = Writer::new(writer.duplicate().into());
                thread::spawn(move || sizes.into_iter().for_each(|size| end.put_whole(size)))
            }));
            settle();
            let mut reads = 0;
            while !senders.iter().all(|sender| sender.is_finished()) {
                assert_eq!(read(&reader, &mut [0; PAGE][..step]), Ok(step));
                settle();
                reads += 1;
            }
            kind.prove(&reader, |seen| seen.sleeps > 0);
            reads
        });
        assert_eq!(
            ours, linux,
            "seed {seed}: {writes:?}, reads of {first} and then {step}"
        );
    }
}

fn bursts_that_fit_do_not_wait_for_a_slow_reader() {
    const BURSTS: usize = 3;
    const WRITES: usize = MIB * 3 / 4 / CAPACITY;
    take_turns();
    let sleeps = on_both(|kind| {
        let (reader, mut writer) = kind.open();
        kind.resize(&writer, MIB).unwrap();
        Peer::new(CAPACITY, Wait::Call).start(&reader, Role::Reader, 0, drop);
        let mut sleeps = 0;
        for _ in 0..BURSTS {
            sleeps += sleeps_in(|| (0..WRITES).for_each(|_| writer.put_whole(CAPACITY)));
            settle();
        }
        kind.prove(&reader, |seen| {
            seen.ring_bytes == BURSTS * WRITES * CAPACITY
        });
        sleeps
    });
    assert_eq!(sleeps, [0, 0]);
}

/// A pipe whose reader, another thread, last asked for `length` bytes.
fn pipe_after_a_read(kind: Kind, length: usize) -> (Reader, Writer) {
    let (reader, writer) = kind.open();
    let end = reader.duplicate();
    write(&writer, &[0]).unwrap();
    let receiver = thread::spawn(move || read(end, &mut vec![0; length]));
    assert_eq!(receiver.join().unwrap(), Ok(1));
    (reader, writer)
}

/// The sleeps of one write of the capacity to each pipe, and the loans that it made.
fn fill_each(kind: Kind, pipes: &mut [(Reader, Writer)]) -> (usize, usize) {
    let sleeps = sleeps_in(|| {
        pipes
            .iter_mut()
            .for_each(|(_, writer)| writer.put_whole(CAPACITY))
    });
    let seen = pipes.iter().filter_map(|(end, _)| kind.counters(end));
    (sleeps, seen.map(|seen| seen.loans).sum())
}

fn writes_to_empty_pipes_do_not_wait_for_absent_readers() {
    take_turns();
    let figures =
        on_both(|kind| fill_each(kind, &mut [(); 10].map(|()| pipe_after_a_read(kind, LARGE))));
    assert_eq!(figures, [(0, 0); 2]);
}

fn a_write_that_fits_does_not_wait_for_a_reader_of_half() {
    take_turns();
    let figures = on_both(|kind| {
        let mut pipes = [(); 10].map(|()| pipe_after_a_read(kind, CAPACITY / 2));
        let receivers = pipes.each_ref().map(|(reader, _)| {
            let mut reader = Reader::new(reader.duplicate().into());
            Call::start(move || reader.get_exactly(CAPACITY / 2)).asleep()
        });
        let figures = fill_each(kind, &mut pipes);
        receivers.into_iter().for_each(Call::finish);
        figures
    });
    assert_eq!(figures, [(0, 0); 2]);
}
