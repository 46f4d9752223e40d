// SPDX-License-Identifier: GPL-2.0

//! Errors, allocation and pinned initialisation.

use std::{
    convert::Infallible,
    ops::{Deref, DerefMut},
};

pub(crate) use self::Error::*;
pub(crate) use pinned_init::{pin_data, pin_init, pinned_drop, try_pin_init, PinInit};
pub(crate) use std::pin::Pin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::upper_case_acronyms, reason = "they are the kernel's names")]
pub(crate) enum Error {
    EAGAIN,
    EBUSY,
    EFAULT,
    EINVAL,
    ENFILE,
    ENOMEM,
    EPERM,
    EPIPE,
    ERESTARTSYS,
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

pub(crate) const GFP_KERNEL: u32 = 0;
pub(crate) const GFP_KERNEL_ACCOUNT: u32 = 1;
pub(crate) const __GFP_NOWARN: u32 = 2;

pub(crate) fn pin_init_scope<T, I: PinInit<T, Error>>(
    make: impl FnOnce() -> Result<I>,
) -> impl PinInit<T, Error> {
    // SAFETY: The slot is left alone, or handed to an initialiser, whose outcome is this one's.
    unsafe { pinned_init::pin_init_from_closure(|slot| make()?.__pinned_init(slot)) }
}

pub(crate) struct KBox<T>(Box<T>);

impl<T> KBox<T> {
    pub(crate) fn new(value: T, _flags: u32) -> std::result::Result<Self, Infallible> {
        Ok(Self(value.into()))
    }
}

impl<T> Deref for KBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for KBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

pub(crate) struct KVVec<T>(Vec<T>);

impl<T> KVVec<T> {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn with_capacity(capacity: usize, _flags: u32) -> Result<Self> {
        Ok(Self(Vec::with_capacity(capacity)))
    }

    pub(crate) fn push(&mut self, value: T, _flags: u32) -> Result {
        self.0.push(value);
        Ok(())
    }
}

impl<T> Default for KVVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Deref for KVVec<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for KVVec<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}
