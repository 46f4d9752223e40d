// SPDX-License-Identifier: GPL-2.0

//! The current task, and its CPU.

use super::{atomic::RelaxedAtomic, glue};
use kernel::{bindings, cpu::CpuId, prelude::*, task::Task};

pub(crate) use kernel::processor::cpu_relax;

/// Where the task runs, for now.
pub(crate) fn cpu() -> usize {
    CpuId::current().as_u32() as usize
}

/// The flags of `personality(2)`.
pub(crate) fn personality() -> u32 {
    // SAFETY: The current task is valid, and no other changes this field.
    unsafe { (*Task::current_raw()).personality }
}

pub(crate) fn signal_pending() -> bool {
    current!().signal_pending()
}

/// A cache line of words, each of which holds a task's tag and, below that, a count of its waits.
#[repr(align(64))]
struct Line([RelaxedAtomic; 8]);

/// The task's word and its tag. A module has no field in a task, so a few tasks share each word.
fn wait_word() -> (&'static RelaxedAtomic, usize) {
    static LINES: [Line; 64] = [const { Line([const { RelaxedAtomic::new(0) }; 8]) }; 64];
    let index = Task::current_raw().addr() / size_of::<bindings::task_struct>();
    // Tasks that were made together get different lines.
    let Line(words) = &LINES[index % LINES.len()];
    (&words[index / LINES.len() % words.len()], index << 32)
}

/// How often the task has [waited](note_wait) since another that shares its word did.
fn waits() -> usize {
    let (word, tag) = wait_word();
    u32::try_from(word.get() ^ tag).unwrap_or(0) as usize
}

/// Notes that the task has had to wait, though perhaps with no sleep.
pub(crate) fn note_wait() {
    let (word, tag) = wait_word();
    word.set(tag | (waits() as u32).wrapping_add(1) as usize);
}

/// Two counts that change when the task has slept or [waited](note_wait), and when it has been preempted.
///
/// The first may miss a wait with no sleep, if another task has waited since.
pub(crate) fn context_switches() -> [usize; 2] {
    let task = Task::current_raw();
    // SAFETY: The current task is valid. The scheduler changes these, so each is a `READ_ONCE`.
    let [sleeps, preemptions] = unsafe {
        [&raw const (*task).nvcsw, &raw const (*task).nivcsw].map(|it| it.read_volatile())
    };
    [sleeps.wrapping_add(waits()), preemptions]
}

/// Whether seccomp restricts the task's system calls.
pub(crate) fn is_filtered() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::bsdpipe_seccomp_mode() != 0 }
}

/// Whether it is a thread of io_uring's.
pub(crate) fn is_io_worker() -> bool {
    // SAFETY: The current task is valid, and no other changes this field.
    unsafe { (*Task::current_raw()).flags & bindings::PF_IO_WORKER != 0 }
}

/// Whether spinning keeps nobody waiting: no other task, and no signal.
pub(crate) fn may_spin() -> bool {
    // SAFETY: It has no preconditions.
    let is_alone = unsafe { glue::single_task_running() };
    // SAFETY: As above.
    is_alone && !unsafe { glue::bsdpipe_need_resched() } && !signal_pending()
}

/// The `CAP_*` values that the module asks about.
pub(crate) enum Capability {
    SysAdmin = bindings::CAP_SYS_ADMIN as isize,
    SysResource = bindings::CAP_SYS_RESOURCE as isize,
}

/// The answer is audited, so ask only if it matters.
pub(crate) fn capable(capability: Capability) -> bool {
    // SAFETY: The capability is a valid one.
    unsafe { bindings::capable(capability as c_int) }
}

pub(crate) fn send_sigpipe() {
    // SAFETY: The current task is valid, and so is the signal.
    unsafe { bindings::send_sig(bindings::SIGPIPE as c_int, Task::current_raw(), 0) };
}

/// What the task with the lowest process id from `pid` up is doing. If there is none, the id is 0.
pub(crate) fn find_from(pid: i32) -> glue::bsdpipe_task {
    // SAFETY: It has no preconditions.
    unsafe { glue::bsdpipe_find_task(pid) }
}
