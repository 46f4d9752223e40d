// SPDX-License-Identifier: GPL-2.0

//! What a preloaded library needs, without `std`.

#![no_std]

#[cfg(not(all(target_env = "gnu", target_pointer_width = "64")))]
compile_error!("the preload library needs a 64-bit glibc system");

// Only for `cargo check` and the like. The real build is in cli/build.rs, and aborts.
#[cfg(panic = "unwind")]
extern crate std;

use core::ffi::{c_char, c_int};

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: `abort` has no precondition.
    unsafe { libc::abort() }
}

/// GCC's AddressSanitizer refuses to start behind another library, which might hide its `malloc`.
/// Ours hide no allocator. `ASAN_OPTIONS` is read after these defaults, and so wins.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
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
