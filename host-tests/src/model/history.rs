// SPDX-License-Identifier: GPL-2.0

//! Calls that do not wait must get the answers that some order of them gets from [`Linux`].

use super::{linux::Linux, *};

/// A call on the first of two pipes. Lengths are in blocks.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Call {
    Write(usize),
    WritePackets(usize),
    /// The second length is of blocks that are not mapped.
    WriteFaulting(usize, usize),
    Read(usize),
    ReadFaulting(usize, usize),
    SpliceIn(usize),
    /// To a stream, which cannot see where slots end.
    SpliceOut(usize),
    /// The same, but the answer shows that.
    TakeSlots(usize),
    /// To the other pipe.
    Move(usize),
    Tee(usize),
    /// In slots.
    Resize(usize),
    Queued,
    IsReadable,
    IsWritable,
    /// The task's later calls have the two pipes the other way round.
    Swap,
}

use Call::*;

#[derive(Debug, PartialEq)]
enum Answer {
    Count(Result<usize>),
    Data(Result<Vec<Label>>),
    Slots(Result<Vec<Vec<Label>>>),
    Flag(bool),
}

/// A call, the index of its pipe, and the first label that it may write.
type Step = (Call, usize, Label);

/// Shows both pipes' slots, and whether a write joins the last.
const EPILOGUE: [Call; 8] = [
    IsWritable,
    Queued,
    Write(1),
    TakeSlots(ALL),
    Swap,
    Queued,
    Write(1),
    TakeSlots(ALL),
];
const ALL: usize = 1000;

fn steps(task: usize, calls: &[Call]) -> Vec<Step> {
    let (mut steps, mut pipe) = (Vec::new(), 0);
    for &call in calls {
        match call {
            Swap => pipe ^= 1,
            _ => steps.push((call, pipe, (task * ALL + steps.len()) * ALL + 1)),
        }
    }
    steps
}

fn ask(pipes: &[Handle; 2], (call, index, first): Step) -> Answer {
    let (pipe, other) = (&pipes[index], &pipes[index ^ 1]);
    let write = |packets, len, unmapped| {
        let mode = Mode {
            packets,
            ..NONBLOCKING
        };
        Answer::Count(pipe.write_as(mode, first..first + len, unmapped))
    };
    match call {
        Write(len) => write(false, len, 0),
        WritePackets(len) => write(true, len, 0),
        WriteFaulting(len, unmapped) => write(false, len, unmapped),
        Read(len) => Answer::Data(pipe.read_as(false, len, 0)),
        ReadFaulting(len, unmapped) => Answer::Data(pipe.read_as(false, len, unmapped)),
        SpliceIn(len) => Answer::Count(pipe.splice_in(false, first..first + len)),
        SpliceOut(len) => Answer::Data(pipe.splice_out(false, len).map(|it| contents(it).concat())),
        TakeSlots(len) => Answer::Slots(pipe.splice_out(false, len).map(contents)),
        Move(len) => Answer::Count(pipe.move_to(other, false, len, SpliceOp::Splice)),
        Tee(len) => Answer::Count(pipe.move_to(other, false, len, SpliceOp::Tee)),
        Resize(slots) => Answer::Count(
            pipe.set_capacity(slots * PAGE_SIZE)
                .map(|it| it / PAGE_SIZE),
        ),
        Queued => Answer::Count(pipe.queued().map(|bytes| bytes / BLOCK)),
        IsReadable => Answer::Flag(pipe.is_readable()),
        IsWritable => Answer::Flag(pipe.is_writable()),
        Swap => unreachable!(),
    }
}

fn ask_linux([a, b]: &mut [Linux; 2], (call, index, first): Step) -> Answer {
    let (pipe, other) = if index == 0 { (a, b) } else { (b, a) };
    let data = |len| labels(first..first + len);
    match call {
        Write(len) => Answer::Count(pipe.write(&data(len), 0, false)),
        WritePackets(len) => Answer::Count(pipe.write(&data(len), 0, true)),
        WriteFaulting(len, unmapped) => Answer::Count(pipe.write(&data(len), unmapped, false)),
        Read(len) => Answer::Data(pipe.read(len, 0)),
        ReadFaulting(len, unmapped) => Answer::Data(pipe.read(len, unmapped)),
        SpliceIn(len) => Answer::Count(pipe.splice_in(&data(len))),
        SpliceOut(len) => Answer::Data(pipe.splice_out(len).map(|it| it.concat())),
        TakeSlots(len) => Answer::Slots(pipe.splice_out(len)),
        Move(len) => Answer::Count(pipe.move_to(other, len, SpliceOp::Splice)),
        Tee(len) => Answer::Count(pipe.move_to(other, len, SpliceOp::Tee)),
        Resize(slots) => Answer::Count(pipe.resize(slots)),
        Queued => Answer::Count(Ok(pipe.queued())),
        IsReadable => Answer::Flag(pipe.queued() != 0),
        IsWritable => Answer::Flag(!pipe.is_full()),
        Swap => unreachable!(),
    }
}

/// One task's calls, with their answers.
type Record = Vec<(Step, Answer)>;

/// Whether some order of the calls of `tasks`, and then the `epilogue`, gets those answers.
fn is_explained(linux: &[Linux; 2], tasks: &[&[(Step, Answer)]], epilogue: &Record) -> bool {
    if tasks.iter().all(|calls| calls.is_empty()) {
        let mut linux = linux.clone();
        return (epilogue.iter()).all(|(step, answer)| ask_linux(&mut linux, *step) == *answer);
    }
    (0..tasks.len()).any(|task| {
        let (mut linux, mut tasks) = (linux.clone(), tasks.to_vec());
        let Some(((step, answer), rest)) = tasks[task].split_first() else {
            return false;
        };
        tasks[task] = rest;
        ask_linux(&mut linux, *step) == *answer && is_explained(&linux, &tasks, epilogue)
    })
}

/// Makes the calls of `prologue` on two pipes of `slots`, and then those of all `tasks` at once.
pub(crate) fn check_history(
    world: World,
    slots: usize,
    preemptions: usize,
    prologue: &[Call],
    tasks: &[&[Call]],
) {
    let (prologue, epilogue) = (steps(0, prologue), steps(1, &EPILOGUE));
    let tasks = Vec::from_iter((2..).zip(tasks).map(|(task, calls)| steps(task, calls)));
    check(world, slots, preemptions, move |pipe| {
        let pipes = pipe.with_another(slots);
        let mut linux = [Linux::new(slots), Linux::new(slots)];
        for &step in &prologue {
            assert_eq!(ask(&pipes, step), ask_linux(&mut linux, step), "{step:?}");
        }
        let run = |steps: &[Step]| {
            let (pipes, steps) = (pipes.clone(), steps.to_vec());
            move |_: &Handle| Record::from_iter(steps.iter().map(|&it| (it, ask(&pipes, it))))
        };
        let tasks = Vec::from_iter(tasks.iter().map(|steps| pipe.spawn(run(steps))));
        let records = Vec::from_iter(tasks.into_iter().map(|task| task.join().unwrap()));
        let epilogue = run(&epilogue)(pipe);
        let tasks = Vec::from_iter(records.iter().map(Vec::as_slice));
        let is_explained = is_explained(&linux, &tasks, &epilogue);
        assert!(
            is_explained,
            "no order explains this. {records:?}, then {epilogue:?}"
        );
    });
}
