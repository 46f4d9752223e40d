// SPDX-License-Identifier: GPL-2.0

//! The BSD pipe for Linux: a ring buffer, and direct writes from the writer's own pages.
//!
//! Each layer imports only from those below it:
//!
//! 1. [`frontends`]: how a program gets a pipe.
//! 2. [`vfs`]: what an open file does.
//! 3. [`pipe`]: the stream itself. Start at `pipe/write.rs`.
//! 4. [`platform`]: all that the pipe needs of its surroundings.
//! 5. [`sys`]: wrappers for the kernel, with all of the code that the compiler cannot check.

mod frontends;
mod pipe;
mod platform;
mod sys;
mod vfs;

use frontends::{devices, fifos, pairs, takeover};
use kernel::{prelude::*, InPlaceModule};

module! {
    type: BsdPipe,
    name: "bsdpipe",
    description: "BSD pipes: a ring buffer and direct writes",
    license: "GPL",
    alias: ["fs-bsdpipe"],
}

/// The registrations. Dropping them is the whole of unloading.
#[pin_data]
struct BsdPipe {
    _takeover: takeover::Takeover,
    _shrinker: sys::ShrinkerRegistration,
    _slots: sys::SlotCache,
    _devices: devices::Devices,
    _fifos: sys::FsRegistration,
    #[pin]
    _pairs: sys::MiscDevice<pairs::Control>,
}

impl InPlaceModule for BsdPipe {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        platform::params::set_defaults();
        pin_init::pin_init_scope(|| {
            let control = pairs::Control::new()?;
            Ok(try_pin_init!(Self {
                _shrinker: sys::ShrinkerRegistration::new(c"bsdpipe")?,
                _slots: sys::SlotCache::new()?,
                _devices: devices::register()?,
                _fifos: fifos::register()?,
                _pairs <- pairs::register(control.clone()),
                _takeover: takeover::register(control)?,
            }))
        })
    }
}
