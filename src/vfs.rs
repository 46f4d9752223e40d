// SPDX-License-Identifier: GPL-2.0

//! What an open file does: the rules for opening, and each file operation.

pub(crate) mod argument;
pub(crate) mod calls;

mod claim;
mod end;
mod ioctl;
mod node;
mod operations;
mod splice;

pub(crate) use self::{
    claim::Claim,
    end::{is_marked_bulk, End},
    node::{Access, Kind, Node},
};
