// SPDX-License-Identifier: GPL-2.0

//! Runs scripts, each on a new pipe, and records their histories.
//!
//! The threads go through many scripts together, and wait for each other at the start of each. They give that up if it
//! takes too long, since a busy host may not run two processors at once. A thread that comes late still makes a valid
//! history.

use std::sync::{Barrier, mpsc};

use suite::prelude::*;

use super::{
    caller::{Caller, Stage},
    record::{Call, History, Record, cpu_of},
    script::{Script, Style},
};
use crate::{buffer::Memory, calls::Descriptor, kind::Kind};

const MOST_THREADS: usize = 4;
/// How long a thread waits for the others, on average, at each script.
const PATIENCE: Duration = Duration::from_millis(2);

pub struct Runner<'a> {
    cpus: usize,
    /// Thread 0's comes first.
    callers: Vec<Caller<'a>>,
}

impl<'a> Runner<'a> {
    pub fn new(kind: Kind, source: &'a Memory, cpus: usize) -> Self {
        let sink_sizes = [PAGE].into_iter().chain([MIB; MOST_THREADS]);
        let callers = sink_sizes
            .map(|size| Caller::new(kind, source, size))
            .collect();
        Self { cpus, callers }
    }

    /// The scripts all have the same number of threads.
    pub fn run(&self, scripts: &[Script]) -> Vec<History> {
        let (mut stages, mut histories) = (Vec::new(), Vec::new());
        let mut writers = Vec::from_iter(scripts[0].threads.iter().map(|_| Vec::new()));
        for script in scripts {
            let (stage, history, ends) = self.open(script);
            stages.push(stage);
            histories.push(history);
            writers
                .iter_mut()
                .zip(ends)
                .for_each(|(writers, end)| writers.push(end));
        }

        for lanes in self.race(scripts, &stages, &mut writers) {
            histories
                .iter_mut()
                .zip(lanes)
                .for_each(|(history, lane)| history.lanes.push(lane));
        }

        let caller = &self.callers[0];
        for ((stage, history), writer) in stages.iter().zip(&mut histories).zip(&mut writers[0]) {
            // The threads have closed their ends. The model takes the probe's writes for blocking, so they must fit.
            if history.is_blocking {
                history.lanes[0].push(caller.make(Call::SetSize(2 * CAPACITY), stage, writer));
                history.lanes[0].push(caller.make(Call::OpenWriter, stage, writer));
            }
            caller.probe(stage, writer, &mut history.lanes[0]);
        }
        histories
    }

    /// Makes the pipe and the opening calls. Also gives each thread's writing end.
    fn open(&self, script: &Script) -> (Stage, History, Vec<Option<Descriptor>>) {
        let (caller, is_blocking) = (&self.callers[0], script.style != Style::Nonblocking);
        let (reader, writer) = caller.kind.open();
        reader.set_flags(OFlag::O_NONBLOCK);
        writer.set_flags(OFlag::O_NONBLOCK);
        let stage = Stage::new(reader);
        let mut writers = Vec::from_iter(
            script
                .threads
                .iter()
                .map(|burst| burst.writes.then(|| writer.dup())),
        );
        let opening = script.opening.iter();
        let lane = Vec::from_iter(opening.map(|&call| caller.make(call, &stage, &mut writers[0])));
        if is_blocking {
            stage.reader.set_flags(OFlag::empty());
            writer.set_flags(OFlag::empty());
        }
        let history = History {
            is_blocking,
            writers: writers.iter().flatten().count(),
            lanes: vec![lane],
        };
        (stage, history, writers)
    }

    /// Gives, for each thread, its calls in each script.
    fn race(
        &self,
        scripts: &[Script],
        stages: &[Stage],
        writers: &mut [Vec<Option<Descriptor>>],
    ) -> Vec<Vec<Vec<Record>>> {
        let (threads, cpus) = (writers.len(), self.cpus);
        // Nothing is sent: the channel closes when the last thread ends.
        let (running, ended) = mpsc::channel::<()>();
        let finished = Vec::from_iter(stages.iter().map(|_| AtomicUsize::new(0)));
        let start = Barrier::new(threads);
        thread::scope(|scope| {
            let mut handles = Vec::new();
            for (number, writers) in writers.iter_mut().enumerate() {
                let (caller, running) = (&self.callers[number + 1], running.clone());
                let (finished, start) = (&finished, &start);
                handles.push(scope.spawn(move || {
                    let _running = running;
                    system::run_on(cpu_of(number + 1, cpus));
                    let mut patience = system::scaled(PATIENCE) * scripts.len() as u32;
                    start.wait();
                    Vec::from_iter(writers.iter_mut().enumerate().map(|(index, writer)| {
                        stages[index].wait_for(threads, threads > cpus, &mut patience);
                        let lane =
                            caller.burst(&scripts[index].threads[number], &stages[index], writer);
                        finished[index].fetch_add(1, Ordering::Relaxed);
                        lane
                    }))
                }));
            }
            drop(running);
            let limit = system::scaled(Duration::from_secs(60));
            if ended.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout) {
                let index = finished
                    .iter()
                    .position(|count| count.load(Ordering::Relaxed) < threads);
                let script = &scripts[index.unwrap()];
                let bursts = Vec::from_iter(script.threads.iter().map(|burst| &burst.calls));
                panic!(
                    "seed {} hangs in {bursts:?}, after {:?}",
                    script.seed, script.opening
                );
            }
            Vec::from_iter(handles.into_iter().map(|handle| handle.join().unwrap()))
        })
    }
}
