// SPDX-License-Identifier: GPL-2.0

//! The BSD pipe for Linux: a ring buffer, and direct writes from the writer's own pages.
//!
//! Each layer imports only from those below it:
//!
//! 1. [`takeover`]: the kernel's own calls, hooked.
//! 2. [`frontends`]: the devices from which a program gets a pipe.
//! 3. [`vfs`]: what an open file does.
//! 4. [`stats`]: `/proc/bsdpipe`, and the records for `bsdpipe run --report`.
//! 5. [`pipe`]: the stream itself.
//! 6. [`platform`]: all that the pipe needs of its surroundings.
//! 7. [`sys`]: all of the code that the compiler cannot check: wrappers for the kernel, and the queue
//!    of `pipe_buffer`s.
//!
//! Read `pipe.rs`, `sys/queue.rs` and `pipe/slots.rs` first, and then `pipe/write.rs`.

mod frontends;
mod pipe;
mod platform;
mod stats;
mod sys;
mod takeover;
mod vfs;

use frontends::{devices, pairs};
use kernel::{prelude::*, InPlaceModule};
use sys::{fs, mm};

module! {
    type: BsdPipe,
    name: "bsdpipe",
    description: "BSD pipes: a ring buffer and direct writes",
    license: "GPL",
    alias: ["fs-bsdpipe"],
}

static FIFO_FS: fs::FifoFsType<vfs::End> = fs::FifoFsType::new();

/// The registrations. Dropping them is the whole of unloading.
#[pin_data]
struct BsdPipe {
    _takeover: takeover::Takeover,
    _shrinker: mm::ShrinkerRegistration,
    _slots: mm::SlotCaches,
    _devices: devices::Devices,
    _fifos: fs::FsRegistration,
    #[pin]
    _pairs: fs::MiscDevice<pairs::Control>,
    _totals: stats::totals::Registration,
    _records: stats::records::Registration,
}

impl InPlaceModule for BsdPipe {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        platform::params::set_defaults();
        pin_init::pin_init_scope(|| {
            let control = pairs::Control::new()?;
            Ok(try_pin_init!(Self {
                _totals: stats::totals::register()?,
                _records: stats::records::register()?,
                _shrinker: mm::ShrinkerRegistration::new(c"bsdpipe")?,
                _slots: mm::SlotCaches::new()?,
                _devices: devices::register()?,
                _fifos: FIFO_FS.register()?,
                _pairs <- pairs::register(control.clone()),
                _takeover: takeover::register(control)?,
            }))
        })
    }
}
