// SPDX-License-Identifier: GPL-2.0

//! What a preloaded library needs to stand in for libc's functions, without `std`.

#![no_std]

#[cfg(not(all(target_env = "gnu", target_pointer_width = "64")))]
compile_error!("the preload library needs a 64-bit glibc system");

// Only for `cargo check` and the like. The real build is in cli/build.rs, and aborts.
#[cfg(panic = "unwind")]
extern crate std;

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: `abort` has no precondition.
    unsafe { libc::abort() }
}

/// Declares, for each function that a library hides, one that gives the hidden one: libc's, or
/// that of a library that was loaded later.
///
/// `dlsym` is not safe in a signal handler, so the library's constructor must call `look_up_all`.
/// Only another library's constructor can come sooner, and then its call does the look-up.
#[macro_export]
macro_rules! next {
    ($($name:ident: $type:ty,)*) => {
        $(pub fn $name() -> $type {
            use core::{ffi::c_void, mem, ptr, sync::atomic::{AtomicPtr, Ordering::Relaxed}};

            static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
            let mut address = ADDRESS.load(Relaxed);
            if address.is_null() {
                let name = concat!(stringify!($name), "\0");
                // SAFETY: The name ends in NUL.
                address = unsafe { $crate::look_up(name.as_ptr().cast(), &ADDRESS) };
            }
            // SAFETY: glibc defines this name, as a function of this type.
            unsafe { mem::transmute::<*mut c_void, $type>(address) }
        })*

        pub fn look_up_all() {
            $($name();)*
        }
    };
}

/// For [`next!`].
///
/// # Safety
///
/// `name` is a C string.
#[cold]
pub unsafe fn look_up(name: *const c_char, cache: &AtomicPtr<c_void>) -> *mut c_void {
    // SAFETY: The caller passes a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_NEXT, name) };
    cache.store(address, Relaxed);
    address
}

/// This thread's `errno`.
pub fn errno() -> c_int {
    // SAFETY: The pointer is to this thread's `errno`.
    unsafe { *libc::__errno_location() }
}

/// Sets this thread's `errno`.
pub fn set_errno(value: c_int) {
    // After each `fork`, even a store that changes nothing would cost a shell a page fault.
    if errno() != value {
        // SAFETY: The pointer is to this thread's `errno`.
        unsafe { libc::__errno_location().write_volatile(value) }
    }
}
