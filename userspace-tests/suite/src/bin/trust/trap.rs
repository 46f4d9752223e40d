// SPDX-License-Identifier: GPL-2.0

//! Holds a call in a page fault for as long as a test likes, with userfaultfd.

use std::{
    ops::Range,
    os::fd::{FromRawFd, OwnedFd},
};

use suite::{pipe::ioctl, prelude::*};

// From linux/userfaultfd.h. Each argument is a row of 64-bit fields.
const API_VERSION: u64 = 0xaa;
const API: u32 = nix::request_code_readwrite!(0xaa, 0x3f, size_of::<[u64; 3]>()) as u32;
const REGISTER: u32 = nix::request_code_readwrite!(0xaa, 0x00, size_of::<[u64; 4]>()) as u32;
const MODE_MISSING: u64 = 1;

/// Dropping it lets the fault go on, and find a page of zeros.
pub struct Trap(OwnedFd);

impl Trap {
    /// Discards the pages. Whoever touches one next waits.
    pub fn set(mapping: &Mapping, pages: Range<usize>) -> Self {
        // SAFETY: The call takes no pointer.
        let fd =
            unsafe { libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC | libc::O_NONBLOCK) };
        // SAFETY: The call has just opened it, and nothing else owns it.
        let fd = unsafe { OwnedFd::from_raw_fd(Errno::result(fd).unwrap() as i32) };
        let range = [
            (mapping.address() + pages.start) as u64,
            pages.len() as u64,
            MODE_MISSING,
            0,
        ];
        for (request, mut fields) in [(API, [API_VERSION, 0, 0, 0]), (REGISTER, range)] {
            // SAFETY: The call writes only to `fields`.
            unsafe { ioctl(&fd, request, fields.as_mut_ptr() as usize) }.unwrap();
        }
        mapping.advise(pages, libc::MADV_DONTNEED).unwrap();
        Self(fd)
    }

    #[track_caller]
    pub fn wait_for_victim(&self) {
        wait_until("a call is stuck in the page fault", || {
            self.0.events() == PollFlags::POLLIN
        });
    }
}
