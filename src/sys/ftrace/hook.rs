// SPDX-License-Identifier: GPL-2.0

//! Sending the calls of a kernel function elsewhere, as live patching does.

use crate::sys::{glue, module::THIS_MODULE};
use core::{ffi::CStr, mem::ManuallyDrop};
use kernel::{bindings, error::to_result, prelude::*, types::Opaque};

/// A call's first six integer arguments.
pub(super) type Arguments = [usize; 6];

/// Gives the address at which a call goes on: that of a replacement, or the second argument, which
/// is the function's own body. It must not sleep.
pub(super) type Callback = unsafe extern "C" fn(*const Arguments, usize) -> usize;

/// A `struct ftrace_ops` for one function.
///
/// # Invariants
///
/// `ops` is initialised, has a filter, and is registered if and only if `is_registered`.
pub(super) struct Hook {
    name: &'static CStr,
    ops: ManuallyDrop<KBox<Opaque<glue::bsdpipe_ftrace_ops>>>,
    is_registered: bool,
}

// SAFETY: ftrace does its own locking, and a hook belongs to no task.
unsafe impl Send for Hook {}

impl Hook {
    /// Finds the function. That is slow, so a hook is kept while it is not registered.
    ///
    /// # Safety
    ///
    /// `callback` must suit the signature of the function `name`.
    pub(super) unsafe fn new(name: &'static CStr, callback: Callback) -> Result<Self> {
        // ftrace parses the name in place.
        let mut pattern = KVec::new();
        pattern.extend_from_slice(name.to_bytes_with_nul(), GFP_KERNEL)?;
        let this = Self {
            name,
            ops: ManuallyDrop::new(KBox::new(Opaque::zeroed(), GFP_KERNEL)?),
            is_registered: false,
        };
        let (ops, len) = (this.ops.get(), name.count_bytes() as c_int);
        // SAFETY: `ops` is zeroed and stays in its box. The pattern is writable, and ends in a NUL.
        let result =
            unsafe { glue::bsdpipe_ftrace_init(ops, Some(callback), pattern.as_mut_ptr(), len) };
        to_result(result).inspect_err(|error| {
            pr_err!("cannot hook {name}: this kernel cannot trace it ({error:?})\n")
        })?;
        Ok(this)
    }

    /// The hook that [`call_body`] needs.
    pub(super) fn for_bodies() -> Result<Self> {
        /// # Safety
        ///
        /// For the hook of `bsdpipe_ftrace_resume` alone.
        unsafe extern "C" fn resume(arguments: *const Arguments, _body: usize) -> usize {
            // SAFETY: They are valid for the call.
            unsafe { (*arguments)[5] }
        }
        // SAFETY: Only `call_body` calls that function, with a body that suits the rest.
        unsafe { Self::new(c"bsdpipe_ftrace_resume", resume) }
    }

    pub(super) fn register(&mut self) -> Result {
        if !self.is_registered {
            // SAFETY: By the invariant it is valid, and not registered.
            to_result(unsafe { glue::bsdpipe_ftrace_register(self.ops.get()) }).inspect_err(
                |error| {
                    pr_err!(
                        "cannot hook {}: a live patch holds it, or ftrace is off ({error:?})\n",
                        self.name
                    )
                },
            )?;
            self.is_registered = true;
        }
        Ok(())
    }

    /// Waits, too, until each task that was redirected has slept or returned to user space.
    pub(super) fn unregister(&mut self) {
        if !self.is_registered {
            return;
        }
        // SAFETY: By the invariant it is valid, and registered.
        self.is_registered = unsafe { glue::bsdpipe_ftrace_unregister(self.ops.get()) } != 0;
        if self.is_registered {
            pr_err!(
                "ftrace has failed, so {} stays hooked and the module loaded\n",
                self.name
            );
            // SAFETY: The module's structure is valid. An unload waits for this reference.
            unsafe { bindings::__module_get(THIS_MODULE) };
        }
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        self.unregister();
        if !self.is_registered {
            // SAFETY: By the invariant it is valid, and ftrace has finished with it.
            unsafe { glue::bsdpipe_ftrace_free(self.ops.get()) };
            // SAFETY: This is its last use.
            unsafe { ManuallyDrop::drop(&mut self.ops) };
        }
    }
}

/// Calls the `body` of a hooked function, as its replacement may need to.
///
/// A call through a pointer would meet the hook again, and the body is no target for indirect branch
/// tracking. So ftrace itself is asked to go there, from a function that is hooked for the purpose.
///
/// # Safety
///
/// `body` must be what a [`Callback`] was given for a function that returns `int`, the arguments must
/// be valid for that function, and [`Hook::for_bodies`] must be registered.
pub(super) unsafe fn call_body(body: usize, [a, b, c, d, e]: [usize; 5]) -> c_int {
    // SAFETY: By the caller's promise.
    unsafe { glue::bsdpipe_ftrace_resume(a, b, c, d, e, body) }
}
