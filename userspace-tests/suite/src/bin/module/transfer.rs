// SPDX-License-Identifier: GPL-2.0

//! Every byte arrives, once and in order, on each path.

use std::process::{Command, Stdio};

use nix::sys::uio::{readv, writev};
use suite::prelude::*;

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_way_and_route:
        odd_sizes_and_alignments,
        vectors,
        pages_of_many_writers_reach_many_readers_whole,
        the_buffer_is_the_callers_again_after_write,
    );
    cases!(suite.on_each_way: large_blocks_of_dd_go_direct_by_default);
}

fn odd_sizes_and_alignments(way: Way, route: Route) {
    const SIZES: [usize; 9] = [
        1,
        63,
        PAGE - 1,
        PAGE + 1,
        2 * PAGE,
        2 * PAGE + 1,
        CAPACITY - 1,
        CAPACITY + 1,
        LARGE + 7,
    ];
    const OFFSETS: [usize; 4] = [0, 1, 63, PAGE - 1];
    const GUARD: [u8; 8] = [0xa5; 8];

    let (mut reader, writer) = way.open();
    let sender = Call::start(move || {
        let (buffer, mut position) = (Mapping::anonymous(2 * LARGE), 0);
        for (size, offset) in SIZES
            .into_iter()
            .flat_map(|size| OFFSETS.map(|offset| (size, offset)))
        {
            buffer.store(offset, stream::at(position, size));
            assert_eq!(buffer.write_to(&writer, offset..offset + size), Ok(size));
            position += size;
        }
        position
    });

    let buffer = Mapping::anonymous(2 * LARGE);
    for (size, offset) in SIZES
        .into_iter()
        .rev()
        .cycle()
        .zip(OFFSETS.into_iter().cycle())
    {
        let (start, end) = (PAGE + offset, PAGE + offset + size);
        let guards = [start - GUARD.len(), end];
        guards.iter().for_each(|&at| buffer.store(at, &GUARD));
        let count = buffer.read_from(&reader, start..end).unwrap();
        assert_eq!(
            guards.map(|at| buffer.load(at..at + GUARD.len())),
            [GUARD; 2]
        );
        reader.accept(&buffer.load(start..start + count));
        if count == 0 {
            break;
        }
    }
    assert_eq!(sender.finish(), reader.position);
    route.prove(&reader, reader.position);
}

fn vectors(way: Way, route: Route) {
    const PARTS: [usize; 8] = [0, 5, LARGE + 1, 0, PAGE, LENDABLE + 3, 1, CAPACITY];
    let total = PARTS.iter().sum();

    let (mut reader, writer) = way.open();
    let sender = Call::start(move || {
        let mut rest = stream::at(0, total);
        let parts = PARTS.map(|length| {
            let part;
            (part, rest) = rest.split_at(length);
            part.to_vec()
        });
        writev(&writer, &parts.each_ref().map(|part| IoSlice::new(part)))
    });

    let mut parts = [3, 0, PAGE + 1, 1, LENDABLE].map(|length| vec![0; length]);
    while reader.position < total {
        let count = readv(
            &reader,
            &mut parts.each_mut().map(|part| IoSliceMut::new(part)),
        )
        .unwrap();
        assert_ne!(count, 0);
        reader.accept(&parts.concat()[..count]);
    }
    assert_eq!(sender.finish(), Ok(total));
    route.prove(&reader, total);
}

fn pages_of_many_writers_reach_many_readers_whole(way: Way, route: Route) {
    const WRITERS: usize = 4;
    const PAGES_EACH: usize = 100;
    let page = |number: usize| {
        [
            &number.to_ne_bytes(),
            stream::at(number, PAGE - size_of::<usize>()),
        ]
        .concat()
    };

    if route == Route::Direct {
        module::set("mindirect", PAGE);
    }
    let (reader, writer) = way.open();
    let receivers = [(); 3].map(|()| {
        let end = reader.duplicate();
        Call::start(move || {
            let (mut buffer, mut numbers) = ([0; PAGE], Vec::new());
            while let count @ 1.. = read(&end, &mut buffer).unwrap() {
                let number = usize::from_ne_bytes(*buffer.first_chunk().unwrap());
                assert!(
                    buffer[..count] == page(number),
                    "a page was torn: {count} bytes came"
                );
                numbers.push(number);
            }
            numbers
        })
    });
    for first in 0..WRITERS {
        let end = writer.duplicate();
        Call::start(move || {
            for number in (first..).step_by(WRITERS).take(PAGES_EACH) {
                let page = page(number);
                let (head, tail) = page.split_at(if number % 3 == 0 { 100 } else { PAGE });
                assert_eq!(
                    writev(&end, &[IoSlice::new(head), IoSlice::new(tail)]),
                    Ok(PAGE)
                );
            }
        });
    }
    drop(writer);

    let mut all = Vec::new();
    for numbers in receivers.map(Call::join) {
        assert!((0..WRITERS).all(|first| {
            numbers
                .iter()
                .filter(|&number| number % WRITERS == first)
                .is_sorted()
        }));
        all.extend(numbers);
    }
    all.sort_unstable();
    assert!(all.into_iter().eq(0..WRITERS * PAGES_EACH));
    let seen = counters(&reader);
    assert_eq!(seen.direct_bytes > 0, route == Route::Direct, "{seen:?}");
}

fn the_buffer_is_the_callers_again_after_write(way: Way, route: Route) {
    const ROUNDS: usize = 40;
    let (reader, writer) = way.open();
    let receiver = reader.start_draining();
    let mut buffer = vec![0; LARGE];
    for round in 0..ROUNDS {
        buffer.copy_from_slice(stream::at(round * LARGE, LARGE));
        assert_eq!(write(&writer, &buffer), Ok(LARGE));
        // From the end, which the reader comes to last.
        buffer.rchunks_mut(PAGE).for_each(|page| page.fill(0));
    }
    drop(writer);
    assert_eq!(receiver.finish(), ROUNDS * LARGE);
    route.prove(&reader, ROUNDS * LARGE);
}

fn large_blocks_of_dd_go_direct_by_default(way: Way) {
    const BLOCKS: usize = 32;
    let (reader, writer) = way.open();
    let dd = |arguments: &[&str], input: Stdio, output: Stdio| {
        Command::new("dd")
            .args(["bs=4M", "status=none"])
            .args(arguments)
            .stdin(input)
            .stdout(output)
            .spawn()
            .unwrap()
    };
    let sides = [
        dd(&[], reader.duplicate().into(), Stdio::null()),
        dd(
            &["if=/dev/zero", &format!("count={BLOCKS}")],
            Stdio::null(),
            writer.duplicate().into(),
        ),
    ];
    drop(writer);
    for mut side in sides {
        assert!(side.wait().unwrap().success());
    }
    let seen = counters(&reader);
    assert_eq!(seen.ring_bytes + seen.direct_bytes, BLOCKS * 4 * MIB);
    assert!(seen.direct_bytes > 0, "{seen:?}");
}
