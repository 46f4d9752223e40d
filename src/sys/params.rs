// SPDX-License-Identifier: GPL-2.0

//! The module's parameters. `declare_params.c` declares them, as Rust cannot yet make one writable.

use super::{to_errno, Static, Word};
use crate::{
    policy::Direct,
    ring::{MAX_CAPACITY, PIPE_BUF},
};
use core::ops::RangeInclusive;
use kernel::{bindings, error::to_result, page::PAGE_SIZE, prelude::*};

/// The `timestamps` parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timestamps {
    /// The time of the last tick, stored at most once a tick.
    Tick,
    /// A clock read on every call.
    Precise,
    Off,
}

enum Values {
    Number(RangeInclusive<usize>),
    /// The value is an index into these.
    Name(&'static [&'static CStr]),
}

struct Param {
    value: Word,
    allowed: Values,
}

impl Param {
    const fn number(default: usize, allowed: RangeInclusive<usize>) -> Self {
        Self {
            value: Word::new(default),
            allowed: Values::Number(allowed),
        }
    }

    /// The first name is the default.
    const fn name(allowed: &'static [&'static CStr]) -> Self {
        Self {
            value: Word::new(0),
            allowed: Values::Name(allowed),
        }
    }

    fn set(&self, text: &CStr) -> Result {
        let value = match &self.allowed {
            Values::Number(allowed) => {
                let mut number = 0;
                // SAFETY: `text` ends in a NUL, and `number` is valid for writes.
                to_result(unsafe { bindings::kstrtoull(text.as_char_ptr(), 0, &mut number) })
                    .ok()
                    .map(|()| number as usize)
                    .filter(|number| allowed.contains(number))
            }
            Values::Name(names) => {
                let text = text.to_bytes();
                let text = text.strip_suffix(b"\n").unwrap_or(text);
                names.iter().position(|name| name.to_bytes() == text)
            }
        };
        self.value.set(value.ok_or(EINVAL)?);
        Ok(())
    }
}

#[no_mangle]
static BSDPIPE_NODES: Param = Param::number(4, 0..=256);
#[no_mangle]
static BSDPIPE_MINDIRECT: Param = Param::number(2 * PAGE_SIZE, 0..=MAX_CAPACITY);
#[no_mangle]
static BSDPIPE_DIRECT: Param = Param::name(&[c"adaptive", c"always"]);
#[no_mangle]
static BSDPIPE_LOAN_MS: Param = Param::number(10, 1..=10_000);
#[no_mangle]
static BSDPIPE_TIMESTAMPS: Param = Param::name(&[c"tick", c"precise", c"off"]);
#[no_mangle]
static BSDPIPE_SPIN_NS: Param = Param::number(200_000, 0..=10_000_000);
#[no_mangle]
static BSDPIPE_MAX_SIZE: Param = Param::number(1 << 20, PIPE_BUF..=MAX_CAPACITY);
#[no_mangle]
static BSDPIPE_MAX_USER_SIZE: Param = Param::number(1 << 30, 0..=isize::MAX as usize);
#[no_mangle]
static BSDPIPE_MAX_USER_PINNED: Param = Param::number(64 << 20, 0..=isize::MAX as usize);

pub(crate) fn nodes() -> usize {
    BSDPIPE_NODES.value.get()
}

pub(crate) fn mindirect() -> usize {
    BSDPIPE_MINDIRECT.value.get()
}

pub(crate) fn direct() -> Direct {
    match BSDPIPE_DIRECT.value.get() {
        0 => Direct::Adaptive,
        _ => Direct::Always,
    }
}

pub(crate) fn loan_ms() -> usize {
    BSDPIPE_LOAN_MS.value.get()
}

pub(crate) fn timestamps() -> Timestamps {
    match BSDPIPE_TIMESTAMPS.value.get() {
        0 => Timestamps::Tick,
        1 => Timestamps::Precise,
        _ => Timestamps::Off,
    }
}

pub(crate) fn spin_ns() -> usize {
    BSDPIPE_SPIN_NS.value.get()
}

pub(crate) fn max_size() -> usize {
    BSDPIPE_MAX_SIZE.value.get()
}

pub(crate) fn max_user_size() -> usize {
    BSDPIPE_MAX_USER_SIZE.value.get()
}

pub(crate) fn max_user_pinned() -> usize {
    BSDPIPE_MAX_USER_PINNED.value.get()
}

#[no_mangle]
static BSDPIPE_PARAM_OPERATIONS: Static<bindings::kernel_param_ops> =
    Static::new(bindings::kernel_param_ops {
        flags: 0,
        set: Some(set),
        get: Some(get),
        free: None,
    });

/// # Safety
///
/// `declared` must be one of the declarations in `declare_params.c`.
unsafe fn param_of(declared: *const bindings::kernel_param) -> &'static Param {
    // SAFETY: Each of those has one of the statics above as its argument.
    unsafe { &*(*declared).__bindgen_anon_1.arg.cast::<Param>() }
}

/// # Safety
///
/// `text` must end in a NUL, and `declared` be one of the declarations in `declare_params.c`.
unsafe extern "C" fn set(text: *const c_char, declared: *const bindings::kernel_param) -> c_int {
    // SAFETY: Both by the caller's promise.
    let (param, text) = unsafe { (param_of(declared), CStr::from_char_ptr(text)) };
    to_errno(param.set(text))
}

/// # Safety
///
/// `page` must be a writable page, and `declared` one of the declarations in `declare_params.c`.
unsafe extern "C" fn get(page: *mut c_char, declared: *const bindings::kernel_param) -> c_int {
    // SAFETY: By the caller's promise.
    let param = unsafe { param_of(declared) };
    let value = param.value.get();
    let name = match param.allowed {
        Values::Name(names) => names.get(value),
        Values::Number(_) => None,
    };
    // SAFETY: `page` has room for `PAGE_SIZE` bytes, and each argument suits its format.
    unsafe {
        match name {
            Some(name) => {
                bindings::scnprintf(page, PAGE_SIZE, c"%s\n".as_char_ptr(), name.as_char_ptr())
            }
            None => bindings::scnprintf(page, PAGE_SIZE, c"%zu\n".as_char_ptr(), value),
        }
    }
}
