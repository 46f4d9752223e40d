// SPDX-License-Identifier: GPL-2.0

//! The BSD pipe for Linux: a ring buffer, and direct writes from the writer's own pages.
//!
//! From the inside out:
//!
//! - [`ring`] and [`policy`] are arithmetic and decisions, and [`event`] names the decisions.
//!   They use nothing but `core`.
//! - [`pipe`] moves the bytes. Start at `pipe/write.rs`.
//! - [`node`] has the rules for opening, and [`end`] is an open file.
//! - [`ioctl`] and [`splice`] offer what the kernel keeps for its own pipes.
//! - [`sys`] wraps the kernel, and holds all of the code that the compiler cannot check.

mod account;
mod end;
mod event;
mod ioctl;
mod node;
mod pipe;
mod policy;
mod ring;
mod splice;
mod sys;

use kernel::{prelude::*, InPlaceModule};

module! {
    type: BsdPipe,
    name: "bsdpipe",
    description: "BSD pipes: a ring buffer and direct writes",
    license: "GPL",
    alias: ["fs-bsdpipe"],
}

/// The three ways in. Dropping them is the whole of unloading.
///
/// A load that fails could not close what has been opened. So the first two refuse until it has
/// succeeded, and nothing comes after the third.
#[pin_data]
struct BsdPipe {
    #[pin]
    _devices: sys::Devices,
    _fifos: sys::FifoFileSystem,
    #[pin]
    _pairs: sys::ControlDevice,
    /// Made first and declared last, so that it goes last in a failed load and in an unload.
    _holders: sys::Holders,
}

impl InPlaceModule for BsdPipe {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _holders: sys::Holders,
            _devices <- sys::Devices::register(sys::params::nodes()),
            _fifos: sys::FifoFileSystem::register()?,
            _pairs <- sys::ControlDevice::register(),
        })
    }
}
