// SPDX-License-Identifier: GPL-2.0

//! The BSD pipe for Linux.

use kernel::prelude::*;

module! {
    type: BsdPipe,
    name: "bsdpipe",
    description: "BSD pipes: a ring buffer and direct writes",
    license: "GPL",
}

struct BsdPipe;

impl kernel::Module for BsdPipe {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
