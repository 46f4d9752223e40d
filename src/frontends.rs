// SPDX-License-Identifier: GPL-2.0

//! The devices from which a program gets a pipe. They differ in how an open finds its
//! [`Node`](crate::vfs::Node).

pub(crate) mod devices;
pub(crate) mod pairs;
