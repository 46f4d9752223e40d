// SPDX-License-Identifier: GPL-2.0

//! When the hooks on the kernel's pipe calls are installed: from [`Hooks::enable`] until they are
//! disabled and the last [`Lease`] is gone.

use super::{
    early_opens,
    ftrace::Hook,
    global_mutex, glue,
    module::{self, ModuleRef},
    pipe_calls::{self, PipeCalls, Tasks},
    pipe_limits, time, AtomicUsize, Invariant, Static,
};
use core::{marker::PhantomData, ptr};
use kernel::{
    bindings,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, SetOnce,
    },
    time::{delay::fsleep, Delta},
};

/// How long the hooks stay once nothing needs them. Removing and installing them is slow.
const LINGER_MS: usize = 100;

/// 0 unless all hooks are installed. Then 1, and one more for each lease and for being enabled.
static USERS: Atomic<usize> = Atomic::new(0);

/// The address of the value that [`Hooks::new`] was given.
static DATA: AtomicUsize = AtomicUsize::new(0);

/// Runs [`remove_if_unused`].
static REMOVAL: Static<bindings::delayed_work> = Static::new(pin_init::zeroed());

global_mutex! {
    /// Empty until they are first needed. [`USERS`] leaves and reaches 0 only under this lock.
    static HOOKS: KVec<Hook> = KVec::new();
}

/// The right to hook the kernel's pipe calls, with `T` serving them. There is only ever one.
///
/// # Invariants
///
/// [`DATA`] is the address of `_data`, [`REMOVAL`] is initialised, and [`USERS`] counts `is_enabled`.
pub(crate) struct Hooks<T: PipeCalls> {
    _data: Arc<T>,
    is_enabled: bool,
    _calls: Invariant<T>,
}

impl<T: PipeCalls> Hooks<T> {
    /// Installs nothing yet.
    pub(crate) fn new(data: Arc<T>) -> Result<Self> {
        static IS_MADE: SetOnce<()> = SetOnce::new();
        if !IS_MADE.populate(()) {
            return Err(EBUSY);
        }
        DATA.store(ptr::from_ref::<T>(&data).expose_provenance());
        // SAFETY: Only one caller gets here, and nothing can have queued the work yet.
        unsafe { glue::bsdpipe_init_delayed_work(REMOVAL.get(), Some(run_removal)) };
        Ok(Self {
            _data: data,
            is_enabled: false,
            _calls: PhantomData,
        })
    }

    /// Has `T` make the pipes of these `tasks`.
    pub(crate) fn enable(&mut self, tasks: Tasks) -> Result {
        if !self.is_enabled {
            Self::install()?;
            self.is_enabled = true;
        }
        pipe_calls::choose(Some(tasks));
        Ok(())
    }

    /// Adds one to [`USERS`]. Installs all of the hooks if need be, or none and logs why.
    fn install() -> Result {
        let mut hooks = HOOKS.lock();
        if USERS.load(Relaxed) == 0 {
            if hooks.is_empty() {
                *hooks = pipe_calls::hooks::<T>()?;
            }
            pipe_limits::find_settings()?;
            hooks
                .iter_mut()
                .try_for_each(Hook::register)
                .inspect_err(|_| hooks.iter_mut().for_each(Hook::unregister))?;
            pr_info!("hooked the kernel's pipe calls\n");
            early_opens::reset();
            // Leases can be taken from here on, so nothing more may fail.
            USERS.xchg(2, Full);
            early_opens::wait();
        } else {
            USERS.fetch_add(1, Full);
        }
        Ok(())
    }

    /// Lets the hooks go once no lease is left.
    pub(crate) fn disable(&mut self) {
        if core::mem::take(&mut self.is_enabled) {
            pipe_calls::choose(None);
            release();
        }
    }
}

impl<T: PipeCalls> Drop for Hooks<T> {
    fn drop(&mut self) {
        self.disable();
        // A lease holds the module, so only a forced unload waits in either place.
        module::wait_until_unused();
        while !remove_if_unused(&mut HOOKS.lock()) {
            fsleep(Delta::from_millis(1));
        }
        // SAFETY: By the invariant it is initialised. Once disabled, it cannot be queued again.
        unsafe { bindings::disable_delayed_work_sync(REMOVAL.get()) };
        let hooks = core::mem::take(&mut *HOOKS.lock());
        if !hooks.is_empty() {
            // For a replacement that has let go of the module, and has yet to return.
            synchronize_rcu_tasks();
        }
    }
}

/// Waits until each task has slept, or been in user space.
fn synchronize_rcu_tasks() {
    // SAFETY: It has no preconditions.
    unsafe { glue::bsdpipe_synchronize_rcu_tasks() };
}

/// Says whether the hooks are gone.
fn remove_if_unused(hooks: &mut [Hook]) -> bool {
    let users = USERS.cmpxchg(1, 0, Full);
    if users.is_ok() {
        hooks.iter_mut().for_each(Hook::unregister);
        pr_info!("unhooked the kernel's pipe calls\n");
    }
    matches!(users, Ok(_) | Err(0))
}

extern "C" fn run_removal(_work: *mut bindings::work_struct) {
    remove_if_unused(&mut HOOKS.lock());
}

/// Takes back one that was added to [`USERS`].
fn release() {
    if USERS.fetch_add(usize::MAX, Full) == 2 {
        let any_cpu = bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int;
        let delay = time::msecs_to_jiffies(LINGER_MS);
        // SAFETY: The system's queue is always there. There has been a `Hooks`, which initialised the
        // work and stops it before the module goes.
        unsafe {
            bindings::queue_delayed_work_on(any_cpu, bindings::system_dfl_wq, REMOVAL.get(), delay)
        };
    }
}

/// One of the [`USERS`].
struct Count;

impl Drop for Count {
    fn drop(&mut self) {
        release();
    }
}

/// Keeps the hooks installed, and the module loaded.
pub(crate) struct Lease {
    _count: Count,
    module: ModuleRef,
}

impl Lease {
    /// Fails unless the hooks are installed. It does not sleep.
    pub(crate) fn new() -> Option<Self> {
        let mut users = Some(USERS.load(Relaxed)).filter(|&users| users != 0)?;
        let module = ModuleRef::new()?;
        while users != 0 {
            match USERS.cmpxchg(users, users + 1, Full) {
                Ok(_) => {
                    return Some(Self {
                        _count: Count,
                        module,
                    })
                }
                Err(now) => users = now,
            }
        }
        None
    }

    /// Lets the hooks go.
    pub(super) fn into_module(self) -> ModuleRef {
        self.module
    }

    /// # Safety
    ///
    /// The caller must have forgotten a lease, and not yet taken it back.
    pub(super) unsafe fn take_back() -> Self {
        Self {
            _count: Count,
            // SAFETY: That lease had one.
            module: unsafe { ModuleRef::take_back() },
        }
    }

    /// The value that serves the calls.
    ///
    /// # Safety
    ///
    /// The hooks must be those of `T`.
    pub(super) unsafe fn data<T>(&self) -> &T {
        // SAFETY: It is a `T` by the caller's promise, and its owner waits for all leases to go.
        unsafe { &*ptr::with_exposed_provenance(DATA.load()) }
    }
}
