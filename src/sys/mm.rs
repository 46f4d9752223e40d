// SPDX-License-Identifier: GPL-2.0

//! Pages, the copies to and from them, and giving them back.

pub(crate) mod iov;
pub(crate) mod memory;

mod page;
mod pipe_buffer;
mod reclaim;
mod shrinker;
mod slot_array;
mod user_pages;

pub(super) use self::slot_array::SlotArray;
pub(crate) use self::{
    page::Page,
    pipe_buffer::PipeBuffer,
    reclaim::{Reclaim, Reclaimable},
    shrinker::ShrinkerRegistration,
    slot_array::SlotCaches,
    user_pages::UserPages,
};
