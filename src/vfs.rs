// SPDX-License-Identifier: GPL-2.0

//! What an open file does: the rules for opening, and each file operation.

pub(crate) mod argument;
pub(crate) mod splice;

mod claim;
mod end;
mod ioctl;
mod node;
mod operations;

pub(crate) use self::{
    claim::Claim,
    end::End,
    node::{Access, Kind, Node},
};
