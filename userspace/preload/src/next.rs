// SPDX-License-Identifier: GPL-2.0

//! The functions that this library hides: libc's, or those of a library that was loaded later.
//!
//! `dlsym` is not safe in a signal handler, so the library's constructor calls `look_up_all`.
//! Only another library's constructor can come sooner, and then its call does the look-up.

use core::ffi::{c_int, c_long, c_uint, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use core::{mem, ptr};

use libc::{FILE, iovec, loff_t};

pub type Fcntl = unsafe extern "C" fn(c_int, c_int, ...) -> c_int;

macro_rules! next {
    ($($name:ident: $type:ty,)*) => {
        $(pub fn $name() -> $type {
            static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
            if ADDRESS.load(Relaxed).is_null() {
                let name = concat!(stringify!($name), "\0").as_ptr().cast();
                // SAFETY: The name ends in NUL.
                ADDRESS.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name) }, Relaxed);
            }
            // SAFETY: glibc defines this name, as a function of this type.
            unsafe { mem::transmute::<*mut c_void, $type>(ADDRESS.load(Relaxed)) }
        })*

        pub fn look_up_all() {
            $($name();)*
        }
    };
}

next! {
    fclose: unsafe extern "C" fn(*mut FILE) -> c_int,
    fcntl: Fcntl,
    fcntl64: Fcntl,
    splice: unsafe extern "C" fn(c_int, *mut loff_t, c_int, *mut loff_t, usize, c_uint) -> c_long,
    syscall: unsafe extern "C" fn(c_long, ...) -> c_long,
    tee: unsafe extern "C" fn(c_int, c_int, usize, c_uint) -> c_long,
    vmsplice: unsafe extern "C" fn(c_int, *const iovec, usize, c_uint) -> c_long,
}
