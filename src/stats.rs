// SPDX-License-Identifier: GPL-2.0

//! What is kept of pipes beyond their last close: the machine's [`totals`], and the records that a
//! process gets if it has asked to [`watch`] its descendants.

pub(crate) mod totals;
pub(crate) mod watch;

use self::{totals::Fallback, watch::Watched};
use kernel::prelude::*;

/// Notes that the current task gets Linux's pipe, since making a bsdpipe has failed with `error`.
pub(crate) fn note_refusal(error: Error) {
    totals::count_fallback(match error == ENOMEM {
        true => Fallback::Memory,
        false => Fallback::Limit,
    });
    if let Some(watched) = Watched::new() {
        watched.finish(None);
    }
}
