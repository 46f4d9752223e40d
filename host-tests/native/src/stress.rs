// SPDX-License-Identifier: GPL-2.0

//! Seeded traffic at native speed on real cores. `SEEDS=1000` runs more of it.
//!
//! A seed fixes the calls and the parameters. How the threads interleave is up to the host.

use crate::{
    backend::{self, memory::PAGE_SIZE, params, time},
    end::End,
};
use bsdpipe_harness::{Channel, End as _};
use fastrand::Rng;
use std::{
    env,
    io::{ErrorKind, Read, Write},
    iter,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

const STREAM_LEN: usize = 24 << 20;
const RECORDS: usize = 1000;

/// Of any order of magnitude up to `1 << order`.
fn size(random: &mut Rng, order: u32) -> usize {
    let most = 1 << random.u32(order / 2..=order);
    random.usize(1..=most)
}

/// Makes one call that moves something, blocking or not, and now and then pauses first.
fn call(
    end: &mut End,
    random: &mut Rng,
    mut call: impl FnMut(&mut End) -> std::io::Result<usize>,
) -> usize {
    if random.u8(..100) == 0 {
        thread::sleep(Duration::from_micros(random.u64(..3000)));
    }
    end.is_blocking = random.u8(..8) != 0;
    loop {
        match call(end) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => end.poll(false).unwrap(),
            outcome => return outcome.unwrap(),
        }
    }
}

/// Writes of any size, each from a buffer that is overwritten at once.
fn stream(
    Channel {
        mut reader,
        mut writer,
    }: Channel<End>,
    mut random: Rng,
) {
    let mut data = vec![0; STREAM_LEN];
    random.fill(&mut data);
    let (data, mut theirs) = (&data[..], random.fork());
    let [write_order, read_order] = [(); 2].map(|()| random.u32(13..=22));
    thread::scope(|scope| {
        scope.spawn(move || {
            let (mut rest, mut buffer) = (data, Vec::new());
            while !rest.is_empty() {
                let len = size(&mut theirs, write_order).min(rest.len());
                buffer.clear();
                buffer.extend_from_slice(&rest[..len]);
                rest = &rest[call(&mut writer, &mut theirs, |end| end.write(&buffer))..];
                buffer.fill(0);
            }
        });
        let (mut done, mut buffer) = (0, vec![0; 1 << read_order]);
        loop {
            let buffer = &mut buffer[..size(&mut random, read_order)];
            let len = call(&mut reader, &mut random, |end| end.read(buffer));
            if len == 0 {
                break assert_eq!(done, STREAM_LEN);
            }
            assert!(
                buffer[..len] == data[done..][..len],
                "wrong bytes after {done}"
            );
            done += len;
        }
    });
}

/// Each writer's records: its number, their length, and then their own number over and over.
fn records(Channel { mut reader, writer }: Channel<End>, mut random: Rng) {
    let writers = random.u8(2..=4);
    let received = thread::scope(|scope| {
        for (number, mut writer) in (0..writers).zip(iter::repeat_n(writer, writers.into())) {
            let mut random = random.fork();
            scope.spawn(move || {
                for index in 0..RECORDS {
                    let len = size(&mut random, 13).clamp(4, PAGE_SIZE);
                    let mut record = vec![index as u8; len];
                    record[..3].copy_from_slice(&[number, len as u8, (len >> 8) as u8]);
                    assert_eq!(
                        call(&mut writer, &mut random, |end| end.write(&record)),
                        len
                    );
                }
            });
        }
        let (mut received, mut buffer) = (Vec::new(), vec![0; 1 << 17]);
        loop {
            let buffer = &mut buffer[..size(&mut random, 17)];
            match call(&mut reader, &mut random, |end| end.read(buffer)) {
                0 => break received,
                len => received.extend_from_slice(&buffer[..len]),
            }
        }
    });
    let (mut rest, mut counts) = (&received[..], vec![0; writers.into()]);
    while let &[number, low, high, ..] = rest {
        let (record, after) = rest.split_at(u16::from_le_bytes([low, high]).into());
        let count = &mut counts[usize::from(number)];
        assert!(record[3..].iter().all(|&byte| byte == *count as u8));
        (*count, rest) = (*count + 1, after);
    }
    assert!(rest.is_empty() && counts.iter().all(|&count| count == RECORDS));
}

/// Runs one seed beside trims and resizes. Gives the bytes by ring and direct, and the recalls.
fn run(seed: u64) -> [u64; 3] {
    let mut random = Rng::with_seed(seed);
    params::MINDIRECT.set([1024, 8192, 8192, 0][random.usize(..4)]);
    params::IS_ADAPTIVE.set(random.bool().into());
    params::LOAN_MS.set([1, 10][random.usize(..2)]);
    let channel = End::pair(random.u8(..4) == 0).unwrap();
    let (watched, resizes) = (channel.reader.clone(), random.u8(..3) == 0);
    let (traffic, theirs) = ([stream, stream, records][seed as usize % 3], random.fork());
    let (finish, finished) = mpsc::channel::<()>();
    let traffic = thread::spawn(move || (traffic(channel, theirs), drop(finish)));
    let start = time::jiffies();
    let pause = |random: &mut Rng| Duration::from_micros(random.u64(..20_000));
    while finished.recv_timeout(pause(&mut random)) == Err(RecvTimeoutError::Timeout) {
        assert!(time::jiffies_since(start) < 120_000, "seed {seed} hangs");
        backend::reclaim();
        if resizes {
            // It is refused if the contents would not fit.
            let _ = watched.pipe().set_capacity(size(&mut random, 20));
        }
    }
    assert!(traffic.join().is_ok(), "seed {seed} failed");
    let seen = watched.counters().unwrap();
    [seen.ring_bytes, seen.direct_bytes, seen.recalls]
}

#[test]
fn every_byte_arrives_in_order() {
    let seeds = env::var("SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    let totals = Vec::from_iter((0..seeds).map(run));
    for (index, name) in ["ring", "direct", "recall"].into_iter().enumerate() {
        assert!(
            totals.iter().any(|seen| seen[index] != 0),
            "no seed had a {name}"
        );
    }
}
