// SPDX-License-Identifier: GPL-2.0

//! Prints what takeover costs a short-lived pipe, a quiet one, and a process that it leaves alone. Then what a call
//! costs as pipes, or writers on one pipe, grow tenfold in number, beside Linux's pipe.
//!
//! Under `make vm ICOUNT=1 CMD=scaling` the nanoseconds count instructions. `scaling takeover` prints only the first table.

use std::{process::Command, sync::Barrier};

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use suite::{
    prelude::*,
    takeover::{self, Maker, maker},
};

type Open<'a> = &'a dyn Fn() -> (Reader, Writer);

/// Nanoseconds for each of `count`.
fn time_each(count: usize, work: impl FnOnce()) -> u128 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() / count as u128
}

/// Makes them all, sends 100 bytes through each, and closes them all.
fn cost_of_a_pipe(open: Open<'_>, count: usize) -> u128 {
    time_each(count, || {
        let mut pipes = Vec::from_iter((0..count).map(|_| open()));
        pipes
            .iter_mut()
            .for_each(|(_, writer)| writer.put_whole(100));
        pipes
            .iter_mut()
            .for_each(|(reader, _)| reader.get_exactly(100));
    })
}

/// The writers share the same number of writes, however many they are. The cost includes the reader's.
fn cost_of_a_write(open: Open<'_>, writers: usize, size: usize) -> u128 {
    const WRITES: usize = 2000;
    let ((reader, writer), start) = (open(), Arc::new(Barrier::new(writers + 1)));
    let senders = Vec::from_iter((0..writers).map(|_| {
        let (end, start) = (writer.duplicate(), Arc::clone(&start));
        Call::start(move || {
            start.wait();
            (0..WRITES / writers)
                .for_each(|_| assert_eq!(write(&end, stream::at(0, size)), Ok(size)));
            // A thread's exit is no part of a write.
            start.wait();
        })
    }));
    let (mut buffer, mut left) = (vec![1; size], WRITES * size);
    start.wait();
    let cost = time_each(WRITES, || {
        while left > 0 {
            left -= read(&reader, &mut buffer).unwrap();
        }
    });
    start.wait();
    senders.into_iter().for_each(Call::join);
    cost
}

/// The median of several rounds, since the kernel's own work falls in some.
fn median_of(mut round: impl FnMut() -> u128) -> u128 {
    let mut rounds = [(); 5].map(|()| round());
    rounds.sort();
    rounds[rounds.len() / 2]
}

fn time_repeated(count: usize, mut work: impl FnMut()) -> u128 {
    median_of(|| time_each(count, || (0..count).for_each(|_| work())))
}

/// Its CPU time, since the clock of `ICOUNT=1` skips ahead while `exec` waits for the host's files.
fn cost_of_a_command(command: &mut Command) -> u128 {
    let used = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        (usage.user_time() + usage.system_time()).num_nanoseconds() as u128
    };
    let before = used();
    assert!(command.status().unwrap().success());
    used() - before
}

fn pass(ends: &(OwnedFd, OwnedFd), message: &mut [u8]) {
    assert_eq!(write(&ends.1, message), Ok(message.len()));
    assert_eq!(read(&ends.0, message), Ok(message.len()));
}

fn bare_pipe() -> (OwnedFd, OwnedFd) {
    nix::unistd::pipe().unwrap()
}

/// A message on a pipe that has been idle for long enough to give back whatever it is going to.
fn cost_of_a_quiet_message() -> u128 {
    let (pipes, mut message) = ([(); 200].map(|()| bare_pipe()), [1; 1000]);
    let mut pass_all = || pipes.iter().for_each(|ends| pass(ends, &mut message));
    pass_all();
    median_of(|| {
        thread::sleep(Duration::from_millis(300));
        time_each(pipes.len(), &mut pass_all)
    })
}

