// SPDX-License-Identifier: GPL-2.0

//! Real-time tasks. `SCHED_FIFO` never takes a processor from a task for a lower one, so a wait that does not sleep
//! would starve the very task that it waits for.

use std::hint;

use suite::{prelude::*, task::wait_limit};

pub fn add(suite: &mut Suite) {
    cases!(suite.once: a_waiter_leaves_its_cpu_to_a_runnable_task);
    for urgent in [Side::Reader, Side::Writer] {
        let mut add = |name, case: fn(Side, Copying)| {
            let name = format!("{}::{name}/{urgent:?}", module_path!());
            suite.on_each(&name, &[Copying::Ring, Copying::Loan], move |copy| {
                case(urgent, copy)
            });
        };
        add(
            "the_urgent_side_sleeps_while_the_other_is_preempted",
            sleeps,
        );
        add("the_urgent_side_lets_the_one_it_preempted_go_on", yields);
    }
}

const LOW: i32 = 10;
const MIDDLE: i32 = 20;
const HIGH: i32 = 30;
const LONGEST_SPIN_NS: usize = 10_000_000;

/// Ends the threads of a case, each of which has a process of its own.
static STOP: AtomicBool = AtomicBool::new(false);

/// Keeps this thread on one processor, at a real-time priority.
fn run_at(cpu: usize, priority: i32) {
    system::run_on(cpu);
    system::schedule_as(libc::SCHED_FIFO, priority);
}

fn a_waiter_leaves_its_cpu_to_a_runnable_task() {
    /// Enough sleeps to earn a spin, however the last one went.
    const TURNS: usize = 500;
    module::set("spin_ns", LONGEST_SPIN_NS);
    let (mut questions, mut ask) = Way::Pair.open();
    let (mut answers, mut answer) = Way::Pair.open();
    let echo = Call::start(move || {
        run_at(1, HIGH);
        while questions.get(1) == Ok(1) {
            answer.put_whole(1);
        }
    });
    run_at(0, HIGH);
    let mut round_trip = |answers: &mut Reader| {
        ask.put_whole(1);
        answers.get_exactly(1);
    };
    (0..2 * TURNS).for_each(|_| round_trip(&mut answers));
    let spins = counters(&answers).spins;
    assert_ne!(spins, 0, "with the processor to itself");

    static WORK: AtomicUsize = AtomicUsize::new(0);
    let worker = Call::start(move || {
        run_at(0, LOW);
        while !STOP.load(Ordering::Relaxed) {
            WORK.fetch_add(1, Ordering::Relaxed);
        }
    });
    wait_until("the worker works", || WORK.load(Ordering::Relaxed) > 0);
    let (before, mut turns) = (counters(&answers), 0);
    while turns < TURNS {
        let done = WORK.load(Ordering::Relaxed);
        round_trip(&mut answers);
        turns += usize::from(WORK.load(Ordering::Relaxed) > done);
    }
    let after = counters(&answers);
    STOP.store(true, Ordering::Relaxed);
    assert!(
        after.spins == before.spins && after.sleeps > before.sleeps,
        "{before:?}, then {after:?}"
    );
    drop(ask);
    echo.finish();
    worker.finish();
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Reader,
    Writer,
}

/// What the two sides spend their time on, and so are preempted in.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Copying {
    Ring,
    Loan,
}

/// A checked stream between a side of high priority and one of low.
struct Stream {
    probe: Reader,
    copying: Copying,
    urgent: Call<usize>,
    other: Call<usize>,
}

impl Stream {
    /// The urgent side runs on processor 0, and calls `between` between its calls.
    fn start(urgent: Side, copying: Copying, other_cpu: usize, between: fn()) -> Self {
        module::set("spin_ns", LONGEST_SPIN_NS);
        let (route, read_size) = match copying {
            Copying::Ring => (Route::Ring, LARGE),
            Copying::Loan => (Route::Direct, LENDABLE),
        };
        route.select();
        let (mut reader, mut writer) = Way::Pair.open();
        let probe = Reader::new(reader.duplicate().into());
        // Puts the calling thread in its place, and gives what it does between calls.
        let become_side = move |side| -> fn() {
            if side == urgent {
                run_at(0, HIGH);
                between
            } else {
                run_at(other_cpu, LOW);
                pause_now_and_then
            }
        };

        let receiver = Call::start(move || {
            let pause = become_side(Side::Reader);
            while reader.get(read_size) != Ok(0) {
                pause();
            }
            reader.position
        });
        let sender = Call::start(move || {
            let pause = become_side(Side::Writer);
            while !STOP.load(Ordering::Relaxed) {
                writer.put_whole(LARGE);
                pause();
            }
            writer.position
        });
        let (urgent, other) = match urgent {
            Side::Reader => (receiver, sender),
            Side::Writer => (sender, receiver),
        };
        Self {
            probe,
            copying,
            urgent,
            other,
        }
    }

    /// The bytes that have been delivered in the way that this stream is for.
    fn delivered(&self) -> usize {
        let seen = counters(&self.probe);
        match self.copying {
            Copying::Ring => seen.ring_bytes,
            Copying::Loan => seen.direct_bytes,
        }
    }

    fn finish(self) {
        STOP.store(true, Ordering::Relaxed);
        assert_eq!(self.urgent.finish(), self.other.finish());
    }
}

const ENOUGH_BYTES: usize = 8 * MIB;

fn pause_briefly() {
    thread::sleep(Duration::from_micros(fastrand::u64(1..500)));
}

/// Lets ordinary tasks run.
fn pause_now_and_then() {
    if fastrand::u8(0..8) == 0 {
        thread::sleep(Duration::from_millis(2));
    }
}

fn sleeps(urgent: Side, copying: Copying) {
    const PREEMPTIONS: usize = 100;
    run_at(1, MIDDLE);
    let stream = Stream::start(urgent, copying, 1, || ());
    let mut preemptions = 0;
    while preemptions < PREEMPTIONS || stream.delivered() < ENOUGH_BYTES {
        pause_briefly();
        preemptions += 1;
        // The other side now stays wherever it was, for as long as this thread keeps the processor.
        let deadline = Instant::now() + wait_limit();
        while !stream.urgent.is_asleep() {
            assert!(Instant::now() < deadline, "the urgent side does not sleep");
            hint::spin_loop();
        }
    }
    stream.finish();
}

fn yields(urgent: Side, copying: Copying) {
    run_at(1, MIDDLE);
    // Each pause ends wherever the other side has got to.
    let stream = Stream::start(urgent, copying, 0, pause_briefly);
    while let delivered @ ..ENOUGH_BYTES = stream.delivered() {
        wait_until("the stream goes on", || stream.delivered() > delivered);
    }
    stream.finish();
}
