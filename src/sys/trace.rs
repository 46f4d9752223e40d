// SPDX-License-Identifier: GPL-2.0

//! Fires a module's own trace events. The `kernel` crate's `declare_trace!` knows only its tree's.

use kernel::prelude::*;

/// The events that `glue.c` includes.
#[cfg(CONFIG_TRACEPOINTS)]
pub(crate) mod events {
    pub(crate) use crate::sys::glue::*;
}

/// A value that an event can record.
///
/// # Safety
///
/// `Raw` must be a number, or point to a static string that ends in a NUL.
pub(crate) unsafe trait Field {
    type Raw;

    fn into_raw(self) -> Self::Raw;
}

// SAFETY: It is a number.
unsafe impl Field for usize {
    type Raw = Self;

    fn into_raw(self) -> Self {
        self
    }
}

// SAFETY: It is a number.
unsafe impl Field for bool {
    type Raw = Self;

    fn into_raw(self) -> Self {
        self
    }
}

// SAFETY: It is a static string that ends in a NUL.
unsafe impl Field for &'static CStr {
    type Raw = *const c_char;

    fn into_raw(self) -> Self::Raw {
        self.as_char_ptr()
    }
}

/// Records an event with these fields, if it is on. Until then this is one no-op instruction, or a short
/// call where the kernel's headers lack that instruction's source.
macro_rules! trace_event {
    ($event:ident($($field:ident $(.$method:ident())?),*)) => {{
        #[cfg(CONFIG_TRACEPOINTS)]
        kernel::macros::paste! {
            use $crate::sys::trace::events::{[<__tracepoint_ $event>] as POINT, [<rust_do_trace_ $event>] as record};

            #[cfg(has_static_branch_asm)]
            // SAFETY: C defines the tracepoint, and with it the key.
            let is_on = unsafe { kernel::static_branch_unlikely!(POINT, kernel::bindings::tracepoint, key) };
            #[cfg(not(has_static_branch_asm))]
            // SAFETY: As above. A `static_key_false` holds only a `static_key`.
            let is_on = unsafe { kernel::bindings::static_key_count((&raw mut POINT.key).cast()) } > 0;
            if is_on {
                $(let $field = $crate::sys::trace::Field::into_raw($field $(.$method())?);)*
                // SAFETY: Each argument is a number, or a static string that ends in a NUL.
                unsafe { record($($field),*) };
            }
        }
        #[cfg(not(CONFIG_TRACEPOINTS))]
        let _ = ($($crate::sys::trace::Field::into_raw($field $(.$method())?)),*);
    }};
}
pub(crate) use trace_event;
