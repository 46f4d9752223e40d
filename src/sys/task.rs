// SPDX-License-Identifier: GPL-2.0

//! The current task, and its CPU.

use super::{atomic::RelaxedAtomic, glue};
use kernel::{
    bindings, cpu::CpuId, pid_namespace::PidNamespace, prelude::*, sync::rcu, task::Task,
};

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

pub(crate) fn fatal_signal_pending() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::bsdpipe_fatal_signal_pending() }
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

/// Notes that the task has found a pipe empty. It may then spin or poll, which `nvcsw` would miss.
pub(crate) fn note_wait() {
    let (word, tag) = wait_word();
    word.set(tag | (waits() as u32).wrapping_add(1) as usize);
}

/// `nvcsw` plus the task's [other waits](note_wait), and `nivcsw`.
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
pub(crate) fn has_seccomp() -> bool {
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
#[expect(clippy::enum_variant_names, reason = "they are the kernel's")]
pub(crate) enum Capability {
    SysAdmin = bindings::CAP_SYS_ADMIN as isize,
    SysPtrace = bindings::CAP_SYS_PTRACE as isize,
    SysResource = bindings::CAP_SYS_RESOURCE as isize,
}

/// The answer is audited, so ask only if it matters.
pub(crate) fn capable(capability: Capability) -> bool {
    // SAFETY: The capability is a valid one.
    unsafe { bindings::capable(capability as c_int) }
}

pub(crate) fn capable_noaudit(capability: Capability) -> bool {
    // SAFETY: The namespace is static, and the capability is a valid one.
    unsafe { bindings::ns_capable_noaudit(&raw mut bindings::init_user_ns, capability as c_int) }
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

/// The current process's name, and its id in `namespace`.
pub(crate) fn current_process(namespace: &PidNamespace) -> glue::bsdpipe_process {
    // SAFETY: The namespace is valid.
    unsafe { glue::bsdpipe_current_process(namespace.as_ptr()) }
}

/// A number that all threads of a process share, and that no other process has while `task` is held.
pub(crate) fn process_key(task: &Task) -> usize {
    // SAFETY: The task is valid, and this field never changes.
    unsafe { (*task.as_ptr()).signal.addr() }
}

/// The current task's parent, that one's parent and so on, up to `init`.
pub(crate) fn ancestors(_rcu: &rcu::Guard) -> impl Iterator<Item = &Task> {
    let mut task = Task::current_raw();
    // SAFETY: The current task is valid, and this is `pid_alive`.
    let is_alive = !unsafe { (&raw const (*task).thread_pid).read_volatile() }.is_null();
    core::iter::from_fn(move || {
        // SAFETY: This is an `rcu_dereference`. From a live task it finds only tasks that were alive in
        // this RCU section, and so are valid until that ends. `Task` is transparent.
        let parent = is_alive.then(|| unsafe {
            task = (&raw const (*task).real_parent).read_volatile();
            &*task.cast::<Task>()
        });
        parent.filter(|parent| parent.pid() != 0)
    })
}

/// A task's user and group ids, and its capabilities over the whole machine.
#[derive(Clone, Copy)]
pub(crate) struct Privileges([[u32; 3]; 2], u64);

impl Privileges {
    pub(crate) fn current() -> Self {
        // SAFETY: Only the current task replaces its credentials, and these fields never change.
        unsafe {
            let it = (*Task::current_raw()).cred;
            let users = [(*it).uid.val, (*it).euid.val, (*it).suid.val];
            let groups = [(*it).gid.val, (*it).egid.val, (*it).sgid.val];
            let is_global = (*it).user_ns == &raw mut bindings::init_user_ns;
            Self(
                [users, groups],
                if is_global {
                    (*it).cap_permitted.val
                } else {
                    0
                },
            )
        }
    }

    /// Whether `other` has the same ids, and no more capabilities.
    pub(crate) fn include(self, other: Self) -> bool {
        self.0 == other.0 && other.1 & !self.1 == 0
    }
}

/// The components of the path of the current task's cgroup, from the root of the v2 hierarchy.
pub(crate) fn cgroup_path(_rcu: &rcu::Guard) -> impl Iterator<Item = &[u8]> {
    #[cfg(not(CONFIG_CGROUPS))]
    return core::iter::empty();
    #[cfg(CONFIG_CGROUPS)]
    {
        // SAFETY: This is under RCU.
        let cgroup = unsafe { glue::bsdpipe_current_cgroup() };
        (1..c_int::MAX).map_while(move |level| {
            // SAFETY: The cgroup is valid until the RCU section ends, and holds its ancestors.
            let name = unsafe { glue::bsdpipe_cgroup_name(cgroup, level) };
            // SAFETY: The name ends in a NUL, and RCU keeps that too.
            (!name.is_null()).then(|| unsafe { CStr::from_char_ptr(name) }.to_bytes())
        })
    }
}
