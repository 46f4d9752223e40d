// SPDX-License-Identifier: GPL-2.0

//! Takes each step on Linux's pipes and then on the kind under test, and stops at the first difference.

use std::{panic, process, ptr, sync::atomic::AtomicU32};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet};
use suite::{memory::READ_WRITE, prelude::*};

use super::{
    limits::Limits,
    step::{Call, Outcome, Step, Waiting},
    world::World,
};
use crate::{
    buffer::{AREA, Memory},
    calls::{Class, Descriptor},
    kind::Kind,
};

/// As [`Outcome::signals`].
static SIGNALS: AtomicU32 = AtomicU32::new(0);

extern "C" fn note_signal(number: i32, information: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: With `SA_SIGINFO` the kernel passes a valid pointer.
    let code = unsafe { (*information).si_code };
    let bit = if number == libc::SIGPIPE { 0 } else { code };
    SIGNALS.fetch_or(1 << bit, Ordering::Relaxed);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Report {
    Nothing,
    Difference,
    EveryStep,
}

/// What the trials of one case share.
pub struct Trials {
    pub kind: Kind,
    source: Memory,
    file: Descriptor,
    /// Where a trial's process leaves the number of the step that it is taking.
    progress: Mapping,
}

impl Trials {
    pub fn new(kind: Kind) -> Self {
        let (handler, flags) = (SigHandler::SigAction(note_signal), SaFlags::SA_RESTART);
        let action = libc::sigaction::from(SigAction::new(handler, flags, SigSet::empty()));
        for number in [libc::SIGPIPE, libc::SIGRTMIN()] {
            // SAFETY: The handler only stores to an atomic.
            Errno::result(unsafe { libc::sigaction(number, &action, ptr::null_mut()) }).unwrap();
        }
        system::prepare_tcp();
        let source = Memory::of_stream();
        kind.select(&source);
        Self {
            kind,
            source,
            file: Descriptor::new(stream_file(AREA), Class::NoPipe),
            progress: Mapping::new(PAGE, READ_WRITE, libc::MAP_SHARED, None),
        }
    }

    /// Runs the steps in a process of their own, as one may hang. Gives the number of the step that failed.
    pub fn run(&self, steps: &[Step], report: Report) -> Result<(), usize> {
        self.progress.store(0, &0usize.to_ne_bytes());
        let trial = Process::start(&[self.file.as_fd()], || {
            if report == Report::Nothing {
                panic::set_hook(Box::new(|_| {}));
            }
            self.compare(steps, report);
        });
        // Only the first trial of a sequence gives the verdict, so only it must outlast any stall of the host.
        let patience = if report == Report::Difference { 20 } else { 3 };
        let has_ended = trial.ends_within(system::scaled(Duration::from_secs(patience)));
        let last = self.progress.load(0..size_of::<usize>());
        let last = usize::from_ne_bytes(last.try_into().unwrap());
        if has_ended {
            return trial.succeeds().then_some(()).ok_or(last);
        }
        if report != Report::Nothing {
            println!("#   {} hangs", steps[last]);
        }
        trial.kill();
        Err(last)
    }

    fn compare(&self, steps: &[Step], report: Report) {
        let mut linux = World::new(self.kind.on_linux(), &self.source, &self.file);
        let mut tested = World::new(self.kind, &self.source, &self.file);
        let mut limits = Limits::new(self.kind);
        for (number, mut step) in steps.iter().copied().enumerate() {
            self.progress.store(0, &number.to_ne_bytes());
            limits.apply(&mut step, &linux);
            // Linux's pipe is the measure of what need not wait, so it never does.
            let waiting = match step.waiting {
                Waiting::Blocking => Waiting::Nonblocking,
                waiting => waiting,
            };
            let Some(expected) = take(&mut linux, Step { waiting, ..step }) else {
                continue;
            };
            limits.note(step.call);
            if step.waiting == Waiting::Blocking && would_wait(step.call, &expected, &linux) {
                step.waiting = Waiting::Nonblocking;
            }

            let seen = take(&mut tested, step).expect("the same ends are open");
            if seen != expected {
                if report != Report::Nothing {
                    println!("{}", difference(step, &expected, &seen));
                }
                process::exit(1);
            }
            if report == Report::EveryStep {
                println!("#   {step} = {expected}");
            }
        }
    }
}

fn take(world: &mut World, step: Step) -> Option<Outcome> {
    let mut outcome = world.take(step)?;
    outcome.signals = SIGNALS.swap(0, Ordering::Relaxed);
    Some(outcome)
}

fn would_wait(call: Call, outcome: &Outcome, linux: &World) -> bool {
    match (call, outcome.result) {
        // A short count that leaves room comes from a fault.
        (Call::Write(to, buffer), Ok(count)) => count < buffer.length && !linux.has_room(to),
        (_, result) => result == Err(Errno::EAGAIN),
    }
}

fn difference(step: Step, expected: &Outcome, seen: &Outcome) -> String {
    let mut text = format!("#   {step}\n#     on Linux: {expected}\n#     under test: {seen}");
    let mut pairs = expected.bytes.iter().zip(&seen.bytes);
    if let Some(offset) = pairs.position(|(expected, seen)| expected != seen) {
        text += &format!("\n#     the bytes differ from offset {offset}");
    }
    text
}
