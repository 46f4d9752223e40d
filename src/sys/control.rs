// SPDX-License-Identifier: GPL-2.0

//! `/dev/bsdpipe-control`, which makes pairs.
//!
//! The `kernel` crate's misc devices cannot be given a mode, and this one is for everyone.

use super::{to_ssize, PairFileSystem, Static, THIS_MODULE};
use crate::ioctl;
use kernel::{bindings, container_of, error::to_result, prelude::*, types::Opaque};

static OPERATIONS: Static<bindings::file_operations> = Static::new(bindings::file_operations {
    owner: THIS_MODULE,
    unlocked_ioctl: Some(unlocked_ioctl),
    compat_ioctl: Some(unlocked_ioctl),
    ..pin_init::zeroed()
});

/// # Safety
///
/// For the VFS alone, as `file_operations::unlocked_ioctl`.
unsafe extern "C" fn unlocked_ioctl(
    file: *mut bindings::file,
    command: c_uint,
    argument: c_ulong,
) -> c_long {
    // SAFETY: `misc_open` has left the device there, and it is the one in a `ControlDevice`. That is
    // part of the module's own value, and the file holds the module.
    let pairs = unsafe {
        let device = Opaque::cast_from((*file).private_data.cast::<bindings::miscdevice>());
        &(*container_of!(device, ControlDevice, device)).pairs
    };
    to_ssize(ioctl::on_control(pairs, command, argument as u64))
}

/// The control device, registered.
///
/// # Invariants
///
/// `device` is registered.
#[pin_data(PinnedDrop)]
pub(crate) struct ControlDevice {
    pairs: PairFileSystem,
    #[pin]
    device: Opaque<bindings::miscdevice>,
}

// SAFETY: The registration belongs to no task.
unsafe impl Send for ControlDevice {}
// SAFETY: A shared reference allows nothing.
unsafe impl Sync for ControlDevice {}

impl ControlDevice {
    /// This must be part of the module's own value.
    pub(crate) fn register() -> impl PinInit<Self, Error> {
        let device = bindings::miscdevice {
            minor: bindings::MISC_DYNAMIC_MINOR as c_int,
            name: c"bsdpipe-control".as_char_ptr(),
            fops: OPERATIONS.get(),
            mode: 0o666,
            ..pin_init::zeroed()
        };
        try_pin_init!(Self {
            pairs: PairFileSystem::mount()?,
            // SAFETY: The slot is valid for writes, and stays in place until it is deregistered.
            device <- Opaque::try_ffi_init(move |slot: *mut bindings::miscdevice| unsafe {
                slot.write(device);
                to_result(bindings::misc_register(slot))
            }),
        })
    }
}

#[pinned_drop]
impl PinnedDrop for ControlDevice {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the invariant, it is registered.
        unsafe { bindings::misc_deregister(self.device.get()) };
    }
}
