// SPDX-License-Identifier: GPL-2.0

//! Holds a call in a page fault for as long as a test likes, with userfaultfd.

use std::{
    ops::Range,
    os::fd::{FromRawFd, OwnedFd},
};

use nix::{errno::Errno, poll::PollFlags, unistd::read};

use crate::{
    memory::Mapping,
    pipe::{End, Reader, Writer, ioctl},
    sizes::{LARGE, PAGE},
    task::{Call, wait_until},
};

// From linux/userfaultfd.h. Each argument is a row of 64-bit fields.
const API_VERSION: u64 = 0xaa;
const API: u32 = nix::request_code_readwrite!(0xaa, 0x3f, size_of::<[u64; 3]>()) as u32;
const REGISTER: u32 = nix::request_code_readwrite!(0xaa, 0x00, size_of::<[u64; 4]>()) as u32;
const MODE_MISSING: u64 = 1;

/// Dropping it lets the fault go on, and find a page of zeros.
pub struct Userfault(OwnedFd);

impl Userfault {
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
    pub fn wait_for_fault(&self) {
        wait_until("a call is stuck in the page fault", || {
            self.0.events() == PollFlags::POLLIN
        });
    }
}

/// A read of `LARGE` bytes that is held in a fault on its third page. The first two are present.
pub struct StuckRead {
    userfault: Userfault,
    call: Call<Vec<u8>>,
}

impl StuckRead {
    pub fn start(reader: &Reader) -> Self {
        let (buffer, end) = (Mapping::anonymous(LARGE), reader.duplicate());
        buffer.store(0, &[0; 2 * PAGE]);
        let userfault = Userfault::set(&buffer, 2 * PAGE..3 * PAGE);
        let call = Call::start(move || buffer.load(0..buffer.read_from(end, 0..LARGE).unwrap()));
        userfault.wait_for_fault();
        Self { userfault, call }
    }

    pub fn release(self, reader: &mut Reader) {
        drop(self.userfault);
        reader.accept(&self.call.finish());
    }
}

/// A write of one zero byte that is held in a fault, with the writers' lock.
pub struct StuckWrite {
    userfault: Userfault,
    call: Call<nix::Result<usize>>,
}

impl StuckWrite {
    pub fn start(writer: &Writer) -> Self {
        let (buffer, end) = (Mapping::anonymous(PAGE), writer.duplicate());
        let userfault = Userfault::set(&buffer, 0..PAGE);
        let call = Call::start(move || buffer.write_to(end, 0..1));
        userfault.wait_for_fault();
        Self { userfault, call }
    }

    /// Takes the byte out again, since it is no part of the stream.
    pub fn release(self, reader: &Reader) {
        drop(self.userfault);
        assert_eq!((self.call.finish(), read(reader, &mut [1])), (Ok(1), Ok(1)));
    }
}
