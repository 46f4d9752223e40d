// SPDX-License-Identifier: GPL-2.0

//! Locks, and ways to wait and to wake.

mod fasync;
mod helper;
mod mutex;
mod poll;
mod rcu;
mod table;
mod timer;
mod wait;

pub(super) use self::{fasync::FasyncLists, helper::WithHelper};
pub(crate) use self::{
    fasync::{Band, FasyncList},
    mutex::{new_mutex, GlobalMutex, Guard, Mutex},
    poll::PollTable,
    rcu::RcuBox,
    table::{Table, TableKey, TableRef},
    timer::{TimerCallback, WithTimer},
    wait::{events, Sleep, WaitChannel, WaitQueue},
};
