// SPDX-License-Identifier: GPL-2.0

//! Figures that outlast a pipe: the machine's [`totals`], and the [`records`] of one job's pipes.

pub(crate) mod records;
pub(crate) mod totals;

use self::{records::PendingRecord, totals::Fallback};
use kernel::prelude::*;

/// Notes that the current task gets Linux's pipe, since making a bsdpipe has failed with `error`.
pub(crate) fn note_refusal(error: Error) {
    totals::count_fallback(match error == ENOMEM {
        true => Fallback::Memory,
        false => Fallback::Limit,
    });
    if let Some(record) = PendingRecord::new() {
        record.finish(None);
    }
}
