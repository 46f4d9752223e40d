// SPDX-License-Identifier: GPL-2.0

//! The arguments of ioctls, whose pointers travel as 64-bit integers.

use kernel::{
    prelude::*,
    transmute::{AsBytes, FromBytes},
    uaccess::UserSlice,
};

pub(crate) fn copy_from_user<T: FromBytes>(address: u64) -> Result<T> {
    UserSlice::new(UserPtr::from_addr(address as usize), size_of::<T>())
        .reader()
        .read()
}

pub(crate) fn copy_to_user<T: AsBytes>(address: u64, value: &T) -> Result {
    UserSlice::new(UserPtr::from_addr(address as usize), size_of::<T>())
        .writer()
        .write(value)
}

/// Refuses what a later version may give a meaning.
pub(crate) fn refuse_unknown(flags: u32, known: u32, reserved: &[u32]) -> Result {
    if flags & !known != 0 || reserved.iter().any(|&word| word != 0) {
        return Err(EINVAL);
    }
    Ok(())
}