/// What each work costs with whatever `pipe` gives in that mode.
fn costs_in_mode(mode: &str, expected: Maker) -> [(&'static str, u128); 6] {
    const TURNS: usize = 100;
    module::set("takeover", mode);
    let (ends, mut bytes) = (bare_pipe(), [1; 3000]);
    assert_eq!(maker(&ends.0), expected);
    let mut use_once = |size| time_repeated(2000, || pass(&bare_pipe(), &mut bytes[..size]));
    let script = format!("for ((i = 0; i < {TURNS}; i++)); do x=$(echo a); done");
    // A random layout moves the cost of a fork by a tenth.
    let mut bash = Command::new("setarch");
    bash.args(["-R", "bash", "-c", &script]);
    [
        (
            "Making and closing a pipe",
            time_repeated(2000, || drop(bare_pipe())),
        ),
        ("The same, passing 16 bytes", use_once(16)),
        ("The same, passing 3,000 bytes", use_once(3000)),
        (
            "Passing 100 bytes",
            time_repeated(2000, || pass(&ends, &mut bytes[..100])),
        ),
        ("1,000 bytes on a quiet pipe", cost_of_a_quiet_message()),
        (
            "A turn of bash's x=$(echo a)",
            median_of(|| cost_of_a_command(&mut bash)) / TURNS as u128,
        ),
    ]
}

/// Making and closing a pipe, in the cgroup that the last of as many rules as are allowed gives this `kind`.
fn cost_with_all_rules(kind: &str, expected: Maker) -> u128 {
    const ROOT: &str = "/sys/fs/cgroup";
    let path = |number| format!("/system.slice/service-{number}.service");
    let own = format!("{ROOT}{}", path(63));
    fs::create_dir_all(&own).unwrap();
    fs::write(format!("{own}/cgroup.procs"), "0").unwrap();
    let rules = (0..64).map(|number| format!("{}={kind},", path(number)));
    module::set("cgroups", String::from_iter(rules));
    assert_eq!(maker(bare_pipe().0), expected);
    let cost = time_repeated(2000, || drop(bare_pipe()));
    module::set("cgroups", "");
    fs::write(format!("{ROOT}/cgroup.procs"), "0").unwrap();
    cost
}

fn print_takeover() {
    let off = costs_in_mode("off", Maker::Linux);
    let unmarked = costs_in_mode("launched", Maker::Linux);
    let all = costs_in_mode("all", Maker::Takeover);
    let [linux, default] = [("linux", Maker::Linux), ("default", Maker::Takeover)];
    let with_rules = [linux, default].map(|(kind, expected)| cost_with_all_rules(kind, expected));
    takeover::end();
    println!(
        "{:<30} {:>9} {:>18} {:>18}",
        "Nanoseconds, by takeover", "off", "launched, no mark", "all"
    );
    for (row, (name, off)) in off.into_iter().enumerate() {
        let beside = |cost: u128| format!("{cost:>11} {:.3}x", cost as f64 / off as f64);
        println!(
            "{name:<30} {off:>9} {} {}",
            beside(unmarked[row].1),
            beside(all[row].1)
        );
    }
    let [linux, default] = with_rules;
    println!(
        "Making and closing a pipe under 64 rules: {linux} if they say linux, {default} if default"
    );
}

fn main() {
    // First, as the kernel goes on freeing the other pipes for some time.
    print_takeover();
    if std::env::args().nth(1).as_deref() == Some("takeover") {
        return;
    }
    println!();
    stream::prepare();
    system::allow_open_files(21_000);
    let control =
        pipe::open(pipe::CONTROL, OFlag::O_RDONLY).expect("this needs the module, as in `make vm`");
    let pair = || pipe::pair_from(&control).unwrap();
    let print_rows = |name: &str, counts: [usize; 2], cost: &dyn Fn(Open<'_>, usize) -> u128| {
        for count in counts {
            let (linux, bsdpipe) = (cost(&pipe::linux_pipe, count), cost(&pair, count));
            println!("{name:<36} {count:>6} {linux:>13} {bsdpipe:>10}");
        }
    };
    println!(
        "{:<36} {:>6} {:>13} {:>10}",
        "Nanoseconds for", "Count", "Linux's pipe", "bsdpipe"
    );
    print_rows(
        "A pipe's life, by open pipes",
        [1000, 10_000],
        &cost_of_a_pipe,
    );
    for size in [PAGE, CAPACITY] {
        let name = format!("A write of {} KiB, by writers", size / 1024);
        print_rows(&name, [10, 100], &|open, writers| {
            cost_of_a_write(open, writers, size)
        });
    }
}
