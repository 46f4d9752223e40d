// SPDX-License-Identifier: GPL-2.0

//! The module's own lifetime.
//!
//! After a failed load or a forced unload, the kernel frees a module even if it is still in use. So each
//! registration, when it is dropped, [waits](wait_until_unused) until that is safe.

use super::{
    atomic::{smp_mb, AtomicUsize},
    glue,
};
use kernel::{
    bindings,
    prelude::*,
    sync::SetOnce,
    time::{delay::fsleep, Delta},
};

pub(super) const THIS_MODULE: *mut bindings::module = &raw mut glue::__this_module;

fn state() -> bindings::module_state {
    // SAFETY: The structure lives as long as this code. The loader changes the field, so this is a
    // `READ_ONCE`.
    unsafe { (&raw const (*THIS_MODULE).state).read_volatile() }
}

/// Whether the load may yet fail. Until it cannot, nothing must be opened or mounted.
pub(super) fn is_loading() -> bool {
    state() == bindings::module_state_MODULE_STATE_COMING
}

/// A reference to the module. Whoever drops the last one is still in its code: see [`sync_tasks_at_unload`].
pub(super) struct ModuleRef(());

impl ModuleRef {
    /// Fails once an unload has begun.
    pub(super) fn new() -> Option<Self> {
        // SAFETY: The structure lives as long as this code.
        unsafe { bindings::try_module_get(THIS_MODULE) }.then(|| Self(()))
    }

    /// # Safety
    ///
    /// The caller must have forgotten one, and not yet taken it back.
    pub(super) unsafe fn from_raw() -> Self {
        Self(())
    }
}

impl Drop for ModuleRef {
    fn drop(&mut self) {
        // SAFETY: This reference is ours.
        unsafe { bindings::module_put(THIS_MODULE) };
    }
}

fn refcount() -> c_int {
    // SAFETY: The structure lives as long as this code.
    unsafe { bindings::module_refcount(THIS_MODULE) }
}

/// If the module is about to be freed: its count of references when nothing holds it.
///
/// The first call in an unload must come before the module takes any reference to itself.
pub(super) fn unused_refcount() -> Option<c_int> {
    static AT_UNLOAD: SetOnce<c_int> = SetOnce::new();
    match state() {
        // The loader has a reference of its own.
        bindings::module_state_MODULE_STATE_COMING => Some(1),
        // `try_release_module_ref` has left -1, unless the module was in use and the unload is forced.
        bindings::module_state_MODULE_STATE_GOING => {
            AT_UNLOAD.populate(refcount().min(0));
            AT_UNLOAD.copy()
        }
        _ => None,
    }
}

/// 0 unless the unload has to; then 1, and 2 once it has.
static MUST_SYNC_TASKS: AtomicUsize = AtomicUsize::new(0);

/// Has the unload wait for a tasks-RCU grace period, that is, until each task has slept or been in
/// user space. A task may then let go of the module while in its code, if it returns without sleeping.
pub(super) fn sync_tasks_at_unload() {
    if MUST_SYNC_TASKS.load() != 1 {
        MUST_SYNC_TASKS.store(1);
    }
    // The unload sees that once it sees the caller's reference go.
    smp_mb();
}

/// If the module is about to be freed, waits until nothing holds it, and no task is in its code.
///
/// Unless the unload is forced, those that it waits for are on their way out: an open that a failed
/// load has refused, or a superblock that has been unmounted.
pub(super) fn wait_until_unused() {
    let Some(unused) = unused_refcount() else {
        return;
    };
    let was_in_use = refcount() > unused;
    while refcount() > unused {
        fsleep(Delta::from_millis(1));
    }
    smp_mb();
    if MUST_SYNC_TASKS.cmpxchg(1, 2) || was_in_use && MUST_SYNC_TASKS.load() == 2 {
        // SAFETY: It has no preconditions.
        unsafe { glue::bsdpipe_synchronize_rcu_tasks() };
    }
}
