// SPDX-License-Identifier: GPL-2.0

//! A misc device that only takes ioctls. The `kernel` crate's cannot be given a mode.

use crate::sys::{
    glue,
    module::{self, THIS_MODULE},
    to_ssize,
};
use core::ptr;
use kernel::{
    bindings, container_of,
    error::to_result,
    fs::LocalFile,
    prelude::*,
    sync::{aref::ARef, Arc},
    types::{ForeignOwnable, Opaque},
};

/// What all opens of a device share.
pub(crate) trait Ioctl: Send + Sync + 'static {
    /// What each open file keeps for itself.
    type State: Default + Send + Sync;

    /// Serves 32-bit callers too.
    fn ioctl(
        &self,
        state: &Self::State,
        file: &mut MiscFile<'_>,
        command: u32,
        argument: u64,
    ) -> Result<usize>;
}

/// The file on which an ioctl was called.
pub(crate) struct MiscFile<'a> {
    file: &'a LocalFile,
    /// `fdget` may only have borrowed the descriptor's reference, so closing that needs another.
    held: &'a mut Option<ARef<LocalFile>>,
}

impl MiscFile<'_> {
    /// Whether the descriptor `fd` names this file.
    pub(crate) fn is_named_by(&self, fd: u32) -> bool {
        LocalFile::fget(fd).is_ok_and(|file| ptr::eq(&*file, self.file))
    }

    /// Closes the descriptor `fd`, which may be the one that the ioctl came through.
    pub(crate) fn close_fd(&mut self, fd: u32) {
        // Once `held` is dropped, another task may release the file and unload the module. That drop
        // is the last thing that `unlocked_ioctl` does.
        module::sync_tasks_at_unload();
        *self.held = Some(self.file.into());
        // SAFETY: The only reference that this task may have borrowed is to the file that is held.
        unsafe { glue::close_fd(fd) };
    }
}

type Open<T> = KBox<(Arc<T>, <T as Ioctl>::State)>;

/// A registered device, which can be opened once the module has loaded.
///
/// # Invariants
///
/// `device` is registered. Each of its open files has an [`Open<T>`] in `private_data`.
#[pin_data(PinnedDrop)]
pub(crate) struct MiscDevice<T> {
    data: Arc<T>,
    #[pin]
    device: Opaque<bindings::miscdevice>,
}

// SAFETY: The registration belongs to no task, and `T` is `Send` and `Sync`.
unsafe impl<T: Ioctl> Send for MiscDevice<T> {}
// SAFETY: A shared reference allows nothing.
unsafe impl<T: Ioctl> Sync for MiscDevice<T> {}

impl<T: Ioctl> MiscDevice<T> {
    const OPERATIONS: &'static bindings::file_operations = &bindings::file_operations {
        owner: THIS_MODULE,
        open: Some(Self::open),
        release: Some(Self::release),
        unlocked_ioctl: Some(Self::unlocked_ioctl),
        compat_ioctl: Some(Self::unlocked_ioctl),
        ..pin_init::zeroed()
    };

    pub(crate) fn register(
        name: &'static CStr,
        mode: u16,
        data: Arc<T>,
    ) -> impl PinInit<Self, Error> {
        let device = bindings::miscdevice {
            minor: bindings::MISC_DYNAMIC_MINOR as c_int,
            name: name.as_char_ptr(),
            fops: Self::OPERATIONS,
            mode,
            ..pin_init::zeroed()
        };
        try_pin_init!(Self {
            data,
            // SAFETY: The slot is valid for writes, and stays in place until it is deregistered.
            device <- Opaque::try_ffi_init(move |slot: *mut bindings::miscdevice| unsafe {
                if name.is_empty() {
                    return Err(EINVAL);
                }
                slot.write(device);
                to_result(bindings::misc_register(slot))
            }),
        })
    }

    /// # Safety
    ///
    /// For `misc_open` alone.
    unsafe extern "C" fn open(_inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        if module::is_loading() {
            return ENXIO.to_errno();
        }
        // SAFETY: `misc_open` has left the device there, and holds the mutex that `misc_deregister`
        // takes. The device is in a `Self`, whose data was initialised before it.
        let data = unsafe {
            let device = Opaque::cast_from((*file).private_data.cast::<bindings::miscdevice>());
            &(*container_of!(device, Self, device)).data
        };
        // Not charged to a cgroup, which could throttle this task while it holds that mutex.
        let Ok(open) = Open::<T>::new((data.clone(), T::State::default()), GFP_KERNEL) else {
            return ENOMEM.to_errno();
        };
        // SAFETY: The file is ours to set up.
        unsafe { (*file).private_data = open.into_foreign() };
        0
    }

    /// # Safety
    ///
    /// For the VFS alone, as `file_operations::release`.
    unsafe extern "C" fn release(_inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: `open` put it there, and this is the last use of the file.
        drop(unsafe { Open::<T>::from_foreign((*file).private_data) });
        0
    }

    /// # Safety
    ///
    /// For the VFS alone, as `file_operations::unlocked_ioctl`.
    unsafe extern "C" fn unlocked_ioctl(
        file: *mut bindings::file,
        command: c_uint,
        argument: c_ulong,
    ) -> c_long {
        // SAFETY: `open` put it there, and the file is open for the call.
        let (data, state) = unsafe { <Open<T> as ForeignOwnable>::borrow((*file).private_data) };
        // SAFETY: The file is open for the call, and a `LocalFile` stays with this task.
        let (file, held) = (unsafe { LocalFile::from_raw_file(file) }, &mut None);
        to_ssize(data.ioctl(
            state,
            &mut MiscFile { file, held },
            command,
            argument as u64,
        ))
    }
}

#[pinned_drop]
impl<T> PinnedDrop for MiscDevice<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the invariant, it is registered.
        unsafe { bindings::misc_deregister(self.device.get()) };
        module::wait_until_unused();
    }
}
