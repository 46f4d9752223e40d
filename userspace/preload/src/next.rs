// SPDX-License-Identifier: GPL-2.0

//! The functions that this library hides: libc's, or those of a library that was loaded later.
//!
//! `dlsym` is not safe in a signal handler, so they are looked up at load time. Only another
//! library's constructor can come sooner, and then its call does the look-up.

use core::ffi::{c_char, c_int, c_long, c_uint, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use core::{mem, ptr};

use libc::{FILE, iovec, loff_t};

pub type Fcntl = unsafe extern "C" fn(c_int, c_int, ...) -> c_int;

macro_rules! next {
    ($($name:ident: $type:ty,)*) => {
        $(pub fn $name() -> $type {
            static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
            let mut address = ADDRESS.load(Relaxed);
            if address.is_null() {
                address = look_up(concat!(stringify!($name), "\0").as_ptr().cast(), &ADDRESS);
            }
            // SAFETY: glibc defines this name, as a function of this type.
            unsafe { mem::transmute::<*mut c_void, $type>(address) }
        })*

        extern "C" fn look_up_all() {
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

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = look_up_all;

#[cold]
fn look_up(name: *const c_char, cache: &AtomicPtr<c_void>) -> *mut c_void {
    // SAFETY: `next!` passes a literal that ends in NUL.
    let address = unsafe { libc::dlsym(libc::RTLD_NEXT, name) };
    cache.store(address, Relaxed);
    address
}
