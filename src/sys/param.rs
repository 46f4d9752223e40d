// SPDX-License-Identifier: GPL-2.0

//! Module parameters that can be written at run time, which the `kernel` crate's cannot.

use super::{atomic::AtomicUsize, module::THIS_MODULE, to_errno, Static};
use core::{
    fmt::{self, Write},
    ops::RangeInclusive,
    ptr, slice,
};
use kernel::{bindings, page::PAGE_SIZE, prelude::*, str::Formatter};

/// Declares a `static` that has [`ParamOps`], with its mode in sysfs and its line in `modinfo`.
macro_rules! module_param {
    ($name:literal, $mode:literal, $static:ident: $type:ty = $param:expr, $description:literal) => {
        static $static: $type = $param;

        // With a plain `used`, newer compilers make a second `.modinfo`, and modpost reads only one.
        const _: () = {
            #[used(compiler)]
            #[link_section = "__param"]
            static DECLARATION: $crate::sys::param::Declaration =
                $crate::sys::param::declare(&$static, kernel::c_str!($name), $mode);

            const TEXT: &str = concat!("parm=", $name, ":", $description, "\0");
            #[used(compiler)]
            #[link_section = ".modinfo"]
            static MODINFO: [u8; TEXT.len()] = match TEXT.as_bytes().first_chunk() {
                Some(bytes) => *bytes,
                None => [0; TEXT.len()],
            };
        };
    };
}
pub(crate) use module_param;

/// `struct kernel_param_ops`. The kernel makes one of these calls at a time.
///
/// They may come before the module is initialised, and after it has been dropped.
pub(crate) trait ParamOps: Sync + 'static {
    fn set(&self, text: &CStr) -> Result;

    /// Writes less than a page, with no newline.
    fn show(&self, out: &mut impl Write) -> fmt::Result;

    /// The last call, at an unload or after a failed load.
    fn free(&self) {}
}

/// A `struct kernel_param`.
#[repr(transparent)]
pub(crate) struct Declaration(Static<bindings::kernel_param>);

/// For [`module_param`].
pub(crate) const fn declare<T: ParamOps>(
    param: &'static T,
    name: &'static CStr,
    mode: u16,
) -> Declaration {
    // What `VERIFY_OCTAL_PERMISSIONS` refuses. This runs at compile time.
    assert!(mode & !0o664 == 0);
    Declaration(Static::new(bindings::kernel_param {
        name: kernel::str::as_char_ptr_in_const_context(name),
        mod_: THIS_MODULE,
        ops: const {
            &bindings::kernel_param_ops {
                flags: 0,
                set: Some(set::<T>),
                get: Some(get::<T>),
                free: Some(free::<T>),
            }
        },
        perm: mode,
        level: -1,
        flags: 0,
        __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
            arg: ptr::from_ref(param).cast_mut().cast(),
        },
    }))
}

/// # Safety
///
/// `text` must end in a NUL, and `param` be the [`Declaration`] of a `T`.
unsafe extern "C" fn set<T: ParamOps>(
    text: *const c_char,
    param: *const bindings::kernel_param,
) -> c_int {
    // SAFETY: By the caller's promise, the argument is a static `T`.
    let param = unsafe { &*(*param).__bindgen_anon_1.arg.cast::<T>() };
    // SAFETY: By the caller's promise.
    to_errno(param.set(unsafe { CStr::from_char_ptr(text) }))
}

/// # Safety
///
/// `page` must be a zeroed page of the caller's, and `param` the [`Declaration`] of a `T`.
unsafe extern "C" fn get<T: ParamOps>(
    page: *mut c_char,
    param: *const bindings::kernel_param,
) -> c_int {
    // SAFETY: By the caller's promise, the argument is a static `T`.
    let param = unsafe { &*(*param).__bindgen_anon_1.arg.cast::<T>() };
    // SAFETY: By the caller's promise.
    let mut out = Formatter::new(unsafe { slice::from_raw_parts_mut(page, PAGE_SIZE - 1) });
    match param.show(&mut out).and_then(|()| out.write_char('\n')) {
        Ok(()) => out.bytes_written() as c_int,
        Err(_) => EINVAL.to_errno(),
    }
}

/// # Safety
///
/// `argument` must be that of the [`Declaration`] of a `T`.
unsafe extern "C" fn free<T: ParamOps>(argument: *mut c_void) {
    // SAFETY: By the caller's promise, it is a static `T`.
    unsafe { &*argument.cast::<T>() }.free();
}

enum Values {
    Number(RangeInclusive<usize>),
    /// The value is an index into these.
    Name(&'static [&'static str]),
}

/// A number, or one of several names. A value that is not allowed is refused with `EINVAL`.
pub(crate) struct Param {
    value: AtomicUsize,
    allowed: Values,
}

impl Param {
    pub(crate) const fn number(default: usize, allowed: RangeInclusive<usize>) -> Self {
        Self {
            value: AtomicUsize::new(default),
            allowed: Values::Number(allowed),
        }
    }

    /// The first name is the default.
    pub(crate) const fn name(allowed: &'static [&'static str]) -> Self {
        Self {
            value: AtomicUsize::new(0),
            allowed: Values::Name(allowed),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> usize {
        self.value.load()
    }

    pub(crate) fn store(&self, value: usize) {
        self.value.store(value);
    }

    pub(crate) fn parse(&self, text: &CStr) -> Result<usize> {
        let value = match &self.allowed {
            Values::Number(allowed) => {
                let mut number = 0;
                // SAFETY: `text` ends in a NUL, and `number` is valid for writes.
                let status = unsafe { bindings::kstrtoull(text.as_char_ptr(), 0, &mut number) };
                Some(number as usize).filter(|number| status == 0 && allowed.contains(number))
            }
            Values::Name(names) => {
                let text = text.to_bytes().trim_ascii();
                (names.iter()).position(|name| name.as_bytes().eq_ignore_ascii_case(text))
            }
        };
        value.ok_or(EINVAL)
    }
}

impl ParamOps for Param {
    fn set(&self, text: &CStr) -> Result {
        self.parse(text).map(|value| self.store(value))
    }

    fn show(&self, out: &mut impl Write) -> fmt::Result {
        match self.allowed {
            Values::Number(_) => write!(out, "{}", self.get()),
            Values::Name(names) => out.write_str(names.get(self.get()).ok_or(fmt::Error)?),
        }
    }
}
