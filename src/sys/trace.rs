// SPDX-License-Identifier: GPL-2.0

//! Fires the events of `tracepoints.h`.
//!
//! The `kernel` crate's `declare_trace!` knows only the events of the kernel's own tree.

use crate::event::Event;
use kernel::prelude::*;

/// Calls into C only while the event is on. Until then this is one no-op instruction.
macro_rules! fire {
    ($event:ident($($argument:expr),*)) => {{
        #[cfg(CONFIG_TRACEPOINTS)]
        kernel::macros::paste! {
            use super::glue::{[<__tracepoint_ $event>] as POINT, [<rust_do_trace_ $event>] as record};

            // SAFETY: C defines the tracepoint, and with it the key.
            if unsafe { kernel::static_branch_unlikely!(POINT, kernel::bindings::tracepoint, key) } {
                // SAFETY: Each argument is a number, or a static string that ends in a NUL.
                unsafe { record($($argument),*) };
            }
        }
        #[cfg(not(CONFIG_TRACEPOINTS))]
        let _ = ($($argument),*);
    }};
}

/// Reports what the pipe with this `id` has decided.
#[inline(always)]
pub(crate) fn trace(id: usize, event: Event) {
    match event {
        Event::Ring { bytes, why } => fire!(bsdpipe_ring(id, bytes, why.name().as_char_ptr())),
        Event::Direct { bytes } => fire!(bsdpipe_direct(id, bytes)),
        Event::Recall { left, kept, why } => {
            fire!(bsdpipe_recall(id, left, kept, why.name().as_char_ptr()))
        }
        Event::Spin { awaited, ns, came } => {
            fire!(bsdpipe_spin(id, awaited.name().as_char_ptr(), ns, came))
        }
        Event::Sleep { awaited } => fire!(bsdpipe_sleep(id, awaited.name().as_char_ptr())),
        Event::Grow { from, to } => fire!(bsdpipe_grow(id, from, to)),
    }
}
