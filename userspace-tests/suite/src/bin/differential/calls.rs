// SPDX-License-Identifier: GPL-2.0

//! The calls on a descriptor, each as one system call: its own, or the ioctl that stands in for it.

use std::{os::fd::BorrowedFd, ptr};

use nix::fcntl::{FcntlArg, fcntl};
use suite::prelude::*;

use crate::buffer::Vector;

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    LinuxPipe,
    /// A bsdpipe that takeover's hooks send the system calls to.
    Hooked,
    /// A bsdpipe that needs the ioctls.
    Unhooked,
    NoPipe,
}

pub struct Descriptor {
    fd: OwnedFd,
    pub class: Class,
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

fn count(result: isize) -> nix::Result<usize> {
    Errno::result(result).map(|count| count as usize)
}

impl Descriptor {
    pub fn new(fd: impl Into<OwnedFd>, class: Class) -> Self {
        let fd = fd.into();
        Self { fd, class }
    }

    pub fn dup(&self) -> Self {
        Self::new(self.duplicate(), self.class)
    }

    fn raw(&self) -> i32 {
        self.fd.as_raw_fd()
    }

    pub fn flags(&self) -> OFlag {
        OFlag::from_bits_retain(fcntl(self, FcntlArg::F_GETFL).unwrap())
    }

    pub fn is_writable(&self) -> bool {
        self.flags() & OFlag::O_ACCMODE != OFlag::O_RDONLY
    }

    /// The signal is `SIGRTMIN`, which is queued, so that each one says why it came.
    pub fn set_async(&self, is_on: bool) -> nix::Result<usize> {
        const F_SETSIG: i32 = 10;
        self.claim_sigio();
        // SAFETY: The call takes no pointer.
        Errno::result(unsafe { libc::fcntl(self.raw(), F_SETSIG, libc::SIGRTMIN()) })?;
        let mut flags = self.flags();
        flags.set(OFlag::O_ASYNC, is_on);
        self.set_flags(flags);
        Ok(usize::from(self.flags().contains(OFlag::O_ASYNC)))
    }

    pub fn capacity(&self) -> nix::Result<usize> {
        match self.class {
            Class::Unhooked => self.size(),
            _ => fcntl(self, FcntlArg::F_GETPIPE_SZ).map(|size| size as usize),
        }
    }

    pub fn set_capacity(&self, size: usize) -> nix::Result<usize> {
        match self.class {
            Class::Unhooked => self.resize(size),
            _ => fcntl(self, FcntlArg::F_SETPIPE_SZ(size as i32)).map(|size| size as usize),
        }
    }

    /// `flags` are `RWF_*`.
    pub fn write(&self, vector: &Vector, flags: i32) -> nix::Result<usize> {
        // SAFETY: The kernel may read a `Vector`.
        count(unsafe {
            match vector.parts() {
                [part] if flags == 0 => libc::write(self.raw(), part.iov_base, part.iov_len),
                parts => libc::pwritev2(self.raw(), parts.as_ptr(), parts.len() as i32, -1, flags),
            }
        })
    }

    /// `flags` are `RWF_*`.
    pub fn read(&self, vector: &Vector, flags: i32) -> nix::Result<usize> {
        // SAFETY: The kernel may write to a `Vector`.
        count(unsafe {
            match vector.parts() {
                [part] if flags == 0 => libc::read(self.raw(), part.iov_base, part.iov_len),
                parts => libc::preadv2(self.raw(), parts.as_ptr(), parts.len() as i32, -1, flags),
            }
        })
    }

    /// Fills the pipe if this end is open for writing, and otherwise empties it.
    pub fn vmsplice(&self, vector: &Vector, flags: u32) -> nix::Result<usize> {
        let parts = vector.parts();
        if self.class != Class::Unhooked {
            // SAFETY: The kernel may read or write a `Vector`.
            return count(unsafe {
                libc::vmsplice(self.raw(), parts.as_ptr(), parts.len(), flags)
            });
        }
        let arguments = abi::bsdpipe_vmsplice {
            iov: parts.as_ptr() as u64,
            count: parts.len() as u64,
            flags,
            ..Default::default()
        };
        // SAFETY: The kernel may read or write a `Vector`.
        unsafe { pipe::ioctl(self, abi::BSDPIPE_VMSPLICE, &raw const arguments as usize) }
    }

    /// An `offset` is that of the side that is no pipe.
    pub fn splice(
        &self,
        to: &Self,
        offset: Option<&mut i64>,
        length: usize,
        flags: u32,
    ) -> nix::Result<usize> {
        let offset = offset.map_or(ptr::null_mut(), ptr::from_mut);
        let (off_in, off_out) = match self.class {
            Class::NoPipe => (offset, ptr::null_mut()),
            _ => (ptr::null_mut(), offset),
        };
        // With a Linux pipe on one side, the system call itself reaches the module.
        let has_linux_pipe = [self.class, to.class].contains(&Class::LinuxPipe);
        let Some(pipe) = self.unhooked_side(to).filter(|_| !has_linux_pipe) else {
            // SAFETY: The call writes only to the offset, which is borrowed mutably.
            return count(unsafe {
                libc::splice(self.raw(), off_in, to.raw(), off_out, length, flags)
            });
        };
        let arguments = abi::bsdpipe_splice {
            off_in: off_in as u64,
            off_out: off_out as u64,
            ..self.arguments(to, length, flags)
        };
        // SAFETY: The call writes only to the offset, which is borrowed mutably.
        unsafe { pipe::ioctl(pipe, abi::BSDPIPE_SPLICE, &raw const arguments as usize) }
    }

    pub fn tee(&self, to: &Self, length: usize, flags: u32) -> nix::Result<usize> {
        let Some(pipe) = self.unhooked_side(to) else {
            // SAFETY: The call takes no pointer.
            return count(unsafe { libc::tee(self.raw(), to.raw(), length, flags) });
        };
        let arguments = self.arguments(to, length, flags);
        // SAFETY: The call writes to no memory.
        unsafe { pipe::ioctl(pipe, abi::BSDPIPE_TEE, &raw const arguments as usize) }
    }

    fn unhooked_side<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        let mut sides = [self, other].into_iter();
        sides.find(|side| side.class == Class::Unhooked)
    }

    fn arguments(&self, to: &Self, length: usize, flags: u32) -> abi::bsdpipe_splice {
        abi::bsdpipe_splice {
            fd_in: self.raw(),
            fd_out: to.raw(),
            len: length as u64,
            flags,
            ..Default::default()
        }
    }
}
