// SPDX-License-Identifier: GPL-2.0

//! The module's one set of hooks. They are installed together, and stay while there is a [`HookRef`].

use super::hook::Hook;
use crate::sys::{glue, module, sync::GlobalMutex, time, Static};
use kernel::{
    bindings,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        SetOnce,
    },
    time::{delay::fsleep, Delta},
};

/// How long the hooks stay after the last reference. Removing and installing them is slow.
const LINGER_MS: usize = 100;

/// 0 unless all hooks are installed. Then 1, and one more for each [`HookRef`].
static COUNT: Atomic<usize> = Atomic::new(0);

/// Empty until they are first needed. [`COUNT`] leaves and reaches 0 only under this lock.
static HOOKS: GlobalMutex<KVec<Hook>> = GlobalMutex::new(KVec::new());

/// Runs [`remove_if_unused`].
static REMOVAL: Static<bindings::delayed_work> = Static::new(pin_init::zeroed());

/// The owner of the set. There is only ever one, and dropping it waits until the hooks are gone.
///
/// # Invariants
///
/// [`REMOVAL`] is initialised.
pub(super) struct HookSet(());

impl HookSet {
    pub(super) fn new() -> Result<Self> {
        static IS_MADE: SetOnce<()> = SetOnce::new();
        if !IS_MADE.populate(()) {
            return Err(EBUSY);
        }
        // SAFETY: Only one caller gets here, and nothing can have queued the work yet.
        unsafe { glue::bsdpipe_init_delayed_work(REMOVAL.get(), Some(run_removal)) };
        Ok(Self(()))
    }

    /// Installs all of the hooks, or none and logs why. The first call gets them from `find`.
    pub(super) fn install(&self, find: fn() -> Result<KVec<Hook>>) -> Result<HookRef> {
        let mut hooks = HOOKS.lock();
        if let Some(installed) = HookRef::new() {
            return Ok(installed);
        }
        if hooks.is_empty() {
            *hooks = find()?;
        }
        // A replacement lets go of the module before it returns.
        module::sync_tasks_at_unload();
        let result = hooks.iter_mut().try_for_each(Hook::register);
        result.inspect_err(|_| hooks.iter_mut().for_each(Hook::unregister))?;
        pr_info!("hooked the kernel's pipe calls\n");
        COUNT.xchg(2, Full);
        Ok(HookRef(()))
    }
}

impl Drop for HookSet {
    fn drop(&mut self) {
        // Those who hold references hold the module too, so only a forced unload waits in either place.
        module::wait_until_unused();
        while !remove_if_unused() {
            fsleep(Delta::from_millis(1));
        }
        // SAFETY: By the invariant it is initialised. Once disabled, it cannot be queued again.
        unsafe { bindings::disable_delayed_work_sync(REMOVAL.get()) };
        *HOOKS.lock() = KVec::new();
    }
}

/// Says whether the hooks are gone.
fn remove_if_unused() -> bool {
    let mut hooks = HOOKS.lock();
    let count = COUNT.cmpxchg(1, 0, Full);
    if count.is_ok() {
        hooks.iter_mut().for_each(Hook::unregister);
        pr_info!("unhooked the kernel's pipe calls\n");
    }
    matches!(count, Ok(_) | Err(0))
}

extern "C" fn run_removal(_work: *mut bindings::work_struct) {
    remove_if_unused();
}

/// Keeps the hooks installed.
pub(crate) struct HookRef(());

impl HookRef {
    /// Gives `None` unless they are installed. It does not sleep.
    pub(crate) fn new() -> Option<Self> {
        let mut count = COUNT.load(Relaxed);
        while count != 0 {
            match COUNT.cmpxchg(count, count + 1, Full) {
                Ok(_) => return Some(Self(())),
                Err(now) => count = now,
            }
        }
        None
    }

    /// Asking this does not make them stay any longer.
    pub(crate) fn are_installed() -> bool {
        COUNT.load(Relaxed) != 0
    }

    /// # Safety
    ///
    /// The caller must have forgotten one, and not yet taken it back.
    pub(super) unsafe fn from_raw() -> Self {
        Self(())
    }
}

impl Drop for HookRef {
    fn drop(&mut self) {
        if COUNT.fetch_add(usize::MAX, Full) == 2 {
            // SAFETY: There has been a `HookSet`, which initialised the work and disables it before
            // the module goes.
            unsafe { time::queue_delayed_work(REMOVAL.get(), LINGER_MS) };
        }
    }
}
