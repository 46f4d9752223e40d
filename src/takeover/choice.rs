// SPDX-License-Identifier: GPL-2.0

//! Which kind of pipe a task gets.

use super::rules;
use crate::sys::{ftrace::PipeKind, param::Param, task, uapi};

pub(super) const MODES: [&str; 3] = ["off", "launched", "all"];
pub(super) const OFF: usize = 0;
const ALL: usize = 2;

/// The value of the `takeover` parameter.
pub(super) static MODE: Param = Param::name(&MODES);

/// Goes by the marks that `bsdpipe run` leaves in the personality, then by the rules for cgroups, and
/// last by the mode.
pub(super) fn for_current_task() -> PipeKind {
    let (mode, marks) = (MODE.get(), task::personality());
    if mode == OFF || marks & uapi::BSDPIPE_PER_LINUX != 0 {
        return PipeKind::Linux;
    }
    let kind = match marks & uapi::BSDPIPE_PER_LAUNCHED {
        0 => rules::for_current_task().or((mode == ALL).then_some(PipeKind::Bsd)),
        _ => Some(PipeKind::Bsd),
    };
    match kind {
        Some(PipeKind::Bsd) if marks & uapi::BSDPIPE_PER_BULK != 0 => PipeKind::BsdBulk,
        kind => kind.unwrap_or(PipeKind::Linux),
    }
}
